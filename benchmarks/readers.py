"""Each reader beside the usual library for its format, on one made-up table of 1,000,000 rows.

python benchmarks/readers.py DATA write      makes the files, once, in the system's temporary folder
python benchmarks/readers.py DATA binary text json_files memory records
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import header, row, run_parts, side_by_side, whole_process
from scipy.io import arff
from sklearn.datasets import load_svmlight_file

from fedsom import read_table

FOLDER = Path(tempfile.gettempdir()) / "fedsom-readers"
N_ROWS = 1_000_000
N_NUMBERS = 8
N_RECORDS = 20_000
RAW_WIDTH = 64


def write(data):
    """A flow log: an id that differs in each row, eight numbers and a category. Arrays have 64 numbers a row."""
    FOLDER.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    numbers = {f"x{column}": rng.lognormal(3, 2, N_ROWS).round(2) for column in range(N_NUMBERS)}
    ids = pl.Series("uid", rng.integers(10**17, 10**18, N_ROWS)).cast(pl.String)
    frame = pl.DataFrame({"uid": "C" + ids, **numbers, "proto": rng.choice(["tcp", "udp", "icmp"], N_ROWS)})
    frame.write_ipc(FOLDER / "t.feather", compression="lz4", compat_level=pl.CompatLevel.oldest())
    frame.to_pandas().to_parquet(FOLDER / "folder", partition_cols=["proto"], existing_data_behavior="delete_matching")
    frame.to_pandas()[list(numbers)].to_feather(FOLDER / "numbers.feather")
    frame.write_ndjson(FOLDER / "json.log")
    frame.write_json(FOLDER / "array.json")
    frame.to_pandas().to_json(FOLDER / "pandas.json")
    with closing(sqlite3.connect(FOLDER / "t.db")) as database:
        frame.to_pandas().to_sql("flows", database, index=False, if_exists="replace")

    types = ["string", *["double"] * N_NUMBERS, "enum"]
    directives = "\n".join(["#separator \\x09", "\t".join(["#fields", *frame.columns]), "\t".join(["#types", *types])])
    (FOLDER / "conn.log").write_text(f"{directives}\n{frame.write_csv(separator=chr(9), include_header=False)}")
    (FOLDER / "feed.csv").write_text(f"# A feed\n#\n# {frame.write_csv()}# End\n")
    # SciPy reads no strings, so the ARFF file has no id.
    attributes = "".join(f"@attribute {name} numeric\n" for name in numbers) + "@attribute proto {tcp,udp,icmp}\n"
    (FOLDER / "t.arff").write_text(
        f"@relation t\n{attributes}@data\n{frame.drop('uid').write_csv(include_header=False)}"
    )
    cells = [f"{index}:" + pl.col(name).cast(pl.String) for index, name in enumerate(numbers, 1)]
    svm = frame.select(pl.col("proto").str.len_bytes(), *(cell.alias(str(n)) for n, cell in enumerate(cells)))
    svm.write_csv(FOLDER / "t.libsvm", separator=" ", include_header=False)

    matrix = rng.random((N_ROWS, RAW_WIDTH), np.float32)
    np.savez(FOLDER / "t.npz", matrix, rng.integers(2, size=N_ROWS))
    matrix.tofile(FOLDER / "t.dat")

    lines = (data / "ember_samples/ember2018_v2_PERTURBED_179.jsonl").read_text().split("\n")
    lines = [line for line in lines if line]
    (FOLDER / "ember.jsonl").write_text("\n".join(lines[n % len(lines)] for n in range(N_RECORDS)))


def read_sql(path):
    with closing(sqlite3.connect(path)) as database:
        return pd.read_sql("SELECT * FROM flows", database)


def compare(*cases, repeats=3):
    header("format", "library", "library, s", "fedsom, s", "ratio")
    for name, file, library, read in cases:
        path = FOLDER / file
        options = {"width": RAW_WIDTH} if path.suffix == ".dat" else {}
        (theirs, _), (ours, n_rows) = side_by_side(
            lambda: len(read(path)),  # noqa: B023
            lambda: len(read_table(path, **options)),  # noqa: B023
            repeats=repeats,
        )
        assert n_rows == N_ROWS
        row(name, f"`{library}`", theirs, ours, f"{ours / theirs:.2f}")


def binary(data):
    compare(
        ("Feather", "t.feather", "pandas.read_feather", pd.read_feather),
        ("Feather, numbers only", "numbers.feather", "pandas.read_feather", pd.read_feather),
        ("Folder of Parquet", "folder", "pandas.read_parquet", pd.read_parquet),
        ("SQLite", "t.db", "pandas.read_sql", read_sql),
        ("`.npz`", "t.npz", "numpy.load", lambda path: dict(np.load(path))),
        ("Raw float32", "t.dat", "numpy.fromfile", lambda path: np.fromfile(path, np.float32)),
        repeats=7,
    )


def text(data):
    compare(
        ("Zeek", "conn.log", "pandas.read_csv", lambda path: pd.read_csv(path, sep="\t", comment="#", header=None)),
        ("CSV with comments", "feed.csv", "pandas.read_csv", lambda path: pd.read_csv(path, comment="#", header=None)),
        ("ARFF", "t.arff", "scipy.io.arff.loadarff", arff.loadarff),
        ("LIBSVM", "t.libsvm", "sklearn.datasets.load_svmlight_file", lambda path: load_svmlight_file(str(path))),
    )


def json_files(data):
    compare(
        ("JSON Lines", "json.log", "pandas.read_json", lambda path: pd.read_json(path, lines=True, engine="pyarrow")),
        ("JSON array", "array.json", "pandas.read_json", pd.read_json),
        ("pandas' JSON", "pandas.json", "pandas.read_json", pd.read_json),
    )


def memory(data):
    """Of a process that reads the file once."""
    header("file", "size, MB", "peak memory, MB")
    for file in (
        "t.feather",
        "t.db",
        "t.npz",
        "conn.log",
        "t.arff",
        "t.libsvm",
        "json.log",
        "array.json",
        "pandas.json",
    ):
        code = f"from fedsom import read_table; len(read_table({str(FOLDER / file)!r}))"
        _, megabytes = whole_process(sys.executable, "-c", code)
        row(file, (FOLDER / file).stat().st_size >> 20, round(megabytes))


def records(data):
    """EMBER records, in a new process each time, so that starting the workers counts."""
    code = f"from fedsom import read_table; assert len(read_table({str(FOLDER / 'ember.jsonl')!r})) == {N_RECORDS}"
    seconds = np.median([whole_process(sys.executable, "-c", code)[0] for _ in range(3)])
    header("records", "seconds", "records a second")
    row(N_RECORDS, seconds, round(N_RECORDS / seconds))


if __name__ == "__main__":
    run_parts(__doc__, write, binary, text, json_files, memory, records)
