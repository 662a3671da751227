"""A trained map, and what can be measured with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Mask, Matrix, blocks, unit_rows
from fedsom.neighbors.index import NeighborIndex, Neighbors
from fedsom.som.lattice import Lattice
from fedsom.som.stats import NodeStats, node_stats

METRICS = ("euclidean", "cosine")

# The most that one search takes on.
_PASS_VALUES = 2**26  # of rows that are read where they lie
_PASS_VALUES_COPIED = 2**23  # of rows that must be copied first
_PASS_ROWS = 2**20  # each has an answer of its own, however narrow it is


def measured_as(rows: Matrix, metric: str) -> Matrix:
    """Rows in the space where `metric` ranks as Euclidean distance does."""
    return unit_rows(rows) if metric == "cosine" else rows


def best_nodes(
    rows: Matrix,
    weights: Floats | NeighborIndex,
    metric: str,
    k: int = 1,
    approximate: bool = False,
    in_parts: bool = False,
) -> Neighbors:
    """Each row's `k` best nodes and its squared Euclidean distances to them, in the space of `measured_as`.

    Pass an index over the weights to search them more than once. `NeighborIndex.best_match` explains the last two.
    """
    nodes = weights if isinstance(weights, NeighborIndex) else NeighborIndex.over(weights)

    def search(part: Matrix) -> Neighbors:
        return nodes.best_match(part, rough=approximate, in_parts=in_parts) if k == 1 else nodes.query(part, k)

    if metric == "cosine" and rows.shape[0]:
        return Neighbors.stacked([search(unit_rows(rows[at])) for at in blocks(rows)])
    return search(rows)


def passes(rows: Matrix, metric: str) -> Iterator[slice]:
    """Slices that are long enough to repay setting up a search, yet bound any copy and the per-row results."""
    is_copied = metric == "cosine" or not isinstance(rows, np.ndarray) or not rows.flags.c_contiguous
    max_values = _PASS_VALUES_COPIED if is_copied else _PASS_VALUES
    return blocks(rows, min(max_values, _PASS_ROWS * rows.shape[1]))


def gather(
    rows: Matrix, weights: Floats, metric: str, sample_weight: Floats | None = None, approximate: bool = False
) -> NodeStats:
    """One pass: find each row's best node and add the rows up."""
    n_nodes = len(weights)
    nodes = NeighborIndex.over(weights)
    total = None
    for at in passes(rows, metric):
        part = measured_as(rows[at], metric)
        best = nodes.best_match(part, rough=approximate, in_parts=not approximate)
        part_weight = None if sample_weight is None else sample_weight[at]
        stats = node_stats(part, best.positions[:, 0], best.squared_distances[:, 0], n_nodes, part_weight)
        total = stats if total is None else total + stats
    return total or NodeStats(np.zeros(n_nodes), np.zeros(weights.shape), np.zeros(n_nodes))


@dataclass(frozen=True)
class NodeMap:
    lattice: Lattice
    weights: Floats  # (nodes, d); of unit length under the cosine metric
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        expect(self.weights.ndim == 2 and len(self.weights) == self.lattice.size, "a weight vector per node")
        expect(self.metric in METRICS, "a known metric")

    def __getstate__(self) -> dict[str, object]:
        """A copy, or a worker, prepares its own index."""
        return {name: value for name, value in vars(self).items() if name != "index"}

    @cached_property
    def index(self) -> NeighborIndex:
        """The weights, prepared once for all searches."""
        return NeighborIndex.over(self.weights)

    def locate(self, rows: Matrix) -> tuple[Indices, Floats]:
        """Each row's best node, and its squared Euclidean distance to it."""
        nodes, squared = best_nodes(rows, self.index, self.metric)
        return nodes[:, 0], squared[:, 0]

    def distance(self, squared: Floats) -> Floats:
        """In the map's own metric: Euclidean distance, or 1 - cosine."""
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared)

    def errors(self, rows: Matrix) -> tuple[Floats, Mask]:
        """Per row: the distance to its best node, and whether its second-best node is not next to that one."""
        nodes, squared = best_nodes(rows, self.index, self.metric, k=2)
        is_apart = ~self.lattice.adjacent(nodes[:, 0], nodes[:, -1]) & (self.lattice.size > 1)
        return self.distance(squared[:, 0]), is_apart

    def u_matrix(self) -> Floats:
        """Each node's mean distance to its neighbours, in the shape of the lattice."""
        edges = self.lattice.edges()
        differences = self.weights[edges[:, 0]] - self.weights[edges[:, 1]]
        lengths = self.distance((differences**2).sum(axis=1))

        ends = edges.ravel()
        totals = np.bincount(ends, np.repeat(lengths, 2), self.lattice.size)
        degrees = np.bincount(ends, minlength=self.lattice.size)
        return (totals / np.maximum(degrees, 1)).reshape(self.lattice.shape)
