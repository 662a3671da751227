"""Sparse rows, kept cell by cell: their amounts in tiles, and their items in lists.

Cells are drawn among short dense points, which hold a row's amounts and a sketch of its items. That steers an inexact
search. It proves nothing about true distances, so an exact search visits every cell.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Floats, Indices, Matrix, blocks
from fedsom.neighbors.arrays import LANES, Heaps, SparseRows, aligned_empty, canonical, read_only, sparse_rows
from fedsom.neighbors.cell_search import Layout, Scanner, Visits
from fedsom.neighbors.cells import Cells, cell_count, expect_array, refuse_damage, sort_into_cells, tiled
from fedsom.neighbors.reach import needed_reach

_AMOUNT_FILL = 1 / 3  # a column this full is far faster dense, and at most 1.5 times as large as in a CSR matrix
_SKETCH_WIDTH = 128  # keeps the items' part of a squared distance to within about an eighth
_SHORT_WIDTH = 2**16  # up to this width a column's number is stored in two bytes
_MAX_WIDTH = 2**31


class SplitRows(NamedTuple):
    amounts: Floats  # (rows, amount columns) float32
    items: SparseRows
    item_lengths: Floats  # (rows,) squared

    @classmethod
    def of(cls, rows: sparse.csr_array, amount_columns: Indices) -> "SplitRows":
        """From rows whose columns rise."""
        from fedsom.neighbors.item_kernels import split_rows

        n_rows = rows.shape[0]
        amounts = np.zeros((n_rows, len(amount_columns)), np.float32)
        items = _room_for(n_rows, rows.nnz)
        lengths = np.empty(n_rows, np.float32)
        split_rows(sparse_rows(rows), read_only(amount_columns), amounts, items, lengths)
        return cls(read_only(amounts), SparseRows(*map(read_only, _trim(items))), read_only(lengths))

    def points(self, width: int) -> Floats:
        """The amounts, and then a sketch of the items, in `width` columns."""
        from fedsom.neighbors.item_kernels import sketch_items

        n_rows, n_amounts = self.amounts.shape
        points = np.zeros((n_rows, width), np.float32)
        points[:, :n_amounts] = self.amounts
        sketch_items(self.items, n_amounts, points)
        return read_only(points)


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


def scan_cost(counts: Indices, n_rows: int) -> float:
    """The cycles that a full scan costs each query of a batch, for rows with these `column_counts`."""
    is_amount = counts >= _AMOUNT_FILL * n_rows
    amounts = n_rows * is_amount.sum() / (2 * LANES)  # two vectors a cycle
    items = 2 * counts[~is_amount].sum() / LANES  # two cycles each, shared by the queries in the lanes
    return float(amounts + items + 2 * n_rows)


@dataclass(frozen=True)
class SparsePart:
    cells: Cells
    width: int
    amount_columns: Indices  # (amounts,) rising
    tiles: Floats  # (tiles, amounts, LANES) float32: the amounts in each slot of `cells`
    item_starts: Indices  # (slots + 1,)
    item_columns: Indices  # (items,) rising within a slot
    item_values: Floats  # (items,) float32
    item_lengths: Floats  # (slots,) squared

    keeps_distances = False

    def __post_init__(self) -> None:
        n_slots = self.cells.names.size
        expect(0 < self.width < _MAX_WIDTH, "a sane width")
        expect_array(self.amount_columns, np.int32, (None,), "columns of amounts")
        expect_indices(self.amount_columns, self.width, "columns of amounts")
        expect(len(self.amount_columns) < self.cells.centres.shape[1], "centres with room for a sketch")
        expect_array(self.tiles, np.float32, (n_slots // LANES, len(self.amount_columns), LANES), "tiles")
        expect_array(self.item_starts, np.int64, (n_slots + 1,), "starts of items")
        expect_array(self.item_columns, _column_type(self.width), (None,), "columns of items")
        expect_array(self.item_values, np.float32, self.item_columns.shape, "values of items")
        expect_array(self.item_lengths, np.float32, (n_slots,), "lengths of items")

    @classmethod
    def arrange(cls, rows: sparse.csr_array, n_cells: int) -> "SparsePart":
        """Float32 rows in at most `n_cells` cells, ready for exact searches."""
        rows = canonical(rows)
        n_rows, width = rows.shape
        amount_columns = np.flatnonzero(column_counts(rows) >= _AMOUNT_FILL * n_rows).astype(np.int32)

        def points_at(at: slice | Indices) -> Floats:
            return SplitRows.of(rows[at], amount_columns).points(len(amount_columns) + _SKETCH_WIDTH)

        cells = sort_into_cells(points_at, n_rows, n_cells).cells
        amounts, items, item_lengths = SplitRows.of(rows, amount_columns)

        names = cells.names.reshape(-1)
        is_filled = names >= 0
        item_matrix = sparse.csr_array((items.values, items.columns, items.starts), shape=rows.shape)
        by_slot = item_matrix[names[is_filled]]
        sizes = np.where(is_filled, np.diff(items.starts)[names], 0)
        return cls(
            cells=cells,
            width=width,
            amount_columns=amount_columns,
            tiles=tiled(amounts, cells.names),
            item_starts=np.concatenate([[0], np.cumsum(sizes)]),
            item_columns=by_slot.indices.astype(_column_type(width)),
            item_values=by_slot.data,
            item_lengths=item_lengths[names],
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
        join_rows(slots, read_only(self.amount_columns), read_only(self.tiles), self._items, rows)
        row_starts, columns, values = _trim(rows)
        if columns.view(np.uint32).max(initial=0) >= self.width or not np.isfinite(values).all():
            refuse_damage()
        if len(columns) < _MAX_WIDTH:  # or SciPy would widen the columns to match
            row_starts = row_starts.astype(np.int32)
        return sparse.csr_array((values, columns, row_starts), shape=(len(at), self.width))

    def scanner(self, queries: Matrix) -> Scanner:
        from fedsom.neighbors.item_kernels import scan_sparse

        own = SplitRows.of(canonical(queries), self.amount_columns)
        stored = (read_only(self.tiles), self._items, read_only(self.item_lengths))
        most_items = int(np.diff(own.items.starts).max(initial=0))
        n_lines = 1 + min(LANES * most_items, self.width)

        def scan(visits: Visits, layout: Layout, heaps: Heaps) -> None:
            line_of = np.zeros(self.width, np.uint32)
            scan_sparse(*own, visits, layout, *stored, line_of, aligned_empty((n_lines, LANES)), heaps)

        return Scanner(own.points(self.cells.centres.shape[1]), scan)


def _column_type(width: int) -> type:
    return np.uint16 if width <= _SHORT_WIDTH else np.int32
