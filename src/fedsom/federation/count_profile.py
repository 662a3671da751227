"""A profile under the count rule: exact figures, rounded, and only those that rest on enough distinct rows."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Floats, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.disclosure import DisclosurePolicy, round_to_bits
from fedsom.federation.messages import SiteProfile, shared_options
from fedsom.neighbors.distinct import fingerprints, first_occurrences
from fedsom.tables.categorical import Categorical, commonest_first
from fedsom.tables.chunk import Chunk
from fedsom.tables.hashing import scramble
from fedsom.tables.item_counts import ItemCounts
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import MAX_COUNTED_LEVELS, Levels, Numbers, Profile
from fedsom.tables.roles import CATEGORY, FEATURE_ROLES, NO_VALUES, NUMBER, SET, best_id_column, column_roles
from fedsom.tables.scan import TableScan

_DEVIATION_BITS = 5  # to about 3%, which a scaler does not notice


@dataclass(frozen=True)
class _Cells:
    """The columns of a table that may become features."""

    numeric: tuple[str, ...]
    numbers: Matrix
    texts: dict[str, Categorical]
    sets: dict[str, ItemSets]

    @classmethod
    def of(cls, scan: TableScan, roles: dict[str, str]) -> "_Cells":
        numeric = tuple(name for name, role in roles.items() if role in (NUMBER, NO_VALUES))
        numbers = stack([piece.chunk.select(numeric) for piece in scan.pieces if len(piece.chunk)])
        texts = {name: scan.text(name).as_category() for name, role in roles.items() if role == CATEGORY}
        sets = {name: scan.sets(name) for name, role in roles.items() if role == SET}
        return cls(numeric, numbers, texts, sets)

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def distinct(self) -> "_Cells":
        """Rows that differ only in their id, label or other private columns are one row."""
        keys = fingerprints(self.numbers)
        for text in self.texts.values():
            keys = scramble(keys) + text.codes.astype(np.uint64)
        for column in self.sets.values():
            keys = scramble(keys) + fingerprints(column.membership)
        first, _ = first_occurrences(keys)
        if len(first) == len(self):
            return self
        texts = {name: text.take(first) for name, text in self.texts.items()}
        sets = {name: column.take(first) for name, column in self.sets.items()}
        return _Cells(self.numeric, self.numbers[first], texts, sets)

    def n_set(self) -> dict[str, int]:
        """For each numeric and categorical column, the cells that are neither zero nor blank."""
        numbers = self.numbers
        if isinstance(numbers, np.ndarray):
            counts = (np.abs(numbers) > 0).sum(axis=0)
        else:
            counts = np.bincount(numbers.indices[np.abs(numbers.data) > 0], minlength=numbers.shape[1])
        of_numbers = dict(zip(self.numeric, counts.tolist(), strict=True))
        return of_numbers | {name: int(text.counts().sum()) for name, text in self.texts.items()}


def private_columns(scan: TableScan, options: ColumnOptions) -> dict[str, str]:
    """The columns that a fit of this table would not use as features, and why."""
    roles = column_roles(scan.profile, options)
    private = {name: role for name, role in roles.items() if role not in (*FEATURE_ROLES, NO_VALUES)}
    return private | dict.fromkeys(options.naming, "names the rows")


def count_profile(
    scan: TableScan, options: ColumnOptions, site: str, policy: DisclosurePolicy, where: str
) -> SiteProfile | None:
    """From what `infer_roles` returns, which for a large table is a sample. None if there are too few distinct rows."""
    roles = column_roles(scan.profile, options)
    private = {name: why for name, why in private_columns(scan, options).items() if name not in options.naming}
    if len(private) == len(roles):
        reasons = "; ".join(f"{name[:80]!r} {why}" for name, why in list(private.items())[:4])
        raise FedsomError(f"No column of {where} can be a feature: {reasons}. See: fedsom inspect")
    cells = _Cells.of(scan, roles).distinct()
    if not policy.allows(len(cells)):
        return None

    chunks = [piece.chunk for piece in scan.pieces if len(piece.chunk)]
    is_open = any(chunk.ragged or chunk.omits_zeros for chunk in chunks)
    rare = _rare_columns(cells, chunks[0], is_open, options, policy)
    tell_private(private)
    if rare:
        log.info(f"Not shared, as fewer than {policy.min_count} distinct rows set them: {listing(rare)}.")
    shared = {*cells.numeric, *cells.texts}.difference(rare)
    profile = _rounded_profile(cells, policy).select(tuple(name for name in roles if name in shared))
    profile = replace(
        profile,
        levels={name: levels for name, levels in profile.levels.items() if name in shared},
        items={name: _items(sets, scan.profile.items[name], policy) for name, sets in cells.sets.items()},
        is_sparse=scan.profile.is_sparse,
        extractors=scan.profile.extractors,
        absent_is_zero=scan.profile.absent_is_zero,
        unstated=dict.fromkeys(scan.profile.unstated, profile.n_rows),
    )

    told = shared_options(replace(options, id=options.id or best_id_column(scan.profile, private)))
    shared.update(told.naming, *(items.source.columns for items in profile.items.values()))
    layout = tuple(name if name in shared or not chunks[0].named else "" for name in scan.profile.names)
    if is_open:
        return SiteProfile(site, policy.min_count, profile, told, layout=(), n_rare=0)
    return SiteProfile(site, policy.min_count, profile, told, layout, len(rare))


def _rare_columns(
    cells: _Cells, chunk: Chunk, is_open: bool, options: ColumnOptions, policy: DisclosurePolicy
) -> list[str]:
    """A name may be made from data: always where rows name their own columns, and in any table of dummy columns."""
    if options.image_shape or not (chunk.named or is_open):
        return []
    n_set = cells.n_set()
    return [name for name, count in n_set.items() if not policy.allows(count) and (count or is_open)]


def tell_private(private: dict[str, str]) -> None:
    """Say, at the site, which columns are not shared and why."""
    for why in dict.fromkeys(private.values()):
        log.info(f"Not shared: {listing(name for name in private if private[name] == why)}: it {why}.")


def _rounded_profile(cells: _Cells, policy: DisclosurePolicy) -> Profile:
    n_told = int(policy.floor(len(cells)))
    n_texts = len(cells.texts)
    counts = np.zeros((5, n_texts))
    counts[-1] = n_told  # every cell of a categorical column counts as a word
    means = np.zeros((3, n_texts))
    squares = np.zeros((3, n_texts))
    if cells.numeric:
        numbers = _rounded_numbers(Profile.of(Chunk(cells.numeric, policy.winsorize(cells.numbers))), policy)
        counts = np.hstack([numbers.counts, counts])
        means = np.hstack([numbers.means, means])
        squares = np.hstack([numbers.squares, squares])
    levels = {name: _levels(text, policy) for name, text in cells.texts.items()}
    return Profile(n_told, (*cells.numeric, *cells.texts), Numbers(counts, means, squares), levels)


def _common(counts: dict[str, int], policy: DisclosurePolicy) -> dict[str, int]:
    """The names that enough rows have, with their floored counts."""
    floored = {name: int(policy.floor(count)) for name, count in counts.items() if policy.allows(count)}
    return commonest_first(floored, max(len(floored), MAX_COUNTED_LEVELS))


def _levels(text: Categorical, policy: DisclosurePolicy) -> Levels:
    exact = Levels.of(text)
    filled_and_blank = np.array([[exact.n_filled], [len(text) - exact.n_filled]])
    n_filled, _ = policy.floor_parts(filled_and_blank)[:, 0]
    common = _common(exact.counts, policy)
    return Levels(common, int(n_filled), len(common))


def _items(sets: ItemSets, scanned: ItemCounts, policy: DisclosurePolicy) -> ItemCounts:
    exact = ItemCounts.of(sets, scanned.source)
    n_rows = int(policy.floor(exact.n_rows))
    n_items = int(round_to_bits(np.asarray(float(exact.n_items)), _DEVIATION_BITS))
    counts = _common(exact.counts, policy)
    return replace(exact, counts=counts, n_rows=n_rows, n_items=max(n_items, sum(counts.values())))


def _rounded_numbers(profile: Profile, policy: DisclosurePolicy) -> Numbers:
    """Coarse figures. A scaler needs no better, and exact ones less the summary would give single cells."""
    numbers = profile.numbers
    zeros = profile.n_numbers - numbers.non_zero
    _, non_zero, blank, words = policy.floor_parts(np.array([zeros, numbers.non_zero, numbers.blank, numbers.words]))
    negative, fractional = (_part_of(count, numbers.non_zero, non_zero, policy) for count in numbers.counts[1:3])

    n_cells = np.maximum(numbers.non_zero, 1)
    deviations = round_to_bits(np.sqrt(numbers.squares / n_cells), _DEVIATION_BITS)
    # A mean is rounded to about its standard error, so a column's total is uncertain by more than any one cell.
    errors = deviations / np.sqrt(n_cells)
    _, exponents = np.frexp(errors)
    steps = np.maximum(np.where(errors > 0, np.ldexp(1.0, exponents), 0), np.spacing(np.abs(numbers.means)))
    means = np.rint(numbers.means / steps) * steps

    is_told = policy.allows(numbers.non_zero)
    counts = np.vstack([np.where(is_told, [non_zero, negative, fractional], 0), blank, words])
    return Numbers(counts, np.where(is_told, means, 0.0), np.where(is_told, deviations**2 * non_zero, 0.0))


def _part_of(count: Floats, whole: Floats, told_whole: Floats, policy: DisclosurePolicy) -> Floats:
    """A count that is part of another, floored. Where it is the whole, it stays the whole."""
    return np.where(count == whole, told_whole, np.minimum(policy.floor(count), told_whole))
