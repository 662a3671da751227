from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, FedsomError, inspect_table, load, read_table
from fedsom.base.matrices import dense
from fedsom.model.batches import read_all
from fedsom.tables.categorical import Categorical
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.roles import make_schema
from fedsom.tables.scan import infer_roles
from fedsom.tables.times import seconds_of

N = 300
RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 400, N), "D")
UNIX = RNG.integers(1_580_000_000, 1_620_000_000, N)


def table(**columns):
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": rng.normal(size=N), "y": rng.normal(size=N), **columns})


def schema_of(source, **options):
    found, resolved = infer_roles(read_table(source, **options))
    return make_schema(found.profile, resolved)


def notes_of(source, **options):
    return " ".join(inspect_table(read_table(source, **options)).notes)


def digests(n_distinct):
    return np.array([RNG.bytes(16).hex() for _ in range(n_distinct)])[np.arange(N) % n_distinct]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("first_seen", UNIX),
        ("7", UNIX),
        ("7", UNIX * 1000),
        ("ts", UNIX + RNG.random(N)),
        ("TimeDateStamp", np.where(RNG.random(N) < 0.2, RNG.integers(0, 2**32, N), UNIX)),
        ("7", DAYS.strftime("%Y%m%d").astype(int)),
        ("7", DAYS.strftime("%Y%m%d120000").astype(int)),
    ],
)
def test_times_are_no_features_unless_asked_for(name, values):
    schema = schema_of(table(**{name: values}))
    assert schema.left_out == {name: "holds times"}
    assert schema.choices == (f"Left out {name!r}: it holds times. To make it a feature: --numeric.",)
    assert name in schema_of(table(**{name: values}), numeric=name).numbers


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("total_bytes", UNIX),
        ("7", RNG.integers(0, 2**32, N)),
        ("7", RNG.integers(19_000_000, 21_000_000, N)),
        ("7", RNG.normal(1.5e9, 1, N)),
        ("run_time", RNG.integers(0, 5000, N)),
        ("n_import", RNG.integers(0, 90, N)),
        ("export", RNG.integers(0, 90, N)),
        ("count_port", RNG.integers(0, 90, N)),
        ("has_ip", RNG.integers(0, 2, N)),
        ("7", RNG.choice(10**6, N, replace=False)),
    ],
)
def test_amounts_that_only_resemble_times_codes_or_ids_stay(name, values):
    assert name in schema_of(table(**{name: values})).numbers


def test_later_rows_are_familiar_in_spite_of_their_time():
    atlas = Atlas().fit(table(seen=UNIX))
    assert set(atlas.place(table(seen=UNIX + 10**8)).verdict) == {"duplicate"}


def test_addresses_are_annotations_and_codes_are_categories(tmp_path):
    flows = table(
        src=RNG.choice(["192.0.2.1", "192.0.2.7", "2001:db8::1"], N),
        mac=RNG.choice(["00:00:5e:00:53:01", "00:00:5e:00:53:02"], N),
        SourcePort=RNG.integers(32768, 61000, N),
        **{"id.resp_p": RNG.choice([443, 53], N, p=[0.8, 0.2]), "Protocol": RNG.choice([6, 17], N, p=[0.8, 0.2])},
    )
    flows.to_csv(tmp_path / "flows.csv", index=False)
    schema = schema_of(tmp_path / "flows.csv")
    assert schema.numbers == ("x", "y")
    assert schema.categories == {"id.resp_p": ("443", "53"), "Protocol": ("6", "17")}
    assert (schema.annotations, schema.details) == (("src", "mac"), ("SourcePort",))
    assert len(schema.choices) == 3
    rows = read_all(schema, read_table(tmp_path / "flows.csv")).rows
    np.testing.assert_array_equal(rows[:, 2], flows["id.resp_p"] == 443)
    overridden = schema_of(flows, numeric="Protocol", categorical="src")
    assert ("Protocol" in overridden.numbers, "src" in overridden.categories) == (True, True)


@pytest.mark.parametrize(
    ("levels", "marks"),
    [
        (["-1", "0", "1"], ("-1",)),
        (["-1", "emotet"], ("-1",)),
        (["0", "1"], ("-1",)),
        (["-1", "1"], ()),
        (["-1", "+1"], ()),
        (["-2", "-1", "0", "1"], ()),
        (["-1", "0.5", "1"], ()),
    ],
)
def test_minus_one_is_unlabelled_where_it_cannot_be_a_class(levels, marks):
    assert unlabelled_marks(levels) == marks


@pytest.mark.parametrize("encoder", ["none", "spml"])
def test_the_rule_for_minus_one_is_stored_and_holds_in_add(tmp_path, encoder):
    frame = table()
    labels = np.where(np.arange(N) % 4, frame.x > 0, -1)
    Atlas(encoder).fit(frame, labels).save(tmp_path / "m.fsom")
    atlas = load(tmp_path / "m.fsom")
    atlas.add(frame + 0.01, np.full(N, -1))
    held = atlas.state_.reference.metadata.labels
    assert sorted(held.levels) == ["0", "1"]
    assert np.count_nonzero(held.codes < 0) == N + N // 4


def test_unlabelled_overrides_the_rule():
    frame = table(label=RNG.choice(["-1", "a", "unknown"], N))
    assert "label -1 as unlabelled" in notes_of(frame, label="label")
    for given, kept in (("unknown", {"-1", "a"}), ("", {"-1", "a", "unknown"})):
        atlas = Atlas().fit(read_table(frame, label="label", unlabelled=given))
        assert set(atlas.state_.label_counts.levels) == kept


@pytest.mark.parametrize("values", [[True, False], [0.5, 1.5], [3, 7], [3, 7, None]])
@pytest.mark.parametrize("as_column", [False, True])
def test_labels_keep_their_type(values, as_column):
    frame = table(label=(values * N)[:N])
    atlas = Atlas().fit(frame, "label") if as_column else Atlas().fit(frame[["x", "y"]], (values * N)[:N])
    placed = atlas.place(frame[:2]).label.tolist()
    assert placed == values[:2]
    assert isinstance(placed[0], bool) == isinstance(values[0], bool)


def test_numbers_that_follow_from_the_label_are_named():
    family = RNG.integers(0, 6, N)
    frame = table(is_malware=(family > 0).astype(int), kind=family // 2, coin=RNG.integers(0, 2, N), family=family)
    assert "follow from the label: 'is_malware', 'kind'." in notes_of(frame, label="family")


def test_a_serial_number_without_a_name_is_the_id():
    serials = np.cumsum(RNG.integers(1, 5, N)) + 10_000 * (1 + np.arange(N) // 150)
    schema = schema_of(np.column_stack([RNG.permutation(serials), RNG.integers(0, 2, (N, 3))]))
    assert (schema.id, schema.numbers) == ("0", ("1", "2", "3"))
    assert "Read '0' as the id" in schema.choices[0]


def test_a_stray_header_is_named(tmp_path):
    lines = table(kind=RNG.choice(["a", "b"], N)).round(3).to_csv(index=False).splitlines()
    (tmp_path / "t.csv").write_text("\n".join([*lines[1:150], lines[0], *lines[150:]]))
    assert "such as 'x', 'y'. If that is a stray header" in notes_of(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "n_distinct", "role"),
    [("imphash", 4, "category"), ("hash", 4, "category"), ("sha256", 140, "id"), ("imphash", 140, "left out")],
)
def test_digests_that_repeat(name, n_distinct, role):
    assert inspect_table(table(**{name: digests(n_distinct)})).columns[-1].role == role


def test_the_id_of_a_person_with_several_rows_is_no_category():
    assert schema_of(table(patient_id=[f"P{at // 2}x" for at in range(N)][::-1])).categories == {}


def test_embeddings_written_as_text_or_with_gaps_become_columns(tmp_path):
    vectors = RNG.normal(size=(N, 3)).round(4)
    lists = [[], *vectors[1:].tolist()]
    pd.DataFrame({"e": lists}).to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table(e=list(map(str, lists))).to_csv(tmp_path / "python.csv", index=False)
    table(e=["", *map(str, vectors[1:])]).to_csv(tmp_path / "numpy.csv", index=False)
    vectors[0] = np.nan
    for name in ("t.jsonl", "python.csv", "numpy.csv"):
        np.testing.assert_array_equal(read_table(tmp_path / name).to_pandas(["e.0", "e.1", "e.2"]), vectors)


@pytest.mark.parametrize("factor", [1e100, 1e-100])
def test_extreme_units_give_the_same_features(factor):
    frame = table(tail=np.exp(RNG.normal(0, 2, N)))
    rows = [dense(read_all(schema_of(source), read_table(source)).rows) for source in (frame, frame * factor)]
    np.testing.assert_allclose(*rows, atol=1e-4)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table() * 1e-300, {}, "too small to scale"),
        (table() * 1e200, {}, "infinite or huge"),
        (table()[:1], {}, "only one row"),
        (pd.DataFrame({"code": [3, 8] * 20, "label": ["a", "b"] * 20}), {"label": "label"}, "gives the label away"),
        (table(note=RNG.choice(["a", "b"], N)), {"time": "note"}, "holds no times"),
    ],
)
def test_nonsense_is_refused(frame, options, message):
    with pytest.raises(FedsomError, match=message):
        Atlas().fit(read_table(frame, **options))


def test_keep_and_unit():
    frame = table(z=RNG.normal(size=N), os=RNG.choice(["xp", "7"], N), host=RNG.integers(0, 9, N), md5=digests(N))
    schema = schema_of(frame, keep=["x", "z", "host"], unit="host")
    assert (schema.numbers, schema.categories, schema.id, schema.annotations) == (("x", "z"), {}, "md5", ("os",))
    assert not schema.choices


def test_ways_to_write_a_time():
    noon = datetime(2020, 1, 31, 12, tzinfo=UTC).timestamp()
    cells = ["2020-01-31 12:00", "2020-01-31T13:00:00+01:00", "31/01/2020 12:00", "Jan 31, 2020 12:00"]
    cells += ["20200131120000", str(int(noon)), str(int(noon) * 1000), str(int(noon) * 10**9)]
    np.testing.assert_array_equal(seconds_of(Categorical.of(cells)), noon)
    np.testing.assert_array_equal(
        seconds_of(Categorical.of(["20200131", "17", "", "soon"])), [noon - 43200, 17, np.nan, np.nan]
    )


def test_the_time_column_is_read_in_one_way_and_blanks_count_as_latest():
    frame = table(day=[None, *DAYS.strftime("%d/%m/%Y")[1:]])
    schema = schema_of(frame, time="day")
    expected = (DAYS - pd.Timestamp(0)).total_seconds().to_numpy(copy=True)
    expected[0] = expected[1:].max()
    np.testing.assert_array_equal(read_all(schema, read_table(frame)).metadata.times, expected)
    ambiguous = read_all(schema, read_table(frame[:1].assign(day="02/03/2020")))
    assert ambiguous.metadata.times[0] == datetime(2020, 3, 2, tzinfo=UTC).timestamp()
    assert read_all(schema, read_table(frame[["x", "y"]])).metadata.times is None


def test_columns_that_differ_in_every_row_are_kept_to_be_shown():
    frame = table(
        md5=digests(N), path=[f"/samples/{at}.exe" for at in range(N)], log=[f"{at}" + "x" * 600 for at in range(N)]
    )
    atlas = Atlas().fit(frame)
    assert atlas.state_.pipeline.schema.details == ("path",)
    held = atlas.state_.reference.metadata.details["path"]
    assert held.take(slice(None)).values().tolist() == frame.path.tolist()
