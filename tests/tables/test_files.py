"""A file as people save it gives the clean file's table, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import os
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fedsom import Atlas, FedsomError, read_table
from fedsom.tables.inspection import inspect_table
from fedsom.tables.readers import delimited, lines

CLEAN = pd.DataFrame({
    "id": ["007", "008", "009", "010", "011"],
    "size": [1200.0, 35.0, np.nan, 4.0, 77000.0],
    "ratio": [0.5, -1.25, 2.75, 0.125, 3.5],
    "kind": ["Café, noir", "dll", "dll", "exe", "exe"],
    "family": ["NA", "zbot", "zbot", "NA", "zbot"],
})  # fmt: skip
TEXT = CLEAN.to_csv(index=False)
LINES = TEXT.splitlines()


def spaced(row):
    return ", ".join(f'"{cell}"' if "," in cell else cell for cell in row)


FORMS = {
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "bars": CLEAN.to_csv(index=False, sep="|"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows-1252": TEXT.encode("cp1252"),
    "decomposed accents": TEXT.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "CR": TEXT.replace("\n", "\r"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "no last line end": TEXT.rstrip(),
    "blank rows": "\n".join(["", *LINES[:3], "", "   ", ",,,,", *LINES[3:], ",,,,", ""]),
    "title": "Samples of March\n\n" + TEXT,
    "padded title": "Samples of March,,,,\n,,,,\n" + TEXT,
    "export details": "Exported,2024-03-01\nBy,me\n" + TEXT,
    "group names": "file,file,content,content,verdict\n" + TEXT,
    "units": "\n".join([LINES[0], ",bytes,per cent,,", *LINES[1:]]),
    "sep line": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "spaces after commas": "\n".join(
        map(spaced, [CLEAN.columns, *CLEAN.astype(object).fillna("").astype(str).to_numpy()])
    ),
    "all quoted": CLEAN.to_csv(index=False, quoting=1),
    "question mark": CLEAN.to_csv(index=False, na_rep="?"),
    "N/A": CLEAN.to_csv(index=False, na_rep="N/A"),
    "thousands": TEXT.replace("1200.0", '"1,200"').replace("77000.0", '"77,000"'),
    "joined end to end": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "dashes for units": "\n".join([LINES[0], ",-,-,,", *LINES[1:]]),
    "totals": TEXT + "Total,78239,5.625,,\n",
}


def written(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def assert_clean(source, **options):
    pd.testing.assert_frame_equal(read_table(source, **options).to_pandas(), CLEAN, check_dtype=False)


@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms(tmp_path, form):
    assert_clean(written(tmp_path, FORMS[form]))


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("inner.csv", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"), [("gz", gzip.compress), ("BZ2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)]
)
def test_compressed(tmp_path, suffix, pack):
    assert_clean(written(tmp_path, pack(TEXT.encode()), f"table.csv.{suffix}"))


def test_other_formats_and_frames(tmp_path):
    CLEAN.set_index(np.array([9, 3, 5, 1, 0])).to_parquet(tmp_path / "t.parquet")
    CLEAN.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["Made in March"]}).to_excel(book, sheet_name="Read me", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2)
    for source in (
        *tmp_path.iterdir(),
        CLEAN,
        CLEAN.astype({"kind": "category"}),
        CLEAN.to_records(index=False),
        pl.from_pandas(CLEAN).lazy(),
    ):
        assert_clean(source)
    assert read_table(tmp_path / "t.xlsx", sheet="Read me", header=True).columns == ("Notes",)


def test_arrays(tmp_path):
    rows, y = np.arange(24.0).reshape(4, 6) % 5, np.array(["a", "b", "a", "b"])
    np.save(tmp_path / "t.npy", rows.reshape(4, 2, 3))
    np.savez(tmp_path / "t.npz", X=rows, y=y, classes=["a", "b"])
    sparse.save_npz(tmp_path / "s.npz", sparse.csc_matrix(rows))
    for name in ("t.npy", "t.npz", "s.npz"):
        assert (read_table(tmp_path / name).to_pandas().iloc[:, :6] == rows).all(axis=None)
    assert read_table(tmp_path / "t.npz", label="y")["y"].tolist() == y.tolist()


def test_nested_fields_and_vectors_become_columns(tmp_path):
    lines = (json.dumps({"pe": {"size": n}, "vector": [n, 0.5], "tags": ["a"] * n}) for n in (1, 2))
    table = read_table(written(tmp_path, "\n\n".join(lines), "t.jsonl"))
    assert table.columns == ("pe.size", "vector.0", "vector.1", "tags")
    assert table["vector.0"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,2,3\n4,5,6\n7,8,9\n", "012", 3),
        ("1,2,a\n4,5,b\n7,8,b\n", "012", 3),
        ("?,?,a\n4,5,b\n7,8,b\n", "012", 3),
        ("oops,2,3\n4,5,6\n7,8,9\n", "012", 3),
        ("1,,,,,\n4,5,6,1,1,1\n7,8,9,1,1,1\n", "012345", 3),
        (",,,,,7\n4,5,6,1,1,1\n7,8,9,1,1,1\n", "012345", 3),
        ("a,b\na,c\nd,b\n", "01", 3),
        ("oops,a\n1,a\n2,a\n3,b\n", "01", 4),
        ("5\n6\n7\n", "0", 3),
        ("1.5 2  3\n4.5 5  6\n", "012", 2),
        ("1,5;2,5\n3,5;4,5\n", "01", 2),
        ("x,y\na,c\nd,c\n", "xy", 2),
        ("x\n6\n7\n", "x", 2),
        ("x,y\n1,2\n", "xy", 1),
        ("x,y\noops,2\n3,4\n5,6\n", "xy", 3),
        ("id,x,y\nf1,bad,worse\nf2,3,4\nf3,5,6\n", ["id", "x", "y"], 3),
        ("0,1,2\n4,5,6\n7,8,9\n", "012", 2),
        ("n,2019,2020,2021\na,5,6,1\nb,8,9,4\n", ["n", "2019", "2020", "2021"], 2),
        ("x,y\nr1,1,2\nr2,3,4\n", ["Unnamed: 0", "x", "y"], 2),
        ("x,y\n1,2,\n3,4,\n", ["x", "y", "Unnamed: 2"], 2),
        ("sample_id,family,5,8,18,32\n10,0,1,1,0,0\n11,1,1,0,0,1\n", ["sample_id", "family", "5", "8", "18", "32"], 2),
        ("id,5,8,18\n10,1,1,0\n11,1,0,0\n", ["id", "5", "8", "18"], 2),
        ("oops,5,8,18\n10,1,1,0\n11,1,0,0\n", "0123", 3),
        (f"{'a' * 32},rare\n{'b' * 32},common\n{'c' * 32},common\n", "01", 3),
        ("# x y\n1.5 2\n3.5 4\n", "xy", 2),
        ("# x,y\n1.5 2\n3.5 4\n", "xy", 2),
        ("# Made by hand\n1.5 2\n3.5 4\n", "01", 2),
        ("# of files,y\n1,2\n3,4\n", ["# of files", "y"], 2),
        ("#,y\n1,2\n3,4\n", "#y", 2),
        ("# Colours\nx,y\n#ff0000,2\n#00ff00,4\n", "xy", 2),
        (".bss:,.BSS:\n1,2\n", [".bss:", ".BSS:"], 1),
    ],
)
def test_a_missing_header_never_costs_a_row(tmp_path, text, names, n_rows):
    table = read_table(written(tmp_path, text))
    assert (table.columns, len(table)) == (tuple(names), n_rows)


PEOPLE = "Ann Lee,York,asthma,27\nBob Roy,York,asthma,63\nCy Low,Bath,gout,78\nDi Fox,Bath,gout,50\n"


@pytest.mark.parametrize(
    ("first_row", "n_rows", "is_doubtful"),
    [
        ("Eve Rare,Hull,rare-x,>89", 5, True),
        ("Eve Rare,Hull,rare-x,refused", 4, True),
        ("Eve Rare,York,asthma,refused", 5, False),
        ("Eve Rare,Hull,rare-x,89", 5, False),
        ("name,town,illness,age", 4, False),
    ],
)
def test_a_doubtful_header_is_known_as_doubtful(tmp_path, first_row, n_rows, is_doubtful):
    path = written(tmp_path, f"{first_row}\n{PEOPLE}")
    table = read_table(path)
    assert len(table) == n_rows
    assert ("--no-header" in (table.header_doubt or "")) == is_doubtful
    assert read_table(path, header=False).header_doubt is None


def test_a_stray_quote_between_tabs_is_text(tmp_path):
    agents = ["aa", '"probe', "bb", 'disk 5"', '"x" y', "cc"]
    text = "agent\tsize\n" + "".join(f"{agent}\t{size}\n" for size, agent in enumerate(agents)) + '"quoted"\t6\n'
    assert read_table(written(tmp_path, text, "t.tsv"))["agent"].tolist() == [*agents, "quoted"]
    assert read_table(written(tmp_path, 'n\tnote\n1\t"two\nlines"\n2\tx\n'))["note"].tolist() == ["two\nlines", "x"]


@pytest.mark.parametrize(("header", "options"), [("", {"id": 0, "sets": "*"}), ("id,calls\n", {"sets": "calls"})])
def test_rows_of_any_length_are_a_set(tmp_path, header, options):
    path = written(tmp_path, f"{header}s1,Open,Read,Read\ns2,Exit\ns3\ns4,Open,Send,Exit,Read\n")
    (chunk,) = read_table(path, **options).chunks()
    (calls,) = chunk.sets.values()
    assert chunk.text(chunk.names[0]).values().tolist() == ["s1", "s2", "s3", "s4"]
    assert calls.membership.sum(axis=1).tolist() == [2, 1, 0, 4]
    with pytest.raises(FedsomError, match="--sets"):
        len(read_table(path))


def test_a_remark_below_the_rows_does_not_make_them_ragged(tmp_path):
    path = written(tmp_path, "id,calls\ns1,Open;Read\ns2,Exit\n# Two rows\n")
    assert read_table(path, sets="calls")["calls"].tolist() == ["Open;Read", "Exit"]


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_the_separator_of_very_long_lines(tmp_path, mark):
    cell = "1.5" if mark == "," else "1,5"
    (chunk,) = read_table(written(tmp_path, (mark.join([cell] * 21_000) + "\n") * 2)).chunks()
    np.testing.assert_array_equal(chunk.numbers, np.full((2, 21_000), 1.5))


@pytest.mark.parametrize("form", ["tabs", "semicolons and decimal commas", "blank rows", "thousands", "totals"])
def test_very_wide_rows_are_read_like_others(tmp_path, monkeypatch, form):
    monkeypatch.setattr(delimited, "_MAX_ARROW_COLUMNS", 2)
    assert_clean(written(tmp_path, FORMS[form]))


@pytest.mark.parametrize(("name", "line"), [("t.csv", "{0},{0}\n"), ("t.jsonl", '{{"a": "{0}"}}\n')])
def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch, name, line):
    monkeypatch.setattr(lines, "LONGEST_LINE", 300)
    monkeypatch.setattr(delimited, "_BLOCK", 250)
    monkeypatch.setattr("fedsom.tables.readers.json_lines._BLOCK", 250)
    long = "x" * (160 if name == "t.csv" else 320)
    with pytest.raises(FedsomError, match="too long: the limit is 300 characters"):
        len(read_table(written(tmp_path, line.format("x") * 3 + line.format(long), name)))


def test_too_many_columns_are_refused(tmp_path):
    with pytest.raises(FedsomError, match="1,048,577, and the limit is 1,048,576"):
        len(read_table(written(tmp_path, "1," * 2**20 + "1\n")))


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    path = written(tmp_path, "x,y\n1,2\n3,4\n5,7\n")
    table = read_table(path)
    assert len(table) == 3
    path.write_text("x,y\n1,2\n3,4\n5,8\n")
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 1))
    with pytest.raises(FedsomError, match=r"table\.csv changed while it was in use"):
        Atlas().fit(table)
    assert len(read_table(path)) == 3


def test_flags_override_the_header(tmp_path):
    assert len(read_table(written(tmp_path, "0,1,2\n4,5,6\n"), header=False)) == 2
    assert len(read_table(written(tmp_path, "x,y\n4,5\n"), header=False)) == 2
    assert read_table(written(tmp_path, "7,3\n4,5\n"), header=True).columns == ("7", "3")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a;b\n1.234;5\n7;8\n", r"column 'a', '1\.234'.*--decimal"),
        ("t.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n9,9,9\n", "Line 3 has 2 cells where the table has 3"),
        ("t.csv", "a,b,c\n1,2,3\n4,5,6\n6,7,8\n9,9,9,9\n", "Line 5 has 4 cells"),
        ("t.csv", 'a,b\n1,x\n1,x\n1,x\n2,"y\n3,z\n4,z\n', "Line 5 has a quote"),
        ("t.csv", "1,2,3\n4,5,6,7\n4,5,6,7\n4,5,6,7\n", "Line 1 has 3 cells"),
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv.gz", gzip.compress(TEXT.encode())[:-12], "damaged"),
        ("t.jsonl", '{"a": 1}\n[1]\n', "Line 2 is not a JSON object"),
        *((f"t.{suffix}", TEXT, "damaged or misnamed") for suffix in ("parquet", "xlsx", "npy", "npz")),
        ("t.fsom", TEXT, "is a map"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    with pytest.raises(FedsomError, match=message) as refusal:
        inspect_table(read_table(written(tmp_path, content, name)))
    assert name in str(refusal.value)


def test_the_decimal_flag_settles_doubt(tmp_path):
    path = written(tmp_path, "a;b\n1.234;5\n7;8\n")
    assert [read_table(path, decimal=mark)["a"][0] for mark in ".,"] == [1.234, 1234]


def test_blocks_do_not_show(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 200)
    frame = pd.DataFrame({"n": [*range(99), 2.5], "note": ['two\nlines, "quoted"', "one"] * 50})
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    assert len(list(table.chunks())) > 2
    pd.testing.assert_frame_equal(table.to_pandas(), frame, check_dtype=False)


def test_several_files(tmp_path):
    first, second, third = (tmp_path / name for name in ("a.csv", "b.parquet", "c.csv"))
    CLEAN[:2].to_csv(first, index=False)
    CLEAN[2:].iloc[:, ::-1].rename(columns=str.upper).to_parquet(second)
    CLEAN.drop(columns="ratio").to_csv(third, index=False)
    assert_clean([first, second])
    with pytest.raises(FedsomError, match=r"c\.csv and .*a\.csv differ in the columns 'ratio'"):
        len(read_table([first, third]))


def test_files_may_differ_in_what_is_left_out_and_one_may_be_empty(tmp_path):
    paths = [
        written(tmp_path, "", "a.csv"),
        tmp_path / "b.csv",
        tmp_path / "c.csv",
        written(tmp_path, LINES[0], "d.csv"),
    ]
    CLEAN[:2].to_csv(paths[1], index=False)
    CLEAN[2:].assign(src_ip="x", src_port=1).to_csv(paths[2], index=False)
    for options in ({"drop": "src_*"}, {"keep": ["size", "ratio"]}):
        found = inspect_table(read_table(paths, **options))
        assert found.n_rows == 5
        assert f"{paths[0]} is empty, so it adds no rows." in found.notes


def test_where(tmp_path):
    path = written(tmp_path, TEXT)
    assert read_table(path, where={"KIND": ["dll", "exe"], "family": "zbot"})["id"].tolist() == ["008", "009", "011"]
    assert read_table(path, where={"size": 35})["id"].tolist() == ["008"]
    with pytest.raises(FedsomError, match="no rows where kind=sys"):
        inspect_table(read_table(path, where={"kind": "sys"}))


@settings(max_examples=300)
@given(text=st.text(',,,;\t"  \n\n\n0112.-ae\r\0é', max_size=60), suffix=st.sampled_from(["csv", "csv", "jsonl"]))
def test_any_text_is_read_or_refused(tmp_path_factory, text, suffix):
    try:
        found = inspect_table(read_table(written(tmp_path_factory.getbasetemp(), text, f"any.{suffix}")))
    except FedsomError as refusal:
        assert "any." in str(refusal)  # noqa: PT017
        assert "damaged" not in str(refusal)  # noqa: PT017
    else:
        assert 0 < found.n_rows <= len(text.splitlines())
