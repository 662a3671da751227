import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fedsom import FedsomError, distance_concentration_score
from fedsom.encoders.spml.batches import make_batch, squared_distances
from fedsom.encoders.spml.concentration import concentration


def by_the_formula(rows, k):
    distances, n = cdist(rows, rows), len(rows)
    norm_dist = np.sqrt(distances / distances.mean()).mean()
    sigma = (np.sqrt((n - 1) / n) - np.sqrt((k - 1) / k)) / 3
    return np.exp(-((norm_dist - np.sqrt((k - 1) / k)) ** 2) / sigma**2)


@pytest.mark.parametrize("k", [2, 3, 5])
def test_equal_tight_equidistant_subclusters_score_one(k):
    assert distance_concentration_score(np.eye(k).repeat(7, axis=0), k) == pytest.approx(1)


def test_equidistant_rows_lie_three_sigmas_off():
    assert distance_concentration_score(np.eye(12), 3) == pytest.approx(np.exp(-9))


def test_identical_rows_score_zero():
    assert distance_concentration_score(np.ones((5, 2)), 2) == 0


@pytest.mark.parametrize("change", [np.asarray, sparse.csr_array, lambda X: X + 1e6, lambda X: X * 1e-6])
def test_score_follows_the_formula_at_any_place_and_scale(change):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    assert distance_concentration_score(change(rows), 4) == pytest.approx(by_the_formula(rows, 4), rel=1e-6)


def test_a_line_without_clusters_scores_high():
    assert distance_concentration_score(np.linspace(0, 1, 300)[:, None], 7) > 0.95


def test_term_sums_the_classes_that_can_have_subclusters():
    points = np.random.default_rng(0).normal(size=(40, 2))
    batch = make_batch(points, np.repeat([0, 1, 2, 3], [15, 12, 10, 3]), 1)
    value, _ = concentration(squared_distances(points), batch, counts=np.array([2, 4, 1, 3]))
    assert value == pytest.approx(-by_the_formula(points[:15], 2) - by_the_formula(points[15:27], 4))


@pytest.mark.parametrize(("k", "message"), [(1, "from 2"), (2.5, "whole number"), (4, "more than 4 rows")])
def test_impossible_counts_are_refused(k, message):
    with pytest.raises(FedsomError, match=message):
        distance_concentration_score(np.eye(4), k)
