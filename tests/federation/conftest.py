import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import fedsom


def _samples(n_rows, seed=0, families=range(4)):
    """Four families that are far apart, with an id, a category and a count that is mostly zero."""
    rng, families = np.random.default_rng(seed), np.array(families)
    centres = 8 * np.array([[1, 0, 0, 0, 0], [0, 1, 0, 0, 1], [1, 1, 1, 1, 0], [0, 0, 1, 1, 1]])[families]
    X, y = make_blobs(n_rows, centers=centres, random_state=seed)
    return pd.DataFrame(X, columns=["size", "entropy", "imports", "sections", "strings"]).assign(
        sha256=[rng.bytes(32).hex() for _ in y],
        packer=rng.choice(["upx", "none", "aspack"], n_rows, p=[0.1, 0.8, 0.1]),
        overlays=rng.binomial(1, 0.2, n_rows),
        family=np.array(["emotet", "qakbot", "zeus", "lokibot"])[families[y]],
    )


def _federate(tables, share_labels=True, **options):
    """The four steps. Returns the atlas and every message."""
    read = {name: fedsom.read_table(table, label="family") for name, table in tables.items()}
    profiles = [fedsom.describe_site(table, name) for name, table in read.items()]
    plan = fedsom.make_plan(profiles, **{"shape": (5, 5), "n_clusters": 4} | options)
    summaries = [fedsom.train_site(plan, table, name, share_labels=share_labels) for name, table in read.items()]
    return fedsom.merge_sites(plan, summaries), profiles, plan, summaries


@pytest.fixture(scope="session")
def samples():
    return _samples


@pytest.fixture(scope="session")
def federate():
    return _federate


@pytest.fixture(scope="session")
def tables():
    """Both sites have qakbot; only A has emotet, and only B has zeus and lokibot."""
    return {"A": _samples(400, 1, [0, 1]), "B": _samples(600, 2, [1, 2, 3])}


@pytest.fixture(scope="session")
def federated(tables):
    return _federate(tables)
