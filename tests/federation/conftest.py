import random

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import fedsom
from fedsom.federation import mechanism
from fedsom.federation.record import FOLDER_VARIABLE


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


def _federate(tables, share_labels=True, terms=None, **options):
    """The four steps, by default without noise. Returns the atlas and every message."""
    read = {name: fedsom.read_table(table, label="family") for name, table in tables.items()}
    terms = {"noise": False} if terms is None else terms
    profiles = [fedsom.describe_site(table, name, **terms) for name, table in read.items()]
    plan = fedsom.make_plan(profiles, **{"shape": (5, 5), "n_clusters": 4} | options)
    summaries = [fedsom.train_site(plan, table, name, share_labels=share_labels) for name, table in read.items()]
    return fedsom.merge_sites(plan, summaries), profiles, plan, summaries


def _seed_noise(monkeypatch, seed=0):
    """NumPy's Gaussian and a seed take the places of OpenDP's and the system's randomness, so that tests repeat."""
    rng = np.random.default_rng(seed)

    def add_noise(integers, scale):
        return integers + np.rint(rng.normal(0, scale, len(integers))).astype(np.int64)

    monkeypatch.setattr(mechanism, "add_noise", add_noise)
    monkeypatch.setattr(mechanism.secrets, "randbits", random.Random(seed).getrandbits)


@pytest.fixture(autouse=True)
def forget(tmp_path_factory, monkeypatch):
    """Each test's sites start with an empty record, and get another by calling this."""

    def start_anew():
        monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path_factory.mktemp("records")))

    start_anew()
    return start_anew


@pytest.fixture
def seeded_noise(monkeypatch):
    _seed_noise(monkeypatch)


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
def federated(tables, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(tmp_path_factory.mktemp("records")))
        return _federate(tables)
