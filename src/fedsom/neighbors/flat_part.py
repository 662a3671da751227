"""Rows as they came: a small table, a map's nodes, or the references of one search.

Each way to search them is prepared when it is first needed, and then kept. Numba is loaded only then.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks, dense, squared_norms
from fedsom.neighbors.arrays import CACHED_CELLS, Frame, Neighbors, canonical, floats, singles
from fedsom.neighbors.cell_search import Target, search_cells
from fedsom.neighbors.cells import cell_count
from fedsom.neighbors.dense_part import DensePart
from fedsom.neighbors.sparse_part import SparsePart, column_counts, scan_cost

if TYPE_CHECKING:
    from fedsom.neighbors.inverted import InvertedLists
    from fedsom.neighbors.screen import Screen
    from fedsom.neighbors.shortlist import Shortlists
    from fedsom.neighbors.subspace import Subspace

_BLOCK_VALUES = 2**25  # of queries that are converted at once
_ROUNDING_PER_COLUMN = 2e-7  # more than a float32 sum of squares can be off, as a share of it

# Sorting rows into cells pays from this many rows, and from this many queries for each cell.
_MIN_ROWS_FOR_CELLS = 8192
_QUERIES_PER_CELL = 12

# The subspace bound pays for rows and references many times its 32 axes, and for enough queries to repay finding them.
_MIN_SUBSPACE_SIDE = 192
_MIN_SUBSPACE_QUERIES = 3200

# Shortlists pay for many references that are not tiny, and a search of a billion multiplications.
_MIN_SHORTLIST_ROWS = 256
_MIN_SHORTLIST_VALUES = 8000
_MIN_SHORTLIST_WORK = 1e9

_POSTING_CYCLES = 2  # to add one entry of an inverted list
_MIN_SCAN_GAIN = 4  # a scan must look this much cheaper than the lists, as few queries leave its lanes empty
_MIN_POSTINGS = 50_000  # for each query; fewer are read sooner than a scan is prepared


@dataclass(frozen=True)
class FlatPart:
    rows: Matrix

    def __post_init__(self) -> None:
        expect(self.rows.ndim == 2 and self.rows.dtype.kind in "biuf", "a matrix of rows")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.rows.shape[1]

    def take(self, at: Indices) -> Matrix:
        return self.rows[at]

    def query(self, queries: Matrix, k: int, allowed: Mask | None) -> Neighbors:
        """The exact answer, for a `k` of at most the allowed rows. No choice below changes a bit of it."""
        if not isinstance(self.rows, np.ndarray) or not isinstance(queries, np.ndarray):
            if self._sparse_scan is not None:
                return search_cells([Target(self._sparse_scan, allowed=allowed)], queries, k)
            return self._lists.nearest(canonical(queries), k, allowed)

        if len(queries) == 1 and self.rows.dtype == np.float32 and "numba" not in sys.modules:
            return _query_without_kernels(self.rows, singles(queries), k, allowed)

        n_rows = len(self.rows)
        sorting_pays = n_rows >= _MIN_ROWS_FOR_CELLS and len(queries) >= _QUERIES_PER_CELL * cell_count(n_rows)
        is_sorted = "_sorted_tiles" in vars(self)
        if sorting_pays or is_sorted:
            return self._search_tiles(self._sorted_tiles, queries, k, allowed)
        if k == 1 and allowed is None:
            return self._screen.nearest(queries)
        return self._search_tiles(self._plain_tiles, queries, k, allowed)

    def best_match(self, queries: Matrix, rough: bool, in_parts: bool) -> Neighbors:
        """See `NeighborIndex.best_match`."""
        if isinstance(self.rows, np.ndarray) and isinstance(queries, np.ndarray):
            is_wide = min(self.shape) >= _MIN_SUBSPACE_SIDE
            if is_wide and (in_parts or len(queries) >= _MIN_SUBSPACE_QUERIES):
                found = self._subspace(floats(queries[:1]).dtype).nearest(queries)
                return self.query(queries, 1, None) if found is None else found
            is_large = len(self.rows) >= _MIN_SHORTLIST_ROWS and self.rows.size >= _MIN_SHORTLIST_VALUES
            if rough and is_large and len(queries) * self.rows.size >= _MIN_SHORTLIST_WORK:
                return self._shortlists.nearest(queries)
        return self.query(queries, 1, None)

    def _search_tiles(self, tiles: DensePart, queries: Array, k: int, allowed: Mask | None) -> Neighbors:
        frame = self.frame
        targets = [Target(tiles, allowed=allowed)]
        answers = [search_cells(targets, frame.apply(queries[at]), k) for at in blocks(queries, _BLOCK_VALUES)]
        return frame.unscale(Neighbors.stacked(answers))

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(dense(self.rows))

    @cached_property
    def _plain_tiles(self) -> DensePart:
        return DensePart.arrange(self.frame.apply(dense(self.rows)), 1)

    @cached_property
    def _sorted_tiles(self) -> DensePart:
        return DensePart.arrange(self.frame.apply(dense(self.rows)), cell_count(self.shape[0]))

    @cached_property
    def _screen(self) -> "Screen":
        from fedsom.neighbors.screen import Screen

        return Screen.of(dense(self.rows))

    @cached_property
    def _shortlists(self) -> "Shortlists":
        from fedsom.neighbors.shortlist import Shortlists

        return Shortlists.of(self._screen)

    @cached_property
    def _subspaces(self) -> "dict[np.dtype, Subspace]":
        return {}

    def _subspace(self, query_type: np.dtype) -> "Subspace":
        from fedsom.neighbors.subspace import Subspace

        if query_type not in self._subspaces:
            self._subspaces[query_type] = Subspace.of(dense(self.rows), query_type)
        return self._subspaces[query_type]

    @cached_property
    def _lists(self) -> "InvertedLists":
        from fedsom.neighbors.inverted import InvertedLists

        return InvertedLists.of(self.rows if isinstance(self.rows, np.ndarray) else canonical(self.rows))

    @cached_property
    def _sparse_scan(self) -> SparsePart | None:
        """The rows in one cell, if they share so many columns that their inverted lists are slower than a scan."""
        if isinstance(self.rows, np.ndarray) or self.rows.dtype != np.float32:
            return None
        n_rows = self.shape[0]
        counts = column_counts(self.rows)
        postings = np.square(counts, dtype=np.float64).sum() / n_rows  # that a query like these rows reads
        if postings < _MIN_POSTINGS or _POSTING_CYCLES * postings < _MIN_SCAN_GAIN * scan_cost(counts, n_rows):
            return None
        return SparsePart.arrange(self.rows, 1)


def _query_without_kernels(rows: Floats, query: Floats, k: int, allowed: Mask | None) -> Neighbors:
    """What the kernels would answer for one float32 query, sooner than they can load."""
    candidates = np.arange(len(rows)) if allowed is None else np.flatnonzero(allowed)
    with np.errstate(over="ignore", invalid="ignore"):  # `check_distances` reports both
        rough = np.concatenate([squared_norms(rows[at] - query) for at in blocks(rows, CACHED_CELLS)])[candidates]
        bound = np.partition(rough, k - 1)[k - 1] * (1 + _ROUNDING_PER_COLUMN * (rows.shape[1] + 1))
        candidates = candidates[~(rough > bound)]

        squared = np.zeros(len(candidates), np.float32)
        for gaps in (rows[candidates] - query).T:  # rounded once a column, as by a fused multiply-add
            squared = (squared + np.square(gaps, dtype=np.float64)).astype(np.float32)
    order = np.argsort(squared, kind="stable")[:k]
    return Neighbors(candidates[order][None].astype(np.int32), squared[order][None].astype(np.float64))
