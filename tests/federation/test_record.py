"""What a site first said holds, and no row is released twice unasked."""

import logging

import numpy as np
import pandas as pd
import pytest

import fedsom
from fedsom import Atlas, FedsomError, describe_site, make_plan, read_table, train_site
from fedsom.base.archive import to_bytes
from fedsom.federation.record import FOLDER_VARIABLE, records_folder

pytestmark = pytest.mark.usefixtures("seeded_noise")
both_rules = pytest.mark.parametrize("noise", [True, False])


@both_rules
def test_the_same_calls_give_the_same_messages(tables, federate, noise):
    first, second = (federate(tables, terms={"noise": noise}) for _ in range(2))
    assert to_bytes([first[0].state_, *first[1:]]) == to_bytes([second[0].state_, *second[1:]])


def test_a_plan_that_differs_only_in_its_map_gets_the_same_summary(tables):
    profile = describe_site(tables["A"], "A")
    plans = make_plan([profile], n_clusters=2), make_plan([profile], n_clusters=3, random_state=1)
    first, second = (train_site(plan, tables["A"], "A") for plan in plans)
    np.testing.assert_array_equal(first.means, second.means)
    assert fedsom.merge_sites(plans[1], [second]).n_clusters_ == 3


@both_rules
@pytest.mark.parametrize("name", ["A", "renamed"])
def test_a_table_that_is_one_row_apart_needs_again_and_the_total_is_told(tables, caplog, noise, name):
    plan = make_plan(like=Atlas(shape=(2, 2)).fit(tables["B"], "family"), public_rows=True)
    describe_site(tables["A"], "A", noise=noise)
    train_site(plan, tables["A"], "A")
    with pytest.raises(FedsomError, match=r"399 of these 399 rows are in an earlier release of site 'A'.*--again"):
        train_site(plan, tables["A"][1:], name)
    with pytest.raises(FedsomError, match="--again"):
        describe_site(tables["A"][1:], name)
    train_site(plan, tables["A"][1:], name, again=True)
    assert f"the 3 releases of these rows have {'epsilon 11.3 and delta 1.4e-06' if noise else 'no g'}" in caplog.text


def test_a_unit_with_new_rows_is_not_new(samples):
    january, february = (samples(300, seed).assign(sha256=[f"p{n}" for n in range(300)]) for seed in (1, 2))
    plan = make_plan([describe_site(january, "A")])
    train_site(plan, january, "A")
    with pytest.raises(FedsomError, match="300 of these 300 rows"):
        train_site(plan, february, "A")


def test_new_rows_are_summarized_and_merged_on_their_own(samples, caplog):
    old, new = samples(600, 1, [0, 1]), samples(400, 2, [3])
    plan = make_plan([describe_site(read_table(old, label="family"), "A")])
    first = train_site(plan, old, "A", share_labels=True)
    with pytest.raises(FedsomError, match=r"600 of these 1,000 rows.*--only-new"):
        train_site(plan, pd.concat([old, new]), "A", share_labels=True)
    with caplog.at_level(logging.INFO, "fedsom"):
        second, repeated = (
            train_site(plan, pd.concat([old, new]), "A", share_labels=True, only_new=True) for _ in "12"
        )
    assert to_bytes(second) == to_bytes(repeated)
    assert "epsilon 7.96" not in caplog.text
    state = fedsom.merge_sites(plan, [first, second]).state_
    assert (state.site_counts.levels, second.labels.levels) == (("A",), ("lokibot",))
    assert state.n_rows == pytest.approx(1000, rel=0.08)
    with pytest.raises(FedsomError, match="reports more than once"):
        fedsom.merge_sites(plan, [first, train_site(plan, old, "A", again=True)])


@both_rules
@pytest.mark.parametrize("name", ["A", "another"])
def test_options_that_are_forgotten_at_the_second_step_still_hold(samples, tmp_path, caplog, noise, name):
    table = samples(2000).assign(consent=np.resize(["yes", "no"], 2000))
    table.to_csv(tmp_path / "a.csv", index=False)
    told = read_table(tmp_path / "a.csv", label="family", where={"consent": "yes"}, drop="entropy")
    describe_site(told, "A", min_count=25, epsilon=4 if noise else None, noise=noise)
    plan = make_plan(like=Atlas(None, (2, 2)).fit(samples(200, 1).assign(consent="yes")), public_rows=True, min_count=1)

    summary = train_site(plan, tmp_path / "a.csv", name)
    assert summary.counts.sum() == pytest.approx(1000, rel=0.1)
    assert (summary.min_count, summary.epsilon) == (25, 4 if noise else None)
    assert summary.counts.min() >= 20
    spreads = pd.Series(summary.means.std(axis=0), [feature.column for feature in plan.pipeline.schema.features])
    assert max(spreads["entropy"], spreads["family"].max()) < 0.1 < spreads["size"]
    assert "The plan asks for 'entropy', 'family'" in caplog.text


def test_a_column_that_was_said_to_be_a_number_stays_one(tables):
    table = tables["A"].assign(line=np.arange(400))
    plan = make_plan([describe_site(read_table(table, numeric="line"), "A", noise=False)])
    assert train_site(plan, table, "A").means[:, plan.pipeline.schema.numbers.index("line")].std() > 0.3


@pytest.mark.parametrize("looser", [{"noise": False}, {"epsilon": 9}, {"min_count": 4}, {"unit": "row"}])
def test_the_second_step_cannot_share_more_than_the_first_said(tables, looser):
    plan = make_plan([describe_site(tables["A"], "A")])
    with pytest.raises(FedsomError, match="that holds"):
        train_site(plan, tables["A"], "A", **looser)
    assert train_site(plan, tables["A"], "A", epsilon=6, min_count=9).epsilon == 6


def test_a_site_without_a_record_uses_noise_whatever_the_plan_was_made_from(federated, tables, caplog):
    assert train_site(federated[2], tables["A"], "A").epsilon == 8
    assert "has no record of this site's profile" in caplog.text


@pytest.mark.parametrize("option", [{"epsilon": 1}, {"noise": False}, {"unit": "x"}])
def test_a_plan_cannot_set_a_sites_terms(federated, option):
    with pytest.raises(FedsomError, match="Each site sets its own"):
        make_plan(federated[1], **option)


def test_sites_on_one_machine_may_have_some_equal_rows_and_ids(samples):
    a, b = (samples(400, seed).assign(sha256=[f"p{n}" for n in range(400)]) for seed in (1, 2))
    describe_site(a, "A")
    assert describe_site(pd.concat([a[:100], b[100:]]), "B").site == "B"


def test_a_refusal_is_repeated_and_spends_nothing(samples, monkeypatch):
    with pytest.raises(FedsomError, match="too small"):
        describe_site(samples(50), "A")
    with monkeypatch.context() as patch, pytest.raises(FedsomError, match="too small"):
        patch.delattr(fedsom.federation.mechanism, "add_noise") or describe_site(samples(50), "A")
    assert describe_site(samples(50), "A", noise=False).epsilon is None


def test_the_record_is_private_and_holds_no_id(tables, tmp_path, monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    describe_site(tables["A"], "A")
    assert records_folder() == tmp_path / "fedsom" / "records"
    assert records_folder().stat().st_mode & 0o077 == 0
    assert not [file for file in records_folder().iterdir() if tables["A"].sha256[0].encode() in file.read_bytes()]


def test_nothing_is_released_without_a_record(tables, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "file" / "records"))
    with pytest.raises(FedsomError, match=FOLDER_VARIABLE):
        describe_site(tables["A"], "A")
