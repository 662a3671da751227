"""Giving each family a node of its own."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, dense
from fedsom.clustering.cells import group_means
from fedsom.clustering.pilot import Pilot
from fedsom.som.nodemap import NodeMap, measured_as

_MAX_LOST_SHARE = 0.1  # of a group's rows, on nodes where another group is larger
_ROUNDS = 3  # a moved node can draw rows from a third group, which then needs one too


def with_own_nodes(node_map: NodeMap, pilot: Pilot) -> NodeMap:
    """The map, with an empty node moved onto each of the pilot's groups whose rows fall on other groups' nodes.

    Training blends a node with its neighbours, so a small family far from all others may get no node. The empty node
    that is nearest already lies in the right part of the map.
    """
    if pilot.n_groups == 1:
        return node_map
    groups = pilot.row_groups
    means, sizes = group_means(pilot.rows, pilot.weights, groups)
    means = dense(measured_as(means, node_map.metric))
    has_moved_node = np.zeros(len(sizes), bool)
    for _ in range(_ROUNDS):
        nodes, _ = node_map.locate(pilot.rows)
        counts = sparse.csr_array((pilot.weights, (nodes, groups)), shape=(node_map.lattice.size, len(sizes)))
        is_lost = counts.argmax(axis=1)[nodes] != groups
        lost_shares = np.bincount(groups, pilot.weights * is_lost) / sizes
        needy = np.flatnonzero((lost_shares > _MAX_LOST_SHARE) & ~has_moved_node)
        empty = np.flatnonzero(counts.sum(axis=1) == 0)
        if not len(needy) or not len(empty):
            break
        served, moved = _match(means[needy], node_map.weights[empty])
        weights = node_map.weights.copy()
        weights[empty[moved]] = means[needy[served]]
        has_moved_node[needy[served]] = True
        node_map = replace(node_map, weights=weights)
    return node_map


def _match(means: Floats, weights: Floats) -> tuple[Indices, Indices]:
    """Positions in `means` and in `weights` that pair them off with the least squared distance."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    served, moved = linear_sum_assignment(cdist(means, weights, "sqeuclidean"))
    return served, moved
