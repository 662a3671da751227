"""Rows that name their own columns, as in JSON. A plugin may claim them as records of files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from types import ModuleType
from typing import Any, TypeAlias

import pyarrow as pa

from fedsom.base.errors import FedsomError
from fedsom.base.lazy import table_format_plugins
from fedsom.tables.arrow import cell_text, column_of, from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading

Record: TypeAlias = Mapping[Any, Any]

_MAX_CELLS_PER_VALUE = 20  # records that leave more cells than this blank for each that they fill are no table
_FREE_CELLS = 2**22


def record_plugin(record: object) -> ModuleType | None:
    """The plugin that reads records which start with this one."""
    if not isinstance(record, dict):
        return None
    return next((plugin for plugin in table_format_plugins() if plugin.claims_record(record)), None)


def read_records(records: Sequence[Record], places: Sequence[str], source: str, reading: Reading) -> Iterable[Chunk]:
    """`places` and `source` say where the records stand, for messages."""
    plugin = record_plugin(records[0])
    if plugin is None:
        return [ragged_chunk(table_of_records(records), reading)]
    chunks: Iterator[Chunk] = plugin.read_records(records, places, source, reading)
    return chunks


def table_of_records(records: Sequence[Record]) -> pa.Table:
    """A column for each key."""
    keys = dict.fromkeys(chain.from_iterable(records))
    n_values = sum(map(len, records))
    if len(keys) * len(records) > _MAX_CELLS_PER_VALUE * n_values + _FREE_CELLS:
        raise FedsomError(f"Its records share few keys: {len(keys):,} in {len(records):,} records. That is no table.")
    columns = [column_of([record.get(key) for record in records]) for key in keys]
    return pa.table(columns, [cell_text(key) for key in keys])


def ragged_chunk(table: pa.Table, reading: Reading) -> Chunk:
    return replace(from_arrow(table, reading), ragged=True)
