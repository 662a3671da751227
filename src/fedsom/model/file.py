"""An atlas file that several programs may read and change at once. Readers never wait; writers take turns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fedsom.base import archive, container
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike
from fedsom.base.updates import save_afresh, save_changes
from fedsom.model.state import AtlasState

Version = tuple[int, int, int, bytes]
_TAIL_BYTES = 2**12  # of the zip's directory, with the checksums of its last members
_HEAD_BYTES = 64  # with the committed length, and the checksum of the first document


@dataclass(frozen=True)
class AtlasFile:
    """A file, and what it held when it was read."""

    path: Path
    version: Version
    state: AtlasState

    @classmethod
    def open(cls, path: PathLike) -> "AtlasFile":
        version = file_version(path)  # first, so that a change during the read makes it stale and not wrongly current
        return cls(Path(path).resolve(), version, archive.load(AtlasState, path))

    @classmethod
    def just_written(cls, path: PathLike, state: AtlasState) -> "AtlasFile":
        """A large file is opened, so that its rows leave memory and scratch files."""
        if Path(path).stat().st_size > container.MAPPED_FILE_BYTES:
            return cls.open(path)
        return cls(Path(path).resolve(), file_version(path), state)

    @property
    def is_current(self) -> bool:
        return self.path.exists() and file_version(self.path) == self.version

    def replace_with(self, state: AtlasState, *, erasing: bool) -> None:
        """Write a changed state over this current file, whose lock is held. `erasing` leaves no trace of the old."""
        if erasing:
            save_afresh(state, self.path)
        else:
            save_changes(self.state, state, self.path)


def file_version(path: PathLike) -> Version:
    """A value that differs after any write. Clocks can be coarse and file numbers are used again, so it has more."""
    with archive.open_for_reading(path) as file:
        status = Path(path).stat()
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, status.st_size - _TAIL_BYTES))
        return status.st_ino, status.st_size, status.st_mtime_ns, head + file.read(_TAIL_BYTES)


@contextmanager
def writing_turn(path: PathLike) -> Iterator[None]:
    """Wait until no other process or thread is changing this file. The system frees the lock of one that dies."""
    target = Path(path).resolve()
    with ExitStack() as held:
        if target.is_file():  # a new file has nothing to lose
            from filelock import FileLock

            lock_file = target.with_name(f".{target.name[:100]}.lock")
            try:
                held.enter_context(FileLock(lock_file))
            except OSError as error:
                raise FedsomError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from error
            held.callback(_remove_lock_file, lock_file)
        yield


def _remove_lock_file(lock_file: Path) -> None:
    """While it is still held. A writer that waited for it sees that it is gone, and makes a new one."""
    with suppress(OSError):  # Windows removes it on release
        lock_file.unlink()
