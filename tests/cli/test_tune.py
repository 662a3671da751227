import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import fedsom
from fedsom.atlas.config import read_config
from fedsom.cli import main
from fedsom.tuning.trials import Tuning

pytest.importorskip("optuna")

TUNE = "tune 'my data.csv' --label family --encoder pca"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    X, y = make_blobs(150, 5, centers=4, cluster_std=3, random_state=0)
    pd.DataFrame(X, columns=list("abcde")).assign(family=y).to_csv(tmp_path / "my data.csv", index=False)
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command_that_it_suggests_fits_the_best_trial(run):
    code, out, err = run(f"{TUNE} --drop e --header --trials 5 --clusters 3 --json")
    result = json.loads(out)
    assert (code, result["used_labels"], len(result["trials"])) == (0, False, 5)
    assert read_config("my data.tuned.toml") == result["options"]
    assert run(err.rpartition("To use it: fedsom ")[2])[0] == 0
    state = fedsom.load("map.fsom").state_
    assert (state.pipeline.name, state.n_clusters, state.pipeline.schema.numbers) == ("pca", 3, tuple("abcd"))


@pytest.mark.parametrize("rest", ["-o 'my data.csv'", "--config own.toml -o own.toml"])
def test_it_never_writes_over_an_input(run, rest):
    Path("own.toml").write_text("n_clusters = 3")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, err = run(f"{TUNE} {rest}")
    assert (code, "would overwrite" in err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_leaves_the_best_so_far_and_another_objective_leaves_it_alone(run, monkeypatch):
    save = Tuning.save

    def save_and_stop(self, path):
        save(self, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Tuning, "save", save_and_stop)
    code, _, err = run(f"{TUNE} -o a.toml")
    assert (code, "run the same command" in err, read_config("a.toml")) == (130, True, {"encoder": "pca"})
    code, _, err = run(f"{TUNE} -o a.toml --objective nmi")
    assert (code, "neighbors then, nmi now" in err, read_config("a.toml")) == (2, True, {"encoder": "pca"})


@pytest.mark.skipif(os.name != "posix", reason="kills a process")
def test_it_resumes_after_a_kill(run):
    command = [sys.executable, "-m", "fedsom", *shlex.split(TUNE), "--trials", "1000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Trial 3:") for line in process.stderr)
        process.kill()
    code, out, err = run(f"{TUNE} --trials 3 --json")
    assert (code, "Going on" in err, "Trial " in err) == (0, True, False)
    assert len(json.loads(out)["trials"]) >= 3


def test_a_config_for_umap_gives_way_to_the_flag_in_every_command(run):
    Path("c.toml").write_text("encoder = 'umap'\nshape = '3x3'\nencoder_options.n_neighbors = 7")
    flags = "--config c.toml --encoder pca"
    assert run(f"fit 'my data.csv' {flags} -o map.fsom")[0] == 0
    assert fedsom.load("map.fsom").state_.pipeline.name == "pca"
    assert run(f"tune 'my data.csv' {flags} --trials 1 -o t.toml")[0] == 0
    assert read_config("t.toml") == {"encoder": "pca", "shape": "3x3"}
    assert run("site describe 'my data.csv' --no-noise -o a.profile")[0] == 0
    code, out, _ = run(f"federate plan a.profile {flags} --json -o a.plan")
    assert (code, json.loads(out)["encoder"]) == (0, "pca")
