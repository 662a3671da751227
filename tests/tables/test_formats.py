"""Each format gives the rows that were written, whatever the file is called and however it is packed."""

import bz2
import gzip
import io
import json
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import arff as scipy_arff
from sklearn.datasets import dump_svmlight_file

from fedsom import Atlas, FedsomError, inspect_table, read_table
from fedsom.tables.readers import arff, arrays, json_document, json_lines, libsvm, zeek

ROWS = pd.DataFrame({
    "size": [1200.0, 35.0, np.nan, 4.0, 77000.0, 8.0],
    "ratio": [0.5, -1.25, 2.75, 0.125, 3.5, 1.0],
    "seen": ["2020-01-31", "2020-02-01", "2020-02-29", "2020-03-01", "2021-01-01", "2021-01-02"],
    "family": ["it's", "zbot", "zbot", "a, b", "zbot", "qbot"],
})  # fmt: skip
ARFF = r"""% A remark
@RELATION 'the samples'

@attribute size NUMERIC
@attribute 'ratio' real
@attribute seen date "yyyy-MM-dd"
@attribute family {'it\'s', zbot,"a, b",qbot}
@data
1200,0.5,2020-01-31,'it\'s'
35, -1.25, 2020-02-01, zbot
% another
?,2.75,2020-02-29,zbot

4,0.125,"2020-03-01", "a, b"
77000,3.5,2021-01-01,zbot, {2}
8,1,2021-01-02,qbot
"""
ZEEK_HEADER = "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
ZEEK_HEADER += "#fields\tsize\tratio\tseen\tfamily\n#types\tcount\tdouble\tstring\tenum\n"
ZEEK_LINES = ROWS.to_csv(sep="\t", index=False, header=False, na_rep="-").splitlines(keepends=True)


def saved_by(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def database(**tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)
        return connection.serialize()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def written(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(as_bytes(content))
    return folder / name


def assert_rows(source, expected=ROWS, **options):
    pd.testing.assert_frame_equal(read_table(source, **options).to_pandas(), expected, check_dtype=False)


def notes(source, **options):
    return " ".join(note for chunk in read_table(source, **options).chunks() for note in chunk.notes)


CSV = ROWS.to_csv(index=False)
CONTENTS = {
    "CSV": CSV,
    "JSON Lines": ROWS.to_json(orient="records", lines=True),
    "JSON Lines with comments": "# Exported on Monday\n" + ROWS.to_json(orient="records", lines=True) + "# End\n",
    "pretty JSON array": ROWS.to_json(orient="records", indent=2),
    **{f"pandas {orient}": ROWS.to_json(orient=orient) for orient in ("columns", "index", "split", "records")},
    "pandas table": ROWS.to_json(orient="table", index=False),
    "lists by column": json.dumps(ROWS.to_dict("list")),
    "an answer of a service": json.dumps({"status": "ok", "data": ROWS.to_dict("records")}, indent=1),
    "Parquet": saved_by(ROWS.to_parquet),
    "Feather": saved_by(lambda file: ROWS.to_feather(file, chunksize=2)),
    "workbook": saved_by(lambda file: ROWS.to_excel(file, index=False)),
    "SQLite": database(meta=ROWS),
    "ARFF": ARFF,
    "Zeek": ZEEK_HEADER + "".join(ZEEK_LINES) + "#close\t2024-01-01-01-00-00\n",
    "Zeek from an editor": (ZEEK_HEADER + "\n".join(ZEEK_LINES)).replace("\n", "  \n"),
    "Zeek logs end to end": "".join([ZEEK_HEADER, *ZEEK_LINES[:2], "#close\tx\n", ZEEK_HEADER, *ZEEK_LINES[2:]]),
    "comments above": "# Made on Monday, by us, with care, twice\n#\n" + CSV + "# 6 rows\n",
    "a commented header": "####\n# A feed\n####\n# " + ROWS.to_csv(index=False, quoting=1) + "# END\n",
}
PACKINGS = {
    "plain": lambda content: content,
    "gzip": gzip.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped({"README.md": "# About", "__MACOSX/._x": b"\0\1", "inner/rows": content}),
    "tar of gzip": lambda content: tarred({"./set/LICENSE": "Free", "./set/rows": gzip.compress(content)}),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("form", CONTENTS)
def test_a_format_is_known_by_its_content(tmp_path, form, packing):
    content = PACKINGS[packing](as_bytes(CONTENTS[form]))
    assert_rows(written(tmp_path, "download", content))
    assert_rows(content)


@pytest.mark.parametrize("form", [form for form, content in CONTENTS.items() if isinstance(content, str)])
def test_text_may_come_from_windows_and_blocks_do_not_show(tmp_path, monkeypatch, form):
    for module in (arff, json_document, json_lines, zeek):
        monkeypatch.setattr(module, "_BLOCK", 23)
    assert_rows(written(tmp_path, "rows.log", CONTENTS[form].replace("\n", "\r\n").encode("utf-16")))


@pytest.mark.parametrize("form", CONTENTS)
def test_a_file_that_is_cut_short_is_read_or_refused(tmp_path, form):
    content = as_bytes(CONTENTS[form])
    for end in np.linspace(1, len(content) - 1, 12).astype(int):
        try:
            n_rows = len(read_table(written(tmp_path, "cut", content[:end])))
        except FedsomError as refusal:
            assert "cut" in str(refusal)  # noqa: PT017
        else:
            assert n_rows <= len(ROWS)


def test_parquet_that_is_named_for_its_inner_compression(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet.gzip", compression="gzip")
    assert_rows(tmp_path / "rows.parquet.gzip")


def test_json_keyed_by_hash_keeps_its_keys(tmp_path):
    keyed = ROWS.set_axis([f"{number:032x}" for number in range(10, 16)])
    for orient in ("index", "columns"):
        assert_rows(written(tmp_path, "t.json", keyed.to_json(orient=orient)), keyed.reset_index())


def test_the_array_of_a_json_object_can_be_named(tmp_path):
    path = written(tmp_path, "t.json", json.dumps({"nodes": ROWS.to_dict("records"), "links": [{"from": 1}]}))
    assert_rows(path, member="nodes")


def test_one_json_record_is_one_row(tmp_path):
    record = {"size": 3, "pe": {"sections": 4}}
    for name, text in {"a.json": json.dumps(record, indent=1), "b.jsonl": json.dumps(record)}.items():
        assert read_table(written(tmp_path, name, text)).to_pandas().to_dict("list") == {
            "size": [3],
            "pe.sections": [4],
        }


def test_json_lines_keep_text_and_long_ids_as_written_when_types_change(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK", 400)
    monkeypatch.setattr(json_lines, "_PROBE_CHARACTERS", 50)
    records = [{"id": 2**63 - 20 + n, "seen": "2020-01-31T10:00:00", "size": n} for n in range(40)]
    records[25] |= {"size": 0.5, "late": 1}
    frame = read_table(written(tmp_path, "t.jsonl", "\n".join(map(json.dumps, records)))).to_pandas()
    assert frame.id.tolist() == [str(record["id"]) for record in records]
    assert set(frame.seen) == {"2020-01-31T10:00:00"}
    assert frame["size"].tolist() == [record["size"] for record in records]
    assert frame.late.notna().tolist() == [n == 25 for n in range(40)]


def test_zeek_sets_booleans_and_the_labels_of_iot_23(tmp_path):
    text = "#separator\t\\x09\n#fields\tagent\tlocal\ttunnels   label   detailed-label\n"
    text += "#types\tstring\tbool\tset[string]   string   string\n"
    text += '"a\tT\tx,y   Malicious   C&C\n#b\tF\t(empty)   Benign   -\n'
    table = read_table(written(tmp_path, "conn.log.labeled", text))
    (chunk,) = table.chunks()
    assert table["agent"].tolist() == ['"a', "#b"]
    assert table["local"].tolist() == [1, 0]
    assert chunk.text("detailed-label").values().tolist() == ["C&C", None]
    assert chunk.sets["tunnels"].membership.sum(axis=1).tolist() == [2, 0]


def test_plain_arff_equals_scipy(tmp_path):
    rows = "".join(f"{n / 7},{'?' if n == 3 else n},{'ab'[n % 2]}\n" for n in range(9))
    text = "@relation r\n@attribute x numeric\n@attribute y numeric\n@attribute c {a,b}\n@data\n" + rows
    expected = pd.DataFrame(scipy_arff.loadarff(io.StringIO(text))[0])
    assert_rows(written(tmp_path, "t.arff", text), expected.assign(c=expected.c.str.decode("ascii").tolist()))


def test_sparse_arff_leaves_out_zeros_and_first_values(tmp_path):
    text = "@relation r\n@attribute x numeric\n@attribute on {0,1}\n@attribute class {good,'very bad'}\n@data\n"
    text += "{0 2.5, 2 'very bad'}\n{}\n{0 ?,1 1}\n"
    expected = pd.DataFrame({"x": [2.5, 0, np.nan], "on": [0, 0, 1], "class": ["very bad", "good", "good"]})
    assert_rows(written(tmp_path, "t.arff", text), expected)


def test_libsvm_from_file_to_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm, "_BLOCK", 300)
    labels = np.repeat([1, 2, 3], 30)
    rows = np.repeat(np.eye(3), 4, axis=1)[labels - 1] * np.random.default_rng(0).uniform(1, 2, (90, 12)).round(3)
    dump_svmlight_file(rows, labels, str(tmp_path / "train"), zero_based=False)
    dump_svmlight_file(rows[:5], labels[:5], str(tmp_path / "narrow.txt"), zero_based=False, comment="Only four")
    table = read_table(tmp_path / "train", label="label")
    np.testing.assert_allclose(table.to_pandas([str(index) for index in range(1, 13)]), rows)
    assert inspect_table(table).n_features == 12
    assert Atlas().fit(table).place(tmp_path / "narrow.txt").label.tolist() == [1] * 5


def test_times_of_day_are_not_libsvm(tmp_path):
    assert read_table(written(tmp_path, "t.txt", "1 10:30\n2 11:45\n3 12:00\n"))["1"][0] == "10:30"


def test_the_table_of_a_database_is_chosen_or_named(tmp_path):
    blobs = pd.DataFrame({"md5": [b"\xab\xff", b"\x00\x01"]})
    path = written(tmp_path, "a #1?.db", database(**{'few "': blobs, "meta": ROWS}))
    assert_rows(path)
    assert "most rows, 'meta'" in notes(path)
    assert read_table(path, member='few "')["md5"].tolist() == ["abff", "0001"]
    with pytest.raises(FedsomError, match="no table 'other', only"):
        len(read_table(path, member="other"))


MATRIX = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
CLASSES = np.arange(50) % 3 - 1


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f8").reshape(50, 2, 3)])
def test_unnamed_arrays_are_streamed(tmp_path, monkeypatch, save, stored):
    monkeypatch.setattr(arrays, "CHUNK_CELLS", 20)
    save(tmp_path / "t.npz", stored, CLASSES)
    np.save(tmp_path / "t.npy", stored)
    frame = read_table(tmp_path / "t.npz").to_pandas()
    np.testing.assert_array_equal(frame.iloc[:, :6], MATRIX)
    assert frame.arr_1.astype(int).tolist() == CLASSES.tolist()
    np.testing.assert_array_equal(read_table(tmp_path / "t.npy").to_pandas(), MATRIX)
    assert max(map(len, read_table(tmp_path / "t.npy").chunks())) == 13


def test_of_several_arrays_the_flag_or_the_label_chooses(tmp_path):
    path = tmp_path / "t.npz"
    np.savez(path, X_train=MATRIX, y_train=CLASSES, X_test=MATRIX[:9], y_test=CLASSES[:9], names=[{}] * 9)
    assert len(read_table(path, label="y_train")) == 50
    assert read_table(path, member="X_test").columns == (*"012345", "y_test")
    with pytest.raises(FedsomError, match=r"'X_train', 'X_test'.*--member"):
        len(read_table(path))


@pytest.mark.parametrize("label_type", [np.float32, np.int32])
def test_raw_floats_take_their_width_from_the_flag_or_the_labels_beside_them(tmp_path, label_type):
    path = tmp_path / "X_train.dat"
    MATRIX.tofile(path)
    np.testing.assert_array_equal(read_table(path, width=6).to_pandas(), MATRIX)
    with pytest.raises(FedsomError, match="name the --width"):
        len(read_table(path))
    with pytest.raises(FedsomError, match="no whole number of rows"):
        len(read_table(path, width=7))
    CLASSES.astype(label_type).tofile(tmp_path / "y_train.dat")
    assert read_table(path).columns == (*"012345", "y")
    assert read_table(path)["y"].astype(int).tolist() == CLASSES.tolist()
    assert read_table(path, labels=tmp_path / "y_train.dat")["label"].astype(int).tolist() == CLASSES.tolist()


def test_a_folder_of_parquet_with_partitions(tmp_path):
    ROWS.to_parquet(tmp_path / "set", partition_cols=["family"])
    written(tmp_path, "set/_SUCCESS", "")
    written(tmp_path, "set/.part.crc", b"\0\1")
    written(tmp_path, "set/make.sh", "#!/bin/sh\n")
    frame = read_table(tmp_path / "set").to_pandas().sort_values("seen", ignore_index=True)
    pd.testing.assert_frame_equal(frame, ROWS, check_dtype=False)
    assert "skipped 'make.sh'" in notes(tmp_path / "set")


@pytest.mark.parametrize("pack", [zipped, tarred, None])
def test_the_tables_of_a_folder_or_archive_are_one_table(tmp_path, pack):
    def stored(name, members):
        if pack is not None:
            return written(tmp_path, name, pack(members))
        for member, content in members.items():
            written(tmp_path / name, member, content)
        return tmp_path / name

    members = {"model.txt": "tree\nversion=v2\n", "day-2.csv": ROWS[:2].to_csv(index=False)}
    members |= {"day-10.parquet": saved_by(ROWS[2:].to_parquet)}
    assert_rows(stored("good", members))
    assert "skipped 'model.txt'" in notes(tmp_path / "good")
    mixed = stored("mixed", members | {"other.csv": "a,b\n1,2\n"})
    assert_rows(mixed, member="day-*")
    with pytest.raises(FedsomError, match=r"other\.csv.* differ in the columns .*--member"):
        len(read_table(mixed))
    with pytest.raises(FedsomError, match=r"holds no table with rows, only 'a\.png'"):
        len(read_table(stored("none", {"a.png": b"\x89PNG\r\n"})))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "Git LFS pointer"),
        ("t.csv", "\n<!DOCTYPE html>\n<html><body>Not found</body></html>", "a web page"),
        ("t.pkl.bz2", bz2.compress(pickle.dumps(ROWS)), "Python pickle"),
        ("t.npy", saved_by(lambda file: np.save(file, np.array([{}, {}]))), "pickled"),
        ("t.dat", b"\x89HDF\r\n\x1a\n" + bytes(40), "HDF5"),
        ("t", b"\xd4\xc3\xb2\xa1\x02\x00\x04\x00" + bytes(40), "packet capture"),
        ("t.zip", zipped({"AndroidManifest.xml": b"\3\0", "assets/a.csv": CSV}), "Android package"),
        ("t.json", "[1, 2, 3]", "only objects"),
        ("t.json", '[{"a": 1}, {"a": 2} {"a": 3}]', "not valid JSON"),
        ("t.arff", ARFF.replace("8,1,", "8,"), "Line 16 has 3 cells"),
        ("t.libsvm", "1 1:2\n0 2:x\n", "Line 2 is not a row of LIBSVM"),
        ("t.log", ZEEK_HEADER + "1\t2\n", "does not fit its #fields"),
        ("t.sqlite", CSV * 9, "damaged or misnamed"),
    ],
)
def test_what_is_not_read_is_refused_by_its_name(tmp_path, name, content, message):
    with pytest.raises(FedsomError, match=message) as refusal:
        inspect_table(written(tmp_path, name, content))
    assert str(refusal.value).count(str(tmp_path / name)) == 1
