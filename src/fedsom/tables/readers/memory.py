"""Frames, arrays, sparse matrices and records as chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import blocks
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.names import distinct_names, numbered
from fedsom.tables.options import Reading
from fedsom.tables.readers.part import FileChunk, Part, Stamp

NAME = "the table"
_RECORDS_PER_CHUNK = 1000  # of files, which have thousands of values each


@dataclass(frozen=True, eq=False)
class MemoryPart(Part):
    data: Any
    stamps: tuple[Stamp, ...] = ()

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        return (FileChunk(NAME, chunk) for chunk in read_memory(self.data, reading))


def read_memory(data: Any, reading: Reading) -> Iterator[Chunk]:
    if hasattr(data, "iloc") and data.ndim == 1:  # one row of a pandas frame
        data = data.to_frame().T.infer_objects()
    if hasattr(type(data), "collect"):  # a lazy polars frame
        data = data.collect()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping) and _holds_columns(data, reading):
        import pandas as pd

        data = pd.DataFrame(data)
    if isinstance(data, Mapping):
        return _read_records([data], reading)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _read_records(data, reading)
    if hasattr(data, "columns"):
        return _read_pandas(data, reading) if hasattr(data, "iloc") else _read_arrow(data, reading)
    if not sparse.issparse(data) and not isinstance(data, np.ndarray):
        data = np.asarray(data) if hasattr(data, "__array__") else np.array(data, dtype=object)
    return read_matrix(data, reading)


def read_matrix(data: Any, reading: Reading) -> Iterator[Chunk]:
    if data.ndim < 2:
        raise FedsomError(f"Expected rows and columns; got shape {data.shape}. For one row, pass [row].")
    if sparse.issparse(data):
        data = sparse.csr_array(data)
        if not data.has_canonical_format:
            data = sparse.csr_array(data.tocoo())
    elif len(data):
        if np.ma.is_masked(data):
            data = np.ma.filled(data.astype(float), np.nan)
        data = np.asarray(data).reshape(len(data), -1)  # images become rows of pixels
    if data.dtype.kind == "c":
        raise FedsomError("Complex numbers cannot be mapped. Split them into real columns.")
    names = numbered(data.shape[1])
    for rows in blocks(data, CHUNK_CELLS * 4):
        if data.dtype.kind in "biuf":
            yield Chunk(names, data[rows], named=False)
        else:
            yield replace(_from_columns(list(data[rows].T), names, reading), named=False)


def _holds_columns(data: Mapping[Any, Any], reading: Reading) -> bool:
    """Whether a mapping has a column under each key, and is not one record whose cells are lists."""
    values = list(data.values())
    if all(isinstance(value, Mapping) for value in values):  # as `DataFrame.to_dict` gives
        return all(value.keys() == values[0].keys() for value in values)
    if not all(hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | set) for value in values):
        return False
    set_cells = [values[position] for position in reading.set_positions(distinct_names(data))]
    holds_bare_items = any(isinstance(cell, list) and _has_bare_items(cell) for cell in set_cells)
    return len(set(map(len, values))) == 1 and not holds_bare_items


def _has_bare_items(cell: list[Any]) -> bool:
    """Whether these are the items of one set, and not sets or texts that list items."""
    return all(isinstance(item, str) and not set(item).intersection(" ,;|") for item in cell)


def _read_records(records: Sequence[Any], reading: Reading) -> Iterator[Chunk]:
    from fedsom.tables.arrow import from_arrow
    from fedsom.tables.readers.records import read_records, record_plugin, table_of_records

    if not all(isinstance(record, Mapping) for record in records):
        raise FedsomError("A list of rows must hold only dicts, or only lists.")
    if record_plugin(records[0]) is None:
        yield from_arrow(table_of_records(records), reading)
        return
    for start in range(0, len(records), _RECORDS_PER_CHUNK):
        some = list(records[start : start + _RECORDS_PER_CHUNK])
        places = [f"Record {number:,}" for number in range(start, start + len(some))]
        yield from read_records(some, places, NAME, reading)


def _read_arrow(frame: Any, reading: Reading) -> Iterator[Chunk]:
    """A polars frame, or Arrow itself."""
    from fedsom.tables.arrow import from_arrow

    table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
    step = _chunk_rows(table.num_columns)
    for start in range(0, len(table), step):
        yield from_arrow(table.slice(start, step), reading)


def _read_pandas(frame: Any, reading: Reading) -> Iterator[Chunk]:
    names = distinct_names(frame.columns)
    named = list(frame.columns) != list(range(len(names)))
    dtypes = set(frame.dtypes)
    is_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
    is_sparse = bool(dtypes) and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes)
    step = _chunk_rows(len(names))
    for start in range(0, len(frame), step):
        rows = frame.iloc[start : start + step]
        if is_numbers and not reading.text_positions(names):
            yield Chunk(names, rows.to_numpy(), named=named)
        elif is_sparse:
            yield Chunk(names, sparse.csr_array(rows.sparse.to_coo()), named=named)
        else:
            columns = [column for _, column in rows.items()]
            yield replace(_from_columns(columns, names, reading), named=named)


def _chunk_rows(width: int) -> int:
    return max(1, CHUNK_CELLS * 4 // max(width, 1))


def _from_columns(columns: list[Any], names: tuple[str, ...], reading: Reading) -> Chunk:
    import pyarrow as pa

    from fedsom.tables.arrow import column_of, from_arrow

    return from_arrow(pa.table([column_of(column) for column in columns], names), reading)
