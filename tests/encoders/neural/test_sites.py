from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import normalized_mutual_info_score

from fedsom import Atlas
from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.encoders import NeuralEncoder
from fedsom.encoders.neural.landmarks import find_landmarks
from fedsom.encoders.neural.tandem import TandemMap
from fedsom.encoders.neural.training import train_locally
from fedsom.encoders.neural.weights import NeuralWeights, average, initial_weights
from fedsom.som.lattice import Lattice

ROWS, LABELS = make_blobs(300, 20, centers=4, cluster_std=4, random_state=0)
SITES = np.array(["north", "south", "north", "east"] * 75)


def small(**options):
    fixed = {"width": 32, "n_reduced": 8, "n_steps": 12, "n_rounds": 3, "batch_size": 64, "random_state": 0}
    return NeuralEncoder(**{**fixed, **options})


def sent(weights):
    return archive.from_bytes(NeuralWeights, archive.to_bytes(weights), "a message")


@pytest.mark.parametrize("n_landmarks", [0, 100])
def test_fit_equals_rounds_of_messages(n_landmarks):
    encoder = small(n_reduced=4, n_landmarks=n_landmarks, tandem=(3, 3), batch_norm=True, perturb_columns=0.1)
    parts = [ROWS[site == SITES] for site in ("north", "south", "east")]
    landmarks = find_landmarks(parts, n_landmarks, encoder.settings())
    weights = initial_weights(encoder.settings(), 20, landmarks=landmarks)
    assert ("reduce.weight" in weights.model.parameters) == (not n_landmarks)
    for number in range(3):
        replies = [sent(train_locally(sent(weights), rows, number, landmarks=landmarks)) for rows in parts]
        weights = average(replies, [150, 75, 75])
    encoder.fit(ROWS, sites=SITES)
    np.testing.assert_array_equal(encoder.transform(ROWS), weights.model.transform(ROWS))
    np.testing.assert_array_equal(encoder.map_weights_, weights.map.weights)


def test_sites_learn_one_space():
    encoded = small(n_steps=80, n_rounds=8).fit(ROWS, sites=SITES).transform(ROWS)
    assert normalized_mutual_info_score(LABELS, KMeans(4, n_init=5, random_state=0).fit_predict(encoded)) > 0.9


def test_landmarks_keep_apart_the_families_of_different_sites():
    rows, labels = load_digits(return_X_y=True)

    def score(n_landmarks):
        encoder = small(n_steps=60, n_rounds=6, n_reduced=32, n_landmarks=n_landmarks)
        encoded = encoder.fit(rows / 8, sites=labels % 5).transform(rows / 8)
        return normalized_mutual_info_score(labels, KMeans(10, n_init=5, random_state=0).fit_predict(encoded))

    assert score(2000) > score(0) + 0.15


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_landmark_is_the_mean_of_min_count_distinct_rows_or_more(form):
    rows = np.vstack([np.eye(200), np.repeat(np.eye(200)[:1], 50, axis=0)])  # a mean's cells name its members
    parts = [form(rows), form(rows[:5])]
    landmarks = sparse.csr_array(find_landmarks(parts, 10, small(min_count=6).settings()))
    members = np.diff(landmarks.indptr)
    assert 0 < len(members) <= 10
    assert members.min() >= 6
    np.testing.assert_allclose(landmarks.data, np.repeat(1 / members, members))


def test_sites_train_on_sparse_mixed_rows_as_on_dense_ones():
    rows = np.column_stack([np.maximum(ROWS, 0), np.eye(5)[LABELS]])
    encoder = small(categorical=[(20, 25)], n_reduced=4, n_steps=3, n_rounds=1)
    encoded = [encoder.fit(form(rows), sites=SITES).transform(rows) for form in (np.asarray, sparse.csr_array)]
    np.testing.assert_allclose(*encoded, atol=0.02)


def test_the_average_follows_the_counts():
    start = initial_weights(small().settings(), 20)

    def filled(value):
        parameters = {name: np.full_like(values, value) for name, values in start.model.parameters.items()}
        return replace(start, model=replace(start.model, parameters=parameters))

    mean = average([filled(1), filled(5)], [30, 10])
    assert set(np.concatenate([values.ravel() for values in mean.model.parameters.values()])) == {2}


def test_maps_are_averaged_by_the_rows_behind_each_node():
    one = TandemMap(Lattice((3,)), np.array([[0.0], [1], [7]]), np.array([1.0, 2, 0]))
    other = TandemMap(Lattice((3,)), np.array([[4.0], [9], [7]]), np.array([3.0, 0, 0]))
    assert TandemMap.average([one, other]).weights.tolist() == [[3], [1], [7]]


def test_a_node_with_few_rows_takes_no_part():
    start = TandemMap(Lattice((2,)), np.array([[0.0], [10]]), np.zeros(2))
    encoded = np.array([[1.0], [2], [3], [11]])
    assert start.update(encoded, done=1).weights[1, 0] > 8
    assert start.update(encoded, done=1, min_count=3).weights.ravel() == pytest.approx([2, 2])


def test_a_site_sends_no_value_of_its_table():
    weights = initial_weights(small(tandem=(3, 3), perturb_columns=0.3, metric="euclidean").settings(), 20)
    message = archive.to_bytes(train_locally(weights, ROWS, 0))
    for value in (*ROWS.min(axis=0), *ROWS.max(axis=0), *ROWS[0]):
        assert value.tobytes() not in message


@pytest.mark.parametrize("rows", [ROWS[:0], np.repeat(ROWS[:4], 10, axis=0)])
def test_a_site_with_few_distinct_rows_returns_the_weights_as_they_came(rows):
    weights = initial_weights(small(tandem=(3, 3), perturb_columns=0.1).settings(), 20)
    assert archive.to_bytes(train_locally(weights, rows, 0)) == archive.to_bytes(weights)


def test_mistakes_are_named():
    weights = initial_weights(small().settings(), 20)
    with pytest.raises(FedsomError, match="different settings"):
        average([weights, initial_weights(small(random_state=1).settings(), 20)], [1, 1])
    with pytest.raises(FedsomError, match="count of rows"):
        average([weights, weights], [1, -1])
    with pytest.raises(FedsomError, match="20 columns"):
        train_locally(weights, ROWS[:, :5], 0)
    with pytest.raises(FedsomError, match="20 columns"):
        train_locally(weights, ROWS, 0, landmarks=ROWS[:, :5])
    with pytest.raises(FedsomError, match="n_landmarks"):
        small(n_landmarks=-1).fit(ROWS, sites=SITES)
    with pytest.raises(FedsomError, match="round_number"):
        train_locally(weights, ROWS, 3)
    with pytest.raises(FedsomError, match="one key for each"):
        small().fit(ROWS, sites=[0, 1])
    with pytest.raises(FedsomError, match="min_count"):
        small().fit(ROWS, sites=np.arange(300))


def test_the_min_count_of_an_atlas_wins_over_that_of_its_network():
    rows = np.random.default_rng(0).normal(size=(120, 4))
    options = {"n_steps": 2, "n_rounds": 1, "min_count": 1}
    atlas = Atlas("neural", "2x2", n_sites=2, min_count=8, encoder_options=options).fit(rows)
    assert atlas.state_.pipeline.encoder.settings.min_count == 8
