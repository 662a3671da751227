"""The labelled tables that verdicts are measured on, as the scaled features that an atlas would use."""

import logging
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import TABLES
from scipy import sparse

from fedsom import Atlas, read_table

logging.getLogger("fedsom").setLevel(logging.ERROR)

NAMES = (
    "PDFMalware",
    "MalDroid",
    "MalMem",
    "MalMem families",
    "NSL-KDD",
    "AndMal",
    "AndMal malware",
    "Drebin",
    "KronoDroid",
    "MalBehavD",
    "PE modules",
    "mice protein",
    "adult",
    "letter",
)
KRONODROID_LEAKS = ("Malware", "Categories", "Scanners", "Detection_Ratio", "Highest-date", "year_month", "Year")
ANDMAL_ROWS = 12_000
ANDMAL_BENIGN = 14
MOST_FRESH = 6000


class Rows(NamedTuple):
    features: np.ndarray | sparse.csr_array
    labels: np.ndarray

    def take(self, at):
        return Rows(self.features[at], self.labels[at])


@cache
def labelled_rows(data, name):
    """A table's distinct labelled rows and their label codes. No split of them has one row on both sides."""
    from fedsom.base.matrices import stack
    from fedsom.neighbors.distinct import distinct_rows
    from fedsom.tables.roles import make_schema
    from fedsom.tables.scan import infer_roles

    scan, options = infer_roles(_table(data, name))
    schema = make_schema(scan.profile, options)
    rows = stack([schema.transform(piece.chunk) for piece in scan.pieces])
    codes = scan.text(schema.label).as_category().codes
    first, _ = distinct_rows(rows)
    kept = first[codes[first] >= 0]
    return Rows(rows[kept], codes[kept])


def split(rows, most_known=None, seed=1):
    """Three quarters of the rows, or `most_known` of them, to fit; and up to `MOST_FRESH` others to place."""
    order = np.random.default_rng(seed).permutation(len(rows.labels))
    n_known = min(3 * len(order) // 4, most_known or len(order))
    return rows.take(order[:n_known]), rows.take(order[n_known:][:MOST_FRESH])


def fit(known):
    """An atlas of ready features. Verdicts do not depend on the map, so it is a tiny one."""
    return Atlas(encoder=None, shape=(3, 3)).fit(read_table(known.features, scale="none"), known.labels)


def fit_and_place(known, features):
    return fit(known).place(features)


def kronodroid(data, year):
    """The apps of one year. The family is blank for benign ones."""
    frame = pd.read_csv(data / f"kronodroid/{year}.csv.gz")
    return frame.drop(columns=[*KRONODROID_LEAKS, "Package", "sha256"]), frame.Malware.to_numpy(bool)


def _table(data, name):
    if name.startswith("AndMal"):
        return _andmal(data, with_benign=name == "AndMal")
    if name.startswith("MalMem"):
        labels = ["label_L1", "label_L2", "label_L3"]
        label = labels.pop(1 if name == "MalMem" else 2)
        return read_table(data / TABLES["MalMem"][0], label=label, drop=labels)
    if name == "Drebin":
        with np.load(data / "drebin_families/drebin_new_0.npz") as arrays:
            rows = sparse.csr_array(np.vstack([arrays["X_train"], arrays["X_test"]]))
            return read_table(rows).with_roles(label=np.append(arrays["y_train"], arrays["y_test"]))
    if name == "KronoDroid":
        return read_table(pd.concat([kronodroid(data, year)[0] for year in (2019, 2020)]), label="MalFamily")
    if name == "MalBehavD":
        return read_table(data / "malbehavd/MalBehavD-V1-dataset.csv.gz", label="labels")
    if name == "PE modules":
        families = pd.read_csv(data / "pe_modules/labels.csv", index_col="sha256").family
        ids = pd.read_json(data / "pe_modules/records.jsonl.xz", lines=True).sha256
        return read_table(data / "pe_modules/records.jsonl.xz").with_roles(label=families[ids].to_numpy())
    file, label, drop = TABLES[name]
    if name == "mice protein":
        drop = ("Genotype", "Treatment", "Behavior")
    return read_table(data / file, label=label, drop=drop)


def _andmal(data, with_benign):
    file = data / "andmal2020_static/andmal2020_static_csr.npz"
    categories = np.load(file)["y"]
    candidates = np.flatnonzero((categories != ANDMAL_BENIGN) | with_benign)
    chosen = np.random.default_rng(0).choice(candidates, ANDMAL_ROWS, replace=False)
    return read_table(sparse.csr_array(sparse.load_npz(file))[chosen]).with_roles(label=categories[chosen])
