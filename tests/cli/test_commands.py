import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fedsom import load


@pytest.fixture
def run(fedsom_cli, sample_atlas, samples, new_samples):
    samples.to_csv("known.csv", index=False)
    new_samples(30, seed=1).to_csv("new.csv", index=False)
    sample_atlas.save("m.fsom")
    return fedsom_cli


def answer(run, *arguments):
    code, out, err = run(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def test_fit_equals_the_python_call(run, sample_atlas):
    overview = answer(
        run, "fit", "known.csv", "--label", "family", "--clusters", "4", "-o", "a.fsom", "--assignments", "a.csv"
    )
    assert (overview["n_rows"], overview["n_clusters"]) == (600, 4)
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), sample_atlas.assignments(), check_dtype=False)


def test_fit_flags_and_config(run):
    Path("c.toml").write_text('encoder = "pca"\nshape = [3, 9]\n[encoder_options]\nn_components = 2\n')
    flags = "--where", "family=miner", "--where", "family=adware", "--drop", "size", "--shape", "4x5"
    answer(run, "fit", "known.csv", "--label", "family", "--config", "c.toml", *flags, "-o", "a.fsom")
    state = load("a.fsom").state_
    assert (state.node_map.weights.shape, set(state.label_counts.levels)) == ((20, 2), {"miner", "adware"})
    assert "size" not in state.pipeline.schema.numbers
    answer(run, "fit", "new.csv", "--like", "a.fsom", "-o", "b.fsom")
    assert (load("b.fsom").state_.pipeline.encoder.components == state.pipeline.encoder.components).all()


def test_place_to_a_file_to_stdout_and_as_json(run, sample_atlas):
    expected = sample_atlas.place("new.csv")
    assert answer(run, "place", "m.fsom", "new.csv", "-o", "p.csv")["n_rows"] == 30
    pd.testing.assert_frame_equal(
        pd.read_csv("p.csv", dtype={"group": "Int64"}), expected, check_dtype=False, atol=1e-5
    )
    _, out, err = run("place", "m.fsom", "new.csv")
    assert (out, "is expected" in err) == (Path("p.csv").read_text(), True)
    assert [row["verdict"] for row in answer(run, "place", "m.fsom", "new.csv")["rows"]] == expected.verdict.tolist()


def test_the_other_questions(run, sample_atlas):
    steps = answer(run, "path", "m.fsom", "label:miner", "cluster:1")["steps"]
    assert [(s["id"], s["node"]) for s in steps] == [
        (s.id, s.node) for s in sample_atlas.path("label:miner", "cluster:1").steps
    ]
    assert len(answer(run, "neighbors", "m.fsom", "new.csv", "-k", "2")["neighbors"]) == 60
    assert answer(run, "explain", "m.fsom", "label:miner")["differences"][0]["column"] == "x3"
    assert answer(run, "evaluate", "m.fsom", "known.csv")["nmi"] == sample_atlas.evaluate("known.csv").nmi
    assert [c["role"] for c in answer(run, "inspect", "known.csv", "--label", "family")["columns"]][::6] == [
        "id",
        "category",
    ]
    assert [answer(run, "add", "m.fsom", "new.csv")["added"] for _ in range(2)] == [30, 0]
    assert answer(run, "cut", "m.fsom", "7") == answer(run, "info", "m.fsom")
    for command, expected in (
        ("path label:miner cluster:1", "Hops"),
        ("neighbors cluster:0", "distance"),
        ("explain cluster:0", "Rule"),
    ):
        name, *rest = command.split()
        assert expected in run(name, "m.fsom", *rest)[1]


def test_a_headerless_file_is_matched_by_position(run, samples):
    samples.to_csv("bare.csv", header=False, index=False)
    samples[:5].drop(columns="family").to_csv("unlabelled.csv", header=False, index=False)
    assert answer(run, "fit", "bare.csv", "--label", "7", "-o", "a.fsom")["n_rows"] == 600
    for atlas in ("a.fsom", "m.fsom"):
        assert answer(run, "place", atlas, "unlabelled.csv")["verdicts"]["duplicate"] == 5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv -o a.fsom", "nowhere.csv does not exist"),
        ("fit known.csv --label famly -o a.fsom", "Did you mean 'family'"),
        ("fit known.csv -o known.csv", "would overwrite"),
        ("fit known.csv -o a.fsom --assignments ./a.fsom", "would overwrite"),
        ("fit known.csv -o no/a.fsom", "no folder"),
        ("fit known.csv -o a.fsom --shape 99999x99999", "side of the map"),
        ("fit known.csv -o a.fsom --clusters many", "--clusters"),
        ("fit known.csv -o a.fsom --where family", "COLUMN=VALUE"),
        ("fit known.csv -o a.fsom --config known.csv", "TOML"),
        ("place m.fsom new.csv -o m.fsom", "would overwrite"),
        ("place new.csv m.fsom", "new.csv is damaged or is not a fedsom atlas"),
        ("neighbors m.fsom new.csv -o new.csv", "would overwrite"),
        ("path m.fsom miner adware", "label:NAME"),
        ("path m.fsom label:minor cluster:0", "Did you mean 'miner'"),
        ("explain m.fsom cluster:4", "from 0 to 3"),
        ("demo -o .", "in use"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_changes_nothing(run, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = run(*command.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_hostile_text_stays_text(run):
    ids = ["=cmd|' /C calc'!A0", "+1+1", "-2+3", "@SUM(A1)", "-5", 'a,"b"\nc', "\x1b[2J[bold]"]
    pd.DataFrame({"name": ids, "x": range(7), "y": ids}).to_csv("evil.csv", index=False)
    printed = [
        run("fit", "evil.csv", "--label", "y", "-o", "e.fsom"),
        run("place", "e.fsom", "evil.csv"),
        run("inspect", "evil.csv"),
    ]
    assert all("\x1b" not in out + err for _, out, err in printed)
    assert "\\x1b[2J[bold]" in printed[0][1]
    run("place", "e.fsom", "evil.csv", "-o", "p.csv")
    with Path("p.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("id", "label", "nearest_id"):
        assert [row[column] for row in rows] == [*(f"'{text}" for text in ids[:4]), *ids[4:]]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_killing_add_as_it_writes_leaves_the_old_map(run, how):
    before = Path("m.fsom").read_bytes()
    script = f"import os, fedsom.cli; os.fsync = lambda _: os.kill(os.getpid(), {int(how)}); fedsom.cli.run()"
    stopped = subprocess.run([sys.executable, "-c", script, "add", "m.fsom", "new.csv"], capture_output=True, text=True)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (-9 if how == signal.SIGKILL else 130, False)
    assert Path("m.fsom").read_bytes() == before
    assert how == signal.SIGKILL or len(os.listdir()) == 3  # noqa: PTH208


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedsom", "fit", "--help"], capture_output=True, text=True
    )
    assert "--label" in done.stdout
    assert " numpy" not in done.stderr


def test_the_demo_finds_the_unseen_digit_and_ends_with_a_page(fedsom_cli):
    code, out, _ = fedsom_cli("demo")
    placed, new = pd.read_csv("fedsom-demo/placed.csv"), pd.read_csv("fedsom-demo/new.csv")
    assert (code, "digits.html in a browser" in out, Path("fedsom-demo/digits.html").exists()) == (0, True, True)
    assert set(new.digit[placed.group == 0]) == {4}
