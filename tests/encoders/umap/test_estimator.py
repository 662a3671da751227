import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedsom import Atlas
from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.encoders import UMAPEncoder
from fedsom.encoders.umap.model import UMAPModel
from fedsom.encoders.umap.training import fit_umap

DIGITS, DIGIT_LABELS = load_digits(return_X_y=True)
FORMS = {
    "narrow": (6, {}),
    "projected": (60, {}),
    "cosine": (90, {}),
    "in full": (90, {"pca_components": None, "metric": "euclidean"}),
    "three stages": (20, {"categorical": [(2, 6), (10, 15)]}),
    "only categories": (90, {"categorical": [(0, 90)]}),
}


def table(n_rows, width, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((n_rows, width)) * (rng.random((n_rows, width)) < 0.5)).astype(np.float32)


def nmi(encoded, labels):
    found = KMeans(len(set(labels)), n_init=5, random_state=0).fit_predict(encoded)
    return normalized_mutual_info_score(labels, found)


@parametrize_with_checks([UMAPEncoder(n_epochs=10)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_digits_keep_their_neighbours_and_fall_into_groups():
    assert trustworthiness(DIGITS, UMAPEncoder(2, random_state=0).fit_transform(DIGITS)) > 0.98
    assert nmi(fit_umap(DIGITS)[1], DIGIT_LABELS) > nmi(DIGITS, DIGIT_LABELS) + 0.1


def test_new_rows_land_among_their_kind():
    model, encoded = fit_umap(DIGITS[::2])
    voter = KNeighborsClassifier().fit(encoded, DIGIT_LABELS[::2])
    assert voter.score(model.transform(DIGITS[1::2]), DIGIT_LABELS[1::2]) > 0.95


def test_a_new_row_goes_to_the_median_of_its_five_nearest():
    rows, new = table(200, 6), table(30, 6, seed=1) + 0.01
    model, encoded = fit_umap(rows, n_epochs=10)
    index = NearestNeighbors(n_neighbors=5).fit(rows).kneighbors(new)[1]
    np.testing.assert_array_equal(model.transform(new), np.median(encoded[index], axis=1))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array])
def test_a_row_has_one_encoding(form, as_input):
    width, options = FORMS[form]
    rows, new = table(150, width), table(20, width, seed=1)
    model, encoded = fit_umap(as_input(rows), n_epochs=10, **options)
    loaded = archive.from_bytes(UMAPModel, archive.to_bytes(model), "model")
    assert loaded.holds_rows
    for as_query in (np.asarray, sparse.csr_array):
        np.testing.assert_array_equal(loaded.transform(as_query(rows)), encoded)
        one_by_one = [loaded.transform(as_query(line[None]))[0] for line in new]
        np.testing.assert_array_equal(one_by_one, model.transform(as_query(new)))
        assert loaded.transform(as_query(new[:0])).shape == (0, 8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_distinct", "copies"), [(1, 1), (2, 1), (3, 1), (10, 1), (1, 50), (4, 50)])
def test_tiny_tables_keep_distinct_rows_apart(form, n_distinct, copies):
    width, options = FORMS[form]
    model, encoded = fit_umap(np.tile(table(n_distinct, width), (copies, 1)), **options)
    assert encoded.dtype == np.float32
    assert len(np.unique(encoded, axis=0)) == n_distinct
    assert np.isfinite(model.transform(np.zeros((1, width)))).all()


def test_a_much_copied_row_within_a_family_stays_in_it():
    rows, family = make_blobs(300, 6, centers=3, random_state=0)
    copies = np.where(np.arange(300) < 12, 100, 1)
    _, encoded = fit_umap(rows, copies=copies)
    assert len(encoded) == 300
    assert nmi(encoded, family) == pytest.approx(1)
    gaps = np.sort(np.linalg.norm(encoded[:, None] - encoded, axis=2), axis=1)[:, 5]
    assert gaps[:12].max() <= gaps[12:].max()


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_a_much_copied_family_of_few_rows_keeps_its_own_cluster(n_distinct):
    rng = np.random.default_rng(n_distinct)
    centres = 3 * rng.normal(size=(4, 24))
    family = np.repeat(np.arange(4), [170, 170, 170, n_distinct])
    rows = centres[family] + rng.normal(size=(len(family), 24))
    copies = np.where(family == 3, 120, 1)
    atlas = Atlas("umap").fit(rows.repeat(copies, axis=0))
    assert adjusted_rand_score(family.repeat(copies), atlas.clusters_) == 1


@pytest.mark.parametrize("form", FORMS)
def test_forgotten_rows_leave_the_model_and_the_others_keep_their_places(form):
    width, options = FORMS[form]
    rows = table(60, width)
    model, encoded = fit_umap(rows, **options)
    smaller = model.without_rows(np.vstack([rows[:20], rows[30] + 5]))
    assert len(smaller.stages[0].positions) == len(model.stages[0].positions) - 20
    if len(model.stages) == 1:
        np.testing.assert_array_equal(smaller.transform(rows[20:]), encoded[20:])
    blank = model.without_rows(rows)
    assert not any(abs(stage.points).sum() for stage in blank.stages)
    assert np.isfinite(blank.transform(rows)).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows * 1e-15,
        lambda rows: rows * 1e15,
        lambda rows: rows + 1e6,
        lambda rows: np.vstack([rows, 1e6 * np.eye(5, rows.shape[1])]),
    ],
)
@pytest.mark.parametrize("width", [5, 60])
def test_awkward_numbers_keep_their_groups(spoil, width):
    rows, labels = make_blobs(300, width, centers=3, random_state=1)
    assert nmi(fit_umap(spoil(rows))[1][:300], labels) > 0.99


def test_three_stages_hear_both_kinds_of_column():
    numbers, blob = make_blobs(600, 4, centers=2, random_state=0)
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=600)
    levels = np.hstack([np.eye(6)[3 * kind + rng.integers(3, size=600)] for _ in range(4)])
    rows = np.hstack([100 * numbers, levels])
    model, encoded = fit_umap(rows, categorical=[(4, 28)])
    assert [stage.space.metric for stage in model.stages] == ["euclidean", "dice", "euclidean"]
    assert nmi(encoded, 2 * blob + kind) > 0.95
    assert nmi(fit_umap(rows)[1], 2 * blob + kind) < 0.7


def test_min_dist_and_repulsion_loosen_the_groups():
    def spacing(**options):
        encoded = fit_umap(DIGITS[:500], n_components=2, **options)[1]
        return np.median(NearestNeighbors(n_neighbors=1).fit(encoded).kneighbors()[0])

    assert spacing(repulsion=0.1) < spacing() < spacing(min_dist=0.8)


def test_one_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    rows, found = table(5000, 120), []
    for threads, seed in [("1", 0), ("2", 0), ("2", 1)]:
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(fit_umap(rows, seed, n_epochs=5)[1])
    np.testing.assert_array_equal(found[0], found[1])
    assert not np.array_equal(found[1], found[2])


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 0},
        {"n_neighbors": 1},
        {"metric": "dice"},
        {"min_dist": -1},
        {"repulsion": "much"},
        {"n_epochs": 2.5},
        {"pca_components": 0},
        {"categorical": [(2, 9)]},
        {"categorical": (0, 2)},
        {"categorical": True},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(FedsomError, match=next(iter(options))):
        UMAPEncoder(**options).fit(table(20, 4))


def test_unusable_rows_and_damaged_models_are_refused():
    rows = table(30, 70)
    model = fit_umap(rows, n_epochs=2)[0]
    rows[3, 5] = np.inf
    for job in (fit_umap, model.transform):
        with pytest.raises(FedsomError, match="Row 3, column 5 is infinity"):
            job(rows)
    with pytest.raises(FedsomError, match="at least one row"):
        fit_umap(rows[:0])
    with pytest.raises(FedsomError, match="70 columns"):
        model.transform(rows[:, :4])
    with pytest.raises(FedsomError, match="stages"):
        replace(model, stages=model.stages * 2)
    with pytest.raises(FedsomError, match="a point per position"):
        replace(model.stages[0], positions=model.stages[0].positions[1:])


def test_models_load_without_numba_and_fit_without_scikit_learn():
    script = (
        "import sys, fedsom.encoders.image.model; assert 'numba' not in sys.modules;"
        "import fedsom.encoders.image.training; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
