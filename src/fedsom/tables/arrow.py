"""Arrow columns to a chunk. CSV, Parquet, JSON Lines, workbooks and frames all pass through here."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix
from fedsom.tables.arrow_lists import flatten, is_set_column, sets_of
from fedsom.tables.arrow_text import cell_text, column_of, lazy_text_of, numbers_and_text_of, text_of
from fedsom.tables.chunk import Chunk, is_sparse_enough
from fedsom.tables.names import distinct_names
from fedsom.tables.options import Reading

__all__ = ["cell_text", "column_of", "from_arrow", "text_of"]

_BOOLEAN = pa.bool_().id
_NUMBER_TYPES = frozenset(pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQfd")
_PROBE_ROWS = 50  # enough to tell whether a wide table is mostly zeros


def from_arrow(table: pa.Table, reading: Reading, decimal: str = ".") -> Chunk:
    """The table's cells as numbers, texts and sets. `decimal` settles cells such as 1,234."""
    if not _NUMBER_TYPES.issuperset(kind.id for kind in table.schema.types):
        table = flatten(table, reading)
    names = distinct_names(table.column_names)
    nested = [at for at, kind in enumerate(table.schema.types) if kind.num_fields]
    sets = {names[at]: sets_of(table.column(at)) for at in nested if is_set_column(table.column(at))}
    if sets:
        others = [at for at, name in enumerate(names) if name not in sets]
        n_rows = len(table)
        table = table.select(others)
        names = tuple(names[at] for at in others)
        if not names:
            return Chunk((), np.empty((n_rows, 0)), sets=sets)

    as_text = reading.text_positions(names)
    kinds = [kind.id for kind in table.schema.types]
    for at, kind in enumerate(kinds):
        if kind == _BOOLEAN and at not in as_text:
            table = table.set_column(at, names[at], table.column(at).cast(pa.uint8()))
            kinds[at] = pa.uint8().id
    numbers = _number_columns(table, [at for at, kind in enumerate(kinds) if kind in _NUMBER_TYPES])

    texts = {}
    for at, kind in enumerate(kinds):
        try:
            if kind not in _NUMBER_TYPES:
                numbers[:, at], texts[names[at]] = numbers_and_text_of(table.column(at), decimal)
            elif at in as_text:
                texts[names[at]] = lazy_text_of(table.column(at))
        except FedsomError as error:
            raise FedsomError(f"In column {names[at]!r}, {error}") from None
    return Chunk(names, _sparse_if_mostly_zero(numbers), texts, sets=sets)


def _number_columns(table: pa.Table, positions: list[int]) -> Array:
    """A matrix of the table's shape in which only these columns are filled."""
    shape = (table.num_rows, table.num_columns)
    if not positions or not table.num_rows:
        return np.empty(shape, order="F")
    batches = table.select(positions).to_batches()
    parts = [np.array(batch.to_tensor(null_to_nan=True, row_major=False), copy=False) for batch in batches]
    if len(positions) == table.num_columns:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    numbers = np.empty(shape, order="F")
    start = 0
    for part in parts:
        numbers[start : start + len(part), positions] = part
        start += len(part)
    return numbers


def _sparse_if_mostly_zero(numbers: Array) -> Matrix:
    probe = numbers[:: len(numbers) // _PROBE_ROWS + 1]
    if not is_sparse_enough(numbers.shape[1], np.count_nonzero(probe) / max(probe.size, 1)):
        return numbers
    # Several times faster than SciPy's way, for an array in column order.
    cells = np.ravel(numbers, order="F")
    filled = np.flatnonzero(cells != 0)
    columns, rows = np.divmod(filled, len(numbers))
    return sparse.csr_array((cells[filled], (rows.astype(np.int32), columns.astype(np.int32))), numbers.shape)
