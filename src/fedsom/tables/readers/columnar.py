"""Parquet and Feather."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from fedsom.tables.arrow import from_arrow
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.names import check_width
from fedsom.tables.options import Reading
from fedsom.tables.readers.in_order import map_in_threads
from fedsom.tables.readers.source import Source

_PART_CELLS = 2**26
_MIN_ROWS = 256  # of a chunk, since each column of each has a fixed cost
_MAX_ROWS = 2**17
_PANDAS_INDEX = "__index_level_"
_ARROW_FILE = b"ARROW1"
_OLD_FEATHER = b"FEA1"
_ARROW_STREAM = b"\xff\xff\xff\xff"


def rows_per_chunk(width: int) -> int:
    return min(_MAX_ROWS, max(_MIN_ROWS, CHUNK_CELLS // max(width, 1)))


def is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1") and source.is_binary


def is_feather(source: Source) -> bool:
    is_stream = source.head.startswith(_ARROW_STREAM) and source.suffix in (".arrow", ".arrows", ".ipc")
    return is_stream or (source.head.startswith((_ARROW_FILE, _OLD_FEATHER)) and source.is_binary)


def read_parquet(source: Source, reading: Reading) -> Iterator[Chunk]:
    import pyarrow.parquet

    groups = None if source.span is None else list(source.span)
    with pyarrow.parquet.ParquetFile(source.seekable(), pre_buffer=False, buffer_size=2**16) as file:
        columns = _data_columns(file.schema_arrow)
        batches = file.iter_batches(rows_per_chunk(len(columns)), groups, columns)
        yield from map_in_threads(
            partial(_chunk, source, reading), (pa.Table.from_batches([batch]) for batch in batches)
        )


def parquet_spans(source: Source, reading: Reading) -> list[range]:
    """Ranges of row groups."""
    import pyarrow.parquet

    if source.path is None:
        return []
    metadata = pyarrow.parquet.read_metadata(source.path)
    n_groups = metadata.num_row_groups
    n_parts = 1 + metadata.num_rows * metadata.num_columns // _PART_CELLS
    step = max(1, math.ceil(n_groups / n_parts))
    return [range(start, min(start + step, n_groups)) for start in range(0, n_groups, step)]


def read_feather(source: Source, reading: Reading) -> Iterator[Chunk]:
    return map_in_threads(partial(_chunk, source, reading), _even_tables(_feather_batches(source)))


def _even_tables(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Tables of about a chunk's size, since writers make batches of any."""
    held: list[pa.RecordBatch] = []
    n_held = 0
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts the offsets in a Feather file
        batch = batch.select(_data_columns(batch.schema))
        step = rows_per_chunk(batch.num_columns)
        for start in range(0, len(batch), step):
            held.append(batch.slice(start, step))
            n_held += len(held[-1])
            if n_held >= step // 2:
                yield pa.Table.from_batches(held)
                held = []
                n_held = 0
    if held:
        yield pa.Table.from_batches(held)


def _feather_batches(source: Source) -> Iterator[pa.RecordBatch]:
    content = source.seekable()
    with pa.OSFile(str(content)) if isinstance(content, Path) else pa.BufferReader(content.getvalue()) as file:
        if source.head.startswith(_ARROW_FILE):
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))
        elif source.head.startswith(_OLD_FEATHER):
            from pyarrow import feather

            yield from feather.read_table(file).to_batches()
        else:
            yield from pa.ipc.open_stream(file)


def _chunk(source: Source, reading: Reading, table: pa.Table) -> Chunk:
    for name, value in source.constants.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, len(table)))
    return from_arrow(table, reading)


def _data_columns(schema: pa.Schema) -> list[str]:
    check_width(len(schema))
    return [name for name in schema.names if not name.startswith(_PANDAS_INDEX)]
