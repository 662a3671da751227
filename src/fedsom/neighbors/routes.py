"""Cheapest routes: over the lattice's graph, or from row to row in small steps."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Array, Matrix, dense, squared_norms

ALL_PAIRS, _CANDIDATES = 1100, 30
_POWERS, _SMALL_STEP, _JUDGED_POINTS = (2.0, 3.0, 4.0, 6.0, 8.0), 0.6, 500


@dataclass(frozen=True)
class Graph:
    costs: sparse.csr_array  # each edge in at least one direction

    @classmethod
    def of(cls, edges: Array, costs: Array, size: int) -> "Graph":
        """Every hop costs a trifle more, so ties go to fewer hops and SciPy does not take a free edge for none."""
        trifle = 1e-12 * (float(np.median(costs)) if len(costs) else 0) + 1e-30
        return cls(sparse.csr_array((costs + trifle, tuple(edges.T.astype(np.int32))), (size, size)))

    def predecessors(self, starts: Array | int) -> Array:
        """For each start, the point before each other point on the cheapest route there; negative where none."""
        return np.asarray(csgraph.dijkstra(self.costs, directed=False, indices=starts, return_predecessors=True)[1])

    def route(self, start: int, end: int) -> list[int]:
        before, route = self.predecessors(start), [end]
        while route[-1] != start:
            route.append(int(before[route[-1]]))
        return route[::-1]


def smooth_graph(points: Matrix, power: float, hubs: tuple[int, ...] = ()) -> Graph:
    """Any two points may be joined, at their distance to the `power`. No route has a hop longer than going straight.

    Among many points, only near ones, a spanning tree, and the `hubs` with every point are joined.
    """
    if points.shape[0] <= ALL_PAIRS:
        edges = np.column_stack(np.triu_indices(points.shape[0], 1))
        squared = squared_distances(points)[edges[:, 0], edges[:, 1]]
    else:
        edges = _candidate_edges(points, hubs)
        parts = np.array_split(edges, 1 + len(edges) * (points.size // points.shape[0]) // 2**22)
        squared = np.concatenate([squared_norms(points[part[:, 0]] - points[part[:, 1]]) for part in parts])
    return Graph.of(edges, (squared / (squared.max(initial=0) or 1)) ** (power / 2), points.shape[0])


def natural_power(points: Matrix) -> float:
    """2, unless the points are all so nearly equally far apart, as images are, that routes would just go straight."""
    points = points[:: 1 + points.shape[0] // _JUDGED_POINTS]
    squared, starts = squared_distances(points), np.arange(0, points.shape[0], 1 + points.shape[0] // 8)
    for power in _POWERS:
        before, at = (
            smooth_graph(points, power).predecessors(starts),
            np.tile(np.arange(len(squared)), (len(starts), 1)),
        )
        largest = np.zeros(at.shape)
        while ((step := np.take_along_axis(before, at, axis=1)) >= 0).any():
            step = np.where(step >= 0, step, at)
            largest, at = np.maximum(largest, squared[at, step]), step
        if np.median(largest / np.maximum(squared[starts], 1e-30)) <= _SMALL_STEP**2:
            break
    return power


def squared_distances(points: Matrix) -> Array:
    points = points.astype(np.float64)
    if isinstance(points, np.ndarray):
        points -= points.mean(axis=0)
    lengths = squared_norms(points)
    return np.asarray(np.maximum(lengths[:, None] + lengths - 2 * dense(points @ points.T), 0))


def _candidate_edges(points: Matrix, hubs: tuple[int, ...]) -> Array:
    from fedsom.neighbors.search import nearest

    everyone = np.arange(points.shape[0])
    near = nearest(points, points, _CANDIDATES + 1)[0]
    edges = np.column_stack([np.repeat(everyone, near.shape[1]), near.ravel()])
    while True:  # as in Boruvka's spanning tree, each island is joined to the nearest point outside it
        n_islands, island = csgraph.connected_components(Graph.of(edges, np.ones(len(edges)), len(everyone)).costs)
        if n_islands == 1:
            break
        for number in np.argsort(np.bincount(island))[:-1]:
            inside, outside = everyone[island == number], everyone[island != number]
            found, squared = nearest(points[inside], points[outside])
            edges = np.vstack([edges, [inside[squared.argmin()], outside[found[squared.argmin(), 0]]]])
    edges = np.vstack([edges, *(np.column_stack([np.full_like(everyone, hub), everyone]) for hub in hubs)])
    keys = np.unique(edges.min(axis=1) * len(everyone) + edges.max(axis=1))
    return np.column_stack(np.divmod(keys, len(everyone)))
