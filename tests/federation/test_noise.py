"""The default: what gets through the noise, and what does not."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import fedsom
from fedsom import Atlas, FedsomError
from fedsom.base.archive import to_bytes
from fedsom.federation import noisy_sample, rules
from fedsom.federation.withholding import without_rows

pytestmark = pytest.mark.usefixtures("seeded_noise")


def schema_of(table, **options):
    return fedsom.make_plan([fedsom.describe_site(fedsom.read_table(table, **options), "A")]).pipeline.schema


def visits(n_people=600, n_visits=6):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.integers(20, 90, n_people), "salary": rng.normal(6e4, 2e4, n_people).round()})
    people["patient_id"] = [f"P{number:05}" for number in range(n_people)]
    return pd.concat([people] * n_visits, ignore_index=True).assign(pulse=rng.normal(70, 9, n_people * n_visits))


def test_the_merged_map_names_and_clusters_new_rows(tables, federate, samples, tmp_path):
    atlas = federate(tables, terms={})[0]
    atlas.save(tmp_path / "map.fsom")
    new = samples(3000, 9)
    placed = fedsom.load(tmp_path / "map.fsom").place(new)
    assert adjusted_rand_score(new.family, placed.cluster) > 0.99
    assert (placed.label == new.family).mean() > 0.99
    assert (placed.verdict == "known").mean() > 0.9
    assert placed.id.tolist() == new.sha256.tolist()
    assert atlas.place(new[:1].assign(strings=40)).verdict[0] == "unfamiliar"
    assert atlas.state_.n_rows == pytest.approx(1000, rel=0.08)
    assert "for each 'sha256', at epsilon 8 and delta 1e-06" in str(atlas.state_.prototypes.provenance)


@pytest.mark.parametrize(("n_sites", "noise"), [(1, True), (4, True), (24, False)])
@pytest.mark.parametrize("by_family", [False, True])
def test_false_alarms_are_about_as_stated(n_sites, noise, by_family):
    """Other sites' means are nearer only where those sites have like rows, and must be allowed for only there."""
    rng = np.random.default_rng(0)
    family = rng.integers(24, size=10_000)
    rows = rng.normal(size=(24, 16))[family] + rng.standard_t(5, size=(10_000, 16)) / 2
    sites = (family if by_family else rng.permutation(family))[:6000] % n_sites
    atlas = Atlas(None, (5, 5), keep_rows=False, noise=noise).fit(rows[:6000], sites=sites)
    assert 0.01 < (atlas.place(rows[6000:]).verdict == "unfamiliar").mean() < 0.035


def test_the_seed_does_not_repeat_the_noise(tables):
    first, second = (Atlas(keep_rows=False, random_state=0).fit(tables["A"]).state_ for _ in range(2))
    assert first.prototypes.counts.sum() != second.prototypes.counts.sum()


def test_nothing_of_one_unit_is_named_however_many_rows_it_has(tables, federate):
    own = tables["A"][:300].assign(sha256="f00d" * 16, packer="secret-packer", family="secret-family", secret_column=1)
    table = pd.concat([own, tables["A"].assign(secret_column=0)], ignore_index=True)
    atlas, profiles, plan, summaries = federate({"A": table, "B": tables["B"]}, terms={})
    assert not [value for value in (atlas.state_, plan, *profiles, *summaries) if b"secret" in to_bytes(value)]
    assert profiles[0].layout == tuple(tables["A"].columns)  # not even a gap shows where the column was
    assert atlas.state_.n_rows == pytest.approx(1001, rel=0.08)


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("options", [{"id": "patient_id"}, {"unit": "patient_id"}, {}])
def test_a_person_counts_once(noise, options):
    table = visits()
    state = Atlas(None, keep_rows=False, noise=noise).fit(fedsom.read_table(table, **options)).state_
    assert state.n_rows == pytest.approx(600, rel=0.1)
    schema = state.pipeline.schema
    assert schema.numbers == ("age", "salary", "pulse")
    means = schema.original(state.prototypes.rows, np.arange(2))
    assert not (np.abs(means[:, None] / table[["age", "salary"]][:600].to_numpy() - 1).max(axis=2) < 1e-4).any()


def test_a_column_that_only_sounds_like_a_unit_is_named_with_the_remedy(tables):
    table = tables["A"].drop(columns="sha256").assign(event_id=np.arange(400) % 7)
    with pytest.raises(FedsomError, match=r"'event_id' count as one unit.*--unit row"):
        fedsom.describe_site(table, "A")
    assert fedsom.describe_site(table, "A", unit="row").profile.n_rows > 300


def test_a_site_is_warned_of_a_likelier_unit(caplog):
    table = visits().assign(visit=lambda rows: [f"v{number}" for number in rows.index])
    fedsom.describe_site(fedsom.read_table(table, id="visit"), "A")
    assert "Several rows share a 'patient_id'" in caplog.text


def test_a_small_table_is_told_of_no_noise(samples):
    with pytest.raises(FedsomError, match=r"too small .* epsilon 8.*--no-noise"):
        Atlas(keep_rows=False).fit(samples(40))


@pytest.mark.parametrize("noise", [True, False])
def test_a_doubtful_header_is_asked_about(tmp_path, noise):
    rows = [f"Person {number},York,asthma,{20 + number % 60}" for number in range(300)]
    (tmp_path / "a.csv").write_text("\n".join(["Alice Example,Smallville,rare-disease,>89", *rows]))
    with pytest.raises(FedsomError, match="--no-header"):
        fedsom.describe_site(tmp_path / "a.csv", "A", noise=noise)
    profile = fedsom.describe_site(fedsom.read_table(tmp_path / "a.csv", header=False), "A", noise=noise)
    assert b"Alice" not in to_bytes(profile)


def test_columns_of_any_size_get_a_fair_scale():
    rng = np.random.default_rng(0)
    columns = {
        "tiny": rng.normal(0, 1e-20, 4000),
        "huge": rng.normal(3e30, 1e30, 4000),
        "far": rng.normal(1e6, 2, 4000),
        "year": rng.integers(2010, 2021, 4000),
        "latitude": rng.normal(-52.1, 0.05, 4000),
        "bytes": np.exp(rng.normal(9, 2, 4000)).round(),
        "flag": rng.binomial(1, 0.4, 4000),
        "gaps": np.where(rng.random(4000) < 0.3, np.nan, rng.uniform(10, 20, 4000)),
        "pages": np.append(rng.integers(3, 6, 3999), 10**6),
    }
    table = pd.DataFrame(columns).assign(constant=0.7)
    schema = schema_of(table)
    scaled = pd.DataFrame(schema.scaler.apply(table[list(schema.numbers)].to_numpy()), columns=schema.numbers)
    assert scaled[list(columns)].std().between(0.5, 3).all(), scaled.std()
    assert scaled.mean().abs().max() < 1
    assert [schema.numbers[flag] for flag in schema.blank_flags] == ["gaps"]


def test_roles_follow_from_noisy_figures(samples, caplog):
    table = samples(4000).assign(
        kind=lambda rows: rows.family.map({"emotet": "bank", "qakbot": "bank", "zeus": "bot", "lokibot": "bot"}),
        seen=np.resize(["2020-01-01", "2020-01-02"], 4000),
        note=[f"note {number}" for number in range(4000)],
        line=np.arange(4000),
        created=1_700_000_000 + 977 * np.arange(4000),
        day=20240101 + np.arange(4000) % 28,
    )
    schema = schema_of(table, label="family")
    assert list(schema.categories) == ["packer"]
    assert not {"created", "day"} & set(schema.numbers)
    assert "A fit would leave out 'line'" in caplog.text


def test_sites_may_differ_in_columns(federate, samples, caplog):
    a = samples(2000, 1).assign(only_here=1 + np.arange(2000) % 9, rare_there=np.arange(2000) % 2)
    schema = federate({"A": a, "B": samples(2000, 2)}, terms={})[2].pipeline.schema
    assert "rare_there" in schema.numbers
    assert "only_here" not in schema.numbers
    assert "Left out 'only_here': site 'B' lacks it" in caplog.text


def records_with_imports(n_rows, seed, families):
    rng = np.random.default_rng(seed)
    for family in rng.choice(families, n_rows).tolist():
        imports = [f"{family}_{number}" for number in rng.choice(8, 5, replace=False)]
        yield {"family": family, "size": int(rng.integers(1, 99)), "imports": [*imports, f"secret{rng.random()}"]}


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("form", ["lists", "text"])
def test_sets_work_across_sites_and_rare_items_are_not_named(tmp_path, noise, form):
    def table(*arguments):
        frame = pd.DataFrame(records_with_imports(*arguments))
        return frame if form == "lists" else frame.assign(imports=frame.imports.str.join("|"))

    own = {"A": table(900, 1, ["elm", "oak"]), "B": table(900, 2, ["oak", "yew"])}
    read = {name: fedsom.read_table(rows, label="family") for name, rows in own.items()}
    profiles = [fedsom.describe_site(rows, name, noise=noise) for name, rows in read.items()]
    plan = fedsom.make_plan(profiles)
    summaries = [fedsom.train_site(plan, rows, name, share_labels=True) for name, rows in read.items()]
    atlas = fedsom.merge_sites(plan, summaries)
    assert len(atlas.state_.pipeline.schema.sets["imports"].items) == 24
    assert "elm_0" in str(profiles[0])
    assert not [value for value in (atlas.state_, *profiles, *summaries) if b"secret" in to_bytes(value)]
    new = table(300, 3, ["elm", "oak", "yew"])
    assert (atlas.place(new).label == new.family).mean() > 0.98


def test_records_give_their_columns_by_name_and_not_in_the_order_of_the_rows(tmp_path):
    records = [{"zeta": 1, "victim.dll": 1, "victim_id": "x"}] + [
        {"alpha": 1 + row % 5, "zeta": 1 + row % 3} for row in range(400)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    profile = fedsom.describe_site(tmp_path / "a.jsonl", "A")
    assert (profile.profile.names, profile.layout) == (("alpha", "zeta"), ())
    assert b"victim" not in to_bytes(profile)


def test_wide_sparse_rows_get_means_only_where_they_have_values():
    rng = np.random.default_rng(0)
    family = rng.integers(3, size=3000)
    columns = np.column_stack([20 * family[:, None] + rng.integers(20, size=(3000, 6)), rng.integers(60, 5000, 3000)])
    rows = sparse.csr_array((np.ones(columns.size), (np.arange(3000).repeat(7), columns.ravel())), (3000, 5000))
    like = Atlas(None, (2, 2)).fit(rows[:50])
    atlas = Atlas(like=like, public_rows=True, keep_rows=False).fit(rows[500:], family[500:])
    assert 60 <= len(np.unique(atlas.state_.prototypes.rows.indices)) < 75
    assert (atlas.place(rows[:500]).label == family[:500]).mean() > 0.98
    assert atlas.state_.prototypes.provenance.unprotected == ("the scaler and encoder",)


@pytest.mark.parametrize("options", [{}, {"image_shape": (8, 8)}])
def test_digits_are_named_and_labels_part_the_means_but_not_the_map(options):
    X, y = load_digits(return_X_y=True)
    table = fedsom.read_table(X[:1500]).with_roles(label=y[:1500])
    plan = fedsom.make_plan([fedsom.describe_site(table, "A", **options)])
    summary = fedsom.train_site(plan, table, "A", share_labels=True)
    atlas = fedsom.merge_sites(plan, [summary])
    assert (atlas.place(X[1500:]).label == y[1500:]).mean() > 0.8
    assert len(np.unique(atlas.state_.prototypes.nodes)) <= len(summary.whole_groups.means) <= len(summary.means)


def test_a_large_table_is_sampled_by_unit_and_its_counts_scaled_up(samples, monkeypatch):
    monkeypatch.setattr(noisy_sample, "MAX_CELLS", 2**14)
    monkeypatch.setattr(rules, "MAX_CELLS", 2**14)
    state = Atlas(keep_rows=False).fit(samples(9000), "family").state_
    assert state.n_rows == pytest.approx(9000, rel=0.1)
    assert state.prototypes.provenance.count_error > 15


def test_a_site_column_is_data_so_a_tiny_site_is_not_named(samples, caplog):
    table = samples(1206).assign(lab=["x", "y", "z"] * 400 + ["tiny-lab"] * 6)
    state = Atlas(keep_rows=False).fit(table, "family", sites="lab").state_
    assert state.site_counts.levels == ("x", "y", "z")
    assert b"tiny-lab" not in to_bytes(state)
    assert "6 of 1,206 rows" in caplog.text


@pytest.mark.parametrize("noise", [True, False])
def test_a_page_without_rows_goes_through_the_same_rule(samples, noise):
    table = samples(906).assign(lab=["x", "y"] * 450 + ["secret-lab"] * 6)
    table.loc[902:, ["packer", "family"]] = "secret-packer", "secret-family"
    table.loc[905, "size"] = 4321.75
    state = Atlas(shape=(5, 5)).fit(table, "family", sites="lab").state_
    shared = without_rows(state, noise=noise, min_count=None if noise else 7)
    assert b"secret" not in to_bytes(shared)
    assert (shared.reference, shared.node_map.lattice.shape, shared.site_counts.levels) == (None, (5, 5), ("x", "y"))
    assert shared.pipeline.schema.original(shared.prototypes.rows, np.arange(5)).max() < 15
    assert shared.prototypes.provenance.epsilon == (8 if noise else None)
    assert (Atlas.of(shared).place(table[:900]).label == table.family[:900]).mean() > 0.98
    with pytest.raises(FedsomError, match="cannot be changed"):
        without_rows(shared, epsilon=1)
    with pytest.raises(FedsomError, match="does not keep 'customer'"):
        without_rows(state, unit="customer")
