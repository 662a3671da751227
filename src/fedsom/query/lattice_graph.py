"""The paper's weighted graph over the lattice."""

import numpy as np

from fedsom.base.matrices import Array, squared_norms
from fedsom.som.nodemap import NodeMap
from fedsom.som.stats import NodeStats


def edge_costs(node_map: NodeMap, stats: NodeStats, sparse_cost: float = 1.0) -> tuple[Array, Array]:
    """The lattice's edges (e, 2), and for each 1 / (1 + kappa), where kappa is its two nodes' Calinski-Harabasz score.

    An edge that touches a node of two rows or fewer costs `sparse_cost`. The paper's 0 sends paths through empty space.
    """
    edges = node_map.lattice.edges()
    u, v = edges.T
    means, scatter, counts = stats.means(node_map.weights), stats.scatter(node_map.weights), stats.counts
    total, within = counts[u] + counts[v], scatter[u] + scatter[v]
    between = (total - 2) * counts[u] * counts[v] / np.maximum(total, 1) * squared_norms(means[u] - means[v])
    costs = np.divide(within, within + between, out=np.ones(len(edges)), where=within + between > 0)
    return edges, np.where(np.minimum(counts[u], counts[v]) <= 2, sparse_cost, costs)
