"""Sparse rows, kept cell by cell: their amounts dense, and their items in lists.

Cells are drawn among sketches: short dense rows, into whose columns the values are hashed. They steer an inexact
search. They prove nothing about true distances, so an exact search visits every cell.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Floats, Indices, Mask, Matrix, blocks
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import LANES, Heaps, SparseRows, aligned_empty, canonical, read_only, sparse_rows
from fedsom.neighbors.cell_search import Layout, Scanner, Visits
from fedsom.neighbors.cells import Cells, cell_count, expect_array, refuse_damage, sort_into_cells, tiled
from fedsom.neighbors.reach import needed_reach

_AMOUNT_FILL = 1 / 3  # a column this full is far faster dense, and at most 1.5 times as large as in a CSR matrix
_MIN_AMOUNTS = 4 * LANES  # fewer such columns are as quick to measure among the items, and need no padding
_SKETCH_WIDTH = 128  # keeps a squared distance to within about an eighth
_MIN_VALUES_FOR_SKETCH = 2 * _SKETCH_WIDTH  # a row with fewer is as quick to measure as its sketch, and hardly larger
_HASH_WORK = 50  # hashing a value takes as long as this many multiplications in vectors
_SHORT_WIDTH = 2**16  # up to this width a column's number is stored in two bytes
_MAX_WIDTH = 2**31


class SplitRows(NamedTuple):
    """Rows as `scan_sparse` takes them. For stored rows, the sketches are in tiles."""

    amounts: Floats  # (rows, lines, LANES) float32, padded with zeros
    items: SparseRows
    item_lengths: Floats  # (rows,) squared
    sketches: Floats  # (rows, sketch width) float32


def _split(rows: SparseRows, amount_columns: Indices, sketch_width: int) -> SplitRows:
    """From rows whose columns rise."""
    from fedsom.neighbors.item_kernels import split_rows

    n_rows = len(rows.starts) - 1
    amounts = aligned_empty((n_rows, _lines_for(amount_columns), LANES))
    amounts.fill(0)
    items = _room_for(n_rows, len(rows.values))
    lengths = np.empty(n_rows, np.float32)
    split_rows(rows, read_only(amount_columns), amounts, items, lengths)
    items = SparseRows(*map(read_only, _trim(items)))
    return SplitRows(read_only(amounts), items, read_only(lengths), _sketch(rows, sketch_width))


def _sketch(rows: SparseRows, width: int) -> Floats:
    """Short dense rows whose distances are about those of the sparse ones."""
    from fedsom.neighbors.item_kernels import sketch_rows

    sketches = np.zeros((len(rows.starts) - 1, width), np.float32)

    def fill(at: slice) -> None:
        sketch_rows(rows._replace(starts=rows.starts[at.start : at.stop + 1]), sketches[at])

    if sketches.size:
        over_blocks(fill, len(sketches), _HASH_WORK * len(rows.values) / len(sketches))
    return read_only(sketches)


def _lines_for(amount_columns: Indices) -> int:
    """The vectors that a row's amounts take."""
    return -(-len(amount_columns) // LANES)


def _room_for(n_rows: int, n_cells: int) -> SparseRows:
    return SparseRows(np.empty(n_rows + 1, np.int64), np.empty(n_cells, np.int32), np.empty(n_cells, np.float32))


def _trim(rows: SparseRows) -> SparseRows:
    n_cells = rows.starts[-1]
    return SparseRows(rows.starts, rows.columns[:n_cells], rows.values[:n_cells])


def column_counts(rows: sparse.csr_array) -> Indices:
    """How many rows fill each column."""
    counts = np.zeros(rows.shape[1], np.int64)
    for at in blocks(rows):  # `bincount` copies its input as int64
        counts += np.bincount(sparse_rows(rows, at).columns, minlength=len(counts))
    return counts


def _is_amount(counts: Indices, n_rows: int) -> Mask:
    """From `column_counts`, the columns to store dense."""
    is_full = counts >= _AMOUNT_FILL * n_rows
    return is_full if is_full.sum() >= _MIN_AMOUNTS else np.zeros_like(is_full)


def scan_cost(counts: Indices, n_rows: int) -> float:
    """The cycles that a full scan costs each query of a batch, for rows with these `column_counts`."""
    is_amount = _is_amount(counts, n_rows)
    amounts = n_rows * is_amount.sum() / LANES  # a vector a cycle
    items = 2 * counts[~is_amount].sum() / LANES  # two cycles each, shared by the queries in the lanes
    return float(amounts + items + 2 * n_rows)


@dataclass(frozen=True)
class SparsePart:
    cells: Cells
    width: int
    amount_columns: Indices  # (amounts,) rising
    amounts: Floats  # (slots, lines, LANES) float32; row by row, as a query reads few of a cell
    item_starts: Indices  # (slots + 1,)
    item_columns: Indices  # (items,) rising within a slot
    item_values: Floats  # (items,) float32
    item_lengths: Floats  # (slots,) squared
    sketches: Floats  # (tiles, sketch width or 0, LANES) float32

    keeps_distances = False

    def __post_init__(self) -> None:
        n_slots = self.cells.names.size
        expect(0 < self.width < _MAX_WIDTH, "a sane width")
        expect_array(self.amount_columns, np.int32, (None,), "columns of amounts")
        expect_indices(self.amount_columns, self.width, "columns of amounts")
        expect_array(self.sketches, np.float32, (n_slots // LANES, None, LANES), "sketches")
        expect(self.sketches.shape[1] in (0, self.cells.centres.shape[1]), "sketches as wide as the centres")
        expect_array(self.amounts, np.float32, (n_slots, _lines_for(self.amount_columns), LANES), "amounts")
        expect_array(self.item_starts, np.int64, (n_slots + 1,), "starts of items")
        expect_array(self.item_columns, _column_type(self.width), (None,), "columns of items")
        expect_array(self.item_values, np.float32, self.item_columns.shape, "values of items")
        expect_array(self.item_lengths, np.float32, (n_slots,), "lengths of items")

    @classmethod
    def arrange(cls, rows: sparse.csr_array, n_cells: int) -> "SparsePart":
        """Float32 rows in at most `n_cells` cells, ready for exact searches."""
        rows = canonical(rows)
        n_rows, width = rows.shape
        amount_columns = np.flatnonzero(_is_amount(column_counts(rows), n_rows)).astype(np.int32)

        def sketches_at(at: slice | Indices) -> Floats:
            chosen = sparse_rows(rows, at) if isinstance(at, slice) else sparse_rows(rows[at])
            return _sketch(chosen, _SKETCH_WIDTH)

        cells = sort_into_cells(sketches_at, n_rows, n_cells).cells
        keeps_sketches = n_cells > 1 and rows.nnz >= _MIN_VALUES_FOR_SKETCH * n_rows
        kept_width = _SKETCH_WIDTH if keeps_sketches else 0
        amounts, items, item_lengths, sketches = _split(sparse_rows(rows), amount_columns, kept_width)

        names = cells.names.reshape(-1)
        is_filled = names >= 0
        item_matrix = sparse.csr_array((items.values, items.columns, items.starts), shape=rows.shape)
        by_slot = item_matrix[names[is_filled]]
        sizes = np.where(is_filled, np.diff(items.starts)[names], 0)
        return cls(
            cells=cells,
            width=width,
            amount_columns=amount_columns,
            amounts=amounts.take(names, axis=0, mode="clip", out=aligned_empty((len(names), *amounts.shape[1:]))),
            item_starts=np.concatenate([[0], np.cumsum(sizes)]),
            item_columns=by_slot.indices.astype(_column_type(width)),
            item_values=by_slot.data,
            item_lengths=item_lengths[names],
            sketches=tiled(sketches, cells.names),
        )

    @classmethod
    def build(cls, rows: sparse.csr_array) -> "SparsePart":
        """Float32 rows, ready for inexact searches too."""
        part = cls.arrange(rows, cell_count(rows.shape[0]))
        return replace(part, cells=replace(part.cells, reach=needed_reach(part)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells.slots), self.width

    @property
    def _items(self) -> SparseRows:
        return SparseRows(read_only(self.item_starts), read_only(self.item_columns), read_only(self.item_values))

    def take(self, at: Indices) -> sparse.csr_array:
        from fedsom.neighbors.item_kernels import join_rows

        slots = self.cells.slots_of(at)
        starts = self.item_starts[slots]
        stops = self.item_starts[slots + 1]
        in_order = (starts >= 0) & (starts <= stops) & (stops <= len(self.item_columns))
        if not in_order.all() or (stops - starts > self.width).any():
            refuse_damage()

        rows = _room_for(len(at), (stops - starts).sum() + len(at) * len(self.amount_columns))
        join_rows(slots, read_only(self.amount_columns), read_only(self.amounts), self._items, rows)
        row_starts, columns, values = _trim(rows)
        if columns.view(np.uint32).max(initial=0) >= self.width or not np.isfinite(values).all():
            refuse_damage()
        if len(columns) < _MAX_WIDTH:  # or SciPy would widen the columns to match
            row_starts = row_starts.astype(np.int32)
        return sparse.csr_array((values, columns, row_starts), shape=(len(at), self.width))

    def scanner(self, queries: Matrix, exact: bool) -> Scanner:
        from fedsom.neighbors.item_kernels import scan_sparse

        own = _split(sparse_rows(canonical(queries)), self.amount_columns, self.cells.centres.shape[1])
        sketches = self.sketches[:, :0] if exact else self.sketches
        stored = SplitRows(read_only(self.amounts), self._items, read_only(self.item_lengths), read_only(sketches))
        most_items = int(np.diff(own.items.starts).max(initial=0))
        n_lines = min(LANES * most_items, self.width) + 2  # with one of zeros, and one that is cleared ahead

        def scan(visits: Visits, layout: Layout, heaps: Heaps) -> None:
            line_of = np.zeros(self.width, np.uint32)
            scan_sparse(own, visits, layout, stored, line_of, aligned_empty((n_lines, LANES)), heaps)

        return Scanner(own.sketches, scan)


def _column_type(width: int) -> type:
    return np.uint16 if width <= _SHORT_WIDTH else np.int32
