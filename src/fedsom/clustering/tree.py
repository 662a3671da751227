"""Trees of merges: how they are grown from a matrix of gaps, and what can be read from one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.matrices import Array, Floats, Indices

LOWEST_HEIGHT = 1e-6  # among gaps of mean 1; lower merges join copies of a row, and their logs would be noise


@dataclass(frozen=True)
class Tree:
    """As in SciPy, merge number i makes the group `n_leaves + i`. A group is a leaf or the result of a merge."""

    counts: Floats  # (n_leaves,) rows in each leaf
    merges: Indices  # (n_leaves - 1, 2) the groups joined, in order
    heights: Floats  # (n_leaves - 1,) the cost of each merge, rising

    @property
    def n_leaves(self) -> int:
        return len(self.counts)

    @cached_property
    def sizes(self) -> Floats:
        """The rows in each group."""
        return self.sums(self.counts.astype(np.float64))

    def groups_at(self, n_clusters: int) -> Indices:
        """Each leaf's group when the tree is cut into this many, or into its leaves if they are fewer."""
        n_merges = self.n_leaves - min(n_clusters, self.n_leaves)
        top = list(range(self.n_leaves + n_merges))
        for merge, (first, second) in reversed(list(enumerate(self.merges[:n_merges].tolist()))):
            top[first] = top[second] = top[self.n_leaves + merge]
        return np.array(top[: self.n_leaves])

    def sums(self, leaf_values: Array) -> Array:
        """For each group, the sum of its leaves' values, which may be rows."""
        sums = list(leaf_values)
        for first, second in self.merges.tolist():
            sums.append(sums[first] + sums[second])
        return np.array(sums)

    def row_means(self, values: Floats) -> Floats:
        """For 1, 2, ... clusters, the mean over rows of their cluster's entry in `values`, which has one per group."""
        return np.asarray(self._totals(values * self.sizes) / self.sizes[-1])

    def cluster_means(self, values: Floats) -> Floats:
        """For 1, 2, ... clusters, the mean of their entries in `values`, which has one per group."""
        return self._totals(values) / np.arange(1, self.n_leaves + 1)

    def in_a_row(self) -> tuple[Indices, Indices]:
        """The leaves side by side as in a dendrogram: each leaf's place, and the place where each merge's parts meet.

        A merge at place i joins the group that ends at place i - 1 to the one that starts at i.
        """
        widths = self.sums(np.ones(self.n_leaves, int)).tolist()
        starts = [0] * len(widths)
        for merge, (first, second) in reversed(list(enumerate(self.merges.tolist()))):
            starts[first] = starts[self.n_leaves + merge]
            starts[second] = starts[first] + widths[first]
        places = np.array(starts, np.int64)
        return places[: self.n_leaves], places[self.merges[:, 1]]

    def _totals(self, values: Floats) -> Floats:
        change_by_split = values[self.merges].sum(axis=1) - values[self.n_leaves :]
        return np.cumsum(np.append(values[-1], change_by_split[::-1]))


def centroid_tree(squared_gaps: Floats, counts: Floats, mass_power: float) -> Tree:
    """Merges by the squared gap between centroids, times m m' / (m + m') for masses m and m'.

    A group's mass is its share of the rows to `mass_power`. At 1 this is Ward's method, which SciPy has only without
    weights. At 0, size does not count.
    """
    merges, paid = _merge(squared_gaps, counts, mass_power, between_centroids=True)
    return Tree(counts, merges, paid)


def average_tree(gaps: Floats, counts: Floats) -> Tree:
    """Average linkage, for leaves that each stand for `counts` rows. Gaps must not be negative."""
    merges, paid = _merge(gaps, counts, 0.0, between_centroids=False)
    return Tree(counts, merges, 2 * paid)  # two masses of 1 halve the gap


def _merge(gaps: Floats, counts: Floats, mass_power: float, between_centroids: bool) -> tuple[Indices, Floats]:
    """The merges, and their costs made to rise: a merged centroid can lie nearer to a third than its parts did."""
    from fedsom.clustering.kernels import merge_cheapest

    merges = np.zeros((len(counts) - 1, 2), np.int64)
    paid = np.zeros(len(merges))
    shares = counts / counts.sum(dtype=np.float64)
    merge_cheapest(np.array(gaps, np.float32, order="C"), shares, mass_power, float(between_centroids), merges, paid)
    return merges, np.maximum.accumulate(paid)
