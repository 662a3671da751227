import sys

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedsom.base.errors import FedsomError, MissingExtraError
from fedsom.encoders import NeuralEncoder
from fedsom.neighbors.search import nearest
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap

PUBLISHED = {"depth": 1, "batch_norm": True, "n_reduced": None, "metric": "euclidean", "n_neighbors": 0}


def small(**options):
    return NeuralEncoder(**{"width": 32, "n_steps": 60, "batch_size": 64, "random_state": 0, **options})


def nmi(encoded, labels):
    found = KMeans(len(set(labels)), n_init=5, random_state=0).fit_predict(encoded)
    return normalized_mutual_info_score(labels, found)


@pytest.fixture(scope="module")
def blobs():
    rows, labels = make_blobs(240, 12, centers=4, cluster_std=2, random_state=0)
    return rows / rows.std(), labels


@parametrize_with_checks([small(n_steps=2, width=8)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_new_digits_cluster_better_than_their_pixels():
    rows, labels = load_digits(return_X_y=True)
    encoder = small(width=64, n_steps=300, batch_size=128).fit(rows[::2])
    assert nmi(encoder.transform(rows[1::2]), labels[1::2]) > nmi(rows[1::2], labels[1::2]) + 0.05


def test_in_a_narrow_table_groups_that_differ_only_in_size_stay_apart():
    rows, labels = make_blobs(200, centers=[[1, 1], [2, 2], [3, 3], [4, 4]], cluster_std=0.1, random_state=0)
    assert nmi(small().fit_transform(rows), labels) > 0.95


def test_in_a_wide_table_only_the_direction_of_a_row_counts():
    rows = np.random.default_rng(0).random((50, 65))
    encoder = small(n_steps=2).fit(rows)
    np.testing.assert_allclose(encoder.transform(3 * rows), encoder.transform(rows), atol=1e-5)


@pytest.mark.parametrize("loss", ["simclr", "vicreg", "c3", "contvicreg"])
def test_each_published_loss_learns_to_see_through_perturbation(blobs, loss):
    rows, _ = blobs
    perturbed = rows.copy()
    perturbed[:, :3] = np.random.default_rng(0).uniform(rows.min(axis=0), rows.max(axis=0), rows.shape)[:, :3]

    def shift(**options):
        encoder = small(loss=loss, perturb_columns=0.3, **PUBLISHED, **options).fit(rows)
        encoded = encoder.transform(rows)
        return (encoder.transform(perturbed) - encoded).var(axis=0).sum() / encoded.var(axis=0).sum()

    assert shift() < 0.8 * shift(learning_rate=1e-6, n_steps=30)


@pytest.mark.parametrize("perturb_columns", [0, 0.1])
def test_categorical_columns_alone_tell_groups_apart(perturb_columns):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    levels = 3 * labels[:, None] + rng.integers(3, size=(300, 5))
    rows, groups = np.eye(10)[levels].reshape(300, 50), [(start, start + 10) for start in range(0, 50, 10)]
    assert nmi(small(categorical=groups, perturb_columns=perturb_columns).fit_transform(rows), labels) > 0.95


@pytest.mark.parametrize("perturb_columns", [0, 0.1])
def test_sparse_rows_train_like_dense_ones(blobs, perturb_columns):
    rows, encoder = np.maximum(blobs[0], 0), small(n_steps=5, perturb_columns=perturb_columns)
    np.testing.assert_allclose(encoder.fit_transform(sparse.csr_array(rows)), encoder.fit_transform(rows), atol=0.01)


def test_repeated_rows_are_not_each_others_neighbours(blobs):
    rows, encoder = blobs[0], small(n_steps=5, n_reduced=None)
    once = encoder.fit(rows).transform(rows)
    np.testing.assert_array_equal(encoder.fit(np.repeat(rows, 20, axis=0)).transform(rows), once)


@pytest.mark.parametrize("rows", [np.ones((1, 3)), np.zeros((9, 3)), np.eye(2), 1e6 + np.eye(7), 1e-9 * np.eye(7)])
def test_degenerate_tables_give_finite_encodings(rows):
    assert np.isfinite(small(n_steps=3, tandem=(2, 2), batch_norm=True).fit_transform(rows)).all()


def test_the_tandem_map_is_ordered_and_draws_the_encoding_to_itself(blobs):
    rows, errors = blobs[0], []
    for weight in (0, 3):
        encoder = small(n_steps=150, tandem=(3, 4), tandem_weight=weight).fit(rows)
        encoded = encoder.transform(rows)
        errors.append(nearest(encoded, encoder.map_weights_)[1].mean() / encoded.var(axis=0).sum())
    assert errors[1] < 0.8 * errors[0]
    lattice, nodes = Lattice((3, 4)), encoder.map_weights_
    assert NodeMap(lattice, nodes).u_matrix().mean() < 0.7 * np.linalg.norm(nodes[:, None] - nodes, axis=2).mean()


def test_one_seed_gives_one_network_on_any_number_of_threads(monkeypatch):
    rows, before, results = load_digits().data, torch.get_num_threads(), []
    for threads in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        torch.set_num_threads(threads)
        results.append(NeuralEncoder(n_steps=5, tandem=4, batch_norm=True, random_state=3).fit_transform(rows))
    torch.set_num_threads(before)
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(
        small(n_steps=1).fit_transform(rows), small(n_steps=1, random_state=1).fit_transform(rows)
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_state_of_torch_is_neither_used_nor_changed(blobs, mode):
    expected, threads, state = small(n_steps=3).fit_transform(blobs[0]), torch.get_num_threads(), torch.get_rng_state()
    with mode():
        np.testing.assert_array_equal(small(n_steps=3).fit_transform(blobs[0]), expected)
        assert not torch.is_grad_enabled()
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("loss", ["cauchy", "simclr", "vicreg", "c3", "contvicreg"])
def test_a_gpu_takes_the_same_steps(blobs, loss):
    rows = np.column_stack([blobs[0], np.eye(5)[blobs[1]]])
    options = {"loss": loss, "n_steps": 5, "categorical": [(12, 17)], "tandem": (3, 3), "batch_norm": True}
    on_cpu, on_gpu = (small(device=device, **options).fit_transform(rows) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


def test_a_missing_gpu_or_torch_is_named(blobs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(FedsomError, match="needs a GPU"):
        small(device="cuda").fit(blobs[0])
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"\[neural\]"):
        small().fit(blobs[0])


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", "mse"), ("zeta", 2), ("n_steps", 0), ("learning_rate", np.nan), ("device", "tpu"), ("n_neighbors", 0)],
)
def test_a_bad_option_is_named(blobs, name, value):
    with pytest.raises(FedsomError, match=name):
        small(**{name: value}).fit(blobs[0])


def test_overflow_is_named(blobs):
    with pytest.raises(FedsomError, match="Scale the columns"):
        small(n_steps=2, n_reduced=None, metric="euclidean", n_neighbors=0, perturb_columns=0.1).fit(blobs[0] * 1e30)
