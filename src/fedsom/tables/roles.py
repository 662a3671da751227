"""From a profile to a schema: what each column is, judged by all of its cells."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.tables import cells, reasons
from fedsom.tables.chunk import is_sparse_enough
from fedsom.tables.identifiers import DIGEST, best_id_column, holds_addresses, names_rows, numbers_name_rows
from fedsom.tables.item_counts import ItemCounts
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.moments import LARGEST, LOG, PLAIN
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Levels, Profile
from fedsom.tables.reasons import ANNOTATION, IDENTIFIER, NO_VALUES, ROW_NUMBER
from fedsom.tables.scaler import Scaler, fit_scaler, scaled_variance
from fedsom.tables.schema import Schema
from fedsom.tables.set_block import SetBlock, fit_set_blocks
from fedsom.tables.set_source import SetSource
from fedsom.tables.set_text import SINGLE, evident_separator, likeliest_separator
from fedsom.tables.times import TimeFormat

__all__ = [
    "CATEGORY",
    "FEATURE_ROLES",
    "MAX_LEVELS",
    "NO_VALUES",
    "NUMBER",
    "SET",
    "added_width",
    "best_id_column",
    "column_roles",
    "make_schema",
    "set_sources",
]

NUMBER = "number"
CATEGORY = "category"
SET = "set"
FEATURE_ROLES = (NUMBER, CATEGORY, SET)

MAX_LEVELS = 100  # of a category, each with a feature of its own
_MAX_OPEN_COLUMNS = 4000  # of records that name their own columns
_MAX_COLOUR_LEVELS = 1500
_MAX_DETAIL_LENGTH = 512  # characters of all a row's details together, on average
_MIN_DETAIL_LENGTH = 32  # a short one counts as this long, so that there are few
_MAX_SPARSE_SHARE = 0.3  # of the cells; sparse input that is fuller takes less memory dense
_MIN_ROWS_OF_A_RUN = 20  # fewer whole numbers may be consecutive by chance
_MIN_RECURRING_SHARE = 0.02  # of a list column's items; with fewer, its rows have next to nothing in common
_JUDGED_CELLS = 300  # distinct cells, to tell whether a column holds sets


def column_roles(profile: Profile, options: ColumnOptions) -> dict[str, str]:
    """For each column that does not name rows: one of `FEATURE_ROLES`, or the reason why it is left out."""
    roles = _roles_by_cells(profile, options)
    roles |= {name: ANNOTATION for name in profile.levels if name not in roles}
    roles |= {name: CATEGORY for name in profile.codes if name in roles}
    for name, counts in profile.items.items():
        for column in counts.source.columns:
            if column != name:
                roles.pop(column, None)
        roles[name] = SET if name in options.sets or profile.extractors else _list_role(counts)
    roles |= {name: reason for name, reason in profile.left_out.items() if name in roles}
    roles |= dict.fromkeys(options.categorical, CATEGORY)
    roles |= dict.fromkeys(options.numeric, NUMBER)
    roles |= {name: reasons.UNSTATED for name in profile.unstated if name in roles}
    if options.keep:
        kept = {*options.keep, *options.sets, *options.categorical, *options.numeric}
        roles |= {name: reasons.NOT_KEPT for name, role in roles.items() if role in FEATURE_ROLES and name not in kept}
    roles |= dict.fromkeys(options.drop, reasons.DROPPED)

    never_stated = [name for name, n_rows in profile.unstated.items() if n_rows >= profile.n_rows]
    for name in (*options.naming, *never_stated):
        roles.pop(name, None)
    return roles


def set_sources(profile: Profile, options: ColumnOptions) -> dict[str, SetSource]:
    """The sets of a table, in the order of their names: those that were asked for, lists, and evident ones in text."""
    sources = {name: _asked_source(profile, name, columns) for name, columns in options.sets.items()}
    taken = {*options.naming, *options.drop, *options.categorical, *options.numeric}
    taken.update(column for source in sources.values() for column in source.columns)
    sources |= {name: SetSource((name,)) for name in profile.items if name not in taken}
    n_words = dict(zip(profile.names, profile.numbers.words.tolist(), strict=True))
    for name, levels in profile.levels.items():
        is_mostly_words = 2 * n_words.get(name, 0) > levels.n_filled
        if name in taken or name in sources or not is_mostly_words or levels.share(cells.DATE.fullmatch) > 0.5:
            continue
        separator = evident_separator(_judged_cells(levels))
        is_plain_category = levels.n_distinct <= MAX_LEVELS and not names_rows(name, levels)
        if separator is not None and not (separator == " " and is_plain_category):
            sources[name] = SetSource((name,), separator)
    return dict(sorted(sources.items()))


def added_width(profile: Profile, options: ColumnOptions) -> int:
    """How many more cells a row takes once its categories are one-hot."""
    columns = _Columns(profile, options)
    return 0 if columns.is_sparse else sum(map(len, columns.categories.values()))


def make_schema(profile: Profile, options: ColumnOptions, where: str = "the table") -> Schema:
    """`options` must be resolved against the profile's columns. A table that could only give nonsense is refused."""
    columns = _Columns(profile, options)
    columns.check(where)
    profile = columns.profile
    left_out = {name: role for name, role in columns.roles.items() if role not in FEATURE_ROLES}
    id_column = options.id or best_id_column(profile, left_out)
    left_out.pop(id_column or "", None)
    texts = {name: profile.levels[name] for name in left_out if name in profile.levels and name not in options.drop}
    annotations = tuple(name for name, levels in texts.items() if _is_fit_to_colour_by(levels))
    showable = {name: levels for name, levels in texts.items() if name not in annotations}
    label_levels = profile.levels.get(options.label or "")

    scale = "common" if options.image_shape else options.scale
    scaler = fit_scaler(columns.numeric, scale, columns.has_sparse_numbers)
    no_flags = np.zeros(0, np.intp)
    return Schema(
        columns=profile.names,
        numbers=columns.numeric.names,
        scaler=scaler,
        blank_flags=no_flags if options.image_shape else np.flatnonzero(columns.numeric.numbers.blank),
        word_flags=no_flags if options.image_shape else np.flatnonzero(columns.numeric.numbers.words),
        categories=columns.categories,
        label=options.label,
        id=id_column,
        site=options.site,
        annotations=annotations,
        left_out=left_out,
        is_sparse=columns.is_sparse,
        extractors=profile.extractors,
        image_shape=options.image_shape,
        sets=columns.fit_sets(scaler),
        details=_details(showable, left_out, options.time),
        unlabelled=unlabelled_marks(label_levels.counts if label_levels else (), options.unlabelled),
        time=options.time,
        time_format=profile.time_format or TimeFormat(),
        choices=(*reasons.left_out_lines(left_out), *_other_choices(columns, id_column)),
    )


class _Columns:
    """The columns that become features, sorted by their roles."""

    def __init__(self, profile: Profile, options: ColumnOptions) -> None:
        if profile.extractors and profile.is_sparse:
            used = profile.commonest(min(_MAX_OPEN_COLUMNS, int(np.count_nonzero(profile.numbers.non_zero))))
            profile = used.select(tuple(dict.fromkeys((*used.names, *options.numeric))))
        self.profile = profile
        self.options = options
        self.roles = column_roles(profile, options)
        self.numeric = profile.select(self._with_role(NUMBER))
        self.categories = {name: _kept_levels(profile, name) for name in self._with_role(CATEGORY)}
        self.items = {name: profile.items[name] for name in self._with_role(SET)}

    @property
    def has_sparse_numbers(self) -> bool:
        """Whether the numbers and categories are better kept sparse, and so cannot be centred."""
        numbers = self.numeric.numbers
        n_set = (numbers.non_zero + numbers.blank + numbers.words).sum() / self.profile.n_rows + len(self.categories)
        width = len(self.numeric.names) + sum(map(len, self.categories.values()))
        share_set = n_set / max(width, 1)
        came_sparse = self.profile.is_sparse and share_set < _MAX_SPARSE_SHARE
        return not self.options.image_shape and bool(came_sparse or is_sparse_enough(width, share_set))

    @property
    def is_sparse(self) -> bool:
        return bool(self.items) or self.has_sparse_numbers

    def fit_sets(self, scaler: Scaler) -> dict[str, SetBlock]:
        """The sets, balanced against the variance of the scaled numbers and the one-hot categories."""
        if not self.items:
            return {}
        variance = scaled_variance(self.numeric, scaler)
        for name in self.categories:
            counts = self.profile.levels[name].counts.values() if name in self.profile.levels else ()
            variance += 1 - sum((count / self.profile.n_rows) ** 2 for count in counts)
        return fit_set_blocks(self.items, variance, of_files=bool(self.profile.extractors))

    def check(self, where: str) -> None:
        """Refuse what could only give a map of nonsense."""
        if self.profile.n_rows < 2:
            raise FedsomError(f"{where} has only one row, and a map needs rows to compare. See: fedsom inspect")
        if not (self.numeric.names or self.categories or self.items):
            why = "; ".join(f"{name[:80]!r} {reason}" for name, reason in list(self.roles.items())[:4])
            why = f": {why}" if why else ""
            raise FedsomError(f"No column of {where} can be a feature{why}. See: fedsom inspect")
        self._check_sizes(where)
        shape = self.options.image_shape
        others = (*self.categories, *self.items)
        if shape and (others or math.prod(shape) != len(self.numeric.names)):
            raise FedsomError(
                f"Images of shape {'x'.join(map(str, shape))} need {math.prod(shape):,} numeric columns and no "
                f"others; {where} has {len(self.numeric.names):,} and {listing(others) or 'no others'}. "
                "Check the shape, and name other columns: --label, --id or --drop."
            )

    def _check_sizes(self, where: str) -> None:
        """The squares of tiny numbers are 0, so their spread cannot be measured."""
        numbers = self.numeric.numbers
        is_tiny = (numbers.means[LOG] < -math.log(LARGEST)) & (np.hypot(*numbers.moments(PLAIN)) < 1 / LARGEST)
        tiny = [self.numeric.names[at] for at in np.flatnonzero(is_tiny)]
        if tiny:
            raise FedsomError(
                f"In {where}, the numbers in {listing(tiny)} are under {1 / LARGEST:g}, too small to scale. "
                "Multiply them, or --drop them."
            )

    def _with_role(self, wanted: str) -> tuple[str, ...]:
        return tuple(name for name, role in self.roles.items() if role == wanted)


def _roles_by_cells(profile: Profile, options: ColumnOptions) -> dict[str, str]:
    numbers = profile.numbers
    n_numbers = profile.n_numbers
    deviation = numbers.moments(PLAIN, n_numbers).deviation
    # Only the numbers of a run, in any order, have this variance.
    has_variance_of_run = np.isclose(12 * deviation**2, n_numbers**2 - 1, rtol=1e-9)
    has_other_columns = len(profile.names) > 1 or bool(profile.items)
    is_run = numbers.whole & has_variance_of_run & (n_numbers >= _MIN_ROWS_OF_A_RUN) & has_other_columns
    spans_64_bits = (deviation > 1e17) & (deviation < 1e19) & (not profile.extractors)
    sparsity = 1 - (numbers.non_zero + numbers.words) / profile.n_rows

    # A table may have a million columns, and then nearly all are plain numbers.
    roles = dict.fromkeys(profile.names, NUMBER)
    has_levels = np.fromiter(map(profile.levels.__contains__, profile.names), bool, len(profile.names))
    stands_out = has_levels | (n_numbers == 0) | (sparsity > options.max_sparsity) | is_run | spans_64_bits
    for at in np.flatnonzero(stands_out | options.integers_as_categories).tolist():
        name = profile.names[at]
        levels = profile.levels.get(name)
        n_words = numbers.words[at]
        if options.image_shape and not levels:
            roles[name] = NUMBER
        elif not n_numbers[at] and not (levels and levels.n_filled):
            roles[name] = reasons.TOO_LARGE if n_words else NO_VALUES
        elif sparsity[at] > options.max_sparsity:
            roles[name] = f"is {sparsity[at]:.1%} blank or zero"
        elif levels and (n_words >= n_numbers[at] or (options.integers_as_categories and n_words)):
            roles[name] = _text_role(name, levels)
        elif is_run[at]:
            roles[name] = ROW_NUMBER
        elif numbers.whole[at] and (spans_64_bits[at] or (levels and numbers_name_rows(name, levels))):
            roles[name] = IDENTIFIER
        else:
            roles[name] = CATEGORY if options.integers_as_categories and numbers.whole[at] else NUMBER
    return roles


def _text_role(name: str, levels: Levels) -> str:
    if holds_addresses(levels):
        return reasons.ADDRESSES
    if levels.share(cells.DATE.fullmatch) > 0.8:
        return reasons.DATES
    return IDENTIFIER if names_rows(name, levels) else CATEGORY


def _list_role(items: ItemCounts) -> str:
    """Lists of addresses, or of items that hardly ever recur, are left out as single ones are."""
    if items.seen is None or items.is_opaque:  # shared counts lack the rare items, so they cannot tell
        return SET
    if holds_addresses(Levels(items.counts, items.n_items, len(items.counts))):
        return reasons.ADDRESSES
    n_recurring = sum(count for count in items.counts.values() if count > 1)
    is_unique = items.n_items >= _MIN_ROWS_OF_A_RUN and n_recurring < _MIN_RECURRING_SHARE * items.n_items
    return IDENTIFIER if is_unique and len(items.counts) >= items.n_items - n_recurring else SET


def _asked_source(profile: Profile, set_name: str, columns: tuple[str, ...]) -> SetSource:
    """A pattern may match a column of digests too. That names the rows, and stays out of the pool."""
    no_levels = Levels({}, 0, 0)
    levels = {name: profile.levels.get(name, no_levels) for name in columns}
    is_ragged = set_name != columns[0] and columns[0] in profile.items  # the reader has pooled its cells already
    if len(columns) == 1 and not is_ragged:
        return SetSource(columns, likeliest_separator(_judged_cells(levels[columns[0]])))
    is_id = {name: found.share(DIGEST.fullmatch) > 0.8 and names_rows(name, found) for name, found in levels.items()}
    pooled = columns if sum(is_id.values()) > len(columns) / 2 else tuple(name for name in columns if not is_id[name])
    texts = sorted({text for name in pooled for text in _judged_cells(levels[name])})
    separator = evident_separator(texts)
    return SetSource(pooled, SINGLE if separator is None else separator)


def _judged_cells(levels: Levels) -> list[str]:
    texts = list(levels.counts)
    return texts[:: 1 + len(texts) // _JUDGED_CELLS]


def _kept_levels(profile: Profile, name: str) -> tuple[str, ...]:
    """The commonest levels, and "" if the column has blanks."""
    levels = profile.levels.get(name, Levels({}, 0, 0))
    commonest = tuple(levels.counts)[:MAX_LEVELS]
    return (*commonest, "") if levels.n_filled < profile.n_rows else commonest


def _is_fit_to_colour_by(levels: Levels) -> bool:
    return 1 < levels.n_distinct <= min(_MAX_COLOUR_LEVELS, levels.n_filled / 2)


def _details(texts: dict[str, Levels], left_out: dict[str, str], time: str | None) -> tuple[str, ...]:
    """The columns that are kept to be shown, as many as fit. The shortest have the first claim."""
    lengths = {
        name: sum(map(len, levels.counts)) / len(levels.counts)
        for name, levels in texts.items()
        if levels.counts and left_out[name] != ROW_NUMBER
    }
    room = _MAX_DETAIL_LENGTH
    chosen = set()
    for name in sorted(lengths, key=lengths.__getitem__):
        room -= max(math.ceil(lengths[name]), _MIN_DETAIL_LENGTH)
        if room >= 0:
            chosen.add(name)
    details = tuple(name for name in lengths if name in chosen)
    return details if time is None else (time, *details)


def _other_choices(columns: _Columns, id_column: str | None) -> Iterator[str]:
    """A line for each choice besides leaving columns out."""
    profile = columns.profile
    options = columns.options
    codes = _unasked(profile.codes, options.categorical, among=columns.categories)
    if codes:
        yield f"Read {listing(codes)} as codes, each number a category. To read them as amounts: --numeric."
    sets = _unasked(columns.items, options.sets, among=columns.items)
    if sets and not profile.extractors:
        yield f"Read {listing(sets)} as sets of items. To read each cell as one value: --categorical."
    if id_column in profile.left_out and options.id is None:
        yield f"Read {id_column!r} as the id: its numbers are close, yet all differ. To make it a feature: --numeric."
    labels = profile.levels.get(options.label or "")
    if labels and not options.unlabelled:
        for mark in set(unlabelled_marks(labels.counts, ())).intersection(labels.counts):
            yield f"Read the label {mark} as unlabelled, in {labels.counts[mark]:,} rows. To keep it: --unlabelled ''."


def _unasked(names: Iterable[str], asked: Iterable[str], among: Iterable[str]) -> list[str]:
    chosen = set(among).difference(asked)
    return [name for name in names if name in chosen]
