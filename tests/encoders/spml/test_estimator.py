import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import mahalanobis, pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedsom import SPML, FedsomError

STRUCTURES = ({"structure": None}, {"structure": "neighbors"}, {"structure": "concentration", "n_subclusters": 3})
EVERY_LOSS = [{"base": base, **structure} for base in ("nca", "lmnn", "mmc") for structure in STRUCTURES]
EVERY_LOSS += [{**EVERY_LOSS[-1], "solver": "projected"}, {"solver": "lbfgs"}, {"base": "mmc", "solver": "adam"}]
every_loss = pytest.mark.parametrize("options", EVERY_LOSS, ids=lambda options: "-".join(map(str, options.values())))


def families(n_rows=240, seed=0):
    """Column 0 tells the class and column 1 the family within it. The four others are noise."""
    rng = np.random.default_rng(seed)
    classes, family = rng.integers(2, size=(2, n_rows))
    X = rng.normal(size=(n_rows, 6)) * [0.1, 0.3, 2, 2, 2, 2]
    X[:, :2] += np.column_stack([classes, 5 * family])
    return X, classes, 2 * classes + family


def accuracy(points, labels):
    """On the odd rows, by a vote of the even ones."""
    return KNeighborsClassifier().fit(points[::2], labels[::2]).score(points[1::2], labels[1::2])


def encode(X, y, **options):
    return SPML(random_state=0, **options).fit_transform(X, y)


@parametrize_with_checks([SPML(max_iter=5)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("base", ["nca", "lmnn"])
def test_classes_part_and_families_survive(base):
    X, classes, hidden = families()
    assert accuracy(X, classes) < 0.8
    assert accuracy(SPML(base=base, random_state=0).fit(X[::2], classes[::2]).transform(X), hidden) > 0.95


def test_structure_keeps_digits_that_the_labels_merge():
    X, digit = load_digits(return_X_y=True)
    y = np.where(np.arange(len(X)) % 2, -1, digit // 5)
    kept, flattened = encode(X, y, n_components=4), encode(X, y, n_components=4, structure=None)
    assert accuracy(kept, digit // 5) > accuracy(PCA(4).fit_transform(X), digit // 5) + 0.02
    assert accuracy(kept, digit) > accuracy(flattened, digit) + 0.02


def test_unlabelled_rows_are_no_class_and_are_transformed():
    X, classes, _ = families(400)
    y = np.where(np.arange(400) % 4, None, np.array(["a", "b"])[classes])
    spml = SPML(random_state=0).fit(X, y)
    assert sorted(spml.classes_) == ["a", "b"]
    assert accuracy(spml.transform(X), classes) > 0.95


def test_map_matrix_and_distances_agree():
    X, classes, _ = families()
    spml = SPML(3, random_state=0).fit(X, classes)
    points, metric = spml.transform(X), spml.get_mahalanobis_matrix()
    expected = [mahalanobis(a, b, metric) for a, b in zip(X[:9], X[9:18], strict=True)]
    assert spml.components_.shape == (3, 6)
    np.testing.assert_allclose(spml.pair_distances(X[:9], X[9:18]), expected)
    np.testing.assert_allclose(spml.pair_distances(sparse.csr_array(X[:9]), X[9:18]), expected)
    np.testing.assert_allclose(np.linalg.norm(points[:9] - points[9:18], axis=1), expected, rtol=1e-4)
    assert (np.diff(points.var(axis=0)) < 0).all()
    with pytest.raises(FedsomError, match="got 9 and 2 rows"):
        spml.pair_distances(X[:9], X[:2])


def test_the_seed_decides_the_result():
    X, classes, _ = families(600)
    first, again, other = (SPML(max_iter=5, random_state=seed).fit(X, classes).components_ for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    "change",
    [
        sparse.csr_matrix,
        pd.DataFrame,
        lambda X: X * 1e-6,
        lambda X: X * 1e6,
        lambda X: X + 1e6,
        lambda X: np.column_stack([X, np.full(len(X), 7.0)]),
    ],
    ids=["sparse", "frame", "tiny", "huge", "offset", "constant column"],
)
def test_form_scale_and_place_do_not_change_the_distances(change):
    X, classes, _ = families()
    expected = pdist(encode(X, classes, n_components=4))
    assert np.abs(pdist(encode(change(X), classes, n_components=4)) - expected).max() < 0.02 * expected.max()


def test_copies_of_rows_do_not_change_the_metric():
    X, classes, _ = families()
    once, thrice = (SPML(random_state=0).fit(np.tile(X, (n, 1)), np.tile(classes, n)) for n in (1, 3))
    np.testing.assert_allclose(thrice.components_, once.components_)


@every_loss
@pytest.mark.parametrize("scale", [1e-6, 1e6, np.logspace(-6, 6, 7)], ids=["tiny", "huge", "mixed"])
def test_awkward_rows_and_classes_give_a_usable_metric(options, scale):
    X, classes, _ = families(60)
    X = np.column_stack([X, np.ones(60)]) * scale
    X[10:20] = X[10]  # copies, some with conflicting labels
    classes[:6] = 2, 3, 3, 4, 4, 4  # classes of 1, 2 and n_subclusters rows
    points = encode(X, classes, max_iter=20, **options)
    assert np.isfinite(points).all()
    assert points.std(axis=0).max() > 1e-3


@every_loss
def test_classes_of_copies_stay_apart(options):
    points = encode(np.eye(2).repeat(5, axis=0), np.repeat([0, 1], 5), max_iter=20, **options)
    assert np.linalg.norm(points[0] - points[-1]) > 0.01


@every_loss
def test_identical_rows_stay_together(options):
    assert np.ptp(encode(np.ones((8, 3)), np.arange(8) % 2, max_iter=5, **options), axis=0).max() == 0


def test_one_far_row_does_not_spoil_the_rest():
    X, classes, hidden = families()
    X[0] = 1e5
    assert accuracy(encode(X, classes), hidden) > 0.95


def test_wide_sparse_rows_keep_a_faint_class_signal():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=1200)
    loud = 5 * sparse.random_array((1200, 300), density=0.03, rng=rng)
    X = sparse.hstack([loud, sparse.csr_array(0.8 * classes[:, None]), sparse.csr_array((1200, 5000))], format="csr")
    spml = SPML(4, random_state=0).fit(X[::2], classes[::2])
    assert accuracy(spml.transform(X), classes) > 0.9


@pytest.mark.parametrize("options", [{}, EVERY_LOSS[3], EVERY_LOSS[8], EVERY_LOSS[9]])
def test_memory_is_not_quadratic_in_rows(options):
    X, classes, _ = families(40_000)
    tracemalloc.start()
    encode(X, classes, max_iter=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # all pairs would take 6.4 GB


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "itml"}, "nca, lmnn, mmc"),
        ({"structure": "neighbours"}, "neighbors, concentration, None"),
        ({"solver": "sgd"}, "solver must be"),
        ({"solver": "projected"}, 'is for base="mmc"'),
        ({"n_components": 0}, "n_components must be"),
        ({"n_neighbors": 1.5}, "n_neighbors must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"structure_weight": np.nan}, "from 0 up"),
        ({"n_subclusters": 2}, 'Only structure="concentration"'),
        ({"structure": "concentration"}, "needs n_subclusters"),
        ({"structure": "concentration", "n_subclusters": {0: 2}}, "no count for '1'"),
        ({"structure": "concentration", "n_subclusters": [2, 2]}, "whole number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FedsomError, match=message):
        SPML(**options).fit(*families()[:2])


def test_a_missing_cell_is_named():
    X, classes, _ = families()
    X[5, 2] = np.nan
    with pytest.raises(FedsomError, match="Row 5, column 2 is NaN"):
        SPML().fit(X, classes)
