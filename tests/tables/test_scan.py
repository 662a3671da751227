import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fedsom import read_table
from fedsom.base import archive
from fedsom.model.batches import read_all
from fedsom.tables import scan
from fedsom.tables.arrow import from_arrow
from fedsom.tables.options import Reading
from fedsom.tables.roles import make_schema


def mixed_table(n_rows, seed):
    """Every kind of column, with ties among levels and items, and columns that are words in only some rows."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "sha256": [rng.bytes(32).hex() for _ in range(n_rows)],
            "offset": rng.normal(1e6, 3, n_rows),
            "centred": np.tile([-0.1, 0.1], n_rows // 2),
            "tail": np.exp(rng.normal(0, 2, n_rows)),
            "count": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(rng.normal(2, 2, n_rows)).round()),
            "dirty": np.where(np.arange(n_rows) < 3, "1(1)", rng.integers(0, 9, n_rows).astype(str)),
            "tied": [f"level{at % 150}" for at in range(n_rows)],
            "many": [f"v{value}" for value in rng.zipf(1.1, n_rows)],
            "port": rng.choice([22, 80, 443], n_rows),
            "calls": ["|".join(f"f{at}" for at in rng.choice(900, rng.integers(1, 9))) for _ in range(n_rows)],
            "label": rng.choice(["a", "b"], n_rows),
        }
    )


def scan_in_files(frame, n_files, folder, **options):
    folder.mkdir()
    paths = [folder / f"{number}.csv" for number in range(n_files)]
    for path, rows in zip(paths, np.array_split(np.arange(len(frame)), n_files), strict=True):
        frame.iloc[rows].to_csv(path, index=False)
    return scan.infer_roles(read_table(paths, **options))


@pytest.mark.parametrize("most_rows", [10**6, 2000])
@pytest.mark.parametrize("seed", range(2))
def test_any_order_and_chunking_gives_the_same_schema_and_sample(tmp_path, monkeypatch, most_rows, seed):
    monkeypatch.setattr(scan, "MAX_ROWS", most_rows)
    frame = mixed_table(6000, seed)
    shuffled = frame.sample(frac=1, random_state=seed)
    results = []
    for number, (rows, n_files) in enumerate([(frame, 1), (shuffled, 7), (frame.sort_values("tail"), 3)]):
        found, options = scan_in_files(rows, n_files, tmp_path / str(number), label="label")
        assert (found.rate < 1) == (most_rows < 6000)
        results.append((archive.to_bytes(make_schema(found.profile, options)), set(found.text("sha256").levels)))
    assert results[0] == results[1] == results[2]


def test_records_in_any_order_give_the_same_columns(tmp_path):
    lines = ['{"n": 1.5, "b": 2}', '{"n": 0.5, "a": 1}', '{"n": 2.5, "a": 3}']
    schemas = []
    for order in (lines, lines[::-1]):
        (tmp_path / "t.jsonl").write_text("\n".join(order))
        found, options = scan.infer_roles(read_table(tmp_path / "t.jsonl"))
        schemas.append(make_schema(found.profile, options))
    assert schemas[0].numbers == schemas[1].numbers == ("n", "a", "b")


def test_the_sample_is_even_and_labels_have_no_part_in_it(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ROWS", 4000)
    frame = pd.DataFrame({"n": np.arange(20_000) // 4, "m": np.arange(20_000) % 4, "label": "a"})
    found, _ = scan_in_files(frame, 2, tmp_path / "a", label="label")
    relabelled, _ = scan_in_files(frame.assign(label=list("bc") * 10_000), 2, tmp_path / "b", label="label")
    kept = found.sample.numbers(("n", "m"))
    np.testing.assert_array_equal(kept, relabelled.sample.numbers(("n", "m")))
    assert 850 < len(kept) <= 1080
    np.testing.assert_allclose(np.histogram(kept[:, 0], 4)[0] / len(kept), 0.25, atol=0.05)
    np.testing.assert_allclose(np.histogram(kept[:, 1], 4)[0] / len(kept), 0.25, atol=0.05)


def test_a_table_of_copies_keeps_each_of_its_few_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ROWS", 4000)
    found, _ = scan_in_files(pd.DataFrame({"a": np.arange(20_000) % 50 / 2, "b": 1}), 3, tmp_path / "a")
    assert found.rate < 0.05
    assert len(np.unique(found.sample.numbers(("a",)))) == 50


def test_only_features_count_towards_streaming(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_CELLS", 50_000)
    frame = pd.DataFrame({"x": np.linspace(0, 1, 3000), "family": [f"f{at % 300}" for at in range(3000)]})
    assert scan_in_files(frame, 2, tmp_path / "a", label="family")[0].rate == 1
    assert scan_in_files(frame, 2, tmp_path / "b", categorical="family")[0].rate < 0.1


def test_many_ids_pass_through_without_becoming_strings():
    ids = [None if at % 1000 == 5 else f"{at * 7919:064x}" for at in range(5000)]
    table = pa.table({"sha256": ids, "x": np.linspace(0, 1, 5000)})
    found, options = scan.infer_roles(read_table(table))
    schema = make_schema(found.profile, options)
    assert "levels" not in vars(found.pieces[0].chunk.texts["sha256"])
    assert (found.profile.levels["sha256"].n_distinct, found.profile.levels["sha256"].n_filled) == (4995, 4995)
    assert read_all(schema, read_table(table)).metadata.ids.take(slice(None)).values().tolist() == ids
    assert from_arrow(table, Reading()).take(np.array([4, 5, 6])).text("sha256").values().tolist() == ids[4:7]
