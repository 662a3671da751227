"""`Atlas` among scikit-learn's tools, and its options."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedsom import Atlas, FedsomError, load

X, Y = make_blobs(300, 6, centers=3, random_state=0)
ROW_FREE = {"keep_rows": False, "noise": False}


def test_it_ends_or_starts_a_pipeline():
    last = make_pipeline(StandardScaler(), Atlas(n_clusters=3)).fit(X)
    assert (last.predict(X) == last[-1].labels_).all()
    first = make_pipeline(Atlas("pca", encoder_options={"n_components": 2}), LogisticRegression()).fit(X, Y)
    assert first.score(X, Y) > 0.98
    assert first[:-1].transform(X).shape == (300, 2)


def test_it_is_cross_validated_and_searched():
    assert cross_val_score(Atlas(n_clusters=3), X, Y, cv=3).min() > 0.95
    assert cross_val_score(Atlas(n_clusters=3), X, Y, cv=3, scoring="adjusted_rand_score").min() > 0.95
    grid = {"n_clusters": [2, 3], "encoder__n_components": [3]}
    assert GridSearchCV(Atlas(PCA()), grid, cv=2).fit(X, Y).best_params_["n_clusters"] == 3


def test_a_clone_is_still_like_the_same_fitted_map():
    base = Atlas("pca").fit(X)
    np.testing.assert_array_equal(clone(Atlas(like=base)).fit(X[:99]).transform(X), base.transform(X))


def test_a_loaded_map_has_its_own_options(tmp_path):
    fitted = Atlas("pca", (5, 4), random_state=7, min_count=8, map_options={"n_epochs": 6}, **ROW_FREE).fit(X)
    fitted.save(tmp_path / "m.fsom")
    loaded = load(tmp_path / "m.fsom")
    assert loaded.get_params() == fitted.get_params()
    assert loaded.fit(X).overview().n_kept_rows == 0


@pytest.mark.parametrize("option", [{"min_count": 50}, {"site_options": {"min_count": 50}}, {"epsilon": 1}])
def test_an_option_of_sharing_is_refused_where_all_rows_would_be_kept(option):
    with pytest.raises(FedsomError, match="--no-rows"):
        Atlas(**option).fit(X)


def test_a_pickle_of_a_map_without_rows_holds_none(samples):
    content = pickle.dumps(Atlas(**ROW_FREE).fit(samples, "family"))
    assert not any(name.encode() in content for name in samples.sha256)
    assert sum(value.tobytes() in content for value in samples.x0.to_numpy()) < 5  # a rounded figure may equal a cell


def test_clusters_are_what_the_fit_found_whatever_becomes_of_the_table(samples, new_samples):
    atlas = Atlas(**ROW_FREE).fit(samples, "family")
    found = atlas.predict(samples)
    samples["x0"] = 0.0
    np.testing.assert_array_equal(atlas.clusters_, found)
    np.testing.assert_array_equal(atlas.add(new_samples(9, seed=1)).clusters_[:600], found)


def test_an_image_shape_may_be_an_array():
    assert Atlas(image_shape=np.array([8, 8])).fit(load_digits().data[:80]).overview().encoder == "image"


def test_threads_that_add_to_one_atlas_lose_nothing():
    atlas = Atlas().fit(X[:100])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(atlas.add, np.split(X[100:], 8)))
    assert len(atlas.clusters_) == 300


def test_a_full_disk_is_an_error_even_when_output_is_unbuffered(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    Atlas().fit(frame).save(tmp_path / "m.fsom")
    load(tmp_path / "m.fsom").place(frame)  # so that all its machine code is on disk already
    limit = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); import fedsom.cli; fedsom.cli.run()"
    with (tmp_path / "out.csv").open("w") as output:
        command = [sys.executable, "-u", "-c", limit, "place", "m.fsom", "rows.csv"]
        ended = subprocess.run(command, cwd=tmp_path, stdout=output, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert ended.stderr.endswith("It is incomplete.\n")


def test_torch_gives_the_same_map_and_verdicts_and_the_file_forgets_the_device(tmp_path):
    expected = Atlas(n_clusters=3).fit(X[:250], Y[:250])
    atlas = Atlas(n_clusters=3, device="torch:cpu").fit(X[:250], Y[:250])
    columns = ["cluster", "label", "verdict", "nearest_id"]
    pd.testing.assert_frame_equal(atlas.place(X[250:])[columns], expected.place(X[250:])[columns])
    atlas.save(tmp_path / "m.fsom")
    assert load(tmp_path / "m.fsom").device == "cpu"
    with pytest.raises(FedsomError, match="cuda:99"):
        atlas.set_params(device="cuda:99").place(X)
