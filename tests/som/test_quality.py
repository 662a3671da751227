"""What makes a map good, on the kinds of data that trouble other libraries."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

from fedsom import SOM
from fedsom.base import threads
from fedsom.som import kernels

each_rule = pytest.mark.parametrize("rule", ["batch", "online"])


def families(n_rows, width=8):
    """Sorted by family."""
    return make_blobs(n_rows, width, centers=8, shuffle=False, random_state=0)[0].astype(np.float32)


def error(X, shape=(8, 8), **options):
    return SOM(shape, random_state=0, **options).fit(X).quantization_error(X)


def stretched(n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 5)) * [10, 4, 1, 0.5, 0.1] @ np.linalg.qr(rng.normal(size=(5, 5)))[0] + 1000


@pytest.mark.parametrize(
    "X",
    [stretched(500), stretched(4), np.c_[stretched(500), np.full(500, 7)], np.tile(stretched(500), 9)],
    ids=["offset", "fewer rows than columns", "a constant column", "repeated columns"],
)
def test_the_pca_start_spans_the_top_components(X):
    weights, pca = SOM((5, 9), n_epochs=0).fit(X).weights_, PCA(2).fit(X)
    long_side, short_side = weights[8] - weights[0], weights[36] - weights[0]
    np.testing.assert_allclose(weights.mean(axis=0), pca.mean_)
    for side, component in zip((long_side, short_side), pca.components_, strict=True):
        assert subspace_angles(side[:, None], component[:, None]) < 1e-4


def test_the_sample_start_takes_real_rows():
    X = families(3000)
    weights = SOM((5, 5), init="sample", n_epochs=0, random_state=0).fit(X).weights_
    assert (cdist(weights, X).min(axis=1) == 0).all()
    assert len(np.unique(weights, axis=0)) == 25


@each_rule
@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-30), (0, 1e30)])
def test_offsets_and_units_change_nothing(rule, offset, scale):
    plain = families(2000, 12).astype(float)
    X = plain * scale + offset
    som = SOM((8, 8), rule=rule, random_state=0).fit(X)
    distances = cdist(X, som.weights_)
    np.testing.assert_allclose(distances[np.arange(len(X)), som.nodes_], distances.min(axis=1), rtol=1e-5)
    assert som.quantization_error(X) / scale == pytest.approx(error(plain, rule=rule), rel=0.01)


@each_rule
def test_sorted_rows_train_as_well_as_shuffled_ones(rule):
    X = families(24_000)
    shuffled = np.random.default_rng(0).permutation(X)
    assert error(X, rule=rule, n_epochs=8) == pytest.approx(error(shuffled, rule=rule, n_epochs=8), rel=0.02)


def test_every_row_counts_in_the_final_weights():
    X = families(60_000)
    before = SOM((4, 4), random_state=0).fit(X).weights_
    for row in (0, 31_234, 59_999):
        moved = X.copy()
        moved[row] += 0.5
        assert np.abs(SOM((4, 4), random_state=0).fit(moved).weights_ - before).max() > 1e-5


@pytest.mark.parametrize(("shape", "width"), [((10, 10), 8), ((20, 20), 8), ((30, 30), 34)])
def test_a_family_of_one_row_in_a_thousand_is_served_as_with_full_passes(shape, width):
    X, rare = families(60_000, width), slice(30_000, 30_060)
    X[rare] += 25
    sampled, full = (SOM(shape, full_passes=full, random_state=0).fit(X) for full in (False, True))
    assert sampled.quantization_error(X[rare]) < 1.1 * full.quantization_error(X[rare])
    assert sampled.quantization_error(X) < 1.01 * full.quantization_error(X)
    assert not np.isin(sampled.nodes_[rare], np.delete(sampled.nodes_, rare)).any()


def test_five_far_rows_do_not_crowd_the_rest_into_one_node():
    X = families(5000)
    X[:5] = 1e6
    nodes = SOM((10, 10), random_state=0).fit_predict(X)[5:]
    assert len(np.unique(nodes)) > 30
    assert np.bincount(nodes).max() < len(X) / 8


@pytest.mark.parametrize(
    ("n_rows", "width", "options"),
    [(40_000, 34, {"shape": (30, 30)}), (4000, 200, {"shape": (14, 14)}), (2000, 8, {"shape": 20, "rule": "online"})],
)
def test_one_seed_gives_one_map_on_any_number_of_threads(n_rows, width, options, monkeypatch):
    X, som, found = families(n_rows, width), SOM(**options, n_epochs=4, random_state=0), []
    for count in (1, 2, 3):
        for module in (threads, kernels):
            monkeypatch.setattr(module, "thread_count", lambda count=count: count)
        found.append(som.fit(X).weights_.tobytes() + som.nodes_.tobytes())
    assert len(set(found)) == 1
    assert som.set_params(random_state=1).fit(X).weights_.tobytes() not in found[0]


@each_rule
@pytest.mark.parametrize("order", [np.asarray, np.random.default_rng(0).permutation], ids=["sorted", "shuffled"])
def test_partial_fit_over_chunks_comes_close_to_fit(rule, order):
    X, som = order(families(24_000)), SOM((8, 8), rule=rule, n_epochs=8, random_state=0)
    for chunk in np.split(X, 6):
        som.partial_fit(chunk)
    np.testing.assert_array_equal(som.nodes_, som.predict(chunk))
    assert som.quantization_error(X) < 1.03 * error(X, rule=rule, n_epochs=8)


def test_partial_fit_after_fit_learns_the_new_and_keeps_the_old():
    old, new = np.split(families(8000), [6000])
    som = SOM((8, 8), random_state=0).fit(old).partial_fit(new)
    assert max(som.quantization_error(old), som.quantization_error(new)) < 1.1 * error(families(8000))


@each_rule
def test_fifteen_colours_give_an_ordered_map(rule):
    colours = np.random.default_rng(0).random((15, 3))
    som = SOM((20, 30), rule=rule, random_state=0).fit(colours)
    assert ((som.weights_ > -0.1) & (som.weights_ < 1.1)).all()
    assert len(set(som.nodes_)) == 15
    assert som.u_matrix().mean() < 0.15 * pdist(som.weights_).mean()
    assert np.corrcoef(pdist(som.map_.lattice.positions), pdist(som.weights_))[0, 1] > 0.6


@each_rule
@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "bubble"])
@pytest.mark.parametrize("sigma", [0.1, 500, (500, 0.001)])
def test_extreme_sigmas_give_finite_weights(rule, kernel, sigma):
    som = SOM((12, 9), rule=rule, kernel=kernel, sigma=sigma, random_state=0).fit(families(40))
    assert np.isfinite(som.weights_).all()


@each_rule
@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "exponential"}, {"kernel": "bubble"}, {"topology": "hexagonal"}, {"init": "sample"}],
    ids=str,
)
def test_a_square_is_covered_evenly_and_in_order(rule, options):
    X = np.random.default_rng(0).random((4000, 2))
    som = SOM((10, 10), rule=rule, random_state=0, **options).fit(X)
    assert som.quantization_error(X) < 1.15 * 0.0383  # the error of a perfect grid
    assert som.topographic_error(X) < 0.15


@each_rule
def test_a_wrapped_line_closes_round_a_ring(rule):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 2000)
    X = np.c_[np.cos(angles), np.sin(angles)]
    som = SOM((16,), wrap=True, rule=rule, random_state=0).fit(X)
    assert som.topographic_error(X) == 0
    assert som.u_matrix().max() < 0.5
