"""The search through cells, for dense and sparse rows alike.

A query looks in its own cell first, in every part, and then in the next nearest until it has k candidates. After
that it visits a cell only if both the wall between the two cells and the ball around that cell's rows are nearer than
its k-th candidate. Nothing that it passes by could have been nearer, so the answer is that of a full search. An
inexact search crosses only the walls within a share of that distance, its *reach*.

Queries that visit one cell are measured together, so the cell is read once. Each query still takes the same cells in
the same order whatever is beside it, so its answer never depends on its batch or on the number of threads.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.base.threads import free_threads, in_threads
from fedsom.neighbors.arrays import EMPTY_KEY, LANES, Heaps, Neighbors, empty_heaps, read_only
from fedsom.neighbors.cells import Cells, by_cell, nearest_centres

_MIN_BLOCK_WORK = 4_000_000  # multiplications, for the centres and one cell; less is not worth a thread
_MAX_BLOCK = 1024  # larger blocks read each cell fewer times, but their distances to the centres leave the cache
_BLOCKS_PER_THREAD = 2  # so that a thread which ends early can help
_MIN_OWN_QUERIES = 100  # for a thread; fewer would each read their cells alone
_GROWTH = 4  # a query that lacks candidates takes this many times more cells at each step


class Visits(NamedTuple):
    """Pairs of a cell and a query."""

    cells: Indices  # int16
    rows: Indices  # int32
    needs: Floats  # the visit is dropped if the query's k-th candidate is by then nearer than this
    distances: Floats  # from the query to the centre, rounded down

    @classmethod
    def room_for(cls, size: int) -> "Visits":
        needs, distances = np.empty((2, size), np.float32)
        return cls(np.empty(size, np.int16), np.empty(size, np.int32), needs, distances)

    def first_by_cell(self, count: int) -> "Visits":
        order = by_cell(self.cells[:count])
        return Visits(self.cells[order], self.rows[order], self.needs[order], self.distances[order])


class Layout(NamedTuple):
    """What a kernel needs to name the rows of a part."""

    starts: Indices
    names: Indices
    n_rows: int
    offset: int  # the rows in earlier parts
    allowed: Mask  # empty if all rows are


class Walk(NamedTuple):
    """Some queries on their way outwards. They now take the centres beyond `passed` and up to `horizon`."""

    rows: Indices
    homes: Indices
    passed: Floats  # squared distances
    horizon: Floats


class Scanner(NamedTuple):
    """Queries in the form that one part needs."""

    points: Floats  # in the space of its centres
    scan: Callable[[Visits, Layout, Heaps], None]


class CellPart(Protocol):
    @property
    def cells(self) -> Cells: ...

    @property
    def keeps_distances(self) -> bool:
        """Whether distances in the space of the centres are the true ones. If not, no cell can be ruled out."""

    def take(self, at: Indices) -> Matrix: ...

    def scanner(self, queries: Matrix, exact: bool) -> Scanner: ...


class Target(NamedTuple):
    """A part, and how to search it."""

    part: CellPart
    offset: int = 0
    allowed: Mask | None = None
    reach: float | None = None  # None for an exact search

    @property
    def layout(self) -> Layout:
        cells = self.part.cells
        allowed = np.zeros(0, bool) if self.allowed is None else self.allowed
        return Layout(
            read_only(cells.starts), read_only(cells.names), len(cells.slots), self.offset, read_only(allowed)
        )


def search_cells(targets: Sequence[Target], queries: Matrix, k: int) -> Neighbors:
    """The `k` nearest rows in all parts together. The candidates from each part narrow the search of the others."""
    n_queries = queries.shape[0]
    share = -(-n_queries // free_threads())
    if len(targets) == 1 or not _MIN_OWN_QUERIES <= share < n_queries:
        return _search_parts(targets, queries, k)
    # Each thread takes its own queries through all parts, so that none waits for another at the end of each.
    shares = [slice(start, start + share) for start in range(0, n_queries, share)]
    return Neighbors.stacked(in_threads(lambda at: _search_parts(targets, queries[at], k), shares))


def _search_parts(targets: Sequence[Target], queries: Matrix, k: int) -> Neighbors:
    heaps = empty_heaps(queries.shape[0], k)
    homes = []
    for target in targets:
        homes.append(_look_at_home(target, queries, heaps))
        release_pages()
    for target, own_homes in zip(targets, homes, strict=True):
        if len(target.part.cells) > 1:
            _look_around(target, queries, own_homes, heaps)
            release_pages()
    return Neighbors.from_heaps(heaps)


def _blocks_by_home(homes: Indices, cells: Cells) -> list[Indices]:
    """The queries in blocks for threads. Those of one block want much the same cells."""
    order = by_cell(homes).astype(np.int32)
    threads = free_threads()
    even_share = -(-len(order) // (_BLOCKS_PER_THREAD * threads)) if threads > 1 else len(order)
    work_per_query = (len(cells) + len(cells.slots) // len(cells)) * cells.centres.shape[1]
    size = min(max(even_share, _MIN_BLOCK_WORK // work_per_query), _MAX_BLOCK)
    return [order[start : start + size] for start in range(0, len(order), size)]


def _look_at_home(target: Target, queries: Matrix, heaps: Heaps) -> Indices:
    """Offer each query the rows of its own cell, and return that cell."""
    scanner = target.part.scanner(queries, exact=target.reach is None)
    layout = target.layout
    if len(target.part.cells) > 1:
        homes = nearest_centres(scanner.points, target.part.cells.centres).positions[:, 0]
    else:
        homes = np.zeros(len(heaps), np.int32)

    def visit(rows: Indices) -> None:
        zeros = np.zeros(len(rows), np.float32)
        scanner.scan(Visits(homes[rows].astype(np.int16), rows, zeros, zeros), layout, heaps)

    in_threads(visit, _blocks_by_home(homes, target.part.cells))
    return homes


def _look_around(target: Target, queries: Matrix, homes: Indices, heaps: Heaps) -> None:
    """Offer each query the rows of the other cells that are within its reach."""
    from fedsom.neighbors.cell_kernels import choose_cells, measure_centres

    cells = target.part.cells
    scanner = target.part.scanner(queries, exact=target.reach is None)
    layout = target.layout
    centre_tiles = cells.centre_tiles
    exact_reach = 1.0 if target.part.keeps_distances else np.inf
    reach = exact_reach if target.reach is None else target.reach
    geometry = (read_only(cells.centres), read_only(cells.radii), reach, target.part.keeps_distances)

    def advance(walk: Walk, distances: Floats) -> None:
        visits = Visits.room_for(len(walk.rows) * len(cells))
        count = choose_cells(distances, walk, *geometry, heaps, visits)
        scanner.scan(visits.first_by_cell(count), layout, heaps)

    def search(rows: Indices) -> None:
        distances = np.empty((len(rows), len(centre_tiles), LANES), np.float32)
        measure_centres(scanner.points, rows, centre_tiles, distances)
        passed = np.full(len(rows), -1, np.float32)

        n_nearest = _GROWTH
        while n_nearest < len(cells) and len(lacking := np.flatnonzero(heaps[rows, 0] == EMPTY_KEY)):
            theirs = distances[lacking]
            to_centres = theirs.reshape(len(lacking), -1)[:, : len(cells)]
            horizon = np.partition(to_centres, n_nearest, axis=1)[:, n_nearest].copy()
            advance(Walk(rows[lacking], homes[rows[lacking]], passed[lacking], horizon), theirs)
            passed[lacking] = horizon
            n_nearest *= _GROWTH

        advance(Walk(rows, homes[rows], passed, np.full(len(rows), np.inf, np.float32)), distances)

    in_threads(search, _blocks_by_home(homes, cells))
