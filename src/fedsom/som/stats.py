"""Per-node statistics. They add up across chunks, workers and sites, so every way of training shares them."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Floats, Indices, Matrix

_ROUNDING = 1e-5  # errors are measured in float32, so a scatter below this share of them is noise


@dataclass(frozen=True)
class NodeStats:
    """What the rows of each node add up to, under one set of node weights."""

    counts: Floats  # (nodes,) rows, or their total sample weight
    sums: Floats  # (nodes, d)
    errors: Floats  # (nodes,) summed squared distance to the node's weight

    def __post_init__(self) -> None:
        expect(self.sums.ndim == 2 and self.counts.shape == self.errors.shape == self.sums.shape[:1], "a row per node")
        expect((self.counts >= 0).all() and (self.errors >= 0).all(), "counts and errors of 0 or more")

    def __add__(self, other: "NodeStats") -> "NodeStats":
        return NodeStats(self.counts + other.counts, self.sums + other.sums, self.errors + other.errors)

    @property
    def occupied(self) -> Indices:
        """The nodes that have rows."""
        return np.flatnonzero(self.counts)

    def means(self, weights: Floats) -> Floats:
        """Each node's centroid; its weight if it is empty."""
        counts = self.counts[:, None]
        return np.asarray(np.divide(self.sums, counts, out=weights.astype(np.float64), where=counts > 0))

    def scatter(self, weights: Floats) -> Floats:
        """Each node's summed squared distance to its own centroid."""
        squared_offsets = ((self.means(weights) - weights) ** 2).sum(axis=1)
        scatter = self.errors - self.counts * squared_offsets
        return np.where(scatter > _ROUNDING * self.errors, scatter, 0.0)


def node_stats(rows: Matrix, nodes: Indices, squared: Floats, n_nodes: int, weights: Array | None = None) -> NodeStats:
    """Add up rows by their best node, given the squared distance to it and optional sample weights."""
    from fedsom.som.kernels import add_up

    return NodeStats(*add_up(rows, nodes, squared, n_nodes, weights))
