"""Frames, arrays and sparse matrices as chunks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import blocks
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.names import distinct_names, numbered
from fedsom.tables.options import Reading


def read_memory(data: Any, reading: Reading) -> Iterator[Chunk]:
    if hasattr(data, "iloc") and data.ndim == 1:  # one row of a pandas frame
        data = data.to_frame().T.infer_objects()
    if hasattr(type(data), "collect"):  # a lazy polars frame
        data = data.collect()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        import pandas as pd

        data = pd.DataFrame([data] if isinstance(data, dict) and all(map(np.isscalar, data.values())) else data)
    if hasattr(data, "columns"):
        return _read_frame(data, reading)
    if not sparse.issparse(data) and not isinstance(data, np.ndarray):
        data = np.asarray(data) if hasattr(data, "__array__") else np.array(data, dtype=object)
    return read_matrix(data, reading)


def read_matrix(data: Any, reading: Reading) -> Iterator[Chunk]:
    if data.ndim < 2:
        raise FedsomError(f"Expected rows and columns; got shape {data.shape}. For one row, pass [row].")
    if sparse.issparse(data):
        data = sparse.csr_array(data)
        data = data if data.has_canonical_format else sparse.csr_array(data.tocoo())
    elif len(data):
        data = np.asarray(np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else data)
        data = data.reshape(len(data), -1)  # images become rows of pixels
    if data.dtype.kind == "c":
        raise FedsomError("Complex numbers cannot be mapped. Split them into real columns.")
    names = numbered(data.shape[1])
    for at in blocks(data, CHUNK_CELLS * 4):
        if data.dtype.kind in "biuf":
            yield Chunk(names, data[at], named=False)
        else:
            yield replace(_from_columns(list(data[at].T), names, reading), named=False)


def _read_frame(frame: Any, reading: Reading) -> Iterator[Chunk]:
    if not hasattr(frame, "iloc"):  # polars, or Arrow itself
        from fedsom.tables.arrow import from_arrow

        table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
        step = max(1, CHUNK_CELLS * 4 // max(table.num_columns, 1))
        yield from (from_arrow(table.slice(start, step), reading) for start in range(0, len(table), step))
        return
    names, kinds = distinct_names(frame.columns), set(frame.dtypes)
    named, step = list(frame.columns) != list(range(len(names))), max(1, CHUNK_CELLS * 4 // max(len(names), 1))
    plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds)
    for start in range(0, len(frame), step):
        part = frame.iloc[start : start + step]
        if plain and not reading.text_positions(names):
            yield Chunk(names, part.to_numpy(), named=named)
        elif kinds and all(hasattr(kind, "fill_value") and kind.fill_value == 0 for kind in kinds):
            yield Chunk(names, sparse.csr_array(part.sparse.to_coo()), named=named)
        else:
            yield replace(_from_columns([column for _, column in part.items()], names, reading), named=named)


def _from_columns(columns: list[Any], names: tuple[str, ...], reading: Reading) -> Chunk:
    import pyarrow as pa

    from fedsom.tables.arrow import column_of, from_arrow

    return from_arrow(pa.table(list(map(column_of, columns)), names), reading)
