"""The paper's weighted graph over the lattice."""

from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, squared_norms
from fedsom.som.nodemap import NodeMap
from fedsom.som.stats import NodeStats

_MIN_SCORED_ROWS = 3  # a node with fewer has no spread to speak of


class WeightedEdges(NamedTuple):
    edges: Indices  # (edges, 2) pairs of neighbouring nodes
    costs: Floats  # (edges,)


def edge_costs(node_map: NodeMap, stats: NodeStats, sparse_cost: float = 1.0) -> WeightedEdges:
    """The lattice's edges, each at the cost 1 / (1 + kappa), where kappa is its two nodes' Calinski-Harabasz score.

    An edge that touches a node of two rows or fewer costs `sparse_cost`. The paper's 0 sends paths through empty space.
    """
    edges = node_map.lattice.edges()
    u, v = edges.T
    counts = stats.counts
    means = stats.means(node_map.weights)
    scatter = stats.scatter(node_map.weights)
    total = counts[u] + counts[v]
    within = scatter[u] + scatter[v]
    between = (total - 2) * counts[u] * counts[v] / np.maximum(total, 1) * squared_norms(means[u] - means[v])
    costs = np.divide(within, within + between, out=np.ones(len(edges)), where=within + between > 0)
    is_sparse = np.minimum(counts[u], counts[v]) < _MIN_SCORED_ROWS
    return WeightedEdges(edges, np.where(is_sparse, sparse_cost, costs))
