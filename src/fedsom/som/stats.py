"""Per-node statistics. They add up across chunks, workers and sites, so every way of training shares them."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix


@dataclass(frozen=True)
class NodeStats:
    """What the rows of each node add up to, under one set of node weights."""

    counts: Array  # (nodes,) rows, or their total sample weight
    sums: Array  # (nodes, d)
    errors: Array  # (nodes,) summed squared distance to the node's weight

    def __post_init__(self) -> None:
        expect(self.sums.ndim == 2 and self.counts.shape == self.errors.shape == self.sums.shape[:1], "a row per node")
        expect((self.counts >= 0).all() and (self.errors >= 0).all(), "counts and errors of 0 or more")

    def __add__(self, other: "NodeStats") -> "NodeStats":
        return NodeStats(self.counts + other.counts, self.sums + other.sums, self.errors + other.errors)

    @property
    def occupied(self) -> Array:
        return np.flatnonzero(self.counts)

    def means(self, weights: Array) -> Array:
        """Each node's centroid; its weight if it is empty."""
        counts = self.counts[:, None]
        return np.asarray(np.divide(self.sums, counts, out=weights.astype(np.float64), where=counts > 0))

    def scatter(self, weights: Array) -> Array:
        """Each node's summed squared distance to its own centroid."""
        scatter = self.errors - self.counts * ((self.means(weights) - weights) ** 2).sum(axis=1)
        return np.where(scatter > 1e-5 * self.errors, scatter, 0.0)  # errors were measured in float32


def node_stats(rows: Matrix, nodes: Array, squared: Array, n_nodes: int, weights: Array | None = None) -> NodeStats:
    """Add up rows by their best node, given the squared distance to it and optional sample weights."""
    from fedsom.som.kernels import add_up

    totals, sums = add_up(rows, nodes, squared, n_nodes, weights)
    return NodeStats(totals[:, 0].copy(), sums, totals[:, 1].copy())
