"""What a page holds, read back from its bytes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fedsom import Atlas, FedsomError, glue, load, read_table
from fedsom.viz import explanations, route_graph, row_lists
from fedsom.viz import report as reporting
from fedsom.viz.new_rows import new_rows_layer
from fedsom.viz.sampling import equal_quota


@pytest.fixture(autouse=True)
def few_other_cuts(monkeypatch):
    monkeypatch.setattr(explanations, "WORK_FOR_OTHER_CUTS", 0)


@pytest.fixture(scope="module")
def frame():
    rng, family = np.random.default_rng(0), np.arange(400) % 3
    frame = pd.DataFrame(
        {
            "sha": [f"SECRET-{rng.bytes(8).hex()}" for _ in family],
            "size": rng.lognormal(3 + family, 1).round(),
            "entropy": np.where(rng.random(400) < 0.1, np.nan, rng.normal(family, 0.3)),
            "section SECRET": np.where(np.arange(400) < 2, 7.0, np.where(np.arange(400) % 4, 0, np.nan)),
            "packer": np.array(["upx", "none", "aspack"], object)[rng.integers(3, size=400)],
            "family": np.array(["a", "b", "c"], object)[family],
        }
    )
    frame.loc[5, ["size", "packer", "family"]] = 987_654_321, "SECRET packer", "SECRET family"
    return pd.concat([frame, *[frame[5:6]] * 20], ignore_index=True)  # twenty copies are still one row


@pytest.fixture(scope="module")
def atlas(frame):
    return Atlas(shape=(5, 5)).fit(frame, y="family", ids="sha")


def test_columns_are_summed_up_by_node_in_their_own_units(atlas, frame, unpack):
    columns = {column["name"]: column for column in unpack(atlas.report())["columns"]["columns"]}
    distinct = frame.assign(node=atlas.nodes_).drop_duplicates(["size", "entropy", "section SECRET", "packer"])
    by_node = distinct.groupby("node")
    for name in ("size", "entropy"):
        medians, means = by_node[name].quantile(0.5, interpolation="lower"), by_node[name].mean()
        np.testing.assert_allclose(columns[name]["medians"][medians.index], medians, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(columns[name]["means"][means.index], means, rtol=1e-4, atol=1e-6)
    ranks = ((distinct["size"].rank() - 0.5) / len(distinct) - 0.5).groupby(distinct["node"]).mean()
    np.testing.assert_allclose(columns["size"]["ranks"][ranks.index], ranks, atol=1e-6)
    entropy, packer = columns["entropy"], columns["packer"]
    assert entropy["counts"][:, entropy["bars"] < 0].sum() == distinct["entropy"].isna().sum()
    assert dict(zip(packer["levels"], packer["counts"].sum(axis=0), strict=True)) == dict(
        distinct["packer"].value_counts()
    )


def test_every_id_is_listed_with_its_node_and_its_annotations(frame, unpack):
    with_paths = frame[:400].assign(path=[f"C:\\in\\\N{SNOWMAN}{number}.exe" for number in range(400)])
    atlas = Atlas(shape=(5, 5)).fit(with_paths, y="family", ids="sha")
    members = unpack(atlas.report())["members"]
    paths = dict(members["cells"])["path"]
    listed = zip(members["ids"], members["nodes"], np.array(paths["levels"])[paths["codes"]], strict=True)
    assert set(listed) == set(zip(with_paths["sha"], atlas.nodes_, with_paths["path"], strict=True))


def test_there_is_room_for_300_000_hashes():
    assert row_lists.rows_within_limit(64 * 300_000, 300_000) >= 300_000


def test_a_capped_page_says_so_and_still_counts_every_row(atlas, frame, monkeypatch, caplog, unpack):
    monkeypatch.setattr(row_lists, "MAX_ID_BYTES", 23 * 80)
    monkeypatch.setattr(route_graph, "MAX_ROUTED_NODES", 6)
    monkeypatch.setattr(reporting, "MAX_COLUMNS", 2)
    monkeypatch.setattr(reporting, "MAX_CELLS", 300)
    new = frame.assign(entropy=np.where(frame.index % 7, frame["entropy"], 50 + frame.index))
    page = unpack(atlas.report(new=new))
    listed = page["members"]["nodes"]
    assert page["graph"]["counts"].tolist() == np.bincount(atlas.nodes_, minlength=25).tolist()
    assert {mix["counts"]["values"].sum() for mix in (page["labels"], page["new_rows"]["verdicts"])} == {len(frame)}
    assert len(listed) < 100
    assert set(listed) == set(atlas.nodes_)
    assert set(page["new_rows"]["listing"]["ids"]) > set(frame["sha"][::7])
    for words in (
        f"lists {len(listed)} of the map's 420",
        "too large for the page to find paths",
        "of the 420 new rows",
    ):
        assert words in " ".join(page["notes"])
        assert words in caplog.text
    assert all(words in " ".join(page["notes"]) for words in ("colour by 2", "are estimates"))


@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(0, 200))
def test_the_equal_quota_is_the_largest_that_fits(sizes, room):
    fitting = [quota for quota in range(max(sizes) + 1) if np.minimum(sizes, quota).sum() <= room]
    assert equal_quota(np.array(sizes), room) == max(1, *fitting)


def test_a_map_that_kept_only_a_sample_counts_every_row(unpack):
    atlas = load(Path(__file__).parents[1] / "stored/format-1/sites/sampled.fsom")
    page = unpack(atlas.report())
    assert len(page["members"]["nodes"]) == 52
    assert page["graph"]["counts"].sum() == page["labels"]["counts"]["values"].sum() == 240
    assert "Counts cover all 240 rows" in " ".join(page["notes"])
    assert "of that sample" in " ".join(unpack(atlas.report(keep_rows=False, noise=False))["notes"])


def test_a_wide_table_keeps_the_columns_that_tell_clusters_apart(monkeypatch, unpack):
    monkeypatch.setattr(reporting, "MAX_COLUMNS", 12)
    rows = np.random.default_rng(0).random((300, 600)) < 0.02
    rows[:150, 400:404] = rows[270:, 590:598] = True
    atlas = Atlas(shape=(4, 4), n_clusters=3).fit(sparse.csr_array(rows.astype(np.float32)))
    names = {int(column["name"]) for column in unpack(atlas.report())["columns"]["columns"]}
    assert len(names) == 12
    assert names >= {400, 401, 402, 403}
    assert names & set(range(590, 598))


def test_a_page_without_rows_holds_no_id_and_nothing_rare(atlas, frame, unpack):
    assert all(
        word in unpack(atlas.report(), raw=True) for word in (b"SECRET-", b"SECRET p", b"SECRET f", b"section SECRET")
    )
    shared = atlas.report(keep_rows=False, noise=False)
    page = unpack(shared)
    assert b"SECRET" not in unpack(shared, raw=True)
    assert page["members"] is page["routes"] is None
    assert page["badge"]["text"].endswith("no guarantee")
    assert sorted(page["labels"]["levels"]) == [*"abc"]
    counts = page["graph"]["counts"]
    assert counts.sum() == frame["sha"].nunique()
    assert counts[counts > 0].min() >= 5
    size = next(column for column in page["columns"]["columns"] if column["name"] == "size")
    assert size["highs"].max() < 10 * frame["size"].drop_duplicates().nlargest(2).iloc[1]
    stricter = unpack(atlas.report(keep_rows=False, noise=False, min_count=40))["graph"]["counts"]
    assert stricter[stricter > 0].min() >= 40


def test_the_command_passes_on_the_terms_of_sharing(atlas, fedsom_cli):
    atlas.save("map.fsom")
    for flags, badge in (
        (("--epsilon", "12", "--unit", "row"), "epsilon 12</span>"),
        (("--no-noise",), "no guarantee</span>"),
        (("--no-noise", "--min-count", "1"), "Holds single rows</span>"),
    ):
        code, _, notes = fedsom_cli("report", "map.fsom", "--no-rows", *flags, "-o", "map.html")
        assert code == 0, notes
        assert badge in Path("map.html").read_text()


def test_a_site_with_too_few_rows_is_not_named(frame, unpack):
    sites = np.where(np.arange(len(frame)) < 3, "SECRET site", np.where(np.arange(len(frame)) % 2, "north", "south"))
    page = Atlas(shape=(4, 4)).fit(frame, y="family", ids="sha", sites=sites).report(keep_rows=False, noise=False)
    assert b"SECRET" not in unpack(page, raw=True)
    assert sorted(unpack(page)["mixes"][0]["levels"]) == ["north", "south"]
    assert unpack(page)["graph"]["counts"].sum() == 397
    assert "too few rows are left out" in " ".join(unpack(page)["notes"])


def test_rows_added_to_a_shared_map_stay_off_its_page(frame, unpack):
    shared = Atlas(shape=(4, 4), keep_rows=False).fit(frame.drop(columns="family"), ids="sha")
    before = shared.report()
    assert unpack(before)["badge"]["text"].endswith("epsilon 8")
    assert unpack(shared.report(new=frame[:9]))["badge"]["text"] == "Holds new rows"
    shared.add(frame, y="family", ids="sha")
    assert unpack(shared.report())["badge"]["text"] == "Holds rows"
    assert shared.report(keep_rows=False).html == before.html


def test_what_cannot_be_shared_is_refused(atlas, frame, unpack):
    shared = Atlas(shape=(4, 4), keep_rows=False).fit(frame, y="family", ids="sha")
    glued = glue([shared, Atlas(shape=(3, 3), like=shared).fit(frame[:30], y="family", ids="sha")])
    assert b"SECRET f" in unpack(glued.report(), raw=True)
    for source, options, words in (
        (atlas, {"keep_rows": False, "new": frame}, "cannot show new rows"),
        (atlas, {"min_count": 9}, "for a page without rows"),
        (atlas, {"epsilon": 1}, "for a page without rows"),
        (atlas, {"noise": False}, "for a page without rows"),
        (atlas, {"keep_rows": False, "unit": "patient"}, "does not keep 'patient'"),
        (atlas, {"keep_rows": False, "noise": False, "min_count": 1000}, "too few distinct rows"),
        (shared, {"keep_rows": False, "min_count": 9}, "cannot be changed"),
        (glued, {"keep_rows": False}, "glued"),
    ):
        with pytest.raises(FedsomError, match=words):
            source.report(**options)


def test_the_command_imports_no_heavy_library(atlas, tmp_path, monkeypatch):
    monkeypatch.undo()
    atlas.save(tmp_path / "map.fsom")
    script = (
        "import sys; from fedsom.cli import main\n"
        "try: main(['report', 'map.fsom', '-o', 'map.html'])\n"
        "finally: print(sorted({'matplotlib', 'pandas', 'sklearn', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"
    assert (tmp_path / "map.html").read_text() == atlas.report(title="map").html


def test_filtered_new_rows_keep_their_own_images():
    pixels = pd.DataFrame(np.random.default_rng(0).integers(256, size=(80, 16))).add_prefix("p")
    atlas, new = Atlas("none", image_shape=(4, 4)).fit(pixels[:60]), pixels[60:].assign(week=[1, 2] * 10)
    filtered, alone = (
        new_rows_layer(atlas.state_, table).listing.pictures
        for table in (read_table(new, where={"week": 2}), read_table(new[new.week == 2]))
    )
    np.testing.assert_equal(vars(filtered), vars(alone))
