"""`label`, `remove`, `refit` and `export`."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from fedsom import Atlas, FedsomError, load, read_table
from fedsom.base.archive import to_bytes

SAMPLED = Path(__file__).parents[1] / "stored/format-1/sites/sampled.fsom"


@pytest.fixture
def atlas(sample_atlas):
    return Atlas.of(sample_atlas.state_)


def counted_labels(atlas):
    counts = atlas.state_.label_counts
    return dict(zip(counts.levels, counts.counts.sum(axis=0).tolist(), strict=True))


def test_a_label_is_corrected_renamed_or_taken_away(atlas, samples):
    atlas.label(f"id:{samples.sha256[0][:12]}", "worm").label("label:miner", "coinminer").label("label:dropper", "")
    expected = samples.family.replace({"miner": "coinminer", "dropper": None})
    expected[0] = "worm"
    assert atlas.export().label.fillna("").tolist() == expected.fillna("").tolist()
    assert counted_labels(atlas) == expected.value_counts().to_dict()
    with pytest.raises(FedsomError, match="no label 'miner'"):
        atlas.explain("label:miner")


def test_verdicts_follow_a_label_at_once(atlas, new_samples):
    miners = new_samples(30, seed=5, families=("miner",))
    assert set(atlas.label("label:miner", "coinminer").place(miners).label) == {"coinminer"}


def test_an_unfamiliar_group_is_named_from_the_output_of_place(atlas, new_samples, fedsom_cli):
    atlas.save("m.fsom")
    new_samples(60, seed=1, families=("worm", "miner")).drop(columns="family").to_csv("week.csv", index=False)
    fedsom_cli("place", "m.fsom", "week.csv", "-o", "placed.csv")
    naming = "label", "m.fsom", "placed.csv", "--where", "group=0", "--as", "worm"
    assert "take them in first" in fedsom_cli(*naming)[2]
    fedsom_cli("add", "m.fsom", "week.csv")
    assert fedsom_cli(*naming)[0] == 0
    placed = load("m.fsom").place(new_samples(30, seed=2, families=("worm",)))
    assert ((placed.label == "worm") & (placed.verdict == "known")).mean() > 0.7


def test_labels_come_from_a_file_a_frame_or_a_mapping(atlas, samples, tmp_path, caplog):
    ids = samples.sha256.tolist()
    (tmp_path / "fixes.csv").write_text(f"sha256,family\n{ids[0].upper()},a\n{ids[1]},\nnowhere,b\n")
    atlas.label(tmp_path / "fixes.csv")
    atlas.label(read_table(pd.DataFrame({"id": ids[2:3], "label": "x", "suggested": "c"}), label="suggested"))
    atlas.label({ids[3]: "d"}).label(ids[4:6], "e")
    assert atlas.export().label[:7].tolist() == ["a", samples.family[1], "c", "d", "e", "e", samples.family[6]]
    assert "lacks 1 id" in caplog.text


def test_a_label_keeps_the_type_of_the_others():
    atlas = Atlas().fit(np.arange(20.0).reshape(10, 2), [0, 1] * 5)
    assert atlas.label(3, "7").export().label.tolist() == [0, 1, 0, 7, 0, 1, 0, 1, 0, 1]


def test_a_change_never_hits_another_row_than_the_one_named(tmp_path):
    frame = pd.DataFrame({"name": ["row10", "row2", "row3"], "x": [1.5, 2.5, 4.0], "y": [3.5, 1.0, 2.0]})
    with pytest.raises(FedsomError, match="Did you mean 'row10'"):
        Atlas().fit(frame, ids="name").remove("id:row1")
    rows = np.random.default_rng(0).normal(size=(200, 3))
    numbered = Atlas().fit(rows)
    numbered.place(rows[::-1][:50]).to_csv(tmp_path / "placed.csv", index=False)
    with pytest.raises(FedsomError, match="numbered as in another table"):
        numbered.remove(tmp_path / "placed.csv")


def test_removing_rows_leaves_the_counts_of_the_rest(atlas, samples):
    before = atlas.assignments()
    kept = (samples.family != "miner") & (samples.index >= 20)
    atlas.remove("label:miner").remove(samples.sha256[:20][samples.family != "miner"].tolist())
    pd.testing.assert_frame_equal(atlas.assignments(), before[kept].reset_index(drop=True))
    assert counted_labels(atlas) == samples.family[kept].value_counts().to_dict()
    sums = np.zeros_like(atlas.state_.stats.sums)
    np.add.at(sums, atlas.nodes_, atlas.transform(samples[kept]))
    np.testing.assert_allclose(atlas.state_.stats.sums, sums, atol=1e-3)
    assert "miner" not in {*atlas.place(samples).label, *str(atlas).split()}
    assert "duplicate" not in set(atlas.place(samples[~kept]).verdict)


def test_a_copy_stays_when_its_twin_is_removed(atlas, samples):
    atlas.add(samples[:1].assign(sha256="f" * 32)).remove(f"id:{samples.sha256[0]}")
    assert atlas.place(samples[:1])[["verdict", "nearest_id"]].to_numpy().tolist() == [["duplicate", "f" * 32]]


def test_no_weight_remembers_a_removed_outlier(samples):
    samples.loc[0, ["x0", "x1"]] = 500
    atlas = Atlas(None).fit(read_table(samples, scale="standard"), "family")
    outlier = atlas.transform(samples[:1])

    def nearest_weight():
        return np.linalg.norm(atlas.state_.node_map.weights - outlier, axis=1).min()

    before = nearest_weight()
    atlas.remove(f"id:{samples.sha256[0]}")
    assert before < 0.7 * np.linalg.norm(outlier) < nearest_weight()


def test_names_that_only_a_removed_row_had_leave_the_file(samples, tmp_path):
    samples["imports"] = [["open", name] for name in samples.family]
    samples.loc[0, ["packer", "family"]] = ["secret packer", "secret family"]
    samples.at[0, "imports"] = ["open", "secret import"]
    Atlas().fit(samples, "family").save(tmp_path / "m.fsom")
    assert (tmp_path / "m.fsom").read_bytes().count(b"secret") >= 3
    atlas = load(tmp_path / "m.fsom").remove(f"id:{samples.sha256[0]}")
    atlas.save(tmp_path / "m.fsom")
    assert b"secret" not in (tmp_path / "m.fsom").read_bytes()
    assert set(atlas.place(samples[1:]).verdict) == {"duplicate"}


def test_the_last_row_cannot_be_removed():
    with pytest.raises(FedsomError, match="every row"):
        Atlas().fit(np.eye(3), ["a"] * 3).remove("label:a")


def test_umap_forgets_a_removed_row():
    pixels = load_digits().data[:300]
    atlas = Atlas("umap").fit(pixels)
    size = len(to_bytes(atlas.state_.pipeline))
    assert len(to_bytes(atlas.remove(list(range(150))).state_.pipeline)) < 0.8 * size


@pytest.mark.parametrize("encoder", ["none", "pca", "umap", "spml"])
def test_a_refit_takes_in_a_new_family_and_keeps_the_other_numbers(encoder, samples, new_samples):
    atlas = Atlas(encoder, shape=(10, 10)).fit(samples, "family")
    old = atlas.clusters_
    worms = new_samples(100, seed=3, families=("worm",))
    atlas.add(worms)
    error = atlas.evaluate(worms).quantization_error
    atlas.refit()
    assert (atlas.clusters_[:600] == old).mean() > 0.9
    assert set(atlas.clusters_[600:]).isdisjoint(atlas.clusters_[:600])
    assert set(atlas.clusters_) == set(range(atlas.n_clusters_))
    assert encoder != "none" or atlas.evaluate(worms).quantization_error < error / 3
    assert atlas.assignments().id.tolist() == [*samples.sha256, *worms.sha256]


def test_a_refit_lists_splits_and_merges(atlas, new_samples, fedsom_cli):
    atlas.add(new_samples(400, seed=3, families=("worm",))).save("m.fsom")
    code, printed, _ = fedsom_cli("refit", "m.fsom", "-o", "new.fsom")
    assert code == 0
    assert "split into" in printed
    assert "merged into" in printed  # the count was fixed at four
    assert load("new.fsom").n_clusters_ == 4


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv"])
def test_an_export_has_every_row_with_its_place(atlas, samples, fedsom_cli, name):
    atlas.save("m.fsom")
    assert fedsom_cli("export", "m.fsom", "-o", name)[0] == 0
    rows = pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name)
    assert rows[["id", "label"]].to_numpy().tolist() == samples[["sha256", "family"]].to_numpy().tolist()
    assert rows.cluster.tolist() == atlas.clusters_.tolist()
    side = atlas.overview().shape[1]
    assert (rows.y * side + rows.x).tolist() == rows.node.tolist()
    np.testing.assert_allclose(rows.filter(regex=r"^e\d"), atlas.transform(samples), atol=1e-5)


@pytest.mark.parametrize(
    "ask",
    [
        lambda atlas: atlas.neighbors("cluster:0"),
        lambda atlas: atlas.explain("cluster:0"),
        lambda atlas: atlas.path("cluster:0", "cluster:1"),
        lambda atlas: atlas.add(SAMPLED.with_name("north.csv")),
        lambda atlas: atlas.place(SAMPLED.with_name("north.csv")),
        lambda atlas: atlas.export(),
        lambda atlas: atlas.clusters_,
    ],
)
def test_a_stored_sample_says_so_in_each_answer(ask, caplog):
    with caplog.at_level(logging.WARNING, "fedsom"):
        ask(load(SAMPLED))
    assert "a sample of 52 of its 240 rows" in caplog.text


def test_minus_one_is_no_label_in_rows_added_to_a_map_that_had_none():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    atlas = Atlas().fit(rows[:30]).add(rows[30:], [-1, 0, 1] * 10)
    assert counted_labels(atlas) == {"0": 10, "1": 10}
