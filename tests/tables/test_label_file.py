"""A second file gives each row its own label, or the join says what did not match."""

import hashlib
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from fedsom import Atlas, FedsomError, read_table
from fedsom.integrations.cluster import read_on
from fedsom.tables.readers import lines

N = 60
FAMILIES = [("alder", "birch", "cedar")[n % 3] for n in range(N)]
FEATURES = np.random.default_rng(0).normal(size=(N, 3)).round(3) + 10 * (np.arange(N) % 3)[:, None]
SAMPLES = pd.DataFrame(FEATURES, columns=list("abc")).assign(
    sha256=[hashlib.sha256(bytes([n])).hexdigest() for n in range(N)],
    md5=[hashlib.md5(bytes([n])).hexdigest() for n in range(N)],
)


def labels_of(table):
    return [label for chunk in table.chunks() for label in chunk.text(table.options.label).values()]


def test_joined_by_id_in_any_order_and_letter_case(tmp_path, caplog):
    labels = pd.DataFrame({"Hash": SAMPLES.sha256.str.upper(), "family": FAMILIES, "score": np.arange(N) % 3})
    stranger = pd.DataFrame({"Hash": ["f" * 64], "family": ["dogwood"], "score": [1]})
    pd.concat([labels[2:], stranger]).iloc[::-1].to_csv(tmp_path / "labels.csv", index=False)
    table = read_table(SAMPLES, labels=tmp_path / "labels.csv")
    assert labels_of(table) == labels_of(table) == [None, None, *FAMILIES[2:]]
    assert caplog.text.count(f"2 of 60 rows are not in {tmp_path / 'labels.csv'}, such as '{SAMPLES.sha256[0]}'") == 1
    assert "1 of the 59 ids in" in caplog.text
    assert Atlas().fit(table).state_.pipeline.schema.numbers == ("a", "b", "c")


@pytest.mark.parametrize(
    "line",
    [
        "{md5}\t{family}",
        "{md5}\t{family}\t0",
        "{md5}\t12\tCLASS:backdoor|9,FAM:{family}|7,FILE:os:windows|3,UNK:other|2",
    ],
)
def test_avclass_output(tmp_path, line):
    known = [line.format(md5=md5, family=family) for md5, family in zip(SAMPLES.md5, FAMILIES, strict=True)]
    unknown = [f"{SAMPLES.md5[0]}\tSINGLETON:{SAMPLES.md5[0]}", f"{SAMPLES.md5[1]}\t-\t[]", f"{SAMPLES.md5[2]}\t3\t"]
    (tmp_path / "out.labels").write_text("\n".join(known[3:] + unknown))
    table = read_table(SAMPLES, id="sha256", labels=tmp_path / "out.labels")
    assert labels_of(table) == [None] * 3 + FAMILIES[3:]


def test_hashes_that_never_meet_are_not_joined_by_position():
    labels = pd.DataFrame({"md5": SAMPLES.md5, "family": FAMILIES})
    with pytest.raises(FedsomError, match="No id in the labels is in the table"):
        len(read_table(SAMPLES.drop(columns="md5"), labels=labels))


def test_the_label_file_goes_before_the_tables_label_but_never_replaces_a_feature():
    labels = pd.DataFrame({"md5": SAMPLES.md5[:1], "family": ["new"], "a": [99]})
    table = read_table(SAMPLES.assign(family=FAMILIES), labels=labels, categorical="a")
    assert labels_of(table) == ["new", *FAMILIES[1:]]
    assert float(table["a"][0]) == FEATURES[0, 0]


def test_arrays_with_metadata_are_joined_by_position(tmp_path):
    np.savez_compressed(tmp_path / "set.npz", X=FEATURES, y=np.arange(N) % 2)
    seen = pd.date_range("2020-01-01", periods=N, tz="UTC")
    metadata = pd.DataFrame({"sha": SAMPLES.sha256, "timestamp": seen, "family": FAMILIES})
    metadata.to_csv(tmp_path / "meta.csv", index=False)
    table = read_table(tmp_path / "set.npz", labels=tmp_path / "meta.csv", where="timestamp>2020-01", time="timestamp")
    assert labels_of(table) == FAMILIES[31:]
    assert Atlas().fit(table).assignments().id.tolist() == SAMPLES.sha256[31:].tolist()
    with pytest.raises(FedsomError, match=r"has 59 rows and .*set\.npz has 60"):
        len(read_table(tmp_path / "set.npz", labels=metadata[1:]))


def test_conditions_pick_the_rows_of_one_split_from_metadata_for_all(tmp_path):
    seen = np.where(np.arange(N) % 4 == 0, 1.5e9, 1.6e9)
    with closing(sqlite3.connect(tmp_path / "meta.db")) as database:
        pd.DataFrame({"sha256": SAMPLES.sha256, "kind": FAMILIES, "first_seen": seen}).to_sql("meta", database)
    (tmp_path / "missing.json").write_text(json.dumps([SAMPLES.sha256[5]]))
    in_split = [n for n in range(N) if n % 4 and n != 5]
    np.savez(tmp_path / "test.npz", FEATURES[in_split], np.zeros(len(in_split)))
    where = ["first_seen>=1547279640", f"sha256 not in {tmp_path / 'missing.json'}"]
    table = read_table(tmp_path / "test.npz", labels=tmp_path / "meta.db", label="kind", where=where)
    assert labels_of(table) == [FAMILIES[n] for n in in_split]


def test_labels_without_a_header(tmp_path):
    np.save(tmp_path / "y.npy", np.arange(N) % 3)
    (tmp_path / "y.txt").write_text("\n".join(FAMILIES))
    assert labels_of(read_table(FEATURES, labels=tmp_path / "y.npy")) == [str(n % 3) for n in range(N)]
    assert labels_of(read_table(FEATURES, labels=tmp_path / "y.txt")) == FAMILIES


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.npy"])
def test_a_cluster_reads_one_file_in_parts_and_joins_each(tmp_path, monkeypatch, caplog, name):
    monkeypatch.setattr(lines, "PART_BYTES", 400)
    SAMPLES.to_csv(tmp_path / "t.csv", index=False)
    SAMPLES.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    np.save(tmp_path / "t.npy", FEATURES)
    labels = pd.DataFrame({"sha256": SAMPLES.sha256, "family": FAMILIES})
    table = read_table(tmp_path / name, labels=labels if name == "t.npy" else labels[:0:-1])

    def read(table, part):
        return [(chunk.select(chunk.names[:3]), chunk.text("family").values()) for chunk in table.part_chunks(part)]

    with Client(processes=False, n_workers=1, dashboard_address=None) as client, read_on(client, table) as remote:
        assert len(remote.parts) > 3
        numbers, families = zip(*(pair for pairs in remote.over_parts(read) for pair in pairs), strict=True)
    np.testing.assert_allclose(np.concatenate(numbers), FEATURES)
    assert np.concatenate(families).tolist()[1:] == FAMILIES[1:]
    assert caplog.text.count("1 of 60 rows are not in") == int(name != "t.npy")


def test_a_file_is_not_cut_inside_a_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PART_BYTES", 50)
    frame = pd.DataFrame({"n": np.arange(40.0), "note": ["two\nlines", "one"] * 10 + ["one"] * 20})
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    table = replace(table, input=replace(table.input, split=True))
    assert len(table.parts) > 1
    pd.testing.assert_frame_equal(table.to_pandas(), frame, check_dtype=False)


def test_the_command_line_joins_and_never_overwrites_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "days").mkdir()
    SAMPLES.to_csv("days/monday.csv", index=False)
    pd.DataFrame({"md5": SAMPLES.md5, "family": FAMILIES}).to_csv("labels.csv", index=False)

    def fedsom(words):
        return subprocess.run([sys.executable, "-m", "fedsom", *words.split()], capture_output=True, text=True)

    assert "birch" in fedsom("fit days --labels labels.csv --where a>5 -o m.fsom").stdout
    for output in ("labels.csv", "days/monday.csv"):
        assert "would overwrite" in fedsom(f"place m.fsom days --labels labels.csv -o {output}").stderr
