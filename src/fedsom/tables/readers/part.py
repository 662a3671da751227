"""A share of a table's rows that can be read on its own, again and again."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from fedsom.base.errors import FedsomError
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading

File: TypeAlias = Path | bytes  # on disk, or its content


def name_of(file: File) -> str:
    return "the bytes" if isinstance(file, bytes) else str(file)


class FileChunk(NamedTuple):
    file: str  # where its rows come from
    chunk: Chunk


class Stamp(NamedTuple):
    """What shows that a file has been written to."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        try:
            status = path.stat()
        except OSError as error:
            raise FedsomError(f"Cannot read {path}. {error.strerror}.") from error
        return cls(path, status.st_size, status.st_mtime_ns)


def stamps_of(files: Iterable[File]) -> tuple[Stamp, ...]:
    return tuple(Stamp.of(file) for file in files if isinstance(file, Path))


class Part(ABC):
    stamps: tuple[Stamp, ...]  # of its files, when the table was first read

    @abstractmethod
    def read(self, reading: Reading) -> Iterator[FileChunk]:
        """Its rows, in order."""

    def count(self, reading: Reading) -> int:
        return sum(len(found.chunk) for found in self.read(reading))

    def check_unchanged(self) -> None:
        for stamp in self.stamps:
            if Stamp.of(stamp.path) != stamp:
                raise FedsomError(
                    f"{stamp.path} changed while it was in use. A table is read more than once, so wait until the "
                    "file is complete, or work on a copy, and start again."
                )
