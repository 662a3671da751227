"""A large atlas file, here by a limit of a few kilobytes: mapped, changed in place, and shared between programs."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, FedsomError, load
from fedsom.base import container, updates

N_ROWS = 20_000
MAPPED = "from fedsom.base import container, updates; container.MAPPED_FILE_BYTES = 1000; updates._MAX_WASTE = 9;"


def make_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    family = rng.integers(4, size=n_rows)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 16)) + 6 * np.eye(16)[family]).add_prefix("x")
    return frame.assign(sha256=[rng.bytes(32).hex() for _ in family], family=[f"f{code}" for code in family])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    rows = make_rows(N_ROWS, 0)
    path = tmp_path_factory.mktemp("large") / "m.fsom"
    Atlas(None, shape=(6, 6), n_clusters=4).fit(rows, "family").save(path)
    return path, rows


@pytest.fixture
def path(original, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAPPED_FILE_BYTES", 1000)
    monkeypatch.setattr(updates, "_BLOCK_BYTES", 4096)
    return shutil.copy(original[0], tmp_path / "m.fsom")


def test_its_rows_stay_in_the_file_and_answer_the_same(original, path):
    atlas = load(path)
    nodes = atlas.state_.reference.nodes
    assert not nodes.flags.writeable
    assert nodes.ctypes.data % 64 == 0
    query = f"id:{original[1].sha256[777]}"
    pd.testing.assert_frame_equal(atlas.neighbors(query), pickled(atlas).neighbors(query))


def pickled(atlas):
    return pickle.loads(pickle.dumps(atlas))


def test_a_change_is_appended_and_the_file_stays_a_plain_zip(original, path):
    before = path.read_bytes()
    first = original[1].sha256[0]
    reader = load(path)
    load(path).label(f"id:{first}", "f1" if original[1].family[0] != "f1" else "f2").save(path)
    after = path.read_bytes()
    assert after[64 : len(before)] == before[64:]
    assert len(after) < 1.1 * len(before)
    with zipfile.ZipFile(path) as file:
        assert file.testzip() is None
        assert json.loads(file.read("fedsom.json"))["format"] == 2
    assert load(path).export().label[0] != reader.export().label[0] == original[1].family[0]


def test_many_changes_equal_those_in_memory_and_waste_little(original, path, tmp_path):
    in_memory = pickled(load(path))
    for week in range(1, 4):
        rows = make_rows(800, week)
        for atlas in (in_memory, load(path)):
            atlas.add(rows).label(rows.sha256[:5].tolist(), f"week {week}")
        atlas.save(path)
    pd.testing.assert_frame_equal(load(path).export(), in_memory.export())
    in_memory.save(tmp_path / "fresh.fsom")
    assert path.stat().st_size < 1.2 * (tmp_path / "fresh.fsom").stat().st_size


def test_a_removed_row_leaves_the_file(original, path):
    row = original[1].iloc[[123]]
    atlas = load(path)
    values = atlas.transform(row)[0]
    assert values[0].tobytes() in path.read_bytes()
    atlas.remove(f"id:{row.sha256.iloc[0]}").save(path)
    content = path.read_bytes()
    assert row.sha256.iloc[0].encode() not in content
    assert sum(value.tobytes() in content for value in values) < 4  # a few recur by chance among 320,000


@pytest.mark.parametrize("n_syncs", range(4))
def test_a_kill_at_any_step_leaves_the_old_or_the_new_atlas(path, n_syncs, tmp_path):
    make_rows(50, 1).to_csv(tmp_path / "new.csv", index=False)
    kill = f"import os, itertools; n = itertools.count(); os.fsync = lambda _: next(n) == {n_syncs} and os._exit(9);"
    script = f"{MAPPED}{kill}import fedsom.cli; fedsom.cli.run()"
    assert subprocess.run([sys.executable, "-c", script, "add", path, tmp_path / "new.csv"]).returncode == 9
    assert len(load(path).nodes_) == (N_ROWS + 50 if n_syncs == 3 else N_ROWS)
    load(path).add(make_rows(7, 2)).save(path)
    assert len(load(path).nodes_) % 50 == 7


def test_writers_in_processes_and_threads_lose_nothing(path, tmp_path):
    for number in range(3):
        make_rows(10, 10 + number).to_csv(tmp_path / f"{number}.csv", index=False)
    command = [sys.executable, "-c", f"{MAPPED}import fedsom.cli; fedsom.cli.run()", "add", path]
    processes = [subprocess.Popen([*command, tmp_path / f"{number}.csv"]) for number in range(3)]
    stale = [load(path).add(make_rows(10, 20 + number)) for number in range(3)]
    threads = [threading.Thread(target=atlas.save, args=[path]) for atlas in stale]
    for thread in threads:
        thread.start()
    while any(process.poll() is None for process in processes):
        assert len(load(path).nodes_) % 10 == 0
    for thread in threads:
        thread.join()
    assert len(load(path).nodes_) == N_ROWS + 60
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]  # noqa: PTH208


def test_edits_are_not_made_again_on_another_map(path):
    stale = load(path).add(make_rows(5, 1))
    Atlas().fit(make_rows(100, 2), "family").save(path)
    with pytest.raises(FedsomError, match="replaced by another map"):
        stale.save(path)
    assert len(load(path).nodes_) == 100


def test_damage_is_never_copied_under_a_new_checksum(original, path):
    content = bytearray(path.read_bytes())
    content[content.index(original[1].sha256[5000].encode())] ^= 1
    path.write_bytes(content)
    with pytest.raises(FedsomError, match="damaged"):
        load(path).remove(f"id:{original[1].sha256[0]}").save(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_answers_or_is_refused(original, path):
    rng = np.random.default_rng(0)
    whole = path.read_bytes()
    n_refused = 0
    for trial in range(40):
        content = bytearray(whole[: rng.integers(len(whole))] if trial % 10 == 0 else whole)
        for start in rng.integers(len(content), size=2):
            content[start : start + 2000] = rng.bytes(len(content[start : start + 2000]))
        path.unlink()
        path.write_bytes(content)
        try:
            atlas = load(path)
            atlas.place(original[1][:20])
            atlas.neighbors(f"id:{original[1].sha256[9][:10]}")
        except FedsomError:
            n_refused += 1
    assert n_refused >= 4
