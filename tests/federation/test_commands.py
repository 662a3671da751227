"""The four steps and `glue` from the command line."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import fedsom
from fedsom.cli import main
from fedsom.federation.record import FOLDER_VARIABLE


def run(line):
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    return stopped.value.code


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, tables):
    with chdir(tmp_path_factory.mktemp("sites")), pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, "records")
        for name, table in tables.items():
            table.to_csv(f"{name}.csv", index=False)
            assert run(f"site describe {name}.csv --label family --no-noise -o {name}.profile") == 0
        assert run("federate plan A.profile B.profile --shape 5x5 --clusters 4 -o PLAN") == 0
        for name in tables:
            assert run(f"site train PLAN {name}.csv --label family --share-labels -o {name}.summary") == 0
        return Path.cwd()


@pytest.fixture(autouse=True)
def in_a_copy(prepared, tmp_path, monkeypatch, forget):
    monkeypatch.setenv(FOLDER_VARIABLE, "records")
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work"))


def test_the_four_steps_and_then_add_and_glue(capsys):
    assert run("federate merge PLAN A.summary B.summary -o map.fsom --json") == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == 1000
    assert run("add map.fsom A.csv -o own.fsom") == 0
    assert run("path own.fsom label:emotet label:qakbot") == 0
    assert run("fit B.csv --like map.fsom --no-rows --no-noise -o more.fsom") == 0
    assert run("glue map.fsom more.fsom --clusters 3 -o glued.fsom") == 0
    assert fedsom.load("glued.fsom").state_.n_rows == 1600


def test_a_site_is_shown_every_word_that_it_shares(capsys):
    for line in ("describe A.csv -o A.out", "train PLAN A.csv --share-labels -o A.out"):
        run(f"site {line} --label family --again")
        shown, words = capsys.readouterr().out, set()
        with zipfile.ZipFile("A.out") as archive:
            document = archive.read("fedsom.json").decode()
        for word in ("sha256", "family", "packer", "aspack", "overlays", "emotet", "qakbot"):
            words |= {word} if f'"{word}"' in document else set()
        assert len(words) >= 2
        assert all(word in shown for word in words)


def test_json_shows_every_number_that_is_shared(capsys):
    run("site train PLAN A.csv -o A.summary --again --json")
    with zipfile.ZipFile("A.summary") as archive:
        means = np.load(io.BytesIO(archive.read("0.npy")))
    np.testing.assert_array_equal(np.float32(json.loads(capsys.readouterr().out)["means"]), means)


def test_a_site_is_known_by_its_files_whatever_its_output_is_called(capsys):
    assert run("site describe B.csv --label family --no-noise -o B.profile") == 0
    assert run("site train PLAN B.csv --share-labels -o second.bin") == 0
    assert run("federate merge PLAN A.summary second.bin -o map.fsom") == 0
    shutil.copy("B.csv", "other.csv")
    assert run("site train PLAN other.csv --label family -o third.bin") == 2
    assert "--name: one of 'A', 'B'" in capsys.readouterr().err


def with_first_array(change):
    with zipfile.ZipFile("B.summary") as old, zipfile.ZipFile("bad.summary", "w") as new:
        for name in old.namelist():
            with new.open(name, "w") as member:
                if name == "0.npy":
                    np.save(member, change(np.load(io.BytesIO(old.read(name)))))
                else:
                    member.write(old.read(name))


def from_another_plan():
    run("federate plan A.profile B.profile --seed 1 -o OTHER")
    run("site train OTHER B.csv --name B --again -o bad.summary")


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda: Path("bad.summary").write_bytes(Path("B.summary").read_bytes()[:-300]), "damaged"),
        (lambda: shutil.copy("A.summary", "bad.summary"), "more than once"),
        (lambda: shutil.copy("B.profile", "bad.summary"), "is a fedsom site profile"),
        (from_another_plan, "was made for plan"),
        (lambda: with_first_array(lambda means: means * np.float32("nan")), "NaN"),
        (lambda: with_first_array(lambda means: means * np.float32(1e30)), "sane size"),
        (lambda: with_first_array(lambda means: means[:, 1:].copy()), "does not allow"),
        (lambda: with_first_array(lambda means: np.tile(means, (2000, 1))), "it is larger"),
    ],
    ids=["truncated", "repeated", "wrong kind", "foreign", "NaN", "huge", "narrow", "oversized"],
)
def test_a_bad_message_is_refused_by_name_and_nothing_is_written(capsys, spoil, problem):
    spoil()
    before = capsys.readouterr() and set(Path().iterdir())
    assert run("federate merge PLAN A.summary bad.summary -o map.fsom") == 2
    error = capsys.readouterr().err
    assert "bad.summary" in error
    assert problem in error
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("federate plan -o P", "needs the sites' profiles"),
        ("federate plan A.profile A.profile -o P", "more than once"),
        ("federate plan A.summary -o P", "is a fedsom summary"),
        ("federate merge PLAN A.summary B.summary -o PLAN", "would overwrite"),
        ("site train PLAN A.csv --min-count 2 -o A.out", "that holds"),
        ("site describe A.csv --epsilon 2 --no-noise -o A.out", "either"),
        ("site describe A.csv --epsilon nan -o A.out", "epsilon is a number"),
        ("site describe A.csv --unit customer -o A.out", "no column 'customer'"),
        ("site describe A.csv --min-count 0 -o A.out", "min_count"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(capsys, line, problem):
    assert run(line) == 2
    assert problem in capsys.readouterr().err


def test_no_step_imports_scikit_learn():
    script = (
        "import sys, fedsom; plan = fedsom.make_plan([fedsom.describe_site('A.csv', 'A', again=True)]);"
        "fedsom.merge_sites(plan, [fedsom.train_site(plan, 'A.csv', 'A', again=True)]);"
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
