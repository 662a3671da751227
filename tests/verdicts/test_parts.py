"""The forest, the bursts and the thresholds, each against a plain or hand-worked answer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from fedsom import FedsomError
from fedsom.neighbors.index import NeighborIndex
from fedsom.verdicts import thresholds
from fedsom.verdicts.bursts import find_bursts
from fedsom.verdicts.forest import Forest
from fedsom.verdicts.growing import Pool, sampling_rates
from fedsom.verdicts.novelty import Calibration
from fedsom.verdicts.surroundings import Corpus
from fedsom.verdicts.trial import Grove


def small_forest(rows, labels, n_trees=8):
    pool = Pool.draw(NeighborIndex.build(rows), labels, labels.max() + 1, np.random.default_rng(0))
    return pool.forest(pool.grow(range(n_trees), pool.positions))


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.7)
    return rows.astype(np.float32), rng.integers(4, size=300)


def test_votes_of_a_hand_made_tree():
    """x0 <= 0: ten rows of label 0. Otherwise x1 <= 5: three rows of label 1; or else one of label 2."""
    forest = Forest(
        columns=np.array([0, 1]),
        n_labels=3,
        tree_starts=np.array([0, 4]),
        features=np.array([0, 1, 0, 0], np.uint16),
        thresholds=np.array([0, 5, 0, 0], np.float32),
        left_leaves=np.array([1, 1, 0, 0], np.uint16),
        leaf_labels=np.array([0, 1, 2, 0], np.int32),
        leaf_starts=np.array([0, 10, 13, 14], np.uint16),
    )
    rows = np.array([[-1, 9], [1, 0], [1, 9]], np.float32)
    leaves, small_nodes, root = forest.votes(rows, np.arange(3), 3, [1, 4, 14])
    assert leaves.toarray().tolist() == np.eye(3).tolist()
    assert small_nodes.toarray().tolist() == [[1, 0, 0], [0, 0.75, 0.25], [0, 0.75, 0.25]]
    np.testing.assert_allclose(root.toarray(), [[10 / 14, 3 / 14, 1 / 14]] * 3)
    (renamed,) = forest.votes(rows, np.array([1, -1, 1]), 2, [1])
    assert renamed.toarray().tolist() == [[0, 1], [0, 0], [0, 1]]


def test_trees_know_the_rows_they_saw_and_guess_at_the_others(noise):
    rows, labels = noise
    pool = Pool.draw(NeighborIndex.build(rows), labels, 4, np.random.default_rng(0))
    grove = Grove.grow(pool, pool.positions)
    strangers = grove.strangers_to(np.arange(300), labels)

    def right_shares(voters):
        return grove.whole.votes(rows, np.arange(4), 4, [1], voters)[0].toarray()[np.arange(300), labels]

    np.testing.assert_allclose(right_shares(~strangers), 1)
    assert right_shares(strangers).mean() == pytest.approx(0.25, abs=0.04)


def test_sparse_rows_get_the_votes_of_dense_ones_and_no_value_is_stored(noise):
    rows, labels = noise
    forest = small_forest(sparse.csr_array(rows), labels)
    for of_sparse, of_dense in zip(
        *(forest.votes(form, np.arange(4), 4) for form in (sparse.csr_array(rows), rows)), strict=True
    ):
        assert (of_sparse != of_dense).nnz == 0
    assert not np.isin(rows[rows != 0], forest.thresholds).any()


def test_a_damaged_forest_is_refused_or_stays_in_bounds(noise):
    rows, labels = noise
    forest = small_forest(rows, labels)
    for name in ("features", "leaf_labels", "tree_starts"):
        with pytest.raises(FedsomError):
            replace(forest, **{name: getattr(forest, name) + 50})
    with pytest.raises(FedsomError):
        replace(forest, columns=forest.columns + 6).votes(rows, np.arange(4), 4)
    garbage = np.random.default_rng(0).integers(2**16, size=(2, len(forest.features)), dtype=np.uint16)
    for votes in replace(forest, left_leaves=garbage[0], leaf_starts=garbage[1]).votes(rows, np.arange(4), 4):
        votes.check_format()
        assert np.isfinite(votes.data).all()


def test_a_sample_is_bounded_and_keeps_rare_labels_whole():
    sizes = np.array([10_000_000, 1_000_000, 500, 2])
    drawn = sampling_rates(sizes, 100_000) * sizes
    assert drawn[2:].tolist() == [500, 2]
    assert drawn[0] == pytest.approx(10 * drawn[1])
    assert drawn.sum() < 150_000


@pytest.mark.parametrize("is_labelled", [True, False])
def test_bursts_are_found_and_scattered_rows_have_none(is_labelled):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 30, 100)
    burst_of = np.repeat(np.arange(100), sizes)

    def sizes_found(rows):
        corpus = Corpus(
            NeighborIndex.build(rows), burst_of % 3 if is_labelled else np.full(len(rows), -1), ("a", "b", "c")
        )
        return find_bursts(corpus, np.arange(len(rows)), corpus.rows[:], rng).hidden.sizes

    jitter = rng.normal(size=(len(burst_of), 8))
    assert (sizes_found(rng.normal(size=(100, 8))[burst_of] + 0.01 * jitter) == sizes[burst_of]).mean() > 0.98
    assert (sizes_found(jitter) == 1).all()


def test_percentiles_keep_rising():
    percentiles = Calibration(np.array([1.0, 2, 3])).percentile(np.array([0, 1, 2.5, 3, 6, 60]))
    assert percentiles[:4].tolist() == [0, 25, 62.5, 75]
    assert 98 < percentiles[4] < percentiles[5] < 100


def test_wrong_labels_are_told_from_a_weak_namer():
    rng = np.random.default_rng(0)
    confidences = rng.uniform(0.5, 1, 4000)
    assert thresholds.wrong_label_share(confidences, rng.random(4000) > 0.1) == pytest.approx(0.1, abs=0.02)
    assert thresholds.wrong_label_share(confidences, rng.random(4000) < confidences) < 0.04
    assert thresholds.least_confidence(confidences, rng.random(4000) < 0.5, 0.0) > 1
