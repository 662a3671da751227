import errno
import os
import stat
import threading

import pytest

from fedsom.base.errors import FedsomError
from fedsom.base.files import atomic_write


@pytest.fixture
def old(tmp_path):
    (tmp_path / "map").write_bytes(b"old")
    return tmp_path / "map"


def write(path, then=None):
    with atomic_write(path) as file:
        file.write(b"new")
        if then:
            raise then


def test_the_old_file_stays_until_the_end_and_passes_on_its_mode(old):
    old.chmod(0o600)
    with atomic_write(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", 0o600)
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("event", "raised", "message"),
    [
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
        (OSError(errno.ENOSPC, "No space left"), FedsomError, "No space left. Nothing was changed"),
        (FileNotFoundError(errno.ENOENT, "No such file", "input.csv"), FileNotFoundError, r"input\.csv"),
    ],
)
def test_a_failure_leaves_the_old_file_and_no_litter(old, event, raised, message):
    with pytest.raises(raised, match=message):
        write(old, then=event)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_link_is_followed(old):
    link = old.with_name("link")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@pytest.mark.parametrize("name", ["absent/map", "map/below", ".", "x" * 300])
def test_an_impossible_place_is_named(old, name):
    with pytest.raises(FedsomError, match="Cannot write"):
        write(old.parent / name)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, read_message = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: read_message.append(pipe.read_bytes()), daemon=True)
    reader.start()
    write(pipe)
    reader.join(60)
    assert read_message == [b"new"]
    assert pipe.is_fifo()
