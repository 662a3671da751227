"""What a page holds, read back from its bytes."""

import base64
import itertools
import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fedsom import Atlas, FedsomError, glue, load, read_table
from fedsom.viz import report as reporting
from fedsom.viz import row_lists as listings


def payload(page):
    return zlib.decompress(base64.b64decode(re.search(r'id="data"[^>]*>([^<]*)<', page.html)[1]))


def content(page):
    raw = payload(page)
    start = 8 + int.from_bytes(raw[:8], "little")

    def revived(value):
        if "$array" in value:
            kind, offset, shape = value["$array"]
            return np.frombuffer(raw, kind, int(np.prod(shape)), start + offset).reshape(shape)
        return value

    return json.loads(raw[8:start], object_hook=revived)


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


def test_columns_are_summed_up_by_node_in_their_own_units(atlas, frame):
    columns = {column["name"]: column for column in content(atlas.report())["columns"]["columns"]}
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


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_table_of_paths_equals_the_command_even_among_ties(layout):
    rng = np.random.default_rng(0)
    rows = (rng.random((500, 9)) < 0.25).astype(np.float32)
    atlas = Atlas(encoder=None, shape=(4, 5)).fit(layout(rows), y=rng.integers(3, size=500))
    page = content(atlas.report())
    routes, ids = page["routes"], page["members"]["ids"]
    for first, last in itertools.permutations(range(0, len(routes["nodes"]), 2), 2):
        places = [last]
        while places[0] != first:
            places.insert(0, routes["before"][first, places[0]])
        listed = [routes["ends"][first], *routes["stops"][places[1:-1]], routes["ends"][last]]
        steps = atlas.path(*(f"node:{routes['nodes'][end]}" for end in (first, last))).steps
        assert ids[listed].tolist() == [step.id for step in steps]


def test_a_capped_page_says_so_and_still_counts_every_row(atlas, frame, monkeypatch):
    for module, name, value in (
        *((listings, "LISTED_BYTES", 3000), (listings, "LISTED_NEW_BYTES", 3000), (listings, "ALL_PAIRS", 6)),
        *((reporting, "MAX_COLUMNS", 2), (reporting, "MAX_CELLS", 300)),
    ):
        monkeypatch.setattr(module, name, value)
    page = content(atlas.report(new=frame))
    notes, listed = " ".join(page["notes"]), page["members"]["nodes"]
    assert page["ground"]["counts"].tolist() == np.bincount(atlas.nodes_, minlength=25).tolist()
    assert {mix["counts"]["values"].sum() for mix in (page["labels"], page["arrivals"]["verdicts"])} == {len(frame)}
    assert len(listed) < 100
    assert set(listed) == set(atlas.nodes_)
    for words in (f"have {len(listed)} of them", "6 fullest nodes", "it has 2", "summarised from", "all 420 new rows"):
        assert words in notes


def test_a_map_that_kept_only_a_sample_counts_every_row():
    atlas = load(Path(__file__).parents[1] / "stored/format-1/sites/sampled.fsom")
    page = content(atlas.report())
    assert len(page["members"]["nodes"]) == 52
    assert page["ground"]["counts"].sum() == page["labels"]["counts"]["values"].sum() == 240
    assert "Counts cover all 240 rows" in " ".join(page["notes"])
    assert "estimates" in " ".join(content(atlas.report(keep_rows=False))["notes"])


def test_a_wide_table_keeps_the_columns_that_tell_clusters_apart(monkeypatch):
    monkeypatch.setattr(reporting, "MAX_COLUMNS", 12)
    rows = np.random.default_rng(0).random((300, 600)) < 0.02
    rows[:150, 400:404] = rows[270:, 590:598] = True
    atlas = Atlas(shape=(4, 4), n_clusters=3).fit(sparse.csr_array(rows.astype(np.float32)))
    names = {int(column["name"]) for column in content(atlas.report())["columns"]["columns"]}
    assert len(names) == 12
    assert names >= {400, 401, 402, 403}
    assert names & set(range(590, 598))


def test_a_page_without_rows_holds_no_id_and_nothing_rare(atlas, frame):
    assert all(word in payload(atlas.report()) for word in (b"SECRET-", b"SECRET p", b"SECRET f", b"section SECRET"))
    shared = atlas.report(keep_rows=False)
    page = content(shared)
    assert b"SECRET" not in payload(shared)
    assert page["members"] is page["routes"] is None
    assert (page["privacy"], sorted(page["labels"]["levels"])) == ("No rows", [*"abc"])
    counts = page["ground"]["counts"]
    assert counts.sum() == len(frame)
    assert counts[counts > 0].min() >= 5
    size = next(column for column in page["columns"]["columns"] if column["name"] == "size")
    assert size["values"].max() < 10 * frame["size"].drop_duplicates().nlargest(2).iloc[1]
    stricter = content(atlas.report(keep_rows=False, min_count=40))["ground"]["counts"]
    assert stricter[stricter > 0].min() >= 40


def test_a_site_with_too_few_rows_is_not_named(frame):
    sites = np.where(np.arange(len(frame)) < 3, "SECRET site", np.where(np.arange(len(frame)) % 2, "north", "south"))
    page = Atlas(shape=(4, 4)).fit(frame, y="family", ids="sha", sites=sites).report(keep_rows=False)
    assert b"SECRET" not in payload(page)
    assert sorted(content(page)["mixes"][0]["levels"]) == ["north", "south"]
    assert content(page)["ground"]["counts"].sum() == 417
    assert "too few rows are left out" in " ".join(content(page)["notes"])


def test_rows_added_to_a_shared_map_stay_off_its_page(frame):
    shared = Atlas(shape=(4, 4), keep_rows=False).fit(frame.drop(columns="family"), ids="sha")
    before = shared.report()
    assert content(before)["privacy"] == "No rows"
    assert content(shared.report(new=frame[:9]))["privacy"] == "Holds new rows"
    shared.add(frame, y="family", ids="sha")
    assert content(shared.report())["privacy"] == "Holds rows"
    assert shared.report(keep_rows=False).html == before.html


def test_what_cannot_be_shared_is_refused(atlas, frame):
    shared = Atlas(shape=(4, 4), keep_rows=False).fit(frame, y="family", ids="sha")
    glued = glue([shared, Atlas(shape=(3, 3), like=shared).fit(frame[:30], y="family", ids="sha")])
    assert b"SECRET f" in payload(glued.report())
    for source, options, words in (
        (atlas, {"keep_rows": False, "new": frame}, "cannot show new rows"),
        (atlas, {"min_count": 9}, "for a page without rows"),
        (atlas, {"keep_rows": False, "min_count": 1000}, "nothing may be shared"),
        (shared, {"keep_rows": False, "min_count": 9}, "cannot be changed"),
        (glued, {"keep_rows": False}, "glued"),
    ):
        with pytest.raises(FedsomError, match=words):
            source.report(**options)


def test_the_command_imports_no_heavy_library(atlas, tmp_path):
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
        listings.arrivals_of(atlas.state_, table).pictures
        for table in (read_table(new, where={"week": 2}), read_table(new[new.week == 2]))
    )
    np.testing.assert_equal(vars(filtered), vars(alone))
