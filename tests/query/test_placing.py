import json

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from fedsom import Atlas, FedsomError, read_table
from fedsom.model import batches


def test_columns_and_order(sample_atlas, new_samples):
    new = new_samples(50, seed=1)
    placed = sample_atlas.place(new)
    assert list(placed)[:8] == ["id", "node", "cluster", "label", "verdict", "novelty", "group", "nearest_id"]
    assert list(placed)[8:] == ["confidence", "second_label", "distance"]
    assert placed.id.tolist() == new.sha256.tolist()
    assert sample_atlas.place(new.drop(columns="sha256")).id.tolist() == list(range(50))


def test_the_nearest_row_and_its_distance_are_scikit_learns():
    rng = np.random.default_rng(0)
    rows, labels, new = rng.normal(size=(500, 4)), rng.integers(3, size=500), rng.normal(size=(200, 4))
    placed = Atlas().fit(read_table(rows, scale="none"), labels).place(new)
    distances, nearest = KNeighborsClassifier(1).fit(rows, labels).kneighbors(new)
    assert placed.nearest_id.tolist() == nearest[:, 0].tolist()
    np.testing.assert_allclose(placed.distance, distances[:, 0], rtol=1e-4)
    assert "known" not in set(placed.verdict)  # these labels are noise


@pytest.mark.parametrize("false_alarms", [0.02, 0.1])
def test_false_alarms_are_as_stated_and_known_rows_are_right(new_samples, false_alarms):
    atlas, new = Atlas().fit(new_samples(3000), "family"), new_samples(3000, seed=1)
    placed = atlas.place(new, false_alarms=false_alarms)
    assert (placed.verdict == "unfamiliar").mean() == pytest.approx(false_alarms, abs=0.015)
    assert (placed.label == new.family)[placed.verdict == "known"].mean() > 0.99
    assert placed.group.notna().sum() < 0.1 * false_alarms * 3000


def test_duplicates_and_rows_between_families(sample_atlas, samples):
    copies = sample_atlas.place(samples[:20])
    assert (set(copies.verdict), set(copies.novelty)) == ({"duplicate"}, {0})
    assert copies.nearest_id.tolist() == samples.sha256[:20].tolist()
    line = np.random.default_rng(0).random((400, 1))
    atlas = Atlas().fit(line, line[:, 0] > 0.5)
    border = (line[line <= 0.5].max() + line[line > 0.5].min()) / 2
    assert atlas.place([[0.25], [border]], false_alarms=1e-6).verdict.tolist() == ["known", "ambiguous"]


def test_a_new_family_is_one_group(sample_atlas, new_samples, monkeypatch):
    new = pd.concat([new_samples(300, seed=1), new_samples(40, seed=2, families=["worm"])]).sample(
        frac=1, random_state=0
    )
    placed, triage = sample_atlas.place(new), sample_atlas.triage(new)
    assert ((placed.group == 0).fillna(False) == (new.family == "worm").to_numpy()).mean() > 0.99
    assert triage.observed_rate == (placed.verdict == "unfamiliar").mean()
    assert triage.groups[0].shifts[0].after == pytest.approx(-12, abs=1)
    assert triage.culprit is None
    monkeypatch.setattr(batches, "_BATCH_ROWS", 1)
    monkeypatch.setattr("fedsom.tables.readers.memory.CHUNK_CELLS", 100)
    pd.testing.assert_frame_equal(sample_atlas.place(new), placed)


@pytest.mark.parametrize("column", ["size", "x2"])
def test_a_changed_unit_is_named(sample_atlas, new_samples, column):
    new = new_samples(200, seed=1)
    assert sample_atlas.triage(new.assign(**{column: new[column] * 1024})).culprit == column


def test_columns_match_by_name(sample_atlas, new_samples):
    new = new_samples(50, seed=1)
    respelt = new.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(extra=1)
    pd.testing.assert_frame_equal(sample_atlas.place(respelt), sample_atlas.place(new))
    with pytest.raises(FedsomError, match=r"lacks columns.*'x1'"):
        sample_atlas.place(new.drop(columns="x1"))
    with pytest.raises(FedsomError, match="3 columns and no header"):
        sample_atlas.place(np.zeros((2, 3)))


def test_what_fitting_never_met_neither_crashes_nor_vanishes(samples, caplog):
    atlas, row = Atlas().fit(samples.assign(signed=0), "family"), samples[:1].assign(signed=0)
    placed = atlas.place(pd.concat([row.assign(packer="themida"), row.assign(signed=3), row.assign(x0=None)]))
    assert placed.verdict[:2].tolist() == ["unfamiliar"] * 2
    assert "In 1 of 3 rows, 'packer' has a value" in caplog.text
    assert "In 1 of 3 rows, 'x0' has no number" in caplog.text


def test_partly_labelled_and_unlabelled_maps(samples, new_samples):
    new, few = new_samples(200, seed=1), samples.family.where(np.arange(600) % 10 == 0).tolist()
    features = samples.drop(columns="family")
    assert (Atlas().fit(features, few).place(new).label == new.family).mean() > 0.95
    placed = Atlas().fit(features).place(new)
    assert placed.label.isna().all()
    assert (placed.verdict == "known").mean() > 0.9


def test_add_moves_nothing_and_doubles_nothing(sample_atlas, samples, new_samples):
    atlas, week = Atlas.of(sample_atlas.state_), new_samples(40, seed=2, families=["worm"])
    atlas.add(pd.concat([samples[:100], week])).add(week)
    assert atlas.assignments().id.tolist() == [*samples.sha256, *week.sha256]
    assert (atlas.state_.node_map.weights == sample_atlas.state_.node_map.weights).all()
    assert (atlas.clusters_ == np.append(sample_atlas.clusters_, sample_atlas.predict(week))).all()
    assert set(atlas.place(new_samples(10, seed=3, families=["worm"])).label) == {"worm"}
    assert atlas.add(week[:1].assign(sha256="another file, equal features")).overview().n_rows == 641


def test_add_without_ids_and_with_late_labels():
    rows = np.random.default_rng(0).normal(size=(130, 3))
    atlas = Atlas().fit(rows[:100], ["old"] * 100).add(rows[90:])
    assert atlas.assignments().id.tolist() == list(range(130))
    assert atlas.add(rows[90:], ["new"] * 40).state_.label_counts.counts.sum(axis=0).tolist() == [100, 30]


def ember_record(number):
    family = ("zbot", "emotet", "")[number % 3]
    return {
        "sha256": f"{number:064x}",
        "appeared": f"2018-0{1 + number % 3}",
        "label": int(bool(family)),
        "avclass": family,
        "histogram": [number + 1] + [9] * 255,
        "byteentropy": [1] * 256,
        "strings": {"numstrings": number, "printabledist": [1] * 96},
        "general": {"size": 1000 + number},
        "header": {"coff": {"timestamp": 10**9 + number}, "optional": {}},
        "section": {"entry": ".text", "sections": []},
        "imports": {"KERNEL32.dll": ["Sleep", "VirtualAlloc" if family == "zbot" else f"{family}Call"]},
        "exports": [],
        "datadirectories": [],
    }


@pytest.mark.parametrize("most_rows", [1000, 59])
def test_ember_records_from_file_to_verdict(tmp_path, caplog, sample_atlas, monkeypatch, most_rows):
    monkeypatch.setattr("fedsom.tables.scan.MAX_ROWS", most_rows)
    monkeypatch.setattr("fedsom.tables.readers.json_lines._BLOCK", 20_000)
    known, new = tmp_path / "train.jsonl", tmp_path / "new.jsonl"
    known.write_text("\n".join(json.dumps(ember_record(number)) for number in range(90)))
    new.write_text(json.dumps(ember_record(30) | {"extractor": "fedsom EMBER-style 1", "exports": ["Novel"]}))
    atlas = Atlas().fit(read_table(known, label="avclass", where={"label": 1}))
    assert atlas.overview().n_rows == 60
    assert all(":" in feature.name for feature in atlas.state_.pipeline.schema.features)
    assert "import:VirtualAlloc" in str(atlas.explain("label:zbot").differences)
    assert atlas.place(new)[["id", "label"]].to_numpy().tolist() == [[f"{30:064x}", "zbot"]]
    assert "rows of EMBER v2, but these come from fedsom EMBER-style 1" in caplog.text
    with pytest.raises(FedsomError, match="is EMBER records"):
        sample_atlas.place(new)
