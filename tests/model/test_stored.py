"""Saved atlases keep opening and answering; damaged ones are refused."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedsom import FedsomError, load

STORED = Path(__file__).parents[1] / "stored"
ATLASES = sorted(STORED.glob("format-*/*.fsom"))
N_TRIALS = 120


def name(path):
    return f"{path.parent.name}/{path.stem}"


def test_there_is_one_for_each_encoder():
    assert {load(path).overview().encoder for path in ATLASES} == {"none", "pca", "umap", "image", "neural", "spml"}


@pytest.mark.parametrize("path", ATLASES, ids=name)
def test_it_opens_and_answers_as_it_did(path, tmp_path):
    answers = json.loads(path.with_suffix(".json").read_text())
    load(path).save(tmp_path / "again.fsom")
    for atlas in (load(path), load(tmp_path / "again.fsom")):
        placed = atlas.place(path.with_name(answers["new"]))
        placed = pd.DataFrame(json.loads(placed.to_json(orient="records")))
        kept = ["id", "node", "cluster", "label"]  # verdicts may improve
        pd.testing.assert_frame_equal(placed[kept], pd.DataFrame(answers["placed"])[kept], check_dtype=False)
        if answers["path"]:
            assert [step.id for step in atlas.path("cluster:0", "cluster:1").steps] == answers["path"]


def leaves(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[:3]):
        yield value, key
        if isinstance(item, dict | list):
            yield from leaves(item)


def damaged(path, rng):
    """A well-formed zip in which one value, or one array, is wrong."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    if rng.random() < 0.5:
        document = json.loads(members["fedsom.json"])
        places = list(leaves(document))
        holder, key = places[rng.integers(len(places))]
        wrong = [None, -1, 0, 3, 10**12, 1e300, "", "text", [], ["a"], [2, 2], {}, True]
        holder[key] = wrong[rng.integers(len(wrong))]
        members["fedsom.json"] = json.dumps(document)
    else:
        member = f"{rng.integers(len(members) - 1)}.npy"
        array = np.load(io.BytesIO(members[member]))
        wrong = [array[:-1], array[:0], array[..., :-1], array[None], array.T, array.astype(float), array.astype(int)]
        wrong += [np.zeros_like(array), array.astype(int) - 7, array.astype(int) + 10**9, np.array(1)]
        np.save(buffer := io.BytesIO(), wrong[rng.integers(len(wrong))])
        members[member] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return buffer.getvalue()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", ATLASES, ids=name)
def test_a_tampered_file_answers_or_is_refused(path, tmp_path):
    rng, n_refused = np.random.default_rng(0), 0
    new = pd.read_csv(path.with_name(json.loads(path.with_suffix(".json").read_text())["new"]))
    for _ in range(N_TRIALS):
        (tmp_path / "bad.fsom").write_bytes(damaged(path, rng))
        try:
            atlas = load(tmp_path / "bad.fsom")
            str(atlas), atlas.place(new), str(atlas.explain("cluster:0")), atlas.graph()
            str(atlas.path("cluster:0", "cluster:1")), atlas.add(new).cut("auto")
        except FedsomError:
            n_refused += 1
    assert n_refused > N_TRIALS / 2
