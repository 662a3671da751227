"""One table of a SQLite database, which is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from fedsom.base.errors import FedsomError, listing
from fedsom.tables.arrow import column_of, from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.columnar import rows_per_chunk
from fedsom.tables.readers.source import Source


def read_sqlite(source: Source, reading: Reading) -> Iterator[Chunk]:
    """The table or view that was asked for, or else the table with most rows. Rows come in their stored order."""
    try:
        with closing(_connect(source)) as database:
            table, notes = _choose_table(database, reading.member, source.file_name)
            cursor = database.execute(f"SELECT * FROM {_quote(table)} NOT INDEXED")
            names = [column[0] for column in cursor.description]
            while rows := cursor.fetchmany(rows_per_chunk(4 * len(names))):  # a Python value takes four cells' room
                columns = [_column([row[position] for row in rows]) for position in range(len(names))]
                yield replace(from_arrow(pa.table(columns, names), reading), notes=notes)
    except sqlite3.Error as error:
        raise ValueError(error) from error


def _connect(source: Source) -> sqlite3.Connection:
    content = source.seekable()
    if isinstance(content, Path):
        database = sqlite3.connect(f"{content.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    else:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.deserialize(content.getvalue())
    database.execute("PRAGMA trusted_schema = OFF")
    return database


def _choose_table(database: sqlite3.Connection, wanted: str | None, where: str) -> tuple[str, tuple[str, ...]]:
    """Its name, and a note if there was a choice."""
    listed = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    types: dict[str, str] = dict(database.execute(listed))
    if wanted is not None:
        if wanted not in types:
            raise FedsomError(f"It has no table {wanted!r}, only {listing(types)}.")
        return wanted, ()
    tables = [name for name, kind in types.items() if kind == "table"]
    if not tables:
        raise FedsomError("It has no tables.")
    if len(types) == 1:
        return tables[0], ()
    largest = max(tables, key=lambda name: database.execute(f"SELECT count(*) FROM {_quote(name)}").fetchone()[0])
    return largest, (f"{where}: read the table with most rows, {largest!r}. Choose another with --member.",)


def _column(values: list[Any]) -> pa.Array:
    """Blobs, which are often hashes, are written in hexadecimal."""
    column = column_of(values)
    if pa.types.is_binary(column.type):
        return column_of([value.hex() if isinstance(value, bytes) else value for value in values])
    return column


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
