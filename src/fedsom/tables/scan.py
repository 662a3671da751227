"""The first pass over a table: its profile, and its rows if they fit or else a sample of them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import compress
from operator import add

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats
from fedsom.base.progress import progress
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.findings import near_twins, table_notes, with_findings
from fedsom.tables.item_counts import ItemCounts, seen_bits, seen_slots
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import MAX_COUNTED_LEVELS, Levels, Profile
from fedsom.tables.roles import CATEGORY, added_width, column_roles, set_sources
from fedsom.tables.sample import MAX_COPIES, Piece, Sample, copy_numbers
from fedsom.tables.set_source import SetSource
from fedsom.tables.table import Table

__all__ = ["MAX_CELLS", "MAX_ROWS", "TableScan", "infer_roles", "near_twins", "scan_table"]

MAX_CELLS = 80_000_000  # 640 MB as they are read; beyond this or `MAX_ROWS`, files are streamed
MAX_ROWS = 2_000_000
_SAMPLED_SHARE = 0.27  # of those limits; a sample stops a step below it, and so holds about a quarter
_SLACK = 1.25  # a sample grows by this much before it is thinned again
_STEP = 2**-0.25  # a threshold is a power of this, so that every order of the rows arrives at the same one
_WORKER_SLACK = 2  # a worker keeps more than its share, so that the table's threshold is seldom above its own


@dataclass(frozen=True)
class TableScan:
    profile: Profile
    pieces: tuple[Piece, ...]
    part_sizes: dict[int, int]
    options: ColumnOptions = field(default_factory=ColumnOptions)
    threshold: float | None = None  # the kept rows have keys below it; None while all rows are kept
    allowance: float = 1.0  # the share of the limits that it may fill
    notes: tuple[str, ...] = ()
    n_text_rows: Counter[str] = field(default_factory=Counter)  # for a column, the rows that were read as text
    seen: dict[str, Array] = field(default_factory=dict)  # for a set, the `seen_bits` of all rows

    def __add__(self, other: "TableScan") -> "TableScan":
        threshold = min((scan.threshold for scan in (self, other) if scan.threshold is not None), default=None)
        seen = self.seen | other.seen
        seen |= {name: self.seen[name] | other.seen[name] for name in self.seen.keys() & other.seen.keys()}
        total = replace(
            self,
            profile=self.profile + other.profile,
            pieces=(*self._pieces_below(threshold), *other._pieces_below(threshold)),
            part_sizes=self.part_sizes | other.part_sizes,
            threshold=threshold,
            notes=tuple(dict.fromkeys((*self.notes, *other.notes))),
            n_text_rows=self.n_text_rows + other.n_text_rows,
            seen=seen,
        )
        limit = 1.0 if threshold is None else _SLACK * _SAMPLED_SHARE
        return total._thinned() if total._load() > limit else total

    @property
    def rate(self) -> float:
        """The share of the rows that is kept."""
        return sum(len(piece.chunk) for piece in self.pieces) / self.profile.n_rows

    @property
    def part_starts(self) -> dict[int, int]:
        """The number of rows before each part."""
        starts = np.cumsum([0, *self.part_sizes.values()]).tolist()
        return dict(zip(self.part_sizes, starts, strict=False))

    @property
    def sample(self) -> Sample:
        """The kept rows."""
        return Sample(tuple(piece.chunk for piece in self.pieces if len(piece.chunk)))

    def text(self, name: str | None) -> Categorical:
        """A column of the kept rows, as text."""
        return self.sample.text(name)

    def sets(self, name: str) -> ItemSets:
        """The kept rows of one of the profile's sets."""
        return self.sample.sets(self.profile.items[name].source)

    def settled(self, added_width: int = 0) -> "TableScan":
        """Within the limits, if each row will take this many more cells as features than it took as it was read."""
        if self.threshold is None and self._load(added_width) <= 1:
            return self
        return self._thinned(added_width)

    def _load(self, added_width: int = 0) -> float:
        """The share of its limits that it fills."""
        n_rows = sum(len(piece.chunk) for piece in self.pieces)
        n_cells = sum(piece.n_cells for piece in self.pieces) + n_rows * added_width
        return max(n_cells / MAX_CELLS, n_rows / MAX_ROWS) / self.allowance

    def _pieces_below(self, threshold: float | None) -> tuple[Piece, ...]:
        if threshold is None or threshold == self.threshold:
            return self.pieces
        keyed = (piece.with_keys(self.options) for piece in self.pieces)
        return tuple(piece.where(_keys(piece) < threshold) for piece in keyed)

    def _thinned(self, added_width: int = 0) -> "TableScan":
        """With the highest threshold that leaves a sample of the right size."""
        pieces = [piece.with_keys(self.options) for piece in self.pieces]
        keys = np.concatenate([_keys(piece) for piece in pieces])
        row_cells = np.concatenate([piece.row_cells for piece in pieces]) + added_width
        is_kept = copy_numbers(keys) < MAX_COPIES
        share = _SAMPLED_SHARE * self.allowance
        threshold = self.threshold or 1.0
        while max(row_cells[is_kept].sum() / MAX_CELLS, is_kept.sum() / MAX_ROWS) > share:
            if not (is_kept & (keys < threshold * _STEP)).any():  # a single row may be larger than the limit
                break
            threshold *= _STEP
            is_kept &= keys < threshold
        piece_ends = np.cumsum([len(piece.chunk) for piece in pieces])
        kept = zip(pieces, np.split(is_kept, piece_ends[:-1]), strict=True)
        return replace(self, pieces=tuple(piece.where(rows) for piece, rows in kept), threshold=threshold)


@dataclass(frozen=True)
class _Scanner:
    """What is done with each chunk. It travels to the workers."""

    prepare: Callable[[Chunk], Chunk] | None = None
    sources: dict[str, SetSource] = field(default_factory=dict)  # sets to look at, besides those that come as lists

    def scan(self, table: Table) -> TableScan:
        with progress(f"Reading {table.name}") as advance:
            if table.run is map:
                scans = self._scan_here(table, advance)
            else:
                scans = filter(None, table.over_parts(self._scan_on_worker))
            first = next(scans, None)
            whole = None if first is None else reduce(add, scans, first)
        if whole is None or not whole.profile.n_rows:
            conditions = table.conditions_text
            raise FedsomError(
                f"{table.name} has no rows where {conditions}." if conditions else f"{table.name} has no rows."
            )
        table.check_length(whole.profile.n_rows)
        return whole.settled()

    def _scan_here(self, table: Table, advance: Callable[[int], None]) -> Iterator[TableScan]:
        allowance = 1.0 if table.files else math.inf  # rows that are in memory already all stay
        start = 0
        for part in range(len(table.parts)):
            for scan in self._scan_chunks(table, part, start, allowance):
                start += scan.profile.n_rows
                advance(scan.profile.n_rows)
                yield scan

    def _scan_on_worker(self, table: Table, part: int) -> TableScan | None:
        """It sends back about its part's share of the limits."""
        scans = self._scan_chunks(table, part, 0, min(_WORKER_SLACK / len(table.parts), 1.0))
        first = next(scans, None)
        return None if first is None else replace(reduce(add, scans, first), allowance=1.0)

    def _scan_chunks(self, table: Table, part: int, start: int, allowance: float) -> Iterator[TableScan]:
        part_size = 0
        for raw_chunk in table.part_chunks(part, start):
            chunk = self.prepare(raw_chunk) if self.prepare else raw_chunk
            positions, part_size = chunk.row_numbers(part_size)
            sets = chunk.sets | {name: source.read(chunk) for name, source in self.sources.items()}
            yield TableScan(
                profile=_quick_profile(chunk),
                pieces=(Piece(part, chunk, positions),),
                part_sizes={part: part_size},
                options=table.options,
                allowance=allowance,
                notes=chunk.notes,
                n_text_rows=Counter(dict.fromkeys(chunk.texts, len(chunk))),
                seen={name: seen_bits(column) for name, column in sets.items() if not column.is_opaque},
            )


def scan_table(table: Table, prepare: Callable[[Chunk], Chunk] | None = None) -> TableScan:
    """Read the table once. `prepare` is applied to each chunk first."""
    return _Scanner(prepare).scan(table)


def infer_roles(table: Table) -> tuple[TableScan, ColumnOptions]:
    """A scan that is ready to make a schema from, and the table's options in its own spelling."""
    scan = _with_all_levels(scan_table(table))
    options = table.options.resolved(scan.profile.columns, table.name)
    sources = set_sources(scan.profile, options)
    misread = _misread_columns(scan, options, sources)
    has_written_sets = any(_is_written(scan, name, source) for name, source in sources.items())
    lacks_seen_items = has_written_sets and scan.threshold is not None
    if misread or lacks_seen_items:
        scanner = _Scanner(partial(_with_texts, names=misread), sources)
        in_sets = {name for source in sources.values() for name in source.columns}
        as_text = [name for name in misread if name not in in_sets]
        scan = _with_all_levels(scanner.scan(table.expecting(as_text=as_text, sets=in_sets.intersection(misread))))

    profile = _with_item_counts(scan, sources, options)
    profile = with_findings(_in_fixed_order(profile, scan), scan.sample, options)
    notes = (*scan.notes, *table_notes(profile, scan.sample, options))
    return replace(scan, profile=profile, notes=notes).settled(added_width(profile, options)), options


def _keys(piece: Piece) -> Floats:
    assert piece.keys is not None
    return piece.keys


def _quick_profile(chunk: Chunk) -> Profile:
    """Without the levels of columns that have very many, and without items. Both are counted in the sample."""
    levels = {}
    for name, text in chunk.texts.items():
        is_countable = text.n_levels <= MAX_COUNTED_LEVELS
        levels[name] = Levels.of(text) if is_countable else Levels({}, len(text), text.n_levels)
    items = {name: ItemCounts({}, len(sets), 0, SetSource((name,))) for name, sets in chunk.sets.items()}
    return replace(Profile.of(replace(chunk, texts={}, sets={})), levels=levels, items=items)


def _with_all_levels(scan: TableScan) -> TableScan:
    """With levels from the sample wherever the scan's own would depend on how the rows fell into chunks."""
    profile = scan.profile
    levels = {
        name: counted
        if counted.is_complete and scan.n_text_rows[name] == profile.n_rows
        else scan.sample.levels(name, profile.n_rows)
        for name, counted in profile.levels.items()
    }
    return replace(scan, profile=replace(profile, levels=levels))


def _is_written(scan: TableScan, name: str, source: SetSource) -> bool:
    """Whether a set has to be made from text or from several columns."""
    return source.columns != (name,) or name in scan.profile.names


def _misread_columns(scan: TableScan, options: ColumnOptions, sources: dict[str, SetSource]) -> list[str]:
    """Categories and sets that looked like plain numbers in some chunk, so that their text was not kept."""
    profile = scan.profile
    names = set(profile.names)
    categories = [name for name, role in column_roles(profile, options).items() if role == CATEGORY]
    set_columns = [name for source in sources.values() for name in source.columns]
    as_vectors = [name for name in set_columns if f"{name}.0" in names]
    as_numbers = [
        name
        for name in (*categories, *set_columns)
        if name in names and name not in profile.items and scan.n_text_rows[name] < profile.n_rows
    ]
    return [*as_vectors, *as_numbers]


def _with_texts(chunk: Chunk, names: list[str]) -> Chunk:
    """Readers of arrays have no text to keep, so it is made from the numbers."""
    texts = {name: chunk.lazy_text(name) for name in names if name not in chunk.sets}
    return replace(chunk, texts=chunk.texts | texts)


def _with_item_counts(scan: TableScan, sources: dict[str, SetSource], options: ColumnOptions) -> Profile:
    """The scan's profile with the items of its sets. Lists that are no sets are counted as text."""
    profile = scan.profile
    items = {}
    for name, source in sources.items():
        sets = scan.sample.sets(source)
        counts = ItemCounts.of(sets, source)
        if not sets.is_opaque:
            bits = seen_bits(sets) if scan.threshold is None else scan.seen[name]
            counts = replace(counts, seen=seen_slots(bits))
        items[name] = counts
    used = {name for source in sources.values() for name in source.columns}
    levels = dict(profile.levels)
    for name in profile.items:
        if name not in used:
            levels[name] = Levels({}, 0, 0) if name in options.drop else scan.sample.levels(name, profile.n_rows)
    return replace(profile, levels=levels, items=items)


def _in_fixed_order(profile: Profile, scan: TableScan) -> Profile:
    """Rows that name their own columns bring them in the order of the rows. Those that any row lacks go by name."""
    chunk = scan.pieces[0].chunk
    if not (chunk.ragged or chunk.extractors):
        return profile
    is_everywhere = (profile.numbers.blank == 0) & (not chunk.omits_zeros)
    everywhere = list(compress(profile.names, is_everywhere))
    others = compress(profile.names, ~is_everywhere)
    return profile.select((*everywhere, *sorted(others, key=_numbers_in_order)))


def _numbers_in_order(name: str) -> tuple[str, int, str]:
    """A key that puts x2 before x10."""
    return name.rstrip("0123456789"), len(name), name
