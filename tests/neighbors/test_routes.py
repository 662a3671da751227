"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from fedsom.neighbors import routes
from fedsom.neighbors.routes import Graph, natural_power, smooth_graph


def test_free_edges_are_edges_and_ties_go_to_fewer_hops():
    assert Graph.of(np.array([[0, 1], [1, 2], [2, 3], [1, 3]]), np.zeros(4), 4).route(0, 3) == [0, 1, 3]


@pytest.mark.parametrize("all_pairs", [1000, 10])
def test_smooth_routes(monkeypatch, all_pairs):
    monkeypatch.setattr(routes, "ALL_PAIRS", all_pairs)
    points = np.random.default_rng(0).normal(size=(150, 2)) + np.repeat([[0, 0], [40, 0], [40, 90]], 50, axis=0) + 1e6
    squared = cdist(points, points, "sqeuclidean")
    route = smooth_graph(points, 2, hubs=(0, 149)).route(0, 149)
    assert squared[route[:-1], route[1:]].sum() == pytest.approx(csgraph.dijkstra(squared)[0, 149], rel=0.02)


def test_the_power_rises_only_where_all_points_are_about_equally_far_apart():
    rng = np.random.default_rng(0)
    assert natural_power(rng.normal(size=(300, 2))) == 2 < natural_power(rng.normal(size=(300, 30)))
