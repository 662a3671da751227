"""The map that trains along with the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import smooth
from fedsom.som.nodemap import best_nodes, gather
from fedsom.som.settings import MapSettings


@dataclass(frozen=True)
class TandemMap:
    """`done` in the methods is the share of training that has passed; the neighbourhood shrinks with it."""

    lattice: Lattice
    weights: Array  # (nodes, n_components)
    support: Array  # (nodes,) the kernel-weighted number of rows behind each weight

    def __post_init__(self) -> None:
        expect(self.weights.ndim == 2 and len(self.weights) == self.lattice.size, "a weight vector per node")
        expect(self.support.shape == (self.lattice.size,) and (self.support >= 0).all(), "a support per node")

    def updated(self, representations: Array, done: float, min_count: int = 1) -> "TandemMap":
        """One epoch of the batch rule. Nodes with fewer than `min_count` rows take no part."""
        stats = gather(representations, self.weights, "euclidean")
        totals = np.column_stack([stats.counts, stats.sums]) * (stats.counts >= min_count)[:, None]
        return self._from_totals(self._smoothed(totals, done))

    def centres(self, done: float) -> Array:
        """The kernel-weighted mean of each node's neighbourhood.

        Moving toward it lowers the kernel-weighted squared distance to all the nodes of that neighbourhood.
        """
        totals = self._smoothed(np.column_stack([np.ones(len(self.weights)), self.weights]), done)
        return np.asarray(totals[:, 1:] / totals[:, :1], np.float32)

    def locate(self, representations: Array) -> Array:
        return best_nodes(representations, self.weights, "euclidean")[0][:, 0]

    @staticmethod
    def average(maps: Sequence["TandemMap"]) -> "TandemMap":
        """Node by node, so that a site has no say over a region where it has no rows."""
        totals = [np.column_stack([np.ones(len(part.weights)), part.weights]) * part.support[:, None] for part in maps]
        return maps[0]._from_totals(np.sum(totals, axis=0))

    def _smoothed(self, values: Array, done: float) -> Array:
        return smooth(self.lattice, "gaussian", MapSettings(self.lattice).rates(done)[0], values)

    def _from_totals(self, totals: Array) -> "TandemMap":
        """A node that no row reaches stays where it is."""
        support, sums = totals[:, :1], totals[:, 1:]
        weights = np.divide(sums, support, out=self.weights.astype(np.float64), where=support > 0)
        return TandemMap(self.lattice, weights, support[:, 0].copy())
