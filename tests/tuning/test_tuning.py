import importlib.util
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_blobs

from fedsom import Atlas, FedsomError, tune
from fedsom.atlas.config import read_config
from fedsom.tuning import tune as tuning
from fedsom.tuning.holdout import Holdout

pytest.importorskip("optuna")

X, Y = make_blobs(300, 8, centers=5, cluster_std=4, random_state=0)
QUICK = {"encoder": ["pca", "none"], "trials": 8}


def two_groups_in_noise():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=450)
    return np.hstack([y[:, None] + rng.normal(0, 0.9, (450, 8)), rng.normal(size=(450, 30))]), y


def timeless(result):
    return [replace(trial, seconds=0) for trial in result.trials]


def test_defaults_come_first_then_encoders_then_maps_of_the_best_encoding(tmp_path):
    rows, y = two_groups_in_noise()
    result = tune(rows, y, objective="nmi", **QUICK)
    assert [str(trial) for trial in result.trials[:2]] == ["none", "pca"]
    assert [bool(trial.map_params) for trial in result.trials] == [False] * 6 + [True] * 2
    best = max(result.trials[:6], key=lambda trial: trial.score)
    assert result.trials[-1].encoding == best.encoding
    assert result.score == max(trial.score for trial in result.trials) > result.default_score
    assert len({str(trial) for trial in result.trials}) == 8

    result.save(tmp_path / "best.toml")
    again = tune(rows, y, objective="nmi", trials=1, **read_config(tmp_path / "best.toml"))
    assert again.score == result.score


def test_labels_change_nothing_by_default():
    expected = timeless(tune(X, **QUICK))
    for labels in (Y, np.random.default_rng(0).permutation(Y)):
        result = tune(pd.DataFrame(X).assign(family=labels), "family", **QUICK)
        assert timeless(result) == expected
        assert "No labels were used" in str(result)


@pytest.mark.parametrize("objective", ["nmi", "hdbscan"])
def test_with_labels_it_finds_the_axes_that_matter_and_says_that_it_used_them(objective):
    result = tune(*two_groups_in_noise(), objective=objective, encoder=["none", "pca"], trials=12)
    assert result.score > result.default_score + 0.05
    assert (result.options["encoder"], result.options["n_clusters"]) == ("pca", 2)
    assert "Labels were used" in str(result)


def test_spml_is_not_shown_the_labels_that_it_is_scored_on():
    rng = np.random.default_rng(0)
    result = tune(rng.normal(size=(150, 120)), rng.integers(2, size=150), objective="nmi", encoder="spml", trials=2)
    assert result.score < 0.2


def test_an_interrupted_search_resumes_as_if_it_had_not_been(tmp_path):
    def interrupt(so_far):
        if len(so_far.trials) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(X, journal=tmp_path / "j", callback=interrupt, **QUICK)
    run = []
    resumed = tune(X, journal=tmp_path / "j", callback=run.append, **QUICK)
    assert len(run) == 4
    assert timeless(resumed) == timeless(tune(X, **QUICK))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"table": X[::-1]}, "the data"),
        ({"table": X + np.eye(300, 8)}, "the data"),
        ({"y": Y[::-1]}, "the data"),
        ({"objective": "hdbscan"}, "the objective"),
        ({"sample": 100}, "the sample"),
        ({"n_clusters": 3}, "the fixed options"),
        ({"random_state": 1}, "the seed"),
        ({"encoder": "pca"}, "the encoders"),
    ],
)
def test_it_refuses_to_resume_a_different_search(tmp_path, change, named):
    search = {"table": X, "y": Y, "objective": "nmi", "encoder": "none", "trials": 1, "journal": tmp_path / "j"}
    tune(**search)
    before = (tmp_path / "j").read_bytes()
    with pytest.raises(FedsomError, match=f"change in {named}"):
        tune(**search | change)
    assert (tmp_path / "j").read_bytes() == before


def test_another_file_is_never_taken_for_the_journal(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(FedsomError, match="not a fedsom journal"):
        tune(X, journal=tmp_path / "notes", **QUICK)
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_time_limit_is_shared_between_the_stages_and_lifts_the_usual_count(monkeypatch):
    ended = []
    monkeypatch.setattr(tuning, "monotonic", lambda: 60.0 * len(ended))
    monkeypatch.setattr(tuning, "TRIALS", 2)
    result = tune(X, encoder="pca", minutes=5, callback=ended.append)
    assert [bool(trial.map_params) for trial in result.trials] == [False] * 4 + [True]


@pytest.mark.parametrize("sites", [{"n_sites": 3}, {"sites": Y}])
def test_a_federated_map_is_tuned_with_the_size_of_its_sites(sites):
    result = tune(X, encoder="none", trials=4, **sites)
    assert all("site_factor" in trial.map_params and trial.error is None for trial in result.trials[1:])
    assert result.default_score != tune(X, encoder="none", trials=1).default_score
    assert Atlas(**result.options).fit(X, sites=sites.get("sites")).n_clusters_ > 1


def test_given_options_stay_and_a_search_with_nothing_left_ends():
    fixed = {"shape": (4, 3, 2), "map_options": {"sigma": 0.5, "n_epochs": 6}, "encoder_options": {"whiten": 0.5}}
    result = tune(X[:, :2], encoder="pca", **fixed)
    assert len(result.trials) <= 6
    assert result.options["map_options"].items() >= fixed["map_options"].items()
    assert result.options["encoder_options"]["whiten"] == 0.5
    assert Atlas(**result.options).fit(X).state_.node_map.lattice.shape == (4, 3, 2)


def test_a_failed_trial_is_recorded_and_the_search_goes_on(monkeypatch):
    encode = Holdout.encode

    def refuse_pca(self, options):
        if options.encoder == "pca":
            raise FedsomError("It diverged.")
        return encode(self, options)

    monkeypatch.setattr(Holdout, "encode", refuse_pca)
    result = tune(X, **QUICK)
    assert (result.trials[1].error, result.options["encoder"], len(result.trials)) == ("It diverged.", "none", 8)
    assert "pca" not in str(result)


def test_without_torch_the_neural_encoder_is_skipped_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert {trial.encoder for trial in tune(X[:90], trials=6).trials} == {"none", "pca", "umap"}
    with pytest.raises(ImportError, match=r"\[neural\]"):
        tune(X, encoder=["none", "neural"])


def test_without_optuna_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"\[tune\]"):
        tune(X)


@pytest.mark.parametrize("encoder", ["umap", "neural", "image"])
def test_each_encoder_accepts_the_values_that_are_proposed(encoder):
    if encoder == "neural" and not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    table, options = pd.DataFrame(X[:90]).assign(kind=[f"k{label}" for label in Y[:90]]), {}
    if encoder == "image":
        table, options = load_digits().data[:90], {"image_shape": "8x8"}
    elif encoder == "neural":
        options = {"encoder_options": {"n_steps": 2}}
    result = tune(table, encoder=encoder, trials=4, **options)
    assert [(trial.error, bool(trial.encoder_params)) for trial in result.trials[1:3]] == [(None, True)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": np.tile(X[:20], (9, 1))}, "60 distinct rows, and found 20"),
        ({"objective": "nmi"}, "--label"),
        ({"objective": "nmi", "y": ["same"] * 300}, "at least two kinds"),
        ({"objective": "best"}, "objective must be one of"),
        ({"encoder": "spml", "y": Y}, "spml learns from labels"),
        ({"encoder": ["none", "image"]}, "--image-shape"),
        ({"encoder": "pca", "encoder_options": {"whiten": 9}}, "whiten must be"),
        ({"n_clusters": 1}, "two or more"),
        ({"trials": 0}, "number of trials"),
        ({"minutes": float("nan")}, "time limit"),
        ({"n_trials": 3}, "no option 'n_trials'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(FedsomError, match=message):
        tune(**{"table": X} | options)


def test_a_tuned_federated_map_keeps_the_min_count_that_was_given():
    results = []
    tune(X, encoder="none", trials=3, n_sites=2, site_options={"min_count": 9}, callback=results.append)
    assert {Atlas(**result.options).fit_options().min_count for result in results} == {9}
