"""Arrow columns to a chunk. CSV, Parquet, JSON Lines, workbooks and frames all pass through here."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array
from fedsom.tables import cells
from fedsom.tables.categorical import Categorical, number_text
from fedsom.tables.chunk import Chunk, is_sparse_enough
from fedsom.tables.names import distinct_names
from fedsom.tables.options import Reading

_NO_NUMBER = f"^({'|'.join(map(re.escape, cells.NO_NUMBER))})$"
_match = pc.match_substring_regex
_BOOLEAN = pa.bool_().id
_PLAIN = {pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQfd"}


def from_arrow(table: pa.Table, reading: Reading, decimal: str = ".") -> Chunk:
    kinds = [kind.id for kind in table.schema.types]
    if not _PLAIN.union([pa.string().id]).issuperset(kinds):
        table = _flattened(table)
        kinds = [kind.id for kind in table.schema.types]
    names = distinct_names(table.column_names)
    for at in {at for at, kind in enumerate(kinds) if kind == _BOOLEAN} - reading.text_positions(names):
        table, kinds[at] = table.set_column(at, names[at], table.column(at).cast(pa.uint8())), pa.uint8().id
    plain = [at for at, kind in enumerate(kinds) if kind in _PLAIN]
    numbers = _matrix(table.select(plain))
    if len(plain) < len(names):
        numbers, known = np.empty((len(table), len(names)), order="F"), numbers
        numbers[:, plain] = known
    texts, is_plain = {}, set(plain)
    for at in sorted(reading.text_positions(names).union(set(range(len(names))) - is_plain)):
        try:
            if at in is_plain:
                texts[names[at]] = text_of(table.column(at))
            else:
                numbers[:, at], texts[names[at]] = _numbers_and_text(table.column(at), decimal)
        except FedsomError as error:
            raise FedsomError(f"In column {names[at]!r}, {error}") from None
    probe = numbers[:: len(numbers) // 50 + 1]
    mostly_zero = is_sparse_enough(len(names), np.count_nonzero(probe) / max(probe.size, 1))
    return Chunk(names, _sparse(numbers) if mostly_zero else numbers, texts)


def text_of(values: Any) -> Categorical:
    """An Arrow column, or any sequence of values, as text."""
    column = values if isinstance(values, pa.ChunkedArray | pa.Array) else column_of(values)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return _text(*_coded(column), _value_type(kind))


def _value_type(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "int"
    if pa.types.is_floating(kind):
        return "float"
    return "bool" if pa.types.is_boolean(kind) else "text"


def column_of(values: Iterable[Any]) -> pa.Array:
    """Python values as an Arrow column: of their own type if they share one, else as text."""
    with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
        return pa.array(values, from_pandas=True)
    return pa.array([None if value is None else cell_text(value) for value in values], pa.string())


def cell_text(value: object) -> str:
    return number_text(value) if isinstance(value, float) else str(value).encode(errors="replace").decode()


def _flattened(table: pa.Table) -> pa.Table:
    """Nested fields as `outer.inner`, and lists of numbers of one length, such as embeddings, as `name.0`, ..."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    if not any(map(pa.types.is_nested, table.schema.types)):
        return table
    names, columns = list[str](), []
    for name, column in zip(table.column_names, table.columns, strict=True):
        item = getattr(column.type, "value_type", pa.null()) if pa.types.is_nested(column.type) else pa.null()
        is_vector = (pa.types.is_floating(item) or pa.types.is_integer(item)) and len(column) > column.null_count
        if is_vector and len(lengths := pc.unique(pc.list_value_length(column)).drop_null()) == 1:
            names += [f"{name}.{at}" for at in range(lengths[0].as_py())]
            columns += [pc.list_element(column, at) for at in range(lengths[0].as_py())]
        else:
            names.append(name)
            columns.append(column)
    return pa.table(columns, names)


def _matrix(table: pa.Table) -> Array:
    if not table.num_columns or not table.num_rows:
        return np.empty((len(table), table.num_columns))
    parts = [np.array(batch.to_tensor(null_to_nan=True, row_major=False), copy=False) for batch in table.to_batches()]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _sparse(numbers: Array) -> sparse.csr_array:
    """Several times faster than SciPy's way, for an array in column order."""
    cells_ = np.ravel(numbers, order="F")
    at = np.flatnonzero(cells_ != 0)
    columns, rows = (part.astype(np.int32) for part in np.divmod(at, len(numbers)))
    return sparse.csr_array((cells_[at], (rows, columns)), numbers.shape)


def _coded(column: Any) -> tuple[Array, pa.Array]:
    """Each row's position among the distinct cells, and those cells as trimmed text."""
    try:
        column = column.cast(pa.large_string())
    except pa.ArrowException:  # lists, bytes and the like
        column = pa.array([None if value is None else cell_text(value) for value in column.to_pylist()], pa.string())
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    coded = pc.dictionary_encode(column, null_encoding="encode")
    return _array(coded.indices), pc.utf8_trim(pc.utf8_trim_whitespace(coded.dictionary), "\0")


def _text(codes: Array, levels: pa.Array, value_type: str = "text") -> Categorical:
    words = levels.to_pylist()
    if not pc.all(pc.string_is_ascii(levels), min_count=0).as_py():
        words = [word and unicodedata.normalize("NFC", word).replace("\N{NO-BREAK SPACE}", " ") for word in words]
    elif all(words) and len(set(words)) == len(words):
        return Categorical(codes, tuple(words), value_type)
    merged = Categorical.of(words)
    return Categorical(merged.codes[codes], merged.levels, value_type)


def _numbers_and_text(column: Any, decimal: str) -> tuple[Array, Categorical]:
    """Each distinct cell is read once; only the oddly written numbers among them are read in Python."""
    codes, levels = _coded(column)
    values = np.full(len(levels), cells.WORD)
    values[_array(pc.indices_nonzero(pc.or_kleene(levels.is_null(), _match(levels, _NO_NUMBER))))] = np.nan
    at = pc.indices_nonzero(_match(levels, cells.MAYBE_NUMBER))
    maybe = levels.take(at)
    plain = _match(maybe, cells.PLAIN_NUMBER)
    if decimal != ".":
        plain = pc.and_not(plain, _match(maybe, cells.AMBIGUOUS))
    values[_array(at.filter(plain))] = _array(maybe.filter(plain).cast(pa.float64()))
    odd = pc.invert(plain)
    values[_array(at.filter(odd))] = [cells.number(cell, decimal) for cell in maybe.filter(odd).to_pylist()]
    return values[codes], _text(codes, levels)


def _array(values: pa.Array) -> Array:
    """Arrow's own `to_numpy` imports pandas, which takes longer than reading most files."""
    return np.array(np.from_dlpack(values))
