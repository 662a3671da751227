"""Stored machine code is used while it is current and whole, and only then."""

import importlib
import subprocess
import sys

import pytest

from fedsom.base import compiled

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1",
    "deep": "from fedsom.base.compiled import inline\n@inline\ndef scaled(x):\n    return 10 * x",
    "piece": (
        "from fedsom.base.compiled import inline\nfrom toy import deep\nfrom toy.constants import STEP\n"
        "@inline\ndef shifted(x):\n    return deep.scaled(x) + STEP"
    ),
    "unrelated": "def other():\n    return 1",
    "loop": (
        "from fedsom.base.compiled import kernel\nfrom toy.piece import shifted\nfrom toy.unrelated import other\n"
        "@kernel\ndef run(x):\n    return shifted(x)"
    ),
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A package with one kernel, which has run once."""
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiled.numba.config, "CACHE_DIR", "")
    assert run_afresh() == (21, "compiled")
    return folder


def run_afresh():
    """The kernel's answer for 2 as a new process would get it, and where its machine code came from."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    compiled._file_hash.cache_clear()
    run = importlib.import_module("toy.loop").run
    return run(2), "loaded" if run.stats.cache_hits else "compiled"


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("piece", "+ STEP", "- STEP", (19, "compiled")),
        ("deep", "10", "30", (61, "compiled")),
        ("constants", "1", "5", (25, "compiled")),
        ("unrelated", "1", "2", (21, "loaded")),
    ],
)
def test_a_kernel_is_compiled_again_only_when_what_it_is_made_of_changes(toy, file, old, new, expected):
    (toy / f"{file}.py").write_text(SOURCES[file].replace(old, new))
    assert run_afresh() == expected


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_cache_file_is_replaced(toy, damage):
    (file,) = toy.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert run_afresh() == (21, "compiled")
    assert run_afresh() == (21, "loaded")


def test_a_new_process_runs_stored_kernels_that_allocate_draw_or_hash(tmp_path):
    (tmp_path / "stored.py").write_text("""
import numpy as np
from fedsom.base.compiled import kernel

@kernel
def draw(rng, n):
    return np.sort(np.exp(rng.random(n)))

@kernel
def same_hash(a, b):
    return hash(a) == hash(b)

assert len(draw(np.random.default_rng(0), 5)) == 5 and same_hash("a", "a")
print(draw.stats.cache_hits.total() + same_hash.stats.cache_hits.total())
""")
    command = [sys.executable, tmp_path / "stored.py"]
    assert [int(subprocess.check_output(command)) for _ in range(2)] == [0, 2]
