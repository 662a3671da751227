"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn import metrics

from fedsom.analysis import routes
from fedsom.analysis.contrast import centred_ranks
from fedsom.analysis.graph import edge_costs
from fedsom.analysis.novelty import Calibration, least_confidence
from fedsom.analysis.routes import Graph, natural_power, smooth_graph
from fedsom.analysis.rules import Cases, find_rule
from fedsom.analysis.scores import agreement
from fedsom.analysis.shifts import kolmogorov_smirnov
from fedsom.analysis.tally import Tally
from fedsom.analysis.trust import calibrate
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather
from fedsom.tables.schema import Feature
from fedsom.tables.text import Text


@pytest.mark.parametrize(("n_groups", "n_labels"), [(7, 4), (1, 3), (1, 1), (60, 2)])
def test_scores_equal_scikit_learns(n_groups, n_labels):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=300)
    labels = (groups + (rng.random(300) < 0.3) * rng.integers(9, size=300)) % n_labels
    scores = agreement(Tally.of(Text.of_numbers(labels), groups, n_groups + 2).counts)
    assert scores.nmi == pytest.approx(metrics.normalized_mutual_info_score(labels, groups))
    assert scores.ari == pytest.approx(metrics.adjusted_rand_score(labels, groups))
    assert scores.purity == metrics.cluster.contingency_matrix(labels, groups).max(axis=0).sum() / 300


def test_tallies_add_up_by_name():
    total = Tally.of(Text.of(["a", "b", None]), np.array([0, 0, 1]), 3) + Tally.of(
        Text.of(["c", "b"]), np.array([2, 0]), 3
    )
    assert [total.commonest(node) for node in range(3)] == [{"b": 2 / 3, "a": 1 / 3}, {}, {"c": 1}]
    assert total.majority()[0].tolist() == [1, -1, 2]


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


def test_ks_and_ranks_equal_scipys():
    a, b = np.random.default_rng(0).poisson(3, (50, 4)), np.random.default_rng(1).poisson(4, (31, 4))
    np.testing.assert_allclose(kolmogorov_smirnov(a, b), stats.ks_2samp(a, b, method="asymp").statistic)
    np.testing.assert_allclose(centred_ranks(a).T, stats.rankdata(a, axis=0) - 25.5)


def test_a_planted_rule_is_found_and_noise_scores_as_noise():
    rng, features = np.random.default_rng(0), [Feature(name, "number") for name in "abc"]
    halves = rng.integers(10, size=(2, 500, 3)).astype(float)
    rule = find_rule(features, *(Cases(v, (v[:, 0] > 6) & (v[:, 2] <= 3), np.ones(500)) for v in halves))
    assert (sorted(map(str, rule.terms)), rule.precision, rule.recall) == (["a > 6", "c <= 3"], 1, 1)
    assert find_rule(features, *(Cases(v, rng.random(500) < 0.1, np.ones(500)) for v in halves)).precision < 0.25


def test_percentiles_keep_rising():
    percentiles = Calibration(np.array([1.0, 2, 3])).percentile(np.array([0, 1, 2.5, 3, 6, 60]))
    assert percentiles[:4].tolist() == [0, 25, 62.5, 75]
    assert 98 < percentiles[4] < percentiles[5] < 100


def test_nothing_is_known_where_labels_are_noise():
    rng = np.random.default_rng(0)
    assert least_confidence(rng.random(1000), rng.random(1000) < 0.5) > 1


def test_trust_equals_leaving_each_row_out():
    rng = np.random.default_rng(0)
    labels = rng.integers(15, size=400)
    rows = (rng.normal(size=(15, 5))[labels] * 2 + rng.normal(size=(400, 5))).astype(np.float32)
    apart = cdist(rows, rows) + np.diag(np.full(400, np.inf))
    calibration, trust = calibrate(rows, labels)
    np.testing.assert_allclose(calibration.remoteness, np.sort(apart.min(axis=1)), rtol=1e-5)
    assert trust.accuracy == (labels[apart.argmin(axis=1)] == labels).mean()
    limit, largest = (
        np.quantile(apart.min(axis=1), 0.98, method="weibull"),
        np.argsort(-np.bincount(labels), kind="stable")[:12],
    )
    caught = [(apart[labels == family][:, labels != family].min(axis=1) > limit).mean() for family in largest]
    assert trust.caught == pytest.approx(np.mean(caught))
