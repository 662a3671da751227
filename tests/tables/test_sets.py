import json
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import MultiLabelBinarizer

from fedsom import Atlas, FedsomError, inspect_table, load, read_table
from fedsom.base import archive
from fedsom.base.matrices import dense, squared_norms
from fedsom.model.batches import read_all
from fedsom.model.completion import complete
from fedsom.tables import item_counts, scan, set_block
from fedsom.tables.chunk import Chunk
from fedsom.tables.hashing import hash_texts
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.readers.inputs import Input
from fedsom.tables.readers.part import FileChunk, Part
from fedsom.tables.roles import make_schema
from fedsom.tables.set_text import BRACKETS, evident_separator, split_cell
from fedsom.tables.table import Table

FAMILIES = ("Open", "Send", "Crypt")
FORMS = {"python": str, "json": json.dumps, "numpy": lambda items: str(np.array(items))}
FORMS |= {"spaces": " ".join, "bars": "|".join, "commas": ", ".join, "semicolons": ";".join}


def files(n_rows=90, seed=0, families=FAMILIES):
    """Each family has twelve functions of its own, and a file imports about half of them. Its size is noise."""
    rng = np.random.default_rng(seed)
    family = [families[at % len(families)] for at in range(n_rows)]
    imports = [[*(f"{name}{at}" for at in rng.choice(12, rng.integers(4, 9), False)), "Exit"] for name in family]
    return pd.DataFrame({"size": rng.integers(1000, 9000, n_rows), "imports": imports, "family": family})


def schema_of(source, **options):
    found, resolved = scan.infer_roles(read_table(source, **options))
    return make_schema(found.profile, resolved)


def features(schema, source):
    return read_all(schema, read_table(source)).rows


def write(frame, path):
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.assign(imports=frame.imports.map(FORMS[path.stem])).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "name",
    ["t.jsonl", "t.parquet", *(f"{form}.csv" for form in FORMS)],
)
def test_every_way_to_write_a_set_gives_the_same_features(tmp_path, name):
    frame = files()
    path = write(frame, tmp_path / name)
    from_frame = schema_of(frame, label="family")
    from_file = schema_of(path, label="family")
    expected = dense(features(from_frame, frame))
    np.testing.assert_array_equal(dense(features(from_file, path)), expected)
    np.testing.assert_array_equal(dense(features(from_frame, path)), expected)
    np.testing.assert_array_equal(dense(features(from_file, frame)), expected)


def test_distance_is_the_cosine_of_sets_weighted_by_rarity():
    lists = files().imports
    schema = schema_of(lists.to_frame())
    indicators = MultiLabelBinarizer().fit_transform(lists)
    weights = np.sqrt(1 + np.log(91 / (1 + indicators.sum(axis=0))))
    rows = dense(features(schema, lists.to_frame())) / schema.sets["imports"].length
    np.testing.assert_allclose(rows @ rows.T, cosine_similarity(indicators * weights), atol=1e-6)


def test_items_beyond_the_vocabulary_keep_their_cosines(monkeypatch):
    monkeypatch.setattr(set_block, "MAX_NAMED_ITEMS", 10)
    rng = np.random.default_rng(0)
    lists = [[f"s{row // 2}.{at}" for at in rng.choice(400, 200, False)] for row in range(40)]
    frame = pd.DataFrame({"strings": lists})
    schema = schema_of(frame)
    rows = dense(features(schema, frame)) / schema.sets["strings"].length
    assert len(schema.sets["strings"].items) == 10
    np.testing.assert_allclose(rows @ rows.T, cosine_similarity(MultiLabelBinarizer().fit_transform(lists)), atol=0.06)


def test_a_map_of_sets_names_explains_and_survives_saving(tmp_path):
    Atlas(n_clusters=3).fit(files(), y="family").save(tmp_path / "m.fsom")
    atlas = load(tmp_path / "m.fsom")
    new = files(seed=1)
    assert atlas.place(new).label.tolist() == new.family.tolist()
    best = atlas.explain("label:Send").differences[0]
    item = best.column.removeprefix("imports has ")
    assert item.startswith("Send")
    share = np.mean([item in items for items in files().query("family == 'Send'").imports])
    assert (best.inside, best.outside) == (pytest.approx(share), 0)


def test_unseen_items_add_distance_and_bring_a_new_family_together():
    atlas = Atlas().fit(files(300), y="family")
    strangers = files(20, families=("Inject",))
    assert set(atlas.place(strangers).verdict) == {"unfamiliar"}
    batch = read_all(atlas.state_.pipeline.schema, read_table(strangers))
    np.testing.assert_allclose(batch.unseen, 1 - 1 / strangers.imports.map(len), rtol=1e-6)
    atlas.add(strangers)
    assert set(atlas.place(files(20, seed=1, families=("Inject",))).label) == {"Inject"}


def test_an_empty_set_is_as_far_from_all_others_as_an_unrelated_one():
    frame = pd.DataFrame({"tags": [["a", "b"], ["a", "b"], ["c"], [], None]})
    schema = schema_of(frame)
    rows = features(schema, frame)
    np.testing.assert_allclose(squared_norms(rows), schema.sets["tags"].length ** 2, rtol=1e-6)
    assert schema.features[rows[[3]].indices[0]].name == "tags is empty"
    np.testing.assert_array_equal(dense(rows[[3]]), dense(rows[[4]]))


def test_a_few_tags_do_not_outweigh_many_measurements():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x")
    frame["tags"] = [[tag for tag in "ab" if rng.random() < 0.5] for _ in range(400)]
    frame["calls"] = [list(rng.choice(300, 60, False).astype(str)) for _ in range(400)]
    blocks = schema_of(frame).sets
    assert blocks["tags"].length ** 2 == pytest.approx(2, rel=0.02)  # two indicators
    assert blocks["calls"].length ** 2 == pytest.approx(20, rel=0.02)  # all the measurements


def test_columns_are_pooled_and_a_longer_sequence_still_fits():
    frame = files()
    spread = (
        pd.DataFrame([dict(enumerate(items)) for items in frame.imports]).add_prefix("call").assign(family=frame.family)
    )
    spread.insert(0, "call_sha256", [f"{at:064x}" for at in hash_texts([str(row) for row in range(90)])])
    assert "--sets 'call*'" in " ".join(inspect_table(read_table(spread, label="family")).notes)
    schema = schema_of(spread, label="family", sets="call*")
    assert (schema.id, list(schema.sets), schema.categories) == ("call_sha256", ["call*"], {})
    as_lists = schema_of(frame[["imports"]])
    np.testing.assert_array_equal(dense(features(schema, spread)), dense(features(as_lists, frame)))
    longer = pd.DataFrame([[f"Open{at}" for at in range(12)]]).add_prefix("call")
    assert features(schema, longer).nnz == 12


def test_lists_of_whole_numbers_are_sets_even_if_one_new_row_looks_like_a_vector():
    frame = pd.DataFrame({"ports": [[80, 443], [22], [80, 443, 8080], [22, 80]]})
    schema = schema_of(frame)
    assert schema.sets["ports"].items == ("80", "22", "443", "8080")
    np.testing.assert_array_equal(dense(features(schema, frame[:1])), dense(features(schema, frame))[:1])


def test_a_missing_set_is_named():
    with pytest.raises(FedsomError, match=r"lacks columns.*'imports'"):
        features(schema_of(files(), label="family"), files().drop(columns="imports"))


def test_lists_can_be_dropped_or_read_as_one_value():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 6), "tags": [["b", "a"], ["a", "b"], ["c"]] * 2})
    assert not schema_of(frame, drop="tags").sets
    assert schema_of(frame, categorical="tags").categories == {"tags": ("['a', 'b']", "['b', 'a']", "['c']")}


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("""['a, b', "it's", 'c\\\\d']""", ["a, b", "it's", "c\\d"]),
        ('["\\u00e9", "\\ud83d\\ude00", null]', ["\N{LATIN SMALL LETTER E WITH ACUTE}", "\N{GRINNING FACE}"]),
        ("{a,b}", ["a", "b"]),
        ("[80 443]", ["80", "443"]),
        ("[]", []),
        ("set()", []),
        ("a | b", ["a", "b"]),
    ],
)
def test_the_items_of_a_cell(cell, items):
    assert split_cell(cell, BRACKETS) == items


@pytest.mark.parametrize(
    "texts",
    [
        [f"{first} {last}" for first in ("Ann", "Bo", "Cy") for last in ("Li", "Ng", "Wu")],
        [f"{town}, {state}" for town in ("Salem", "Troy") for state in ("OR", "NY", "MA")],
        [f"the sample {verb} a file in the {place}" for verb in ("drops", "reads") for place in ("temp", "home")],
        [f"[{at / 7:.3f}, {at / 3:.3f}]" for at in range(9)],
        [json.dumps({"a": at % 2, "b": at % 3, "c": 1}) for at in range(6)],
    ],
)
def test_names_prose_measurements_and_records_are_no_sets(texts):
    assert evident_separator(texts) is None


def test_item_counts_add_up_within_their_bound(monkeypatch):
    monkeypatch.setattr(item_counts, "MAX_NAMED_ITEMS", 3)
    parts = [[["a", "b"], ["a", "x"]], [["a", "c"], ["b", "c"], ["c", "y"]]]
    chunks = [Chunk((), np.empty((len(part), 0)), sets={"s": ItemSets.of_lists(part)}) for part in parts]
    total = reduce(add, map(Profile.of, chunks))
    assert (total.items["s"].n_rows, total.items["s"].n_items) == (5, 10)
    assert list(total.items["s"].counts.items())[:2] == [("a", 3), ("c", 3)]
    stored = archive.from_bytes(Profile, archive.to_bytes(total), "a profile")
    assert make_schema(stored, ColumnOptions()).sets["s"].items[:2] == ("a", "c")


@pytest.mark.parametrize("name", ["t.jsonl", "bars.csv"])
def test_a_streamed_map_has_seen_the_items_of_rows_outside_its_sample(tmp_path, monkeypatch, name):
    monkeypatch.setattr(scan, "MAX_ROWS", 200)
    frame = files(600)
    frame["imports"] = [[*items, f"own{row}"] for row, items in enumerate(frame.imports)]
    path = write(frame, tmp_path / name)
    atlas = Atlas().fit(read_table(path, label="family"))
    schema = atlas.state_.pipeline.schema
    assert len(schema.sets["imports"].items) < 200
    assert not read_all(schema, read_table(path)).unseen.any()
    assert set(atlas.place(path).verdict) == {"duplicate"}
    assert read_all(schema.for_sharing(), read_table(path)).unseen.any()


def test_forgotten_names_leave_the_schema_and_the_other_features_stay():
    frame = files().assign(packer=["rare"] + ["upx"] * 89)
    frame.loc[0, "imports"].append("Secret")
    schema = schema_of(frame, label="family")
    rows = features(schema, frame)
    forgetful = schema.without_names(np.setdiff1d(rows[[0]].indices, rows[1:].indices))
    assert not any(name in archive.to_bytes(forgetful) for name in (b"Secret", b'"rare"'))
    np.testing.assert_array_equal(dense(features(forgetful, frame[1:])), dense(rows[1:]))


def records(extractor, stated, n_rows=60):
    """As a reader of file records gives them: a size, an entropy and a sketch, and which of them it can state."""
    rng = np.random.default_rng(0)
    numbers = rng.lognormal(size=(n_rows, 2)) * [name in stated for name in ("size", "entropy")]
    hashes = rng.integers(0, 500, 20 * n_rows).astype(np.uint32)[: 20 * n_rows * ("sketch" in stated)]
    sketch = ItemSets.of_hashes(np.arange(len(hashes)) // 20, hashes, n_rows, weight=2.0)
    unstated = {name: np.ones(n_rows, bool) for name in ("size", "entropy", "sketch") if name not in stated}
    return Chunk(("size", "entropy"), numbers, extractors=(extractor,), sets={"sketch": sketch}, unstated=unstated)


@dataclass(frozen=True)
class GivenChunks(Part):
    chunks: tuple
    stamps: tuple = ()

    def read(self, reading):
        return (FileChunk("the records", chunk) for chunk in self.chunks)


def table_of(*chunks):
    return Table(Input("the records", parts=(GivenChunks(chunks),)))


def test_rows_of_two_extractors_are_compared_on_what_both_state():
    full = records("full", {"size", "entropy", "sketch"})
    poor = records("poor", {"size"})
    state = Atlas().fit(table_of(full)).state_
    schema = state.pipeline.schema
    assert not schema.is_named[schema.sets_start : -1].any()
    both = complete(read_all(schema, table_of(poor, full)), state)
    np.testing.assert_array_equal(dense(both.rows[:60]), dense(both.rows[60:]))

    mixed = schema_of(table_of(full, poor))
    assert (mixed.numbers, list(mixed.left_out)) == (("size",), ["entropy", "sketch"])
    assert not schema_of(table_of(poor)).left_out


def test_hashes_of_text_never_change():
    """Stored maps hold features that were made from them."""
    texts = ["a", "VirtualAlloc", "\N{SNOWMAN}"]
    assert hash_texts(texts).tolist() == [hash_texts([text])[0] for text in texts]
    assert hash_texts(texts).tolist() == [0xD03C616BE860C81A, 0x5609B60A256BFC96, 0x8B2DC93F188CBD10]


def test_ragged_rows_and_single_records_are_placed(tmp_path):
    frame = files()
    (tmp_path / "calls.txt").write_text("\n".join(frame.imports.map(",".join)))
    (tmp_path / "even.txt").write_text(2 * (",".join(frame.imports[0]) + "\n"))
    atlas = Atlas().fit(read_table(tmp_path / "calls.txt", sets="*"))
    for name in ("calls.txt", "even.txt"):
        assert set(atlas.place(tmp_path / name).verdict) == {"duplicate"}
    record = {"size": int(frame["size"][1]), "imports": frame.imports[1]}
    assert Atlas().fit(frame, y="family").place(record).nearest_id.tolist() == [1]


def test_a_chunk_whose_lists_have_one_length_is_still_read_as_sets(tmp_path):
    pd.DataFrame({"ports": [[80, 443], [22, 80]]}).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    pd.DataFrame({"ports": [[80], [22, 53, 80]]}).to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    schema = schema_of([tmp_path / "a.jsonl", tmp_path / "b.jsonl"])
    assert (schema.numbers, schema.sets["ports"].items) == ((), ("80", "22", "443", "53"))


@pytest.mark.parametrize("encoder", ["none", "spml"])
def test_sets_pass_through_other_encoders(encoder):
    atlas = Atlas(encoder, n_clusters=3).fit(files(150), y="family")
    new = files(seed=1)
    assert atlas.evaluate(new, "family").n_rows == 90
    assert atlas.place(new).groupby("label", observed=True).cluster.nunique().tolist() == [1, 1, 1]
    shifts = [shift.column for step in atlas.path("label:Open", "label:Send").steps for shift in step.shifts]
    assert any(column.startswith("imports has Send") for column in shifts)


def test_lists_of_ids_or_addresses_are_no_features(samples):
    samples["replies"] = [[f"F{name}"] for name in samples.sha256]
    samples["hosts"] = [[f"10.0.0.{row % 7}", "10.0.1.1"] for row in range(len(samples))]
    samples["tags"] = [[name, "pe"] for name in samples.packer]
    schema = Atlas().fit(samples, "family").state_.pipeline.schema
    assert list(schema.sets) == ["tags"]
    assert {"replies", "hosts"} <= schema.left_out.keys()
