"""`SOM` as users meet it: its options, its inputs and its answers."""

import doctest
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

from fedsom import SOM, FedsomError
from fedsom.som import estimator

each_rule = pytest.mark.parametrize("rule", ["batch", "online"])
each_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore")
def test_the_batch_rule_passes_scikit_learns_checks():
    check_estimator(SOM())


@pytest.mark.filterwarnings("ignore")
def test_the_online_rule_passes_all_but_two():
    reason = "the online rule depends on the order of its steps, and draws heavy rows at random"
    expected = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    check_estimator(SOM((3, 3), rule="online", n_epochs=2), expected_failed_checks=expected)


def test_the_docstring_example():
    assert doctest.testmod(estimator) == (0, 2)


@each_metric
@pytest.mark.parametrize("shape", [(11, 7), (7, 11), (1, 9), (3, 4, 2), (1,), 6])
def test_every_answer_uses_the_maps_own_metric(shape, metric):
    X = noise(300, 4) * np.linspace(0.2, 5, 300)[:, None]
    som = SOM(shape, metric=metric, random_state=0).fit(X)
    expected = cdist(X, som.weights_, metric)
    first, second = (np.unravel_index(expected.argsort(axis=1)[:, :2][:, at], np.ravel(shape)) for at in (0, -1))
    np.testing.assert_allclose(som.transform(X), expected, atol=1e-6)
    np.testing.assert_array_equal(som.predict(X), expected.argmin(axis=1))
    np.testing.assert_array_equal(som.nodes_, expected.argmin(axis=1))
    assert som.quantization_error(X) == pytest.approx(expected.min(axis=1).mean(), rel=1e-5)
    assert som.topographic_error(X) == (np.abs(np.subtract(first, second)).sum(axis=0) > 1).mean()
    assert som.u_matrix().shape == tuple(np.ravel(shape))


def test_nodes_are_numbered_in_c_order():
    grid = np.indices((12, 12)).transpose(1, 2, 0)
    assert SOM((12, 12), init=grid, n_epochs=0).fit_predict([[1, 11], [11, 1]]).tolist() == [23, 133]


@each_rule
@each_metric
def test_sparse_rows_give_the_map_of_dense_ones(rule, metric):
    X = np.where(noise(400, 30) > 0.5, noise(400, 30), 0).astype(float)
    dense, thin = (SOM((4, 3), rule=rule, metric=metric, random_state=0).fit(x) for x in (X, sparse.csc_matrix(X)))
    np.testing.assert_allclose(thin.weights_, dense.weights_, atol=1e-5)
    np.testing.assert_array_equal(thin.nodes_, dense.nodes_)
    np.testing.assert_allclose(thin.transform(sparse.coo_array(X)), dense.transform(X), atol=1e-5)


def test_weighted_rows_equal_repeated_rows():
    X, repeats = noise(150, 4), np.random.default_rng(0).integers(4, size=150)
    weighted = SOM((4, 4), random_state=0).fit(X, sample_weight=repeats)
    repeated = SOM((4, 4), random_state=0).fit(np.repeat(X, repeats, axis=0))
    np.testing.assert_allclose(weighted.weights_, repeated.weights_, atol=1e-6)


@each_rule
def test_rows_of_no_weight_leave_no_trace(rule):
    X = noise(12_000, 2)
    X[::2] += 100
    assert SOM((3, 3), rule=rule, random_state=0).fit(X, sample_weight=X[:, 0] < 50).weights_.max() < 5


def mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


FORMS = {
    "float32": lambda X, _: X,
    "float64": lambda X, _: X.astype(np.float64),
    "column order": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "uint8": lambda X, _: X.astype(np.uint8),
    "int64": lambda X, _: X.astype(np.int64),
    "frame": lambda X, _: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
    "memory-mapped": mapped,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_numbers_gives_the_same_map(form, tmp_path):
    X = np.round(128 + 20 * noise(12_000, 10))
    expected, som = (SOM((4, 4), random_state=0).fit(rows) for rows in (X, FORMS[form](X, tmp_path)))
    np.testing.assert_allclose(som.weights_, expected.weights_, rtol=1e-6)
    np.testing.assert_array_equal(som.nodes_, expected.nodes_)


@pytest.mark.parametrize("form", FORMS)
def test_no_form_of_a_large_input_is_copied(form, tmp_path):
    X = FORMS[form](np.tile(np.round(128 + 20 * noise(3000, 100)), (100, 1)), tmp_path)
    som = SOM((3, 3), n_epochs=2, random_state=0).fit(X[:100])
    assert peak_bytes(lambda: som.fit(X)) < 80e6  # as float32, the input is 120 MB


def test_memory_does_not_grow_as_rows_times_nodes():
    X, som = noise(20_000, 2), SOM((50, 50), n_epochs=1).fit(noise(100, 2))
    som.topographic_error(X[:100])
    for answer in (som.predict, som.quantization_error, som.topographic_error):
        assert peak_bytes(lambda answer=answer: answer(X)) < 20_000 * 2500 / 4


def test_very_wide_rows_build_no_columns_by_columns_matrix():
    X, som = noise(56, 186_000), SOM((2, 2), n_epochs=0)
    assert peak_bytes(lambda: som.fit(X)) < 10 * X.nbytes
    assert np.linalg.matrix_rank(som.weights_ - X.mean(axis=0, dtype=float), tol=1e-3) == 2


def test_a_frame_with_other_columns_is_refused():
    frame = pd.DataFrame(noise(30, 3), columns=["a", "b", "c"])
    som = pickle.loads(pickle.dumps(SOM((2, 2)).fit(frame)))
    for other in (frame[["c", "b", "a"]], frame[["a", "b"]]):
        with pytest.raises(ValueError, match="feature names should match"):
            som.predict(other)


@each_rule
@each_metric
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        (np.s_[11_111, 2], np.nan, "Row 11111, column 2 is NaN"),
        (np.s_[7], np.nan, "Row 7, column 0 is NaN"),
        (np.s_[:, 1], np.nan, "Row 0, column 1 is NaN"),
        (np.s_[5000, 1], np.inf, "Row 5000, column 1 is infinity"),
    ],
)
def test_a_bad_cell_is_named(rule, metric, form, cells, value, message):
    X = noise(12_000, 3)
    som = SOM((2, 2), rule=rule, metric=metric, n_epochs=2).fit(X[:50])
    X[cells] = value
    for method in (som.predict, som.transform, som.topographic_error, som.partial_fit, som.fit):
        with pytest.raises(FedsomError, match=message):
            method(form(X))


@each_rule
@each_metric
@pytest.mark.parametrize("X", [[[1.0, 2.0]], np.full((40, 2), 3.0), np.zeros((5, 2))], ids=["one", "same", "zeros"])
def test_rows_without_any_spread_give_a_map_of_that_row(rule, metric, X):
    som = SOM((3, 4), rule=rule, metric=metric).fit(X)
    row = np.asarray(X)[0] / ((np.linalg.norm(X[0]) or 1) if metric == "cosine" else 1)
    np.testing.assert_allclose(som.weights_, np.tile(row, (12, 1)), rtol=1e-6)


def test_no_rows_are_refused():
    with pytest.raises(ValueError, match="0 sample"):
        SOM().fit(np.zeros((0, 3)))


@pytest.mark.parametrize(
    "option",
    [
        *({"rule": "fast"}, {"kernel": "box"}, {"metric": "l1"}, {"topology": "hex"}, {"init": "random"}),
        *({"sigma": 0}, {"sigma": (3, 2, 1)}, {"sigma": "wide"}, {"sigma": np.nan}, {"alpha": 1.5}, {"alpha": 0}),
        *({"n_epochs": -1}, {"n_epochs": 2.5}, {"batch_size": 0}, {"repeats": 0}, {"init": np.zeros((4, 9))}),
    ],
    ids=lambda option: str(option)[:30],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(FedsomError, match=f"^{next(iter(option))} must be"):
        SOM((2, 2), **option).fit(noise(20, 2))


@pytest.mark.parametrize("weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1]])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(FedsomError, match="weight"):
        SOM((2, 2)).fit(noise(3, 2), sample_weight=weights)
