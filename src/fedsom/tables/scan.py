"""The first pass over a table: its profile, and its rows if they fit or else a uniform sample of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, stack
from fedsom.base.progress import progress
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.leaks import label_siblings, leaking_numbers
from fedsom.tables.names import loose
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.roles import CATEGORY, MAX_LEVELS, NUMBER, column_roles
from fedsom.tables.table import Table

MAX_CELLS, MAX_ROWS = 80_000_000, 2_000_000  # beyond either, files are streamed
_SAMPLED_SHARE = 0.25  # of those limits


@dataclass(frozen=True)
class Piece:
    """The kept rows of one chunk."""

    part: int
    chunk: Chunk
    positions: Array  # within the part
    keys: Array  # uniform from 0 to 1; a sample is the rows with a key below its rate

    def below(self, rate: float) -> "Piece":
        at = np.flatnonzero(self.keys < rate)
        return (
            self
            if len(at) == len(self.keys)
            else Piece(self.part, self.chunk.take(at).pruned(), self.positions[at], self.keys[at])
        )


@dataclass(frozen=True)
class TableScan:
    profile: Profile
    pieces: tuple[Piece, ...]
    part_sizes: dict[int, int]
    rate: float = 1.0  # the share of the rows that is kept
    allowance: float = 1.0  # the share of the limits that it may fill
    notes: tuple[str, ...] = ()

    def __add__(self, other: "TableScan") -> "TableScan":
        rate, pieces = min(self.rate, other.rate), (*self.pieces, *other.pieces)
        pieces = pieces if self.rate == other.rate else tuple(piece.below(rate) for piece in pieces)
        profile, n_rows = self.profile + other.profile, sum(len(piece.keys) for piece in pieces)
        n_cells = sum(piece.chunk.numbers.size for piece in pieces) + n_rows * _one_hot_width(profile)
        load = max(n_cells / MAX_CELLS, n_rows / MAX_ROWS) / self.allowance
        if load > (1 if rate == 1 else 1.25 * _SAMPLED_SHARE):
            rate *= _SAMPLED_SHARE / load
            pieces = tuple(piece.below(rate) for piece in pieces)
        notes = tuple(dict.fromkeys((*self.notes, *other.notes)))
        return TableScan(profile, pieces, self.part_sizes | other.part_sizes, rate, self.allowance, notes)

    @property
    def part_starts(self) -> dict[int, int]:
        """The number of rows before each part."""
        starts = np.cumsum([0, *self.part_sizes.values()]).tolist()
        return dict(zip(self.part_sizes, starts, strict=False))

    def text(self, name: str | None) -> Categorical:
        return Categorical.joined([piece.chunk.text(name) for piece in self.pieces])


def scan_table(table: Table, prepare: Callable[[Chunk], Chunk] | None = None) -> TableScan:
    """`prepare` is applied to each chunk first."""
    with progress(f"Reading {table.name}") as advance:
        if table.run is map:
            parts = _local_surveys(table, prepare, advance)
        else:
            parts = filter(None, table.over_parts(partial(_survey_part, prepare=prepare)))
        first = next(parts, None)
        whole = first and reduce(add, parts, first)
        if whole is None or not whole.profile.n_rows:
            conditions = " and ".join(f"{name}={value}" for name, value in table.where)
            raise FedsomError(f"{table.name} has no rows{' where ' * bool(conditions)}{conditions}.")
    table.check_length(whole.profile.n_rows)
    return whole


def infer_roles(table: Table) -> tuple[TableScan, ColumnOptions]:
    """A survey that is ready to make a schema from, and the table's options in its own spelling."""
    found = scan_table(table)
    options = table.options.resolved(found.profile.columns, table.name)
    roles, levels = column_roles(found.profile, options), found.profile.levels
    categorical = [name for name, role in roles.items() if role == CATEGORY]
    # A category that looked like plain numbers in some chunk has had those cells left uncounted.
    uncounted = [name for name in categorical if any(name not in piece.chunk.texts for piece in found.pieces)]
    if uncounted:
        found = scan_table(table.expecting(as_text=uncounted), partial(_with_texts, names=uncounted))
        levels = found.profile.levels
    notes = [
        *found.notes,
        *near_twins({name: list(levels[name].counts) for name in (*categorical, options.label) if name in levels}),
    ]
    if options.label is not None:
        label = found.text(options.label).as_category()
        texts = {name: found.text(name).as_category() for name in categorical if name not in options.categorical}
        found = replace(found, profile=replace(found.profile, left_out=label_siblings(label, texts)))
        notes += _leaks(found, options.label, tuple(name for name, role in roles.items() if role == NUMBER))
    return replace(found, notes=tuple(notes)), options


def _local_surveys(
    table: Table, prepare: Callable[[Chunk], Chunk] | None, advance: Callable[[int], None]
) -> Iterator[TableScan]:
    start = 0
    for part in range(len(table.parts)):
        for one in _chunk_surveys(table, part, prepare, start):
            start += one.profile.n_rows
            advance(one.profile.n_rows)
            yield one


def _survey_part(table: Table, part: int, prepare: Callable[[Chunk], Chunk] | None) -> TableScan | None:
    """On a worker, which sends back no more rows than its part's share of the limits."""
    surveys = (replace(one, allowance=1 / len(table.parts)) for one in _chunk_surveys(table, part, prepare, 0))
    first = next(surveys, None)
    return first and replace(reduce(add, surveys, first), allowance=1.0)


def _chunk_surveys(
    table: Table, part: int, prepare: Callable[[Chunk], Chunk] | None, start: int
) -> Iterator[TableScan]:
    rng, size, allowance = np.random.default_rng(part), 0, 1.0 if table.files else math.inf
    for chunk in table.part_chunks(part, start):
        chunk = prepare(chunk) if prepare else chunk
        positions, size = chunk.row_numbers(size)
        piece = Piece(part, chunk, positions, rng.random(len(chunk)))
        yield TableScan(Profile.of(chunk), (piece,), {part: size}, allowance=allowance, notes=chunk.notes)


def _one_hot_width(profile: Profile) -> int:
    """About how many cells the categories will add to a row."""
    repeating = (levels for levels in profile.levels.values() if 2 * levels.n_distinct < levels.n_filled)
    return 0 if profile.is_sparse else min(1000, sum(min(levels.n_distinct, MAX_LEVELS) for levels in repeating))


def _with_texts(chunk: Chunk, names: list[str]) -> Chunk:
    return replace(chunk, texts=chunk.texts | {name: chunk.text(name) for name in names})


def near_twins(levels: dict[str, list[str]]) -> Iterator[str]:
    for name, values in levels.items():
        first: dict[str, str] = {}
        for value in values:
            twin = first.setdefault(loose(value).rstrip(".") if value[0].isalpha() else value, value)
            if twin != value:
                yield f"Column {name!r} has both {listing([twin, value])}. They are spelt apart, so they count apart."
                break


def _leaks(found: TableScan, label: str, names: tuple[str, ...]) -> Iterator[str]:
    names = found.profile.select(names).commonest(2000).names
    step = 1 + sum(len(piece.keys) for piece in found.pieces) // 4000
    chunks = [piece.chunk.take(slice(0, None, step)) for piece in found.pieces if len(piece.keys)]
    labels = Categorical.joined([chunk.text(label) for chunk in chunks]).as_category()
    leaking = (
        [names[at] for at in leaking_numbers(labels, stack([chunk.select(names) for chunk in chunks]))] if names else []
    )
    if leaking:
        yield f"These columns each predict the label alone: {listing(leaking)}. If they come from it, --drop them."
