"""What the benchmarks share: their arguments, the data sets, side-by-side timing and Markdown tables."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

# name -> (file under the data folder, label column, columns to leave out)
TABLES = {
    "PDFMalware": ("pdfmalware2022/PDFMalware2022.csv", "Class", ()),
    "MalDroid": ("maldroid2020/syscallsbinders_subset_1598.csv", "Class", ()),
    "MalMem": ("malmem2022/malmem2022_subset_11720.csv", "label_L2", ()),
    "NSL-KDD": ("nsl_kdd/KDDTrain+_20Percent.txt", "41", ("42",)),
    "mice protein": ("mice_protein/Data_Cortex_Nuclear.csv", "class", ()),
    "adult": ("adult/adult.data", "14", ()),
    "letter": ("letter/letter.csv", "16", ()),
}
FEDSOM = str(Path(sys.executable).with_name("fedsom"))


def run_parts(description, *parts):
    """Run the functions named on the command line (all by default), each with the data folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    arguments = parser.parse_args()
    for name in arguments.parts or by_name:
        print(f"\n## {name}\n")
        by_name[name](arguments.data)


def images(data, name):
    """Pixels as uint8 (n, d), and labels."""
    with np.load(data / "images" / f"{name}.npz") as arrays:
        return arrays["X"], arrays["y"]


def table(data, name, label=None):
    """One of `TABLES`, ready for `Atlas.fit`."""
    from fedsom import read_table

    file, usual_label, drop = TABLES[name]
    return read_table(data / file, label=label or usual_label, drop=drop)


def table_features(data, name, label=None):
    """The scaled features that an atlas would use, and the labels ("" where there is none)."""
    from fedsom.base.matrices import stack
    from fedsom.tables.roles import make_schema
    from fedsom.tables.scan import infer_roles

    found, options = infer_roles(table(data, name, label))
    schema = make_schema(found.profile, options)
    labels = found.text(schema.label).as_category().values()
    return stack([schema.transform(piece.chunk) for piece in found.pieces]), np.where(labels, labels, "").astype(str)


def timed(job):
    """Seconds, and the job's result."""
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def side_by_side(*jobs, repeats=3):
    """For each job, its median seconds over alternating runs and its last result. Warm the jobs first."""
    rounds = [[timed(job) for job in jobs] for _ in range(repeats)]
    return [(statistics.median(seconds for seconds, _ in runs), runs[-1][1]) for runs in zip(*rounds, strict=True)]


def whole_process(*command):
    """Seconds and peak memory in MB of a command."""
    # A child starts with its parent's peak memory, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    done = subprocess.run([sys.executable, "-c", measure, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(f"{c:.3f}" if isinstance(c, float | np.floating) else str(c) for c in cells) + " |")
    sys.stdout.flush()
