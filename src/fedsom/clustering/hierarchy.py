"""Nodes are not clusters: they are merged into a tree, which can be cut at any count without refitting."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import check_count
from fedsom.base.matrices import Floats, Indices
from fedsom.base.threads import single_blas_thread
from fedsom.clustering.cells import Cells, draw_cells
from fedsom.clustering.consensus import find_consensus
from fedsom.clustering.levels import CountChoice
from fedsom.clustering.pilot import MAX_CELLS, Pilot
from fedsom.clustering.tree import Tree
from fedsom.som.nodemap import NodeMap, best_nodes
from fedsom.som.stats import NodeStats

_MAX_COMPARED_NODES = 2500  # the consensus compares all pairs in every trial
_NODES_PER_GROUP = 2  # are compared, if that is more


@dataclass(frozen=True)
class Hierarchy:
    """A tree over the occupied nodes. As in SciPy, merge number i makes the group `n_leaves + i`."""

    leaves: Indices  # (nodes,) each node's leaf; an empty node shares the leaf of the nearest occupied one
    sizes: Floats  # (n_leaves,) rows in each leaf
    merges: Indices  # (n_leaves - 1, 2) the groups joined, in order
    heights: Floats  # (n_leaves - 1,) the cost of each merge, rising
    stabilities: Floats | None = None  # (2 n_leaves - 1,) for each group, from 0 to 1; format 1 has none
    choice: CountChoice | None = None  # format 1 has none

    def __post_init__(self) -> None:
        n_leaves = self.sizes.size
        n_merges = n_leaves - 1
        expect(self.merges.shape == (n_merges, 2) and self.heights.shape == (n_merges,), "a merge per leaf")
        expect_indices(self.leaves, n_leaves, "leaves")
        expect_indices(self.merges, 2 * n_merges, "merges")
        parts_come_first = (self.merges < n_leaves + np.arange(n_merges)[:, None]).all()
        expect(parts_come_first and len(np.unique(self.merges)) == 2 * n_merges, "merges that form a tree")
        expect(self.stabilities is None or self.stabilities.shape == (n_leaves + n_merges,), "a stability per group")
        expect(self.choice is None or 1 <= self.choice.count <= n_leaves, "no more clusters than leaves")

    def cut(self, n_clusters: int) -> Indices:
        """Each node's cluster, numbered from the largest. More clusters than leaves gives one for each leaf."""
        check_count("The number of clusters", n_clusters)
        _, clusters = np.unique(self._groups_at(n_clusters), return_inverse=True)
        by_size = np.argsort(-np.bincount(clusters, self.sizes), kind="stable")
        return np.asarray(np.argsort(by_size)[clusters][self.leaves])

    def stability(self, clusters: Indices, n_clusters: int | None = None) -> Floats | None:
        """By cluster number, each one's stability, given each node's cluster at some cut. None for format 1.

        The clusters may be numbered in any way. Give the cut's `n_clusters` if some may have lost all their nodes;
        those get NaN.
        """
        if self.stabilities is None:
            return None
        n_clusters = n_clusters or len(np.unique(clusters))
        by_number = np.full(max(n_clusters, clusters.max() + 1), np.nan)
        by_number[clusters] = self.stabilities[self._groups_at(n_clusters)[self.leaves]]
        return by_number

    def natural_count(self) -> int:
        """The automatic count. Format 1 stored none, so there it is the count whose next merge costs most."""
        if self.choice is not None:
            return self.choice.count
        costs = np.append(self.heights[::-1] ** 2, 0)  # costs[k - 1] takes k + 1 clusters to k
        if not costs[0]:
            return 1
        counts = np.arange(2, min(30, len(costs)) + 1)  # the range, and the lean below, are those of format 1
        jumps = costs[counts - 2] / (costs[counts - 1] + costs.mean() / 4)
        return int(counts[np.argmax(jumps * np.sqrt(np.minimum(counts, 12)))])

    def note(self) -> str | None:
        """A sentence for the user if the data support no groups, no particular count, or two counts."""
        choice = self.choice
        if choice is None or len(self.sizes) == 1:
            return None
        if choice.count == 1:
            return "The rows form one cloud: there are no natural clusters."
        if not choice.is_clear:
            return (
                "The data support no particular count of clusters. "
                f"{choice.count:,} is a fair default; choose your own with `fedsom cut`."
            )
        if choice.rival is not None:
            fewer, more = sorted((choice.count, choice.rival))
            return (
                f"The data support two levels about equally: {fewer:,} and {more:,} clusters. "
                "Choose one with `fedsom cut`."
            )
        return None

    def _groups_at(self, n_clusters: int) -> Indices:
        return Tree(self.sizes, self.merges, self.heights).groups_at(n_clusters)


def build_hierarchy(node_map: NodeMap, stats: NodeStats, pilot: Pilot | None = None) -> Hierarchy:
    """The consensus of many random trials, as a tree over the occupied nodes.

    The statistics are enough. A `pilot` of the map's rows makes the result depend less on this one map.
    """
    occupied = stats.occupied
    weights = node_map.weights
    nearest, _ = best_nodes(weights, weights[occupied], "euclidean")
    leaves = nearest[:, 0]
    leaves[occupied] = np.arange(len(occupied))
    counts = stats.counts[occupied]
    if len(occupied) == 1:
        return Hierarchy(leaves, counts, np.zeros((0, 2), int), np.zeros(0), np.ones(1), CountChoice(1, is_clear=True))

    nodes = Cells(stats.means(weights)[occupied], counts, stats.scatter(weights)[occupied] / counts, counts)
    rng = np.random.default_rng(0 if pilot is None else pilot.seed)
    n_groups = 0 if pilot is None else pilot.n_groups
    n_compared = int(np.clip(_NODES_PER_GROUP * n_groups, _MAX_COMPARED_NODES, MAX_CELLS))
    with single_blas_thread():
        bundle_of = draw_cells(nodes.means, counts, n_compared, rng)
        consensus = find_consensus(nodes.pooled(bundle_of), pilot, rng)

    merges = _merges_of_leaves(bundle_of, consensus.tree.merges)
    n_bundled = len(merges) - len(consensus.tree.merges)
    heights = np.concatenate([np.zeros(n_bundled), np.sqrt(consensus.tree.heights)])
    stabilities = np.zeros(2 * len(occupied) - 1)  # no trial saw the parts of a bundle
    stabilities[merges[n_bundled:]] = consensus.stabilities[consensus.tree.merges]
    stabilities[-1] = 1
    return Hierarchy(leaves, counts, merges, heights, stabilities, consensus.choice)


def _merges_of_leaves(bundle_of: Indices, merges_of_bundles: Indices) -> Indices:
    """A tree over leaves from one over bundles of them: the leaves of each bundle first join one by one."""
    n_leaves = len(bundle_of)
    group_of_bundle: dict[int, int] = {}
    joins: list[tuple[int, int]] = []
    for leaf, bundle in enumerate(bundle_of.tolist()):
        if bundle in group_of_bundle:
            joins.append((leaf, group_of_bundle[bundle]))
            group_of_bundle[bundle] = n_leaves + len(joins) - 1
        else:
            group_of_bundle[bundle] = leaf
    of_bundles = [group_of_bundle[bundle] for bundle in range(len(group_of_bundle))]
    renumbered = np.concatenate([of_bundles, np.arange(n_leaves + len(joins), 2 * n_leaves - 1)])
    return np.vstack([np.array(joins, int).reshape(-1, 2), renumbered[merges_of_bundles]])
