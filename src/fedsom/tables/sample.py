"""The rows that a scan keeps: all of them, or those whose cells hash low, so that their order has no say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks, dense, stack
from fedsom.base.threads import in_threads
from fedsom.tables.categorical import Categorical, commonest_first
from fedsom.tables.chunk import Chunk
from fedsom.tables.hashing import Hashes, hash_texts, scramble
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.names import matching_columns
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import MAX_COUNTED_LEVELS, Levels
from fedsom.tables.set_source import SetSource

MAX_COPIES = 8  # of one row in a sample; copies hash alike, so without a limit they would fill it or all be missing
_LONG_TEXT = 128  # bytes; shorter texts, such as ids, are covered by the limit on rows
_BYTES_PER_CELL = 8
_CELLS_PER_ITEM = 3  # beside its place in a row, an item has a key and a name in each chunk
_BLOCK_CELLS = 2**16  # stays in the processor's cache


@dataclass(frozen=True)
class Piece:
    """The kept rows of one chunk."""

    part: int
    chunk: Chunk
    positions: Indices  # within the part
    keys: Floats | None = None  # uniform from 0 to 1, once the table has proved too large to keep

    @cached_property
    def row_cells(self) -> Indices:
        """How much each row holds, counted in numbers."""
        numbers = self.chunk.numbers
        n_cells = np.zeros(len(self.chunk), np.int64)
        n_cells += numbers.shape[1] if isinstance(numbers, np.ndarray) else np.diff(numbers.indptr)
        for sets in self.chunk.sets.values():
            n_cells += _CELLS_PER_ITEM * sets.sizes
        for text in self.chunk.texts.values():
            lengths = text.packed_levels().lengths
            if lengths.max(initial=0) > _LONG_TEXT:
                n_cells += np.append(np.where(lengths > _LONG_TEXT, lengths // _BYTES_PER_CELL, 0), 0)[text.codes]
        return n_cells

    @cached_property
    def n_cells(self) -> int:
        return int(self.row_cells.sum())

    def with_keys(self, options: ColumnOptions) -> "Piece":
        return self if self.keys is not None else replace(self, keys=_row_keys(self.chunk, options))

    def where(self, is_kept: Mask) -> "Piece":
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        keys = None if self.keys is None else self.keys[kept]
        return Piece(self.part, self.chunk.take(kept).pruned(), self.positions[kept], keys)


@dataclass(frozen=True)
class Sample:
    """Columns of the kept rows, read across their chunks."""

    chunks: tuple[Chunk, ...]

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def text(self, name: str | None) -> Categorical:
        return Categorical.joined([chunk.text(name) for chunk in self.chunks])

    def numbers(self, names: tuple[str, ...]) -> Matrix:
        return stack([chunk.select(names) for chunk in self.chunks])

    def known_numbers(self, name: str) -> Floats:
        """A column's numbers, without its blanks and words."""
        numbers = dense(self.numbers((name,)))[:, 0].astype(np.float64)
        return np.asarray(numbers[np.isfinite(numbers)])

    def sets(self, source: SetSource) -> ItemSets:
        return ItemSets.joined([source.read(chunk) for chunk in self.chunks])

    def thinned(self, most_rows: int) -> "Sample":
        """Evenly spaced rows, about so many."""
        step = 1 + len(self) // most_rows
        return Sample(tuple(chunk.take(slice(0, None, step)) for chunk in self.chunks))

    def levels(self, name: str, n_rows: int) -> Levels:
        """The levels that a column has in the table of `n_rows` rows. Only the commonest become Python strings."""
        texts = [chunk.lazy_text(name) for chunk in self.chunks]
        hashes = np.concatenate([_cell_hashes(text) for text in texts])
        filled = np.flatnonzero(hashes)
        _, first, counts = np.unique(hashes[filled], return_index=True, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:MAX_COUNTED_LEVELS]
        top = top[np.argsort(first[top])]
        top_texts = _texts_at(texts, filled[first[top]]).as_category().values()

        by_level = Counter[str]()
        for level, count in zip(top_texts, counts[top].tolist(), strict=True):
            by_level[level or ""] += count
        n_filled = len(filled) - by_level.pop("", 0)
        n_distinct = len(counts) - len(top) + len(by_level)

        # A value that the sample has once stands for others like it; one that repeats stands for more of itself.
        factor = n_rows / len(hashes)
        n_distinct += round(np.count_nonzero(counts == 1) * (factor - 1))
        scaled = {level: count if count == 1 else round(count * factor) for level, count in by_level.items()}
        return Levels(commonest_first(scaled, MAX_COUNTED_LEVELS), round(n_filled * factor), n_distinct)


def copy_numbers(keys: Floats) -> Indices:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    rising = keys[order]
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(rising, rising)
    return numbers


def _texts_at(parts: Sequence[Categorical], rising_rows: Indices) -> Categorical:
    """Some rows of the column that the parts make together."""
    taken = []
    start = 0
    for part in parts:
        first, stop = np.searchsorted(rising_rows, [start, start + len(part)])
        taken.append(part.take(rising_rows[first:stop] - start))
        start += len(part)
    return Categorical.joined(taken)


def _cell_hashes(text: Categorical) -> Hashes:
    """0 for a blank."""
    return np.append(text.packed_levels().hashes(), np.uint64(0))[text.codes]


def _row_keys(chunk: Chunk, options: ColumnOptions) -> Floats:
    """A hash of each row's cells that does not depend on the chunk it came in. Labels have no part in it."""
    patterns = options.drop if options.label is None else (options.label, *options.drop)
    ignored = {name for pattern in patterns for name in matching_columns(pattern, chunk.columns)}
    factors = hash_texts(chunk.columns) | np.uint64(1)
    factors[[name in ignored for name in chunk.columns]] = 0
    factor_of = dict(zip(chunk.columns, factors, strict=True))

    sums = _hash_numbers(chunk.numbers, factors[: len(chunk.names)], chunk.ragged)
    for name, text in chunk.texts.items():
        # Another chunk may hold this column as numbers only, so just its words count here.
        is_word = np.isinf(chunk.column(name)) if name in chunk.position else np.ones(len(chunk), bool)
        if factor_of[name] and is_word.any():
            sums += _cell_hashes(text) * is_word * factor_of[name]
    for name, sets in chunk.sets.items():
        sums += _sum_by_row(sets.keys[sets.membership.indices], sets.membership.indptr) * factor_of[name]
    return np.asarray((scramble(sums) >> np.uint64(11)) / 2.0**53)  # as many bits as a float holds


def _hash_numbers(numbers: Matrix, factors: Hashes, is_ragged: bool) -> Hashes:
    """Zeros add nothing, so sparse and dense rows agree. Nor do blanks, where a blank column may be absent."""

    def cell_bits(cells: Array) -> Hashes:
        values = np.add(cells, 0.0, dtype=np.float64)
        if is_ragged:
            values[np.isnan(values)] = 0
        bits = values.view(np.uint64)
        bits ^= bits >> np.uint64(32)  # a small whole number has only high bits, which a product would lose
        return bits

    def hash_block(block: slice) -> Hashes:
        rows = numbers[block]
        if isinstance(rows, np.ndarray):
            return np.asarray(np.einsum("ij,j->i", cell_bits(rows), factors))
        return _sum_by_row(cell_bits(rows.data) * factors[rows.indices], rows.indptr)

    return np.concatenate([np.zeros(0, np.uint64), *in_threads(hash_block, blocks(numbers, _BLOCK_CELLS))])


def _sum_by_row(cells: Hashes, row_starts: Indices) -> Hashes:
    running = np.append(np.uint64(0), np.cumsum(cells, dtype=np.uint64))
    return np.diff(running[row_starts])
