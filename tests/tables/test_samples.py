"""Files that hold no table, their bytes and their records all become the same rows."""

import json
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, FedsomError, read_table
from fedsom.malware import table_format
from fedsom.malware.pe import extract_file
from fedsom.tables.readers import json_lines


def program(number):
    words = " ".join(f"family{number % 3}word{n}" for n in range(20))
    return b"\x7fELF" + bytes(60) + words.encode() + bytes([0, 200 + number % 3]) * (100 + number)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for number in range(24):
        (folder / f"sample-{number}.csv").write_bytes(program(number))
    return folder


@pytest.fixture(scope="module")
def atlas(folder):
    return Atlas().fit(folder, np.arange(24) % 3)


def test_a_path_its_bytes_and_its_record_are_placed_alike(atlas, folder, tmp_path):
    path = folder / "sample-4.csv"
    record = extract_file(path)
    (tmp_path / "record.json").write_text(json.dumps(record, indent=1))
    expected = atlas.place(path)
    assert expected[["id", "label"]].to_numpy().tolist() == [[record["sha256"], 1]]
    for source in (program(4), [program(4)], record, [record], tmp_path / "record.json"):
        pd.testing.assert_frame_equal(atlas.place(source).drop(columns="path"), expected.drop(columns="path"))
    assert expected.path.tolist() == [str(path)]
    assert atlas.place(program(4)).path.isna().all()


def test_for_a_map_of_records_any_file_is_a_sample_unless_it_is_named_as_a_table(atlas, tmp_path):
    (tmp_path / "dropper.js").write_text("var a,b\n1,2\n")
    (tmp_path / "capture").write_bytes(b"\xd4\xc3\xb2\xa1" + bytes(40))
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    assert len(atlas.place([tmp_path / name for name in ("dropper.js", "capture", "app.zip")])) == 3
    assert len(atlas.place(tmp_path)) == 4
    with pytest.raises(FedsomError, match="an ordinary table"):
        atlas.place(tmp_path / "table.csv")


def test_samples_are_extracted_once(folder, monkeypatch):
    calls = []
    read_files = table_format.read_files
    monkeypatch.setattr(table_format, "read_files", lambda *arguments: calls.append(1) or read_files(*arguments))
    table = read_table(folder)
    assert len(table) == len(table.with_roles(id="sha256")) == 24
    assert len(calls) == 1


def test_an_archive_of_records_is_read_in_order_by_several_processes(atlas, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK", 5000)
    monkeypatch.setattr(json_lines, "thread_count", lambda: 2)
    records = [extract_file(folder / f"sample-{number}.csv") for number in range(24)]
    (tmp_path / "set").mkdir()
    (tmp_path / "set/model.txt").write_text("tree\nversion=v2\n")
    (tmp_path / "set/train.jsonl").write_text("\n".join(map(json.dumps, records)))
    with tarfile.open(tmp_path / "set.tar.bz2", "w:bz2") as archive:
        archive.add(tmp_path / "set", "set")
    for source in (tmp_path / "set.tar.bz2", tmp_path / "set"):
        assert atlas.place(source).id.tolist() == [record["sha256"] for record in records]

    with (tmp_path / "set/train.jsonl").open("a") as file:
        file.write("\n{broken\n")
    with pytest.raises(FedsomError, match="Line 25 is not a JSON object"):
        len(read_table(tmp_path / "set/train.jsonl"))
