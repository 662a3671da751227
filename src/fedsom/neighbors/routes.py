"""Cheapest routes: over the lattice's graph, or from row to row in small steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, dense, squared_norms

ALL_PAIRS = 1100  # points, up to which every pair is an edge: a search then takes some tens of milliseconds

_N_CANDIDATES = 30  # among more points, the nearest ones that each is joined to
_POWERS = (2.0, 3.0, 4.0, 6.0, 8.0)
_SMALL_STEP = 0.6  # of the direct distance, for the longest hop of a typical route
_JUDGED_POINTS = 500
_JUDGED_STARTS = 8
_TRIFLE = 1e-12  # of a typical cost: above the rounding of a sum, and below any real difference
_TINY = 1e-30  # SciPy takes an edge of cost 0 for none
_TIE_SPREAD = 0.05  # of the trifle; small, so that a route with fewer hops still wins a tie
_CELLS_AT_ONCE = 2**22
_N_DETOURS = 12  # near points through which a hop is tried; more would rule out few further hops
_DETOUR_MARGIN = 1e-4  # a detour must be cheaper by this share, which covers the rounding of float32 rows


@dataclass(frozen=True)
class Graph:
    costs: sparse.csr_array  # each edge in at least one direction

    @classmethod
    def of(cls, edges: Indices, costs: Floats, size: int) -> "Graph":
        """Every hop costs a trifle more, so that ties go to fewer hops and a free edge is still an edge."""
        return cls(_edge_matrix(edges, costs + _trifle(costs), size))

    def predecessors(self, starts: Indices | int) -> Indices:
        """For each start, the point before each other point on the cheapest route there; negative where none."""
        _, before = csgraph.dijkstra(self.costs, directed=False, indices=starts, return_predecessors=True)
        return np.asarray(before)

    def route(self, start: int, end: int) -> list[int]:
        """The points on the cheapest route, with both ends."""
        before = self.predecessors(start)
        backwards = [end]
        while backwards[-1] != start:
            backwards.append(int(before[backwards[-1]]))
        return backwards[::-1]


class Hops(NamedTuple):
    """Directed hops, in order of the point that they leave."""

    edges: Indices  # (hops, 2)
    costs: Floats
    lengths: Floats
    is_open: Mask  # to every route; the others only to one that starts or ends at the point that they leave


@dataclass(frozen=True)
class _SmoothEdges:
    """The edges that every route between some points may use, and what a hop between any two of them costs."""

    points: Matrix
    power: float
    edges: Indices  # (edges, 2) the lower point first
    squared_lengths: Floats

    @classmethod
    def of(cls, points: Matrix, power: float) -> "_SmoothEdges":
        if points.shape[0] > ALL_PAIRS:
            edges = _candidate_edges(points)
            return cls(points, power, edges, _squared_lengths(points, edges))
        edges = np.column_stack(np.triu_indices(points.shape[0], 1))
        return cls(points, power, edges, squared_distances(points)[edges[:, 0], edges[:, 1]])

    @property
    def is_complete(self) -> bool:
        return bool(self.points.shape[0] <= ALL_PAIRS)

    def costs(self, edges: Indices, squared_lengths: Floats) -> Floats:
        """Each edge has a trifle of its own, so that ties fall the same way in any program that searches them."""
        trifle = _trifle(self.raised(self.squared_lengths))
        scatter = np.sin(_pair_numbers(edges, self.points.shape[0]).astype(float) ** 1.5)
        return np.asarray(self.raised(squared_lengths) + trifle * (1 + _TIE_SPREAD * scatter))

    def raised(self, squared_lengths: Floats) -> Floats:
        """Lengths to the power, as shares of the longest edge's."""
        longest = self.squared_lengths.max(initial=0) or 1
        return np.asarray((squared_lengths / longest) ** (self.power / 2))

    def lacking(self, pairs: Indices) -> Indices:
        """Those of the pairs of different points that are no edge yet."""
        size = self.points.shape[0]
        is_edge = np.isin(_pair_numbers(pairs, size), _pair_numbers(self.edges, size))
        return np.asarray(pairs[~is_edge & (pairs[:, 0] != pairs[:, 1])])


def smooth_graph(points: Matrix, power: float, hubs: tuple[int, ...] = ()) -> Graph:
    """Any two points may be joined, at their distance to the `power`. No route has a hop longer than going straight.

    Among many points, only near ones, a spanning tree, and the `hubs` with every point are joined.
    """
    size = points.shape[0]
    smooth = _SmoothEdges.of(points, power)
    edges = smooth.edges
    squared_lengths = smooth.squared_lengths
    if hubs and not smooth.is_complete:
        pairs = np.column_stack([np.repeat(hubs, size), np.tile(np.arange(size), len(hubs))])
        spokes = smooth.lacking(_distinct_edges(pairs, size))
        edges = np.vstack([edges, spokes])
        squared_lengths = np.append(squared_lengths, _squared_lengths(points, spokes))
    return Graph(_edge_matrix(edges, smooth.costs(edges, squared_lengths), size))


def useful_hops(points: Matrix, power: float) -> Hops:
    """All that `smooth_graph` could use between any two hubs, less most hops for which a detour is cheaper."""
    size = points.shape[0]
    smooth = _SmoothEdges.of(points, power)
    both_ways = np.vstack([smooth.edges, smooth.edges[:, ::-1]])
    both_squared = np.tile(smooth.squared_lengths, 2)
    pairs = _pairs_without_detour(smooth, both_ways, both_squared)
    if smooth.is_complete:
        edges = pairs
        squared_lengths = squared_distances(points)[pairs.min(axis=1), pairs.max(axis=1)]
        is_open = np.ones(len(edges), bool)
    else:
        spokes = smooth.lacking(pairs)
        edges = np.vstack([both_ways, spokes])
        squared_lengths = np.append(both_squared, _squared_lengths(points, spokes))
        is_open = np.arange(len(edges)) < len(both_ways)
    order = np.argsort(edges[:, 0].astype(np.int64) * size + edges[:, 1])
    costs = smooth.costs(edges, squared_lengths)
    return Hops(edges[order], costs[order], np.sqrt(squared_lengths[order]), is_open[order])


def natural_power(points: Matrix) -> float:
    """2, unless the points are all so nearly equally far apart, as images are, that routes would just go straight."""
    points = points[:: 1 + points.shape[0] // _JUDGED_POINTS]
    squared = squared_distances(points)
    starts = np.arange(0, len(squared), 1 + len(squared) // _JUDGED_STARTS)
    for power in _POWERS:
        longest = _longest_squared_hops(smooth_graph(points, power).predecessors(starts), squared)
        if np.median(longest / np.maximum(squared[starts], _TINY)) <= _SMALL_STEP**2:
            break
    return power


def squared_distances(points: Matrix) -> Floats:
    """Between all pairs, (points, points)."""
    centred = _centred(points)
    return _squared_between(centred, centred)


def _centred(points: Matrix) -> Matrix:
    """In float64 and, if dense, about their mean, so that products lose few digits."""
    precise = points.astype(np.float64)
    return precise - precise.mean(axis=0) if isinstance(precise, np.ndarray) else precise


def _squared_between(some: Matrix, others: Matrix) -> Floats:
    products = dense(some @ others.T)
    return np.asarray(np.maximum(squared_norms(some)[:, None] + squared_norms(others) - 2 * products, 0))


def _squared_lengths(points: Matrix, edges: Indices) -> Floats:
    cells_per_point = points.size // points.shape[0]
    parts = np.array_split(edges, 1 + len(edges) * cells_per_point // _CELLS_AT_ONCE)
    return np.concatenate([squared_norms(points[part[:, 0]] - points[part[:, 1]]) for part in parts])


def _longest_squared_hops(predecessors: Indices, squared: Floats) -> Floats:
    """Of the route from each start to each point, (starts, points). All routes are walked back at once."""
    reached: Indices = np.tile(np.arange(len(squared)), (len(predecessors), 1))
    longest = np.zeros(reached.shape)
    while ((before := np.take_along_axis(predecessors, reached, axis=1)) >= 0).any():
        before = np.where(before >= 0, before, reached)
        longest = np.maximum(longest, squared[reached, before])
        reached = before
    return longest


def _pairs_without_detour(smooth: _SmoothEdges, directed_edges: Indices, squared_lengths: Floats) -> Indices:
    """The pairs (a, b) for which it is no cheaper to go from a to one of b's nearest points, and on to b."""
    size = smooth.points.shape[0]
    if size < 2:
        return np.zeros((0, 2), int)
    nearest_first = np.lexsort((squared_lengths, directed_edges[:, 0]))
    degrees = np.bincount(directed_edges[:, 0], minlength=size)
    ranks = np.minimum(np.arange(_N_DETOURS)[:, None], degrees - 1)
    last_edges = nearest_first[degrees.cumsum() - degrees + ranks]  # (detours, points)
    last_costs = smooth.raised(squared_lengths[last_edges])
    centred = _centred(smooth.points)
    found = []
    for starts in np.array_split(np.arange(size), 1 + size * size // _CELLS_AT_ONCE):
        direct = smooth.raised(_squared_between(centred, centred[starts]))  # (points, starts)
        cheapest = np.full(direct.shape, np.inf)
        for via, costs in zip(directed_edges[last_edges, 1], last_costs, strict=True):
            np.minimum(cheapest, direct[via] + costs[:, None], out=cheapest)
        ends, columns = np.nonzero(direct <= cheapest * (1 + _DETOUR_MARGIN) + _TRIFLE)
        found.append(np.column_stack([starts[columns], ends])[starts[columns] != ends])
    return np.vstack(found)


def _candidate_edges(points: Matrix) -> Indices:
    """Each point with its nearest ones. As in Boruvka's spanning tree, islands then join the nearest point outside."""
    from fedsom.neighbors.search import nearest

    size = points.shape[0]
    near = nearest(points, points, _N_CANDIDATES + 1).positions
    edges = np.column_stack([np.repeat(np.arange(size), near.shape[1]), near.ravel()])
    while True:
        n_islands, island_of = csgraph.connected_components(_edge_matrix(edges, np.ones(len(edges)), size))
        if n_islands == 1:
            return _distinct_edges(edges, size)
        for island in np.argsort(np.bincount(island_of))[:-1]:
            inside = np.flatnonzero(island_of == island)
            outside = np.flatnonzero(island_of != island)
            found = nearest(points[inside], points[outside])
            closest = found.squared_distances.argmin()
            edges = np.vstack([edges, [inside[closest], outside[found.positions[closest, 0]]]])


def _distinct_edges(pairs: Indices, size: int) -> Indices:
    """Each pair of different points once, with the lower first."""
    numbers = np.unique(_pair_numbers(pairs[pairs[:, 0] != pairs[:, 1]], size))
    return np.column_stack(np.divmod(numbers, size))


def _pair_numbers(pairs: Indices, size: int) -> Indices:
    """A number for each pair of points, whichever comes first."""
    first, second = pairs.astype(np.int64).T
    return np.asarray(np.minimum(first, second) * size + np.maximum(first, second))


def _trifle(costs: Floats) -> float:
    typical_cost = float(np.median(costs)) if len(costs) else 0.0
    return _TRIFLE * typical_cost + _TINY


def _edge_matrix(edges: Indices, costs: Floats, size: int) -> sparse.csr_array:
    return sparse.csr_array((costs, tuple(edges.T.astype(np.int32))), (size, size))
