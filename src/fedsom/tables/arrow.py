"""Arrow columns to a chunk. CSV, Parquet, JSON Lines, workbooks and frames all pass through here."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Matrix
from fedsom.tables.arrow_lists import flatten, set_positions, sets_of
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
    sets = {names[at]: sets_of(table.column(at)) for at in set_positions(table, names, reading)}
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

    texts = {}
    numbers_in_text = {}
    for at, kind in enumerate(kinds):
        try:
            if kind not in _NUMBER_TYPES:
                numbers_in_text[at], texts[names[at]] = numbers_and_text_of(table.column(at), decimal)
            elif at in as_text:
                texts[names[at]] = lazy_text_of(table.column(at))
        except FedsomError as error:
            raise FedsomError(f"In column {names[at]!r}, {error}") from None
    return Chunk(names, _sparse_if_mostly_zero(_matrix(table, numbers_in_text)), texts, sets=sets)


def _matrix(table: pa.Table, numbers_in_text: dict[int, Floats]) -> Array:
    """The table's own numbers, and these for its other columns."""
    positions = [at for at in range(table.num_columns) if at not in numbers_in_text]
    batches = table.select(positions).to_batches() if positions and table.num_rows else []
    parts = [np.array(batch.to_tensor(null_to_nan=True, row_major=False), copy=False) for batch in batches]
    if parts and not numbers_in_text:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    # An id or a label beside them must not double the size of float32 columns.
    stays_single = parts and parts[0].dtype == np.float32 and all(map(_fits_float32, numbers_in_text.values()))
    numbers = np.empty(table.shape, np.float32 if stays_single else np.float64, order="F")
    start = 0
    for part in parts:
        numbers[start : start + len(part), positions] = part
        start += len(part)
    for at, column in numbers_in_text.items():
        numbers[:, at] = column
    return numbers


def _fits_float32(numbers: Floats) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)


def _sparse_if_mostly_zero(numbers: Array) -> Matrix:
    probe = numbers[:: len(numbers) // _PROBE_ROWS + 1]
    if not is_sparse_enough(numbers.shape[1], np.count_nonzero(probe) / max(probe.size, 1)):
        return numbers
    # Several times faster than SciPy's way, for an array in column order.
    cells = np.ravel(numbers, order="F")
    filled = np.flatnonzero(cells != 0)
    columns, rows = np.divmod(filled, len(numbers))
    return sparse.csr_array((cells[filled], (rows.astype(np.int32), columns.astype(np.int32))), numbers.shape)
