"""Several files are one table if they have the same columns."""

from dataclasses import dataclass

from fedsom.base.errors import FedsomError, listing
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import matching_columns, respelt
from fedsom.tables.options import ColumnOptions, Reading


@dataclass(frozen=True)
class Columns:
    """What a table's first chunk says about the others."""

    file: str
    names: tuple[str, ...]
    notes: tuple[str, ...]
    holds_file_records: bool

    @classmethod
    def of(cls, file: str, chunk: Chunk) -> "Columns":
        return cls(file, chunk.columns, chunk.notes, bool(chunk.extractors))

    def conform(self, file: str, chunk: Chunk, reading: Reading, options: ColumnOptions) -> Chunk:
        """A chunk of another file, under these names. It may differ only in columns that are not read one by one."""
        if len(chunk) and bool(chunk.extractors) != self.holds_file_records and self.names:
            raise FedsomError(f"Of {file} and {self.file}, one is samples or their records, and the other a table.")
        if chunk.extractors or chunk.ragged:
            return chunk
        names = respelt(self.names, reading.known)
        chunk = chunk.renamed(respelt(chunk.columns, names))
        differing = {name for name in set(chunk.columns) ^ set(names) if not name.startswith("Unnamed")}
        if differing:
            differing -= _free_to_differ((*names, *chunk.columns), reading, options)
        if differing:
            raise FedsomError(
                f"{file} and {self.file} differ in the columns {listing(sorted(differing))}. "
                "Leave those out with --drop, or, in a folder or archive, choose files with --member."
            )
        return chunk


def _free_to_differ(names: tuple[str, ...], reading: Reading, options: ColumnOptions) -> set[str]:
    """Those that are dropped, not kept, or pooled into a set."""
    columns = dict.fromkeys(names)
    free = {name for pattern in (*options.drop, *reading.sets) for name in matching_columns(pattern, columns)}
    if options.keep:
        kept = {name for pattern in (*options.keep, *options.naming) for name in matching_columns(pattern, columns)}
        free |= columns.keys() - kept
    return free
