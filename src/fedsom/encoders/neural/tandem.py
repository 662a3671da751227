"""The map that trains along with the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import smooth
from fedsom.som.nodemap import best_nodes, gather
from fedsom.som.settings import MapSettings


@dataclass(frozen=True)
class TandemMap:
    """`done` in the methods is the share of training that has passed; the neighbourhood shrinks with it."""

    lattice: Lattice
    weights: Floats  # (nodes, n_components)
    support: Floats  # (nodes,) the kernel-weighted number of rows behind each weight

    def __post_init__(self) -> None:
        expect(self.weights.ndim == 2 and len(self.weights) == self.lattice.size, "a weight vector per node")
        expect(self.support.shape == (self.lattice.size,) and (self.support >= 0).all(), "a support per node")

    def update(self, representations: Floats, done: float, min_count: int = 1) -> "TandemMap":
        """The map after one epoch of the batch rule. Nodes with fewer than `min_count` rows take no part."""
        stats = gather(representations, self.weights, "euclidean")
        totals = np.column_stack([stats.counts, stats.sums])
        totals[stats.counts < min_count] = 0
        return self._from_totals(self._smooth(totals, done))

    def centres(self, done: float) -> Floats:
        """The kernel-weighted mean of each node's neighbourhood.

        Moving toward it lowers the kernel-weighted squared distance to all the nodes of that neighbourhood.
        """
        totals = self._smooth(self._unit_totals(), done)
        return np.asarray(totals[:, 1:] / totals[:, :1], np.float32)

    def locate(self, representations: Floats) -> Indices:
        """Each row's best node."""
        nodes, _ = best_nodes(representations, self.weights, "euclidean")
        return nodes[:, 0]

    @staticmethod
    def average(maps: Sequence["TandemMap"]) -> "TandemMap":
        """Average node by node, so that a site has no say over a region where it has no rows."""
        totals = [part._unit_totals() * part.support[:, None] for part in maps]
        return maps[0]._from_totals(np.sum(totals, axis=0))

    def _unit_totals(self) -> Floats:
        """Totals as if each node held one row, at its weights. Totals are a node's count, and then its sums."""
        return np.column_stack([np.ones(len(self.weights)), self.weights])

    def _smooth(self, totals: Floats, done: float) -> Floats:
        sigma, _ = MapSettings(self.lattice).rates(done)
        return smooth(self.lattice, "gaussian", sigma, totals)

    def _from_totals(self, totals: Floats) -> "TandemMap":
        """The map of the means. A node that no row reaches stays where it is."""
        support = totals[:, :1]
        sums = totals[:, 1:]
        weights = np.divide(sums, support, out=self.weights.astype(np.float64), where=support > 0)
        return TandemMap(self.lattice, weights, support[:, 0].copy())
