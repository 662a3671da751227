"""A trained map, and what can be measured with it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix, blocks, unit_rows
from fedsom.som.lattice import Lattice
from fedsom.som.stats import NodeStats, node_stats

METRICS = ("euclidean", "cosine")


def measured_as(rows: Matrix, metric: str) -> Matrix:
    """Rows in the space where `metric` ranks as Euclidean distance does."""
    return unit_rows(rows) if metric == "cosine" else rows


def best_nodes(
    rows: Matrix, weights: Array, metric: str, k: int = 1, approximate: bool = False, in_parts: bool = False
) -> tuple[Array, Array]:
    """Each row's `k` best nodes and its squared Euclidean distances to them, in the space of `measured_as`.

    With `approximate`, a large search may settle for a node that is nearly the best. With `in_parts`, few rows are
    searched as many would be, so that a near tie falls the same way however a table is divided.
    """
    from fedsom.neighbors import search, shortlist, subspace

    if metric == "cosine" and rows.shape[0]:
        found = [best_nodes(unit_rows(rows[at]), weights, "euclidean", k, approximate, in_parts) for at in blocks(rows)]
        return np.concatenate([nodes for nodes, _ in found]), np.concatenate([squared for _, squared in found])
    if k == 1 and isinstance(rows, np.ndarray) and rows.shape[1] == weights.shape[1]:
        if subspace.worth_trying(rows, weights, in_parts):
            return subspace.nearest_by_subspace(rows, weights)
        if approximate and shortlist.worth_trying(rows, weights):
            return shortlist.nearest_by_shortlist(np.ascontiguousarray(rows), weights)
    return search.nearest(rows, weights, k)


def passes(rows: Matrix, metric: str) -> Iterator[slice]:
    """Slices that are long enough to repay setting up a search, yet bound any copy and the per-row results."""
    in_place = metric != "cosine" and isinstance(rows, np.ndarray) and rows.flags.c_contiguous
    return blocks(rows, min(2**26 if in_place else 2**23, 2**20 * rows.shape[1]))


def gather(
    rows: Matrix, weights: Array, metric: str, sample_weight: Array | None = None, approximate: bool = False
) -> NodeStats:
    """One pass: find each row's best node and add the rows up."""
    total = None
    for at in passes(rows, metric):
        part = measured_as(rows[at], metric)
        nodes, squared = best_nodes(part, weights, "euclidean", approximate=approximate, in_parts=not approximate)
        weight = None if sample_weight is None else sample_weight[at]
        stats = node_stats(part, nodes[:, 0], squared[:, 0], len(weights), weight)
        total = stats if total is None else total + stats
    return total or NodeStats(np.zeros(len(weights)), np.zeros(weights.shape), np.zeros(len(weights)))


@dataclass(frozen=True)
class NodeMap:
    lattice: Lattice
    weights: Array  # (nodes, d); of unit length under the cosine metric
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        expect(self.weights.ndim == 2 and len(self.weights) == self.lattice.size, "a weight vector per node")
        expect(self.metric in METRICS, "a known metric")

    def locate(self, rows: Matrix) -> tuple[Array, Array]:
        """Each row's best node, and its squared Euclidean distance to it."""
        nodes, squared = best_nodes(rows, self.weights, self.metric)
        return nodes[:, 0], squared[:, 0]

    def distance(self, squared: Array) -> Array:
        """In the map's own metric: Euclidean distance, or 1 - cosine."""
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared)

    def errors(self, rows: Matrix) -> tuple[Array, Array]:
        """Per row: the distance to its best node, and whether its second-best node is not next to that one."""
        nodes, squared = best_nodes(rows, self.weights, self.metric, k=2)
        apart = ~self.lattice.adjacent(nodes[:, 0], nodes[:, -1]) & (self.lattice.size > 1)
        return self.distance(squared[:, 0]), apart

    def u_matrix(self) -> Array:
        """Each node's mean distance to its neighbours, in the shape of the lattice."""
        edges, size = self.lattice.edges(), self.lattice.size
        gaps = self.distance(((self.weights[edges[:, 0]] - self.weights[edges[:, 1]]) ** 2).sum(axis=1))
        degrees = np.maximum(np.bincount(edges.ravel(), minlength=size), 1)
        return (np.bincount(edges.ravel(), np.repeat(gaps, 2), size) / degrees).reshape(self.lattice.shape)
