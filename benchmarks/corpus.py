"""A whole corpus: fitting, asking and changing an atlas of millions of rows, each as a whole process."""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from common import FEDSOM, TABLES, header, row, run_parts, table, whole_process

import fedsom

N_FAMILIES = 2000
WIDTH = 64
ID_BYTES = 64


def write_corpus(path, n_rows, seed=1):
    """A Parquet file of Gaussian families whose sizes fall as 1 / rank, with SHA-256 ids. Gives the last id."""
    centres = 2 * np.random.default_rng(0).standard_normal((WIDTH, N_FAMILIES), np.float32)
    shares = 1 / np.arange(1, N_FAMILIES + 1)
    names = pa.array([f"family{number}" for number in range(N_FAMILIES)])
    schema = pa.schema({f"x{at}": pa.float32() for at in range(WIDTH)} | {"sha256": pa.string(), "family": pa.string()})
    rng = np.random.default_rng(seed)
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["family"], compression="none") as writer:
        for start in range(0, n_rows, 500_000):
            size = min(500_000, n_rows - start)
            family = rng.choice(N_FAMILIES, size, p=shares / shares.sum())
            columns = centres[:, family] + rng.standard_normal((WIDTH, size), np.float32)
            hexadecimal = rng.bytes(size * ID_BYTES // 2).hex().encode()
            offsets = np.arange(size + 1, dtype=np.int32) * ID_BYTES
            ids = pa.Array.from_buffers(pa.string(), size, [None, pa.py_buffer(offsets), pa.py_buffer(hexadecimal)])
            writer.write_table(pa.table([*columns, ids, names.take(family)], schema=schema))
    return ids[-1].as_py()


def commands(_):
    """CORPUS_ROWS sets the size; the default needs 25 GB of disk."""
    n_rows = int(os.environ.get("CORPUS_ROWS", 20_000_000))
    header(f"{n_rows:,} x {WIDTH}", "seconds", "MB")
    with tempfile.TemporaryDirectory() as folder:
        corpus, week, atlas = (Path(folder, name) for name in ("corpus.parquet", "week.parquet", "map.fsom"))
        selector = f"id:{write_corpus(corpus, n_rows)}"
        write_corpus(week, 10_000, seed=2)
        for name, *arguments in (
            ("fit", corpus, "--label", "family", "-o", atlas),
            ("neighbors", atlas, selector),
            ("label", atlas, selector, "--as", "family7"),
            ("place", atlas, week, "-o", Path(folder, "placed.csv")),
            ("add", atlas, week),
            ("neighbors", atlas, selector),
            ("explain", atlas, "label:family100"),
            ("path", atlas, "label:family1", "label:family100"),
            ("remove", atlas, selector),
        ):
            seconds, megabytes = whole_process(FEDSOM, name, *arguments)
            row(name, f"{seconds:.2f}", round(megabytes))
            if name == "fit":
                row("file / (rows + ids)", f"{atlas.stat().st_size / (n_rows * (4 * WIDTH + ID_BYTES)):.2f}", "")


def write_records(data, path, n_records, seed):
    """Relatives of 179 real EMBER records, each with a hash, a size and two imports of its own."""
    lines = (data / "ember_samples/ember2018_v2_PERTURBED_179.jsonl").read_text().split("\n")
    templates = []
    for number, line in enumerate(filter(str.strip, lines)):
        record = json.loads(line) | {"sha256": "@HASH", "avclass": f"family{number}"}
        record["general"]["size"] = "@SIZE"
        record["imports"]["made-up.dll"] = ["@FIRST", "@SECOND"]
        templates.append(json.dumps(record))
    rng = np.random.default_rng(seed)
    with path.open("w") as file:
        for number, size, first, second in rng.integers([len(templates), 10**7, 50_000, 50_000], size=(n_records, 4)):
            line = templates[number].replace("@HASH", rng.bytes(32).hex()).replace('"@SIZE"', str(size))
            print(line.replace("@FIRST", f"f{first}").replace("@SECOND", f"f{second}"), file=file)


def records(data):
    header("800,000 EMBER records", "seconds", "MB")
    with tempfile.TemporaryDirectory() as folder:
        known, new, atlas = (Path(folder, name) for name in ("known.jsonl", "new.jsonl", "map.fsom"))
        write_records(data, known, 800_000, seed=0)
        write_records(data, new, 20_000, seed=1)
        row("fit", *map(round, whole_process(FEDSOM, "fit", known, "--label", "avclass", "-o", atlas)))
        row("place 20,000", *map(round, whole_process(FEDSOM, "place", atlas, new, "-o", Path(folder, "placed.csv"))))


def writers(_):
    """Kills at random moments of a write, and then eight writers at once, on a file that is changed in place."""
    with tempfile.TemporaryDirectory() as folder:
        corpus, week, atlas = (Path(folder, name) for name in ("corpus.parquet", "week.parquet", "map.fsom"))
        write_corpus(corpus, 250_000)
        whole_process(FEDSOM, "fit", corpus, "--label", "family", "--encoder", "none", "-o", atlas)
        rng = np.random.default_rng(0)
        outcomes = {"old": 0, "new": 0, "other": 0}
        for kill in range(100):
            write_corpus(week, 100, seed=10 + kill)
            n_before = fedsom.load(atlas).state_.n_rows
            _kill_while_writing([FEDSOM, "add", atlas, week], atlas, rng.exponential(0.01))
            state = fedsom.load(atlas).state_
            is_whole = len(state.reference) == state.n_rows
            outcomes[{0: "old", 100: "new"}.get(state.n_rows - n_before, "other") if is_whole else "other"] += 1
        header("after 100 kills", *outcomes)
        row("atlases", *outcomes.values())

        weeks = [Path(folder, f"{number}.parquet") for number in range(8)]
        for number, path in enumerate(weeks):
            write_corpus(path, 100, seed=1000 + number)
        n_before = len(fedsom.load(atlas).nodes_)
        for process in [subprocess.Popen([FEDSOM, "add", atlas, path], stdout=subprocess.DEVNULL) for path in weeks]:
            process.wait()
        header("8 writers at once", "rows given", "rows gained")
        row("", 800, len(fedsom.load(atlas).nodes_) - n_before)


def refit(data):
    """A week is a random tenth of the rows. It is added to a map of the others, which is then fitted again."""
    header("after add and refit", "clusters before", "after", "rows that keep their number")
    for name, (_, label, drop) in TABLES.items():
        frame = table(data, name).to_pandas().drop(columns=list(drop))
        is_new = np.random.default_rng(0).random(len(frame)) < 0.1
        atlas = fedsom.Atlas().fit(frame[~is_new], label).add(frame[is_new])
        before = atlas.clusters_
        atlas.refit()
        row(name, before.max() + 1, atlas.n_clusters_, np.mean(atlas.clusters_ == before))


def _kill_while_writing(command, atlas, delay):
    """The delay counts from the first byte written, to the atlas or to a draft beside it."""
    for draft in atlas.parent.glob(".*.part"):
        draft.unlink()
    changed = atlas.stat().st_mtime_ns
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None and atlas.stat().st_mtime_ns == changed and not any(atlas.parent.glob(".*.part")):
        time.sleep(0.001)
    time.sleep(delay)
    process.send_signal(signal.SIGKILL)
    process.wait()


if __name__ == "__main__":
    run_parts(__doc__, commands, records, writers, refit)
