"""Nodes are not clusters: they are merged into a tree, which can be cut at any count without refitting."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import check_count
from fedsom.base.matrices import Array, sample_positions, squared_norms
from fedsom.som.nodemap import NodeMap, best_nodes
from fedsom.som.stats import NodeStats

_MAX_AUTOMATIC = 30
_MAX_GROUPS = 2500
_NEAR = 6  # the nodes that each may step to, besides those that it touches
_OFF_LATTICE = 2  # the factor on such a step
_POWER = 0.75  # below 1, so that far nodes weigh a little less than they do for Ward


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
        made = (self.merges < n_merges + 1 + np.arange(n_merges)[:, None]).all()
        expect(made and len(np.unique(self.merges)) == 2 * n_merges, "merges that form a tree")

    def cut(self, n_clusters: int) -> Array:
        """Each node's cluster, numbered from the largest. More clusters than leaves gives one for each leaf."""
        check_count("The number of clusters", n_clusters)
        n_leaves = len(self.sizes)
        top = np.arange(2 * n_leaves - 1)
        for merge in reversed(range(n_leaves - min(n_clusters, n_leaves))):
            top[self.merges[merge]] = top[n_leaves + merge]
        groups = np.unique(top[:n_leaves], return_inverse=True)[1]
        by_size = np.argsort(-np.bincount(groups, self.sizes), kind="stable")
        return np.asarray(np.argsort(by_size)[groups][self.leaves])

    def natural_count(self) -> int:
        """The count, at most 30, whose next merge costs most beside the last one."""
        costs = np.append(self.heights[::-1] ** 2, 0)  # costs[k - 1] takes k + 1 clusters to k
        if not costs[0]:
            return 1
        counts = np.arange(2, min(_MAX_AUTOMATIC, len(costs)) + 1)
        negligible = costs.mean() / 4  # among smaller costs, ratios are noise
        jumps = costs[counts - 2] / (costs[counts - 1] + negligible)
        # Even shapeless data jump more at small counts, and a map in two colours says little.
        return int(counts[np.argmax(jumps * np.sqrt(np.minimum(counts, 12)))])


def build_hierarchy(node_map: NodeMap, stats: NodeStats) -> Hierarchy:
    """Ward's merges of the occupied nodes, each weighed by its rows, under `travel_costs`."""
    occupied, weights = stats.occupied, node_map.weights
    leaves = best_nodes(weights.astype(np.float32), weights[occupied], "euclidean")[0][:, 0]
    leaves[occupied] = np.arange(len(occupied))
    sizes, means = stats.counts[occupied], stats.means(weights)[occupied]
    touching = leaves[node_map.lattice.edges()]
    if len(occupied) > _MAX_GROUPS:
        return Hierarchy(leaves, sizes, *_merge_in_groups(means, sizes, touching))
    return Hierarchy(leaves, sizes, *weighted_ward(travel_costs(means, sizes, touching), sizes))


def _merge_in_groups(means: Array, sizes: Array, touching: Array) -> tuple[Array, Array]:
    """For more leaves than all pairs allow: each first joins the nearest of a sample of them, at no cost."""
    heads = sample_positions(len(means), _MAX_GROUPS, np.random.default_rng(0))
    groups = best_nodes(means, means[heads], "euclidean")[0][:, 0]
    groups[heads] = np.arange(len(heads))
    names, joins = heads.copy(), []
    for number, leaf in enumerate(np.setdiff1d(np.arange(len(means)), heads)):
        joins.append((leaf, names[groups[leaf]]))
        names[groups[leaf]] = len(means) + number
    counts, sums = np.bincount(groups, sizes), np.zeros((len(heads), means.shape[1]))
    np.add.at(sums, groups, means * sizes[:, None])
    merges, heights = weighted_ward(travel_costs(sums / counts[:, None], counts, groups[touching]), counts)
    names = np.concatenate([names, len(means) + len(joins) + np.arange(len(merges))])
    return np.vstack([joins, names[merges]]), np.concatenate([np.zeros(len(joins)), heights])


def travel_costs(points: Array, counts: Array, touching: Array) -> Array:
    """How hard it is to get from each node to each other one, (n, n), given the pairs that touch on the lattice.

    A step costs its squared length over the geometric mean of the two counts. Many short steps through crowded nodes
    are therefore cheaper than one across a gap, and a long thin group holds together where Ward alone would cut it.
    """
    from scipy.sparse import csgraph

    centred = points - np.median(points, axis=0)
    lengths = squared_norms(centred)
    squared = np.maximum(lengths[:, None] + lengths - 2 * centred @ centred.T, 0)
    if not squared.any() or len(points) < 3:
        return np.asarray(squared)
    squared = np.maximum(squared / squared.max(), 1e-100)  # SciPy reads 0 as no edge
    on_lattice = np.zeros(squared.shape, bool)
    on_lattice[touching[:, 0], touching[:, 1]] = on_lattice[touching[:, 1], touching[:, 0]] = True
    allowed = on_lattice.copy()
    np.put_along_axis(allowed, np.argsort(squared, axis=1)[:, : _NEAR + 1], True, axis=1)
    allowed[csgraph.minimum_spanning_tree(sparse.csr_array(np.triu(squared, 1))).nonzero()] = True
    pairs = np.outer(counts, counts)
    steps = squared / np.sqrt(pairs) * np.where(on_lattice, 1, _OFF_LATTICE)
    costs = csgraph.dijkstra(sparse.csr_array(steps * allowed), directed=False) ** _POWER

    # Costs level off, or a few far rows would outweigh every real division. A far family still adds up.
    np.fill_diagonal(pairs, 0)
    usual = np.quantile(costs, 0.75, weights=pairs, method="inverted_cdf")
    costs = np.minimum(costs, costs.T) / usual
    return np.asarray(costs / (1 + costs / max(3, counts.sum() ** 0.5 / 4)))


def weighted_ward(squared: Array, counts: Array) -> tuple[Array, Array]:
    """Ward's merges and heights, from the squared distances between points that each stand for `counts` rows.

    SciPy's takes no weights. This follows chains of nearest neighbours, with the update of Lance and Williams.
    """
    n_points, counts = len(counts), counts.astype(float)
    cost = squared * np.outer(counts, counts) / np.add.outer(counts, counts)
    np.fill_diagonal(cost, np.inf)
    merges, paid = np.zeros((n_points - 1, 2), int), np.zeros(2 * n_points - 1)
    group, chain = np.arange(n_points), [0]
    for merge in range(n_points - 1):
        while len(chain) < 2 or cost[chain[-1]].min() < cost[chain[-1], chain[-2]]:
            chain.append(int(cost[chain[-1]].argmin()))
        a, b = chain.pop(), chain.pop()
        chain = chain or [b]
        merges[merge] = group[a], group[b]
        paid[n_points + merge] = max(cost[a, b], *paid[merges[merge]])
        joined = (counts + counts[a]) * cost[a] + (counts + counts[b]) * cost[b] - counts * cost[a, b]
        # Never below the nearer of the two, even by rounding: the chain relies on it.
        cost[b] = cost[:, b] = np.maximum(joined / (counts + counts[a] + counts[b]), np.minimum(cost[a], cost[b]))
        cost[:, a] = np.inf
        counts[b], group[b] = counts[a] + counts[b], n_points + merge
    order = np.argsort(paid[n_points:], kind="stable")
    renumbered = np.concatenate([np.arange(n_points), n_points + np.argsort(order)])
    return renumbered[merges[order]], np.sqrt(2 * paid[n_points:][order])
