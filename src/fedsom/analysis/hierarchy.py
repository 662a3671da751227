"""Nodes are not clusters: they are merged into a tree, which can be cut at any count without refitting."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array
from fedsom.som.nodemap import NodeMap, best_nodes
from fedsom.som.stats import NodeStats

_MOST_AUTOMATIC = 30


@dataclass(frozen=True)
class Hierarchy:
    """A tree over the occupied nodes. As in SciPy, merge number i makes the group `n_leaves + i`."""

    leaves: Array  # (nodes,) each node's leaf; an empty node shares the leaf of the nearest occupied one
    sizes: Array  # (n_leaves,) rows in each leaf
    merges: Array  # (n_leaves - 1, 2) the groups joined, in order
    heights: Array  # (n_leaves - 1,) the cost of each merge, rising

    def __post_init__(self) -> None:
        n_merges = self.sizes.size - 1
        expect(self.merges.shape == (n_merges, 2) and self.heights.shape == (n_merges,), "a merge per leaf")
        expect_indices(self.leaves, n_merges + 1, "leaves")
        expect_indices(self.merges, 2 * n_merges, "merges")

    def cut(self, n_clusters: int) -> Array:
        """Each node's cluster, numbered from the largest. More clusters than leaves gives one for each leaf."""
        n_leaves = len(self.sizes)
        top = np.arange(2 * n_leaves - 1)
        for merge in reversed(range(n_leaves - min(n_clusters, n_leaves))):
            top[self.merges[merge]] = top[n_leaves + merge]
        groups = np.unique(top[:n_leaves], return_inverse=True)[1]
        by_size = np.argsort(-np.bincount(groups, self.sizes), kind="stable")
        return np.asarray(np.argsort(by_size)[groups][self.leaves])

    def natural_count(self) -> int:
        """The count whose next merge costs most beside the last, among the cuts that explain half of the variance."""
        costs = self.heights[::-1] ** 2  # costs[k - 1] takes k + 1 clusters to k
        counts = np.arange(2, min(_MOST_AUTOMATIC, len(costs)) + 1)
        if not len(counts) or not costs[0]:
            return 1 + int(np.count_nonzero(costs))
        explained = np.cumsum(costs)[counts - 2] / costs.sum()
        jumps = costs[counts - 2] / np.maximum(costs[counts - 1], 1e-12 * costs[0])
        return int(counts[np.argmax(np.where(explained >= min(0.5, explained[-1]), jumps, 0))])


def build_hierarchy(node_map: NodeMap, stats: NodeStats) -> Hierarchy:
    occupied = stats.occupied
    means = stats.means(node_map.weights)[occupied]
    leaves = best_nodes(node_map.weights, node_map.weights[occupied], "euclidean")[0][:, 0]
    leaves[occupied] = np.arange(len(occupied))
    return Hierarchy(leaves, stats.counts[occupied], *weighted_ward(means, stats.counts[occupied]))


def weighted_ward(points: Array, counts: Array) -> tuple[Array, Array]:
    """Ward's merges and heights for points that each stand for `counts` rows. SciPy's takes no weights.

    It follows chains of nearest neighbours, so it needs no matrix of distances.
    """
    n_points = len(points)
    points, counts = points - np.median(points, axis=0), counts.astype(float)
    if points.shape[1] > n_points:  # the same distances in fewer columns
        points = np.linalg.qr(points.T, mode="r").T.copy()
    lengths, group = (points**2).sum(axis=1), np.arange(n_points)
    merges, costs, chain = np.zeros((n_points - 1, 2), int), np.zeros(2 * n_points - 1), []
    for merge in range(n_points - 1):
        while True:
            chain = chain or [int(np.argmax(np.isfinite(lengths)))]
            a = chain[-1]
            cost = (lengths + lengths[a] - 2 * (points @ points[a])) * (counts * counts[a] / (counts + counts[a]))
            cost[a] = np.inf
            b = int(cost.argmin())
            if b in chain:
                break
            chain.append(b)
        chain, b = chain[:-2], chain[-2]
        merges[merge] = group[a], group[b]
        costs[n_points + merge] = max(cost[b], *costs[merges[merge]])
        points[b] = (counts[a] * points[a] + counts[b] * points[b]) / (counts[a] + counts[b])
        counts[b] += counts[a]
        lengths[a], lengths[b], group[b] = np.inf, points[b] @ points[b], n_points + merge
    order = np.argsort(costs[n_points:], kind="stable")
    renumbered = np.concatenate([np.arange(n_points), n_points + np.argsort(order)])
    return renumbered[merges[order]], np.sqrt(2 * costs[n_points:][order])
