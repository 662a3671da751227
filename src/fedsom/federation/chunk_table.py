"""A table whose chunks are already at hand, or are made from something other than a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fedsom.tables.chunk import Chunk
from fedsom.tables.options import ColumnOptions, Reading
from fedsom.tables.readers.inputs import Input
from fedsom.tables.readers.part import FileChunk, Part, Stamp
from fedsom.tables.table import Table


def chunk_table(name: str, chunks: Callable[[], Iterable[Chunk]], options: ColumnOptions) -> Table:
    """`chunks` is called for each pass over the table. It counts as a file, so a scan of many rows keeps a sample."""
    return Table(Input(name, (Path(name),), (_GivenChunks(name, chunks),)), options=options)


@dataclass(frozen=True, eq=False)
class _GivenChunks(Part):
    name: str
    chunks: Callable[[], Iterable[Chunk]]
    stamps: tuple[Stamp, ...] = ()

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        return (FileChunk(self.name, chunk) for chunk in self.chunks())
