"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
from sklearn import metrics

from fedsom.query.lattice_graph import edge_costs
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather


def test_an_edge_costs_by_calinski_harabasz():
    rows = np.concatenate([np.random.default_rng(0).normal(size=(40, 2)) * 2, [[50, 50], [51, 50]]])
    node_map = NodeMap(Lattice((3,)), np.array([[-1.0, 0], [1, 0], [50, 50]]))
    kappa = metrics.calinski_harabasz_score(rows[:40], rows[:40, 0] > 0)
    for sparse_cost in (1.0, 0.0):
        costs = edge_costs(node_map, gather(rows, node_map.weights, "euclidean"), sparse_cost)[1]
        np.testing.assert_allclose(costs, [1 / (1 + kappa), sparse_cost], rtol=1e-5)


def test_an_edge_between_two_heaps_of_equal_rows_is_free():
    node_map = NodeMap(Lattice((2,)), np.array([[0.1], [0.9]]))
    assert edge_costs(node_map, gather(np.repeat([[0.0], [1.0]], 5, 0), node_map.weights, "euclidean"))[1].tolist() == [
        0
    ]
