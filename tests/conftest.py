"""Tables and maps that many tests share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from fedsom import Atlas

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

FAMILIES = ("adware", "banker", "dropper", "miner")


def make_samples(n_rows=600, seed=0, families=FAMILIES):
    """Made-up files. Each family has its own mean in x0 to x3; bankers alone are packed; `size` has a heavy tail."""
    rng = np.random.default_rng(seed)
    family = rng.choice(families, n_rows)
    frame = pd.DataFrame({"sha256": [rng.bytes(16).hex() for _ in family]})
    for at, name in enumerate(FAMILIES):
        frame[f"x{at}"] = (rng.normal(size=n_rows) + 8 * (family == name) - 12 * ~np.isin(family, FAMILIES)).round(4)
    frame["size"] = np.exp(rng.normal(9, 1.5, n_rows)).astype(int) + 1
    frame["packer"] = np.where(family == "banker", "upx", rng.choice(["none", "aspack"], n_rows, p=[0.9, 0.1]))
    return frame.assign(family=family)


@pytest.fixture(autouse=True)
def _own_site_records(tmp_path_factory, monkeypatch):
    """A site's record never lands in the user's home, and no test sees another's releases."""
    monkeypatch.setenv("FEDSOM_RECORDS", str(tmp_path_factory.mktemp("records")))


@pytest.fixture(scope="session")
def new_samples():
    return make_samples


@pytest.fixture
def samples():
    return make_samples()


@pytest.fixture(scope="session")
def sample_atlas():
    """Shared: a test that changes it must work on `Atlas.of(sample_atlas.state_)`."""
    return Atlas(n_clusters=4).fit(make_samples(), y="family")


@pytest.fixture
def fedsom_cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its exit code, stdout and stderr."""
    from fedsom.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run
