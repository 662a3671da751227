"""Paths, neighbours and explanations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll
from sklearn.metrics import roc_auc_score

from fedsom import Atlas, FedsomError, read_table

ROLL = make_swiss_roll(800, noise=0.3, random_state=0)[0]
ROLL[700:] = ROLL[:100]


@pytest.fixture(scope="module")
def roll():
    return Atlas().fit(read_table(ROLL, scale="none"), np.where(ROLL[:, 1] > 10, "top", "bottom"))


def test_a_smooth_path_joins_any_two_rows_in_small_steps(roll):
    ratios = []
    for a, b in np.random.default_rng(0).choice(700, (40, 2), replace=False):
        path = roll.path(f"id:{a}", f"id:{b}")
        ids = [step.id for step in path.steps]
        hops = np.linalg.norm(np.diff(ROLL[ids], axis=0), axis=1)
        assert (ids[0], ids[-1], len(np.unique(ROLL[ids], axis=0))) == (a, b, len(ids))
        np.testing.assert_allclose([step.distance for step in path.steps[1:]], hops, rtol=1e-4)
        ratios.append(hops.max() / np.linalg.norm(ROLL[a] - ROLL[b]))
    assert max(ratios) <= 1 + 1e-6
    assert np.median(ratios) < 0.7


def test_paths_to_the_same_row_to_its_copy_and_to_new_rows(roll):
    assert [step.id for step in roll.path(5, 5).steps] == [5]
    assert [step.id for step in roll.path(5, 705).steps] == [5, 705]
    path = roll.path(ROLL[3] + 0.1, [ROLL[200] + 0.1])
    assert path.direct_distance == pytest.approx(np.linalg.norm(ROLL[3] - ROLL[200]), rel=1e-4)
    with pytest.raises(FedsomError, match="one row"):
        roll.path(ROLL[:2], 5)


def test_a_dispersion_path_is_the_cheapest_over_the_graph():
    rows = np.random.default_rng(0).random((2000, 2))
    atlas = Atlas(shape=(5, 5)).fit(rows)
    graph, nodes = atlas.graph(), [step.node for step in atlas.path("node:0", "node:4,4", "dispersion").steps]
    costs = sparse.csr_array((graph.cost, (graph.source, graph.target)), (25, 25))
    costs = (costs + costs.T).toarray()
    assert costs[nodes[:-1], nodes[1:]].all()
    assert costs[nodes[:-1], nodes[1:]].sum() == pytest.approx(sparse.csgraph.floyd_warshall(costs)[0, 24])


def test_a_label_stands_for_a_member_of_its_fullest_node_and_hops_say_what_shifts(sample_atlas, samples):
    path = sample_atlas.path("label:adware", "label:BANKER")
    assert path.steps[0].node == np.bincount(sample_atlas.nodes_[samples.family == "adware"]).argmax()
    crossing = next(step for step in path.steps if step.label == "banker")
    shifts = {shift.column: shift for shift in crossing.shifts}
    assert shifts["packer"].after == "upx"
    assert shifts["x1"].after - shifts["x1"].before > 3
    assert path.to_frame().id.tolist() == [step.id for step in path.steps]


def test_neighbors_are_exact(roll):
    queries = ROLL[:30] + 0.05
    found, apart = roll.neighbors(queries, k=4), cdist(queries, ROLL[:700])
    assert found.id.tolist() == apart.argsort(axis=1)[:, :4].ravel().tolist()
    np.testing.assert_allclose(found.distance, np.sort(apart, axis=1)[:, :4].ravel(), rtol=1e-3)
    assert roll.neighbors("id:200", k=3).id.tolist() == cdist(ROLL[[200]], ROLL[:700])[0].argsort()[1:4].tolist()
    assert roll.neighbors("id:5", k=1)[["id", "distance", "copies"]].to_numpy().tolist() == [[705, 0, 1]]


def test_neighbors_within_a_radius_or_of_another_label(roll):
    side, node = roll.state_.node_map.lattice.shape[1], roll.nodes_[200]
    for radius in (0, 1, 2.5):
        near = np.hypot(*(np.divmod(roll.nodes_[:700], side) - np.array(divmod(node, side))[:, None])) <= radius
        assert set(roll.neighbors("id:200", k=1000, radius=radius).id) == set(np.flatnonzero(near)) - {200}
    others = np.flatnonzero((ROLL[:700, 1] > 10) != (ROLL[200, 1] > 10))
    assert roll.neighbors("id:200", k=1, other_label=True).id[0] == others[cdist(ROLL[[200]], ROLL[others]).argmin()]


def test_an_explanation_is_in_original_units(sample_atlas, samples):
    explanation, is_miner = sample_atlas.explain("label:miner"), samples.family == "miner"
    best, term = explanation.differences[0], explanation.rule.terms[0]
    assert (best.column, explanation.n_rows, explanation.n_against) == ("x3", is_miner.sum(), (~is_miner).sum())
    assert best.inside == pytest.approx(samples.x3[is_miner].median(), abs=0.05)
    size = next(
        found for found in sample_atlas.explain("label:miner", n_columns=20).differences if found.column == "size"
    )
    assert size.auc == pytest.approx(roc_auc_score(is_miner, samples["size"]), abs=1e-4)
    assert (term.column, term.operator) == ("x3", ">")
    assert ((samples.x3 > term.value) == is_miner).mean() > 0.99
    assert explanation.rule.precision > 0.95


def test_explaining_against_another_and_folding_twins(samples):
    atlas = Atlas().fit(samples.assign(x3_twice=2 * samples.x3), "family")
    found = atlas.explain("label:miner", vs="label:adware").differences[:2]
    assert sorted(sorted([d.column, *d.alike]) for d in found) == [["x0"], ["x3", "x3_twice"]]
    row = atlas.explain(samples[:1].assign(x2=99.0, x3_twice=0.0))
    assert (row.differences[0].column, row.differences[0].inside, row.rule) == ("x2", pytest.approx(99), None)
    with pytest.raises(FedsomError, match="same rows"):
        atlas.explain("label:miner", vs="label:miner")


def test_ids_stay_as_written(tmp_path):
    (tmp_path / "t.csv").write_text("code,x,kind\n007,1,NA\n7,2,b\n0071,4,\nab12,8,b\nab34,9,NA\n")
    atlas = Atlas().fit(tmp_path / "t.csv", y="kind", ids="code")
    ends = [atlas.path(what, what).steps[0] for what in ("id:007", "id:7", "id:AB1", "id:0071")]
    assert [(end.id, end.label) for end in ends] == [("007", "NA"), ("7", "b"), ("ab12", "b"), ("0071", None)]
    assert atlas.path(f"{tmp_path}/t.csv#ab3", "label:b").steps[0].id == "ab34"
    with pytest.raises(FedsomError, match="2 ids start with 'ab'"):
        atlas.neighbors("id:ab")


def test_ids_with_leading_zeros_survive_without_a_header(tmp_path):
    (tmp_path / "t.csv").write_text("007,1.5,a\n012,2.5,b\n450,4,b\n")
    (tmp_path / "new.csv").write_text("100,1.5\n" * 30 + "009,2.5\n")
    placed = Atlas().fit(tmp_path / "t.csv", y="2").place(tmp_path / "new.csv")
    assert placed[["id", "nearest_id"]][-2:].to_numpy().tolist() == [["100", "007"], ["009", "012"]]


def test_results_keep_hostile_text_as_text():
    label = "<img src=x>\x1b[2J"
    atlas = Atlas().fit(pd.DataFrame({"x": [1.0, 2.5, 3.0], "y": [label, "b", "b"]}), "y")
    for result in (atlas, atlas.path(0, 2), atlas.explain(f"label:{label}")):
        assert "<img src=x>\\x1b[2J" in repr(result)
        assert "&lt;img" in result._repr_html_()


@settings(max_examples=200)
@given(
    kind=st.sampled_from(["id:", "label:", "cluster:", "node:", "", "NODE :"]),
    value=st.text("019,-() #/ab²\0é", max_size=30),
)
def test_any_selector_is_answered_or_refused(sample_atlas, kind, value):
    try:
        assert len(sample_atlas.neighbors(kind + value, k=2)) == 2
    except FedsomError as refusal:
        assert len(str(refusal)) < 500  # noqa: PT017


def test_a_path_within_a_label_passes_only_its_rows_and_gives_their_own_values(sample_atlas, samples):
    miners = samples[samples.family == "miner"].set_index("sha256")
    start, end = (f"id:{name}" for name in (miners.x0.idxmin(), miners.x0.idxmax()))
    path = sample_atlas.path(start, end, within="label:miner")
    assert len(path.steps) > 2
    for before, step in zip(path.steps, path.steps[1:], strict=False):
        shift = next(shift for shift in step.shifts if shift.column.startswith("x"))
        assert [shift.before, shift.after] == pytest.approx(miners.loc[[before.id, step.id], shift.column], abs=1e-3)
    assert "typical rows" in str(sample_atlas.path(start, end))
    assert "typical rows" not in str(path)


def test_sites_are_selected_and_shown(samples):
    sites = np.where(samples.x0 > 4, "north", "south")
    atlas = Atlas().fit(samples, "family", sites=sites)
    assert atlas.explain("site:north").n_rows == (sites == "north").sum()
    found = atlas.neighbors("site:south", show="site")
    assert found.site.tolist() == pd.Series(sites, samples.sha256)[found.id].tolist()
    assert atlas.path("site:north", "site:south", show="site").to_frame().site.iloc[[0, -1]].tolist() == [
        "north",
        "south",
    ]
    with pytest.raises(FedsomError, match="no annotation 'path'"):
        atlas.neighbors("site:south", show="path")


def test_a_map_from_sites_explains_a_partners_family_after_own_rows_are_added(samples):
    sites = np.where(samples.family == "miner", "partner", "us")
    atlas = Atlas(keep_rows=False, noise=False).fit(samples, "family", sites=sites).add(samples[sites == "us"])
    for what in ("label:miner", "site:partner"):
        assert atlas.explain(what).differences[0].column == "x3"


@pytest.mark.parametrize("noise", [False, True])
def test_a_map_without_rows_explains_by_the_shares_of_items(noise):
    rng = np.random.default_rng(0)
    families = rng.integers(3, size=3000)
    imports = [[f"api{family}_{at}" for at in rng.choice(12, 6, replace=False)] for family in families]
    frame = pd.DataFrame({"size": rng.normal(size=3000), "imports": imports, "family": families})
    best = Atlas(keep_rows=False, noise=noise).fit(frame, "family").explain("label:1").differences[0]
    assert best.column.startswith("imports has api1_")
    assert (best.inside, best.outside) == pytest.approx((0.5, 0), abs=0.2)
