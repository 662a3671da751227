"""Rows are planted at a site, and then looked for in everything that the count rule lets leave it."""

import io
import json
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fedsom
from fedsom import Atlas, FedsomError
from fedsom.base.archive import to_bytes
from fedsom.base.matrices import dense
from fedsom.tables.profile import PLAIN

NUMBERS = {"size": 4321.75, "entropy": -987.125, "imports": 55555.5, "sections": 31.375, "strings": 246.625}
WORDS = {"sha256": "f00d" * 16, "packer": "secret-packer", "family": "secret-family"}

describe = partial(fedsom.describe_site, noise=False, again=True)
train = partial(fedsom.train_site, noise=False, again=True)


def planted(table, copies):
    row = pd.DataFrame([NUMBERS | WORDS | {"overlays": 7919, "secret_column": 1}] * copies)
    row.loc[1:, "sha256"] = [f"{number:064x}" for number in range(1, copies)]  # copies need not share an id
    return pd.concat([table.assign(secret_column=0), row], ignore_index=True)


def arrays_in(value):
    with zipfile.ZipFile(io.BytesIO(to_bytes(value))) as archive:
        return [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]


def originals(state, rows):
    schema = state.pipeline.schema
    return pd.DataFrame(schema.original(rows, np.arange(len(schema.numbers))), columns=schema.numbers)


def assert_no_trace(atlas, *messages):
    for value in (atlas.state_, *messages):
        assert not [word for word in (*WORDS.values(), "secret_column") if word.encode() in to_bytes(value)]
        cells = np.concatenate([array.ravel().astype(float) for array in arrays_in(value)])
        assert not np.isclose(cells[:, None], [*NUMBERS.values(), 7919], rtol=1e-5).any()
    # Nor does it pull any mean, node or scale towards itself: all other cells are within 12 of zero.
    state = atlas.state_
    for rows in (state.prototypes.rows, state.node_map.weights):
        assert originals(state, rows).abs().to_numpy().max() < 15
    assert state.pipeline.schema.scaler.spread.max() < 6


@pytest.mark.parametrize("copies", [1, 20])
def test_a_planted_row_is_in_no_message_and_not_in_the_atlas(tables, federate, copies):
    atlas, profiles, plan, summaries = federate({"A": planted(tables["A"], copies), "B": tables["B"]})
    assert_no_trace(atlas, plan, *profiles, *summaries)
    assert atlas.state_.n_rows == 1000 + copies
    assert np.abs(profiles[0].profile.numbers.means).max() < 6


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("n_sites", [None, 3])
def test_fit_without_rows_obeys_the_same_rule(tables, copies, n_sites):
    table = planted(tables["A"], copies)
    assert_no_trace(Atlas(shape=(5, 5), keep_rows=False, noise=False, n_sites=n_sites).fit(table, "family"))


def test_the_search_would_find_the_row_without_the_rule(tables):
    atlas = Atlas(shape=(5, 5), keep_rows=False, noise=False, min_count=1).fit(planted(tables["A"], 1), "family")
    assert all(word.encode() in to_bytes(atlas.state_) for word in ("secret-packer", "secret-family", "secret_column"))
    assert originals(atlas.state_, atlas.state_.prototypes.rows)["size"].max() > 1000


def test_no_mean_is_a_row_even_one_that_is_repeated(tables):
    table = pd.concat([tables["A"], *[tables["A"][:1]] * 500]).drop(columns="sha256")
    atlas = Atlas(shape=(5, 5), keep_rows=False, noise=False).fit(table, "family")
    means = originals(atlas.state_, atlas.state_.prototypes.rows)[list(NUMBERS)].to_numpy()
    assert np.linalg.norm(means[:, None] - tables["A"][list(NUMBERS)].to_numpy(), axis=2).min() > 0.05


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_that_is_set_in_one_row_does_not_lead_to_that_row(form):
    """Its line of X^T X would be the row. Here every figure for the column is zero, whichever row sets it."""
    rows = np.random.default_rng(0).poisson(0.2, (300, 150)).astype(float)
    rows[:, 9] = np.eye(300)[123]
    profile = describe(form(rows), "A")
    plan = fedsom.make_plan([profile], shape=(4, 4))
    summary = train(plan, form(rows), "A")
    pipeline = fedsom.merge_sites(plan, [summary]).state_.pipeline
    numbers = profile.profile.numbers
    assert not np.any([*numbers.counts[:, 9], *numbers.means[:, 9], *numbers.squares[:, 9]])
    assert not dense(summary.means)[:, 9].any()
    assert np.abs(pipeline.encoder.components[:30, 9]).max() < 1e-9


def test_totals_minus_shared_parts_do_not_give_back_what_was_withheld():
    """One family sets a column, and so does one row of the other, which also has its own level and label."""
    guesses, truths = [], np.linspace(4, 16, 12)
    for seed, truth in enumerate(truths):
        rng = np.random.default_rng(seed)
        family = np.repeat(["a", "b"], [40, 262])
        table = pd.DataFrame({"x": rng.normal(50 * (family == "a")), "y": rng.normal(size=302), "family": family})
        table = table.assign(value=np.where(family == "a", rng.uniform(4, 16, 302), 0), kind=family)
        without = table.copy()
        table.loc[301, ["value", "kind", "family"]] = truth, "odd", "odd"
        read, other = (fedsom.read_table(t, label="family", scale="none", categorical="kind") for t in (table, without))
        profile = describe(read, "A")
        plan = fedsom.make_plan([profile], shape=(3, 3))
        summary = train(plan, read, "A", share_labels=True)

        numbers = profile.profile.select(("value",)).numbers
        at = plan.pipeline.schema.numbers.index("value")
        guesses.append(numbers.non_zero[0] * numbers.means[PLAIN, 0] - summary.counts @ summary.means[:, at])
        assert not summary.means[summary.means[:, 0] < 10, at].any()
        # The counts are just what they would be had the row been an ordinary one.
        plain = describe(other, "A").profile
        assert profile.profile.levels == plain.levels
        np.testing.assert_array_equal(profile.profile.numbers.counts, plain.numbers.counts)
        assert dict(zip(summary.labels.levels, summary.labels.counts.sum(axis=0).round(), strict=True))["b"] % 5 == 0
    assert np.abs(guesses - truths).mean() > np.abs(truths.mean() - truths).mean()


def test_a_name_that_is_made_from_data_needs_min_count_rows(tmp_path):
    records = [{"size": n, "ratio": n % 7 / 7, "common.dll": 1 + n % 2} for n in range(0, 90, 3)]
    records += [records[0] | {"victim-corp.dll": 1, "zero.dll": 0}] * 20
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    profile = describe(tmp_path / "a.jsonl", "A")
    assert profile.profile.names == ("size", "ratio", "common.dll")
    assert b"victim" not in to_bytes(profile)


def test_the_sites_own_settings_win_over_the_plans(tables, caplog, forget):
    """This plan asks for groups of one, and uses as features what the site drops, its label and its ids."""
    table = tables["A"]
    greedy = fedsom.read_table(table, categorical=["sha256", "family"])
    plan = fedsom.make_plan([describe(greedy, "A", min_count=1)], min_count=1, encoder=None)
    forget()  # the profile was someone else's, so it does not speak for this site
    summary = train(plan, fedsom.read_table(table, label="family", drop="entropy"), "A", min_count=12)
    assert summary.counts.min() >= 12
    assert summary.labels is None
    varying = np.ptp(summary.means, axis=0) > 1e-6
    told = {feature.column for feature, varies in zip(plan.pipeline.schema.features, varying, strict=True) if varies}
    assert told == {"size", "imports", "sections", "strings", "overlays", "packer"}
    assert "The plan asks for 'entropy'" in caplog.text


def test_a_column_that_a_site_did_not_describe_stays_out_of_its_summary(tables):
    """The site's rare column hides from the coordinator that another was dropped, and the site forgets its --drop."""
    a, b = tables["A"].assign(rare=np.eye(400)[0]), tables["B"]
    profiles = describe(fedsom.read_table(a, drop="size"), "A"), describe(b, "B")
    plan = fedsom.make_plan(profiles)
    at = plan.pipeline.schema.numbers.index("size")
    for table in (a, a.drop(columns="size")):
        assert np.ptp(train(plan, table, "A").means[:, at]) == 0


def test_a_plan_can_make_a_site_more_careful(tables, federate):
    assert min(summary.counts.min() for summary in federate(tables, min_count=20)[3]) >= 20


@pytest.mark.parametrize("encoder", ["umap", "neural", "spml"])
def test_an_encoder_that_is_fitted_to_rows_is_refused(tables, federated, encoder):
    with pytest.raises(FedsomError, match="--public-rows"):
        Atlas(encoder, keep_rows=False, noise=False).fit(tables["A"], "family")
    with pytest.raises(FedsomError, match="--public-rows"):
        fedsom.make_plan(federated[1], encoder=encoder)


def test_another_maps_space_is_used_only_if_it_reveals_no_rows_or_they_are_public(tables, federated):
    with_rows = Atlas("pca", shape=(3, 3)).fit(tables["A"], "family")
    for make in (fedsom.make_plan, lambda **options: Atlas(keep_rows=False, noise=False, **options).fit(tables["B"])):
        with pytest.raises(FedsomError, match="--public-rows"):
            make(like=with_rows)
        make(like=with_rows, public_rows=True)
        make(like=federated[0])


@pytest.mark.parametrize("strategy", ["published", "exact"])
def test_a_strategy_whose_nodes_can_be_rows_is_refused_without_rows(tables, strategy):
    options = {
        "shape": (3, 3),
        "keep_rows": False,
        "noise": False,
        "n_sites": 2,
        "site_options": {"strategy": strategy},
    }
    with pytest.raises(FedsomError, match="a node can be a single row"):
        Atlas(**options).fit(tables["A"])
    assert Atlas(**options, public_rows=True).fit(tables["A"]).state_.reference is None
