"""The four steps, in Python, under the count rule."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import fedsom
from fedsom import Atlas, FedsomError
from fedsom.base.archive import to_bytes
from fedsom.tables import scan

describe = partial(fedsom.describe_site, noise=False, again=True)
train = partial(fedsom.train_site, noise=False, again=True)


def test_the_merged_atlas_places_new_rows_and_holds_none(federated, samples):
    atlas, new = federated[0], samples(1500, 9)
    placed = atlas.place(new)
    assert atlas.state_.reference is None
    assert adjusted_rand_score(new.family, placed.cluster) > 0.99
    assert (placed.label == new.family).mean() > 0.99
    assert placed.id.tolist() == new.sha256.tolist()
    assert atlas.place(new[:1].assign(strings=30)).verdict[0] == "unfamiliar"
    with pytest.raises(FedsomError, match="fedsom add"):
        atlas.path("cluster:0", "cluster:1")


@pytest.mark.parametrize("n_sites", [None, 2])
def test_false_alarms_are_about_as_stated(samples, n_sites):
    """Distances of the fitted rows themselves would give several times as many."""
    atlas = Atlas(keep_rows=False, noise=False, n_sites=n_sites).fit(samples(1500, 3), "family")
    assert 0.005 < (atlas.place(samples(4000, 4)).verdict == "unfamiliar").mean() < 0.03


def test_it_shows_which_regions_each_site_has_seen(federated, samples):
    atlas, new = federated[0], samples(200, 9)
    by_cluster = atlas.state_.site_counts.grouped(atlas.state_.clusters)
    seen = {family: set(by_cluster.commonest(at)) for family, at in zip(new.family, atlas.predict(new), strict=True)}
    assert seen == {"emotet": {"A"}, "qakbot": {"A", "B"}, "zeus": {"B"}, "lokibot": {"B"}}


def test_a_site_attaches_its_rows_and_gets_paths(federated, tables):
    atlas = Atlas.of(federated[0].state_).add(tables["A"])
    assert {step.id for step in atlas.path("label:emotet", "label:qakbot").steps} <= set(tables["A"].sha256)
    assert atlas.state_.n_rows == 1000


def test_the_scaler_is_close_to_that_of_the_pooled_rows(federated, tables):
    ours = federated[2].pipeline.schema
    pooled = Atlas(shape=(2, 2)).fit(pd.concat(tables.values()), "family").state_.pipeline.schema
    assert ours.numbers == pooled.numbers
    assert set(ours.categories["packer"]) == set(pooled.categories["packer"])
    np.testing.assert_allclose(ours.scaler.spread, pooled.scaler.spread, rtol=0.06)
    assert (np.abs(ours.scaler.centre - pooled.scaler.centre) < 0.1 * pooled.scaler.spread).all()


def test_column_order_and_spelling_and_the_order_of_messages_do_not_matter(federated, federate, tables):
    other = tables["B"].iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}")
    ours, theirs = federate({"B": other, "A": tables["A"]})[0].state_, federated[0].state_
    assert to_bytes([ours.pipeline, ours.node_map, ours.stats]) == to_bytes(
        [theirs.pipeline, theirs.node_map, theirs.stats]
    )


def test_sites_may_differ_in_levels_and_columns(federate, tables, caplog):
    a = tables["A"].assign(only_here=np.arange(400) % 9, rare_there=np.arange(400) % 2)
    b = tables["B"].assign(packer=np.resize(["upx", "themida"], 600), rare_there=np.eye(600)[0])
    schema = federate({"A": a, "B": b})[2].pipeline.schema
    assert set(schema.categories["packer"]) == {"upx", "none", "aspack", "themida"}
    assert "rare_there" in schema.numbers
    assert not schema.blank_flags.size
    assert "only_here" not in schema.numbers
    assert "Left out 'only_here': site 'B' lacks it" in caplog.text


def test_a_label_that_one_site_forgot_to_name_is_not_a_feature(federated, tables):
    plan = fedsom.make_plan([federated[1][0], describe(tables["B"], "B")])
    assert "family" not in plan.pipeline.schema.categories


def test_sites_with_other_columns_or_scales_are_named(federated, tables):
    strange = describe(tables["B"].add_prefix("x_"), "B")
    with pytest.raises(FedsomError, match=r"Site 'A' has only|Site 'B' has only"):
        fedsom.make_plan([federated[1][0], strange])
    scaled = [describe(fedsom.read_table(tables[n], scale=s), n) for n, s in (("A", "none"), ("B", "common"))]
    with pytest.raises(FedsomError, match="differ in their scale"):
        fedsom.make_plan(scaled)


def test_a_large_offset_and_a_few_blanks_do_not_spoil_the_scale():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"far": rng.normal(1e6, 2, 203), "other": rng.normal(size=203)})
    table.loc[:2, "far"] = np.nan
    scaler = fedsom.make_plan([describe(table, "A")]).pipeline.schema.scaler
    assert scaler.centre[0] == pytest.approx(1e6, abs=0.5)
    assert scaler.spread[0] == pytest.approx(2, rel=0.15)


def test_rows_without_a_header_go_by_position_even_past_a_withheld_column():
    digits = load_digits(as_frame=True).data[:300]
    atlas = Atlas(keep_rows=False, noise=False).fit(digits)
    assert len(atlas.state_.pipeline.schema.numbers) < 64
    np.testing.assert_array_equal(atlas.predict(digits.to_numpy()), atlas.predict(digits))


@pytest.mark.parametrize(("options", "name"), [({"encoder": "pca"}, "pca"), ({"image_shape": (8, 8)}, "image")])
def test_an_encoder_is_fitted_to_the_shared_means(options, name):
    X, y = load_digits(return_X_y=True)
    atlas = Atlas(keep_rows=False, noise=False, n_sites=2, **options).fit(X[:1500], y[:1500])
    assert (atlas.state_.pipeline.name, atlas.state_.pipeline.holds_rows) == (name, False)
    assert (atlas.place(X[1500:]).label == y[1500:]).mean() > 0.75


def test_a_table_that_is_too_large_is_summarized_from_a_sample(tmp_path, samples, monkeypatch):
    samples(6000).to_csv(tmp_path / "a.csv", index=False)
    samples(2000, 1, [0]).to_csv(tmp_path / "b.csv", index=False)
    monkeypatch.setattr(scan, "MAX_ROWS", 4000)
    table = fedsom.read_table([tmp_path / "a.csv", tmp_path / "b.csv"], label="family")
    plan = fedsom.make_plan([describe(table, "A")])
    summary = train(plan, table, "A", share_labels=True)
    assert len(summary.counts) < 250
    assert summary.counts.sum() == pytest.approx(8000, rel=0.1)
    assert summary.labels.counts.sum(axis=0)[summary.labels.levels.index("emotet")] == pytest.approx(3500, rel=0.15)


def test_site_shape_bounds_what_a_site_sends(tables, federate):
    assert [len(one.counts) for one in federate(tables, site_options={"site_shape": (4, 5)})[3]] == [20, 20]


def test_a_site_that_is_too_small_is_told_so(federated, tables):
    few = pd.concat([tables["A"][:4]] * 10).drop(columns="sha256")
    with pytest.raises(FedsomError, match="too few distinct rows to share anything"):
        describe(few, "A")
    with pytest.raises(FedsomError, match="fewer than 5 distinct rows"):
        train(federated[2], few, "A")


def test_without_rows_a_tiny_site_is_not_even_named(samples, caplog):
    table = samples(303).assign(lab=["x", "y", "z"] * 100 + ["tiny-lab"] * 3)
    state = Atlas(keep_rows=False, noise=False).fit(table, "family", sites="lab").state_
    assert (state.site_counts.levels, state.n_rows) == (("x", "y", "z"), 300)
    assert b"tiny-lab" not in to_bytes(state)
    assert "3 of 303 rows" in caplog.text


def test_an_absent_site_is_named_and_a_quorum_goes_on_without_it(federated):
    _, _, plan, summaries = federated
    with pytest.raises(FedsomError, match=r"Nothing came from 'B'.*--quorum 1"):
        fedsom.merge_sites(plan, summaries[:1])
    assert fedsom.merge_sites(plan, summaries[:1], quorum=1).state_.n_rows == 400


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"site": "A"}, "Site 'A' reports more than once"),
        ({"site": "C"}, r"summary 2 \(site 'C'\) is from a site that is not in the plan"),
        ({"plan": "0123"}, r"summary 2 \(site 'B'\) was made for plan 0123"),
        ({"protocol": 2}, "version 2 of the protocol"),
    ],
)
def test_a_summary_that_does_not_belong_is_named(federated, change, problem):
    _, _, plan, (a, b) = federated
    with pytest.raises(FedsomError, match=problem):
        fedsom.merge_sites(plan, [a, replace(b, **change)])


def test_one_table_under_two_names_is_refused(federated):
    _, _, plan, (a, _) = federated
    with pytest.raises(FedsomError, match="the same rows under different names"):
        fedsom.merge_sites(plan, [a, replace(a, site="B")])
