import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.pipeline import make_pipeline

from fedsom import SPML, Atlas, FedsomError, load

X, Y = make_blobs(600, 6, centers=5, random_state=0)


def test_clusters_are_the_families(sample_atlas, samples):
    assert adjusted_rand_score(samples.family, sample_atlas.clusters_) > 0.95
    assert (sample_atlas.predict(samples) == sample_atlas.clusters_).all()
    assert sample_atlas.assignments().id.tolist() == samples.sha256.tolist()


def test_the_automatic_count_finds_clear_groups():
    assert Atlas().fit(X).n_clusters_ == 5


def test_labels_never_shape_the_map():
    plain = Atlas().fit(X)
    for labels in (Y, Y[::-1]):
        labelled = Atlas().fit(X, labels)
        assert (labelled.state_.node_map.weights == plain.state_.node_map.weights).all()
        assert (labelled.clusters_ == plain.clusters_).all()


def test_a_frame_with_any_index_equals_the_array():
    expected = Atlas().fit(X, Y).place(X[:50] + 0.1)
    for index in (np.random.default_rng(0).permutation(600), [f"r{at}" for at in range(600)]):
        frame = pd.DataFrame(X, index, list("fedcba"))
        atlas = Atlas().fit(frame, pd.Series(Y, index))
        pd.testing.assert_frame_equal(atlas.place(frame[:50] + 0.1), expected.set_axis(frame.index[:50]))
        pd.testing.assert_frame_equal(atlas.place(X[:50] + 0.1), expected)


def test_a_label_column_passed_beside_its_frame_is_no_feature():
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(target=Y)
    assert Atlas().fit(frame, frame.target).state_.pipeline.schema.numbers == tuple("abcdef")


@pytest.mark.parametrize("shape", [(11, 7), (7, 11), (1, 12), (12,), (4, 4, 4), (3, 3, 3, 3), "12x12"])
def test_any_shape_answers(shape):
    atlas = Atlas(shape=shape, n_clusters=5).fit(X, Y)
    assert atlas.evaluate(X, Y).nmi == pytest.approx(normalized_mutual_info_score(Y, atlas.clusters_))
    assert atlas.path("label:0", "label:1", "dispersion").steps[-1].label == 1
    assert atlas.graph().cost.between(0, 1).all()


def test_cuts_nest_and_go_from_one_to_every_occupied_node(caplog):
    atlas = Atlas(shape=(12, 12), map_options={"topology": "hexagonal", "wrap": True}).fit(X)
    n_occupied, coarser = len(set(atlas.nodes_)), np.zeros(600)
    for count in (1, 2, 9, n_occupied, 10_000):
        clusters = atlas.cut(count).clusters_
        assert len(set(clusters)) == len(set(zip(clusters, coarser, strict=True))) == min(count, n_occupied)
        coarser = clusters
    assert f"Only {n_occupied} nodes hold rows" in caplog.text


@pytest.mark.parametrize("n_clusters", ["auto", 6])
def test_five_outliers_do_not_push_the_rest_into_one_cluster(n_clusters):
    clusters = Atlas(n_clusters=n_clusters).fit(np.vstack([X, np.full((5, 6), 1e6)])).clusters_
    assert adjusted_rand_score(Y, clusters[:600]) > 0.7


@pytest.mark.parametrize("rows", [X[:2], np.ones((30, 3)), X[:, :1], [[1, np.nan], [np.nan, np.nan], [np.inf, 2]]])
def test_tiny_and_degenerate_tables(rows, tmp_path):
    Atlas().fit(rows, ["a"] * len(rows)).save(tmp_path / "m.fsom")
    atlas = load(tmp_path / "m.fsom")
    assert set(atlas.place(rows).verdict) == {"duplicate"}
    assert atlas.place(np.full((1, np.shape(rows)[1]), 1e4)).verdict[0] == "unfamiliar"
    assert atlas.path(0, len(rows) - 1).steps[-1].id == len(rows) - 1
    assert atlas.evaluate(rows).n_rows == len(rows)


def test_wide_rows():
    rows = sparse.random_array((56, 186_000), density=0.01, random_state=0, format="csr")
    atlas = Atlas().fit(rows)
    assert sparse.issparse(atlas.state_.reference.rows[:1])
    assert set(atlas.place(rows[:5]).verdict) == {"duplicate"}


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (X[:0],), "no rows"),
        ({}, (X[:, 0],), "rows and columns"),
        ({}, (X, Y[:-1]), "599 values .* 600 rows"),
        ({}, (X[:-1], Y), "600 values .* 599 rows"),
        ({"shape": (10**6, 10**6)}, (X,), "side of the map"),
        ({"shape": "big"}, (X,), "written like 20x20"),
        ({"n_clusters": 0}, (X,), "number of clusters"),
        ({"encoder": "tsne"}, (X,), "must be one of"),
        ({"encoder": "spml"}, (X,), "--label"),
        ({"encoder": "image"}, (X,), "--image-shape"),
        ({"image_shape": (4, 4)}, (X,), "need 16 numeric"),
        ({"encoder": "pca", "encoder_options": {"size": 3}}, (X,), "no option 'size'"),
        ({"map_options": {"speed": 3}}, (X,), "speed"),
    ],
)
def test_mistakes_are_named(options, arguments, message):
    with pytest.raises(FedsomError, match=message):
        Atlas(**options).fit(*arguments)


@pytest.mark.parametrize("encoder", ["none", "pca", "umap", "image", "neural", "spml", SPML(4)], ids=str)
def test_every_encoder_is_stored_and_calls_an_alien_unfamiliar(encoder, tmp_path):
    pixels, digits = load_digits(return_X_y=True)
    options = {"n_steps": 30} if encoder == "neural" else None
    atlas = Atlas(encoder, image_shape=(8, 8), encoder_options=options).fit(pixels[:400], digits[:400])
    new = np.vstack([pixels[400:430], np.random.default_rng(0).integers(17, size=64)])
    placed = atlas.place(new)
    atlas.save(tmp_path / "m.fsom")
    pd.testing.assert_frame_equal(load(tmp_path / "m.fsom").place(new), placed)
    assert placed.verdict[30] == "unfamiliar"
    assert [atlas.predict(new[[at]])[0] for at in range(5)] == placed.cluster[:5].tolist()
    assert (atlas.predict(pixels[:400]) == atlas.clusters_).all()


def test_auto_says_what_it_picked(caplog):
    caplog.set_level("INFO", "fedsom")
    pixels, wide = load_digits().data, np.random.default_rng(0).normal(size=(50, 200)) * np.arange(1, 201) ** 3
    picked = [Atlas().fit(rows).overview().encoder for rows in (X, wide, pixels)]
    assert picked == ["none", "pca", "umap"]
    assert "Encoder: umap, because" in caplog.text


def test_spml_shows_subgroups_and_learns_from_every_label(monkeypatch, caplog):
    labels, seen, fit = np.where(np.arange(600) % 5, np.where(Y < 2, "good", "bad"), None), [], SPML.fit
    monkeypatch.setattr(SPML, "fit", lambda self, rows, y: seen.append((y >= 0).sum()) or fit(self, rows, y))
    atlas = Atlas("spml", n_clusters=5).fit(X, labels)
    assert adjusted_rand_score(Y, atlas.clusters_) > 0.95
    assert seen == [480]
    assert atlas.explain("label:good").differences[0].column in "012345"
    atlas.evaluate(X, labels)
    assert "flatter" in caplog.text


def test_a_foreign_encoder_works_but_is_not_saved(tmp_path):
    pipeline = make_pipeline(PCA(3))
    atlas = Atlas(pipeline, n_clusters=5).fit(X)
    assert adjusted_rand_score(Y, atlas.predict(X)) > 0.9
    assert not hasattr(pipeline[0], "components_")
    with pytest.raises(FedsomError, match=r"Pipeline.*pickle"):
        atlas.save(tmp_path / "m.fsom")
    assert not list(tmp_path.iterdir())


def test_it_clones_and_says_when_it_is_not_fitted():
    atlas = clone(Atlas(n_clusters=3))
    assert (repr(atlas), hasattr(atlas, "clusters_")) == ("Atlas(n_clusters=3)", False)


def test_a_saved_atlas_answers_in_a_new_process_without_scikit_learn(sample_atlas, new_samples, tmp_path):
    sample_atlas.save(tmp_path / "m.fsom")
    new_samples(20, seed=1).to_csv(tmp_path / "new.csv", index=False)
    script = (
        "import sys, fedsom; atlas = fedsom.load('m.fsom'); print(atlas.place('new.csv').node.tolist());"
        "atlas.path('label:miner', 'cluster:1'); atlas.explain('cluster:0'); print('sklearn' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == [str(sample_atlas.place(tmp_path / "new.csv").node.tolist()), "False"]
