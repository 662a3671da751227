"""Large tables, from file to saved atlas, as whole processes."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from common import FEDSOM, header, row, run_parts, whole_process


def write_families(path, n_rows, width=64):
    """A Parquet file of 40 Gaussian families of unequal size."""
    rng = np.random.default_rng(0)
    centres, shares = 2 * rng.standard_normal((width, 40), np.float32), rng.dirichlet(np.ones(40))
    schema = pa.schema({f"x{at}": pa.float32() for at in range(width)} | {"family": pa.int64()})
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, n_rows, 500_000):
            family = rng.choice(40, min(500_000, n_rows - start), p=shares)
            columns = centres[:, family] + rng.standard_normal((width, len(family)), np.float32)
            writer.write_table(pa.table([*columns, family], schema=schema))


def andmal(data):
    header("fedsom fit", "seconds", "MB")
    with tempfile.TemporaryDirectory() as folder:
        for file, label in (("andmal2020_static_csr.npz", "y"), ("0.csv.gz", "9503")):
            command = FEDSOM, "fit", data / "andmal2020_static" / file, "--label", label, "-o", Path(folder, "map.fsom")
            seconds, megabytes = whole_process(*command)
            row(file, f"{seconds:.1f}", round(megabytes))


def parquet(_):
    header("rows x 64 columns", "seconds", "microseconds a row", "MB")
    with tempfile.TemporaryDirectory() as folder:
        file, atlas = Path(folder, "rows.parquet"), Path(folder, "map.fsom")
        for n_rows in (200_000, 2_000_000, 20_000_000):
            write_families(file, n_rows)
            seconds, megabytes = whole_process(FEDSOM, "fit", file, "--label", "family", "-o", atlas)
            row(f"{n_rows:,}", f"{seconds:.1f}", f"{1e6 * seconds / n_rows:.1f}", round(megabytes))


if __name__ == "__main__":
    run_parts(__doc__, andmal, parquet)
