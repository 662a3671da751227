from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedsom.encoders.spml.batches import make_batch, squared_distances
from fedsom.encoders.spml.concentration import concentration
from fedsom.encoders.spml.terms import Loss, lmnn, mmc, nca, neighbors

CLASSES = np.repeat([0, 1, 2, 3], [11, 1, 2, 6])
TERMS = {
    "nca": nca,
    "lmnn": lmnn,
    "mmc": mmc,
    "neighbors": neighbors,
    "concentration": partial(concentration, counts=np.array([3, 2, 2, 2])),
}
LOSSES = {name: Loss(term) for name, term in TERMS.items()} | {
    f"{base}+{structure}": Loss(TERMS[base], TERMS[structure], 0.7)
    for base in ("nca", "lmnn", "mmc")
    for structure in ("neighbors", "concentration")
}


def random_batch(seed):
    rng = np.random.default_rng(seed)
    return make_batch(rng.normal(size=(len(CLASSES), 4)) * [3, 1, 0.3, 0.3], CLASSES, 2), rng


def on_a_line(term, positions, classes):
    batch = make_batch(np.array(positions, float)[:, None], np.array(classes), 1)
    return term(squared_distances(batch.points), batch)[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LOSSES)
def test_gradient_by_the_map_equals_finite_differences(name, seed):
    batch, rng = random_batch(seed)
    linear_map, loss = rng.normal(size=(3, 4)), LOSSES[name]
    steps = 1e-6 * np.eye(12).reshape(12, 3, 4)
    expected = [(loss.by_map(linear_map + h, batch)[0] - loss.by_map(linear_map - h, batch)[0]) / 2e-6 for h in steps]
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(loss.by_map(linear_map, batch)[1].ravel(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_gradient_by_the_metric_equals_finite_differences(name):
    batch, rng = random_batch(0)
    linear_map, direction = np.eye(4) + 0.1 * rng.normal(size=(4, 4)), rng.normal(size=(4, 4))
    direction += direction.T

    def value(step):
        return LOSSES[name].by_metric(np.linalg.cholesky(linear_map.T @ linear_map + step * direction).T, batch)[0]

    slope = np.sum(LOSSES[name].by_metric(linear_map, batch)[1] * direction)
    assert slope == pytest.approx((value(1e-6) - value(-1e-6)) / 2e-6, rel=1e-5)


def test_mmc_by_hand():
    # Within classes the distances are 1 and 2; between them 3, 5, 2 and 4.
    assert on_a_line(mmc, [0, 1, 3, 5], [0, 0, 1, 1]) == pytest.approx((1 + 4) / 2 - 14 / 4)


def test_nca_by_hand():
    # Affinities are 2^-4 at distance 2 and 5^-4 at distance 4. The lone row of class 1 has no loss of its own.
    first, second = 2**-4 / (2**-4 + 5**-4), 1 / 2
    assert on_a_line(nca, [0, 2, 4], [0, 0, 1]) == pytest.approx(-np.log(first * second) / 3)


def test_lmnn_by_hand():
    # Both rows of class 0 reach 4. The third row is at squared distances 9 and 1: it intrudes on one, by 1 + 4 - 1.
    assert on_a_line(lmnn, [0, 2, 3], [0, 0, 1]) == pytest.approx((4 + 4 + 4) / 3)


def test_neighbors_by_hand():
    at_2, at_4, at_6 = 2**-4, 5**-4, 10**-4
    chances = at_2 / (at_2 + at_6), at_2 / (at_2 + at_4), at_4 / (at_4 + at_6)
    assert on_a_line(neighbors, [0, 2, 6, 3], [0, 0, 0, 1]) == pytest.approx(-np.log(chances).sum() / 4)


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("scale", [0, 1e-6, 1, 1e6])
def test_coincident_and_distant_rows_leave_terms_finite(name, scale):
    batch, _ = random_batch(0)
    batch.points[1:4] = batch.points[12] = batch.points[0]
    value, gradient = LOSSES[name].by_map(scale * np.eye(4), batch)
    assert np.isfinite([value, *gradient.ravel()]).all()


def test_squared_distances_equal_scipys():
    points = random_batch(0)[0].points
    np.testing.assert_allclose(squared_distances(points), cdist(points, points, "sqeuclidean"), atol=1e-12)
