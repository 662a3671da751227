"""A profile under the guarantee. Which columns are named, and what each is taken for, follows from noisy releases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices, Mask, stack
from fedsom.federation.mechanism import Account
from fedsom.federation.noisy_names import common_items, common_levels
from fedsom.federation.noisy_numbers import noisy_numbers, size_classes
from fedsom.federation.noisy_sample import NoisySample
from fedsom.federation.own_rows import kept_back
from fedsom.federation.units import PLAIN_ID, own_text, set_cells
from fedsom.tables import cells as cell_kinds
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.item_counts import ItemCounts
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.names import sounds_like_id
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import LARGEST, PLAIN, Levels, Numbers, Profile
from fedsom.tables.set_source import SetSource
from fedsom.tables.set_text import split_cell
from fedsom.tables.times import are_unix_times

# Shares of the whole budget. Levels and items get all that these and the numbers leave.
_NAMES_SHARE = 0.055
_SIBLINGS_SHARE = 0.012
_TEXTS_SHARE = 0.055  # at the least, for that and for levels and items
_UNFORESEEN_TEXTS_SHARE = 0.02  # the same, where no column was named for its words

_MAX_CLASS = 84  # 64**84 is beyond the largest number that is read
_WORD = 2 * _MAX_CLASS + 1  # the kinds of cell, after the classes of numbers
_LIST = _WORD + 1
_KINDS = _LIST + 1
_SPARE_CELLS = 1.3  # times the usual number of cells, so that most rows count in full
_LEAST_NAMED = 0.25  # of a text column's cells; if its common levels fill less, it names rows rather than groups them
_SIBLING_ERRORS = 0.06  # of the errors of guessing, that a column leaves when it only coarsens or refines the label
_UNIX_YEARS = (2002, 2035)  # from above a thousand million, which is a likely size for other things
_OCTAVE_DEVIATION = 0.2  # over the mean, of numbers that fill one octave
_COMPACT_DATES = (19_700_000, 21_000_000)
_ROW_NUMBERS = ("unnamed: 0", "index", "#")


class _Named(NamedTuple):
    kinds: dict[str, int]  # each column that may be named, and its commonest kind of cell
    rows_needed: float  # about how many rows had to set a column


@dataclass(frozen=True)
class NoisyColumns:
    """Made of released figures and the site's own options."""

    profile: Profile
    layout: tuple[str, ...]  # see `SiteProfile`
    options: ColumnOptions  # the site's own, in the table's spelling, and with an id if a column is named like one
    rows_needed: float


def noisy_columns(sample: NoisySample, min_count: int, account: Account) -> NoisyColumns | None:
    """Spends what is left in the account. None if no column is set in enough units."""
    chunks = sample.chunks
    columns = tuple(dict.fromkeys(name for chunk in chunks for name in chunk.columns))
    options = sample.table.options.resolved(columns, sample.table.name)
    withheld = kept_back(options, columns)
    in_order = tuple(dict.fromkeys(name for chunk in chunks for name in (*chunk.names, *chunk.sets)))
    named = _common_columns(chunks, [name for name in in_order if name not in withheld], sample, min_count, account)

    is_open = any(chunk.ragged or chunk.omits_zeros for chunk in chunks)
    kinds = dict(sorted(named.kinds.items())) if is_open else named.kinds  # records give columns in the order of rows
    if options.image_shape:
        kinds = _all_pixels([name for name in in_order if name not in withheld], kinds)
    profile = _profile(sample, kinds, options, min_count, account)
    if not profile.names and not profile.items:
        return None

    # A name in a header may be made from a row, so it is not even counted. The width of a bare array is no secret.
    told = {*profile.names, *options.naming}.union(*(items.source.columns for items in profile.items.values()))
    layout = tuple(name for name in in_order if name in told or not chunks[0].named)
    named_as_id = (name for name in kinds if name not in told and sounds_like_id(name))
    options = replace(options, id=options.id or next(named_as_id, None))
    return NoisyColumns(_with_format(profile, chunks), () if is_open else layout, options, named.rows_needed)


def _profile(
    sample: NoisySample, kinds: dict[str, int], options: ColumnOptions, min_count: int, account: Account
) -> Profile:
    """Of the columns that may be named, given each one's commonest kind of cell."""
    sources = _set_sources(kinds, options)
    in_sets = {name for source in sources.values() for name in source.columns}
    plain = {name: kind for name, kind in kinds.items() if name not in in_sets}
    has_texts = bool(sources or options.categorical or options.integers_as_categories or _WORD in kinds.values())
    profile = _numeric_profile(sample, plain, _TEXTS_SHARE if has_texts else _UNFORESEEN_TEXTS_SHARE, account)
    texts = _text_columns(profile, options)
    profile = _with_texts(profile, sample, options, texts, sources, min_count, account)
    return _without_row_names(profile, texts, options)


def _with_format(profile: Profile, chunks: Sequence[Chunk]) -> Profile:
    """With what the kind of file says, which is taken to be no secret: its extractors, and what those cannot state."""
    unstated = sorted({name for chunk in chunks for name, rows in chunk.unstated.items() if rows.any()})
    return replace(
        profile,
        extractors=tuple(sorted({name for chunk in chunks for name in chunk.extractors})),
        absent_is_zero=chunks[0].absent_is_zero,
        unstated=dict.fromkeys(unstated, profile.n_rows),
    )


def _common_columns(
    chunks: Sequence[Chunk], names: list[str], sample: NoisySample, min_count: int, account: Account
) -> _Named:
    """A unit has a key for each cell that it sets: the column, and the kind of the cell."""
    position = {name: column for column, name in enumerate(names)}
    marks = stack([_cell_marks(chunk, position) for chunk in chunks])
    common = account.common(marks, _NAMES_SHARE)
    rows_per_weight = np.sqrt(sample.usual_cells)
    kinds = {}
    for passed in np.argsort(common.weights):  # the heaviest kind of a column comes last, and stays
        if common.weights[passed] * rows_per_weight >= min_count:
            column, kind = divmod(int(common.keys[passed]), _KINDS)
            kinds[column] = kind
    rows_needed = max(common.threshold * rows_per_weight, min_count)
    return _Named({names[column]: kinds[column] for column in sorted(kinds)}, float(rows_needed))


def _cell_marks(chunk: Chunk, position: dict[str, int]) -> sparse.csr_array:
    cells = set_cells(chunk).tocoo()
    columns = np.array([position.get(name, -1) for name in chunk.names], np.int64)[cells.col]
    kinds = np.where(np.abs(cells.data) < LARGEST, size_classes(cells.data) + _MAX_CLASS, _WORD)
    words = np.flatnonzero((kinds == _WORD) & (columns >= 0))
    for own_column in np.unique(cells.col[words]):
        text = chunk.text(chunk.names[own_column])
        is_list = np.array([*(len(split_cell(level, "|")) > 1 for level in text.levels), False])
        own = words[cells.col[words] == own_column]
        kinds[own[is_list[text.codes[cells.row[own]]]]] = _LIST

    rows = [cells.row[columns >= 0]]
    keys = [(columns * _KINDS + kinds)[columns >= 0]]
    for name in chunk.sets.keys() & position.keys():
        rows.append(np.flatnonzero(np.diff(chunk.sets[name].membership.indptr)))
        keys.append(np.full(len(rows[-1]), position[name] * _KINDS + _LIST))
    marked = (np.concatenate(rows), np.concatenate(keys))
    return sparse.csr_array((np.ones(len(marked[0]), bool), marked), (len(chunk), max(len(position), 1) * _KINDS))


def _all_pixels(names: list[str], kinds: dict[str, int]) -> dict[str, int]:
    """The site has said that its columns are pixels, so none is a secret. All are taken to be of the usual size."""
    numeric = [kind for kind in kinds.values() if kind < _WORD]
    usual = int(np.median(numeric)) if numeric else _MAX_CLASS
    return {name: kinds.get(name, usual) for name in names}


def _set_sources(kinds: dict[str, int], options: ColumnOptions) -> dict[str, SetSource]:
    """The sets that the site has declared, and the columns that mostly hold lists. Only named columns count."""
    declared = {name: tuple(column for column in pooled if column in kinds) for name, pooled in options.sets.items()}
    taken = {*options.numeric, *options.categorical}.union(*declared.values())
    found = {name: (name,) for name, kind in kinds.items() if kind == _LIST and name not in taken}
    return {name: SetSource(columns) for name, columns in (found | declared).items() if columns}


def _numeric_profile(sample: NoisySample, kinds: dict[str, int], reserved: float, account: Account) -> Profile:
    n_rows = max(round(sample.n_units), 1)
    names = tuple(kinds)
    if not names:
        return Profile(n_rows, (), Numbers(np.zeros((5, 0)), np.zeros((3, 0)), np.zeros((3, 0))), {})
    cells = sparse.vstack([sparse.csr_array(chunk.select(names), dtype=np.float64) for chunk in sample.chunks], "csr")
    cells.eliminate_zeros()
    classes = np.array([kind - _MAX_CLASS if kind < _WORD else 0 for kind in kinds.values()])
    usual = min(_SPARE_CELLS * sample.usual_cells, len(names))
    return Profile(n_rows, names, noisy_numbers(cells, classes, n_rows, usual, account, reserved), {})


def _text_columns(profile: Profile, options: ColumnOptions) -> list[str]:
    """The columns whose levels are counted: those that are mostly words, and those that the site says are."""
    numbers = profile.numbers
    is_text = (numbers.words > 0) & (numbers.words >= profile.n_numbers)
    if options.integers_as_categories:
        is_text |= numbers.whole | (numbers.words > 0)
    found = {name for name, wordy in zip(profile.names, is_text, strict=True) if wordy}
    chosen = found.difference(options.numeric).union(options.categorical)
    return [name for name in profile.names if name in chosen]


def _with_texts(
    profile: Profile,
    sample: NoisySample,
    options: ColumnOptions,
    texts: list[str],
    sources: dict[str, SetSource],
    min_count: int,
    account: Account,
) -> Profile:
    """With the levels of `texts` and the items of `sources`, and without the columns that follow from the label."""
    if not texts and not sources:
        return profile
    chunks = _chunks_with_texts(sample, [*texts, *(name for source in sources.values() for name in source.columns)])
    columns = [Categorical.joined([chunk.text(name) for chunk in chunks]).as_category() for name in texts]
    sets = {name: ItemSets.joined([source.read(chunk) for chunk in chunks]) for name, source in sources.items()}
    tests_siblings = options.label is not None and bool(texts)
    n_releases = bool(texts) + sum(not column.is_opaque for column in sets.values())
    share = (account.left - (_SIBLINGS_SHARE if tests_siblings else 0)) / max(n_releases, 1)

    counted = common_levels(columns, min_count, account, share) if texts else []
    levels = {name: _levels(counts, profile.n_rows) for name, counts in zip(texts, counted, strict=True)}
    items = {}
    for name, column in sets.items():
        counts: dict[str, int] = {}
        n_items = round(profile.n_rows * sample.usual_cells)  # opaque items are never named, so nothing is spent
        if not column.is_opaque:
            counts, n_items = common_items(column, profile.n_rows, min_count, account, share)
        items[name] = ItemCounts(counts, profile.n_rows, n_items, sources[name], column.is_opaque, column.weight)
    if tests_siblings:
        siblings = [texts[at] for at in _siblings_among(columns, counted, chunks, options.label, account)]
        levels |= {name: Levels({}, 0, 0) for name in siblings if name not in options.categorical}
    return replace(profile, levels=levels, items=items)


def _chunks_with_texts(sample: NoisySample, names: list[str]) -> Sequence[Chunk]:
    """Read again if need be, so that a cell is the same text whatever the other cells of its column are."""
    if all(name in chunk.texts or name in chunk.sets for chunk in sample.chunks for name in names):
        return sample.chunks
    return list(sample.table.expecting(as_text=names).chunks())


def _siblings_among(
    columns: list[Categorical],
    counted: Sequence[dict[str, int]],
    chunks: Sequence[Chunk],
    label: str | None,
    account: Account,
) -> Indices:
    """The positions of the columns that follow from the label, judged by the levels that were counted."""
    labels = Categorical.joined([own_text(chunk, label) for chunk in chunks])
    codes = [column.codes_in(list(counts), len(counts)) for column, counts in zip(columns, counted, strict=True)]
    return _label_siblings(labels.codes + 1, codes, account)


def _levels(counts: dict[str, int], n_rows: int) -> Levels:
    named = {level: count for level, count in counts.items() if level}
    return Levels(named, max(n_rows - counts.get("", 0), 0), len(named))


def _label_siblings(labels: Indices, columns: list[Indices], account: Account) -> Indices:
    """The positions of the columns that the label all but determines, or that all but determine the label."""
    nothing = np.zeros(len(labels), np.intp)
    pairs: list[tuple[Indices, Indices]] = [(nothing, labels)]
    for codes in columns:
        pairs += [(codes, labels), (labels, codes), (nothing, codes)]
    noisy = account.errors(pairs, _SIBLINGS_SHARE)
    label_alone = noisy.values[0]
    label_given_column, column_given_label, column_alone = noisy.values[1:].reshape(-1, 3).T
    margin = 2 * noisy.deviation
    refines = label_given_column + margin < _SIBLING_ERRORS * label_alone
    coarsens = column_given_label + margin < _SIBLING_ERRORS * column_alone
    return np.flatnonzero(refines | coarsens)


def _without_row_names(profile: Profile, texts: list[str], options: ColumnOptions) -> Profile:
    """Without the columns that name, number or date rows, as far as released figures and names show it."""
    unused = set()
    for name in texts:
        levels = profile.levels[name]
        n_named = sum(levels.counts.values())
        n_dates = sum(count for level, count in levels.counts.items() if cell_kinds.DATE.fullmatch(level))
        is_forced = name in options.categorical
        if not n_named or (not is_forced and (n_named < _LEAST_NAMED * levels.n_filled or 2 * n_dates > n_named)):
            unused.add(name)
    numbers = profile.numbers
    sounds_so = [bool(PLAIN_ID.search(name)) or name.lower() in _ROW_NUMBERS for name in profile.names]
    is_serial = np.array(sounds_so, bool) & numbers.whole & (numbers.means[PLAIN] > 2)  # and so is no indicator
    is_unused = is_serial | _are_times(numbers)
    unused.update(set(compress(profile.names, is_unused)).difference(texts, options.numeric))
    kept = profile.select(tuple(name for name in profile.names if name not in unused))
    return replace(kept, levels={name: levels for name, levels in kept.levels.items() if name not in unused})


def _are_times(numbers: Numbers) -> Mask:
    """The columns whose numbers lie close together among recent Unix times, or among dates such as 20200131."""
    mean, deviation = numbers.moments(PLAIN)
    are_unix = are_unix_times(np.maximum(mean, 1), *_UNIX_YEARS) & (deviation < _OCTAVE_DEVIATION * mean)
    first, last = _COMPACT_DATES
    are_compact = numbers.whole & (mean - 2 * deviation > first) & (mean + 2 * deviation < last)
    return np.asarray(are_unix | are_compact)
