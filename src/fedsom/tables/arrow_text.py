"""Arrow columns as text, and as the numbers that the text stands for."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsom.base.matrices import Array, Floats, Indices
from fedsom.tables import cells
from fedsom.tables.categorical import Categorical, compact_codes, number_text, recode
from fedsom.tables.hashing import PackedTexts

_NO_NUMBER = f"^({'|'.join(map(re.escape, cells.NO_NUMBER))})$"
_MANY_LEVELS = 2000  # from here on, levels stay in Arrow until someone reads them


class CodedCells(NamedTuple):
    codes: Indices  # (n,) positions in `distinct`
    distinct: pa.LargeStringArray  # trimmed, which may have made some of them equal or blank
    is_clean: bool  # whether trimming changed none of them


class ArrowText(Categorical):
    """A column of very many levels, such as ids. A scan counts and hashes them without making Python strings."""

    arrow_levels: pa.LargeStringArray

    def __init__(self, codes: Indices, arrow_levels: pa.LargeStringArray, value_type: str) -> None:
        vars(self).update(codes=codes, arrow_levels=arrow_levels, value_type=value_type)  # the class is frozen

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.arrow_levels.to_pylist())

    @property
    def n_levels(self) -> int:
        return len(self.arrow_levels)

    def packed_levels(self) -> PackedTexts:
        return _packed(self.arrow_levels)

    def packed_cells(self) -> PackedTexts:
        is_filled = self.codes >= 0
        filled = _packed(self.arrow_levels.take(arrow_indices(self.codes[is_filled])))
        lengths = np.zeros(len(self), np.int64)
        lengths[is_filled] = filled.lengths
        return PackedTexts(filled.data, np.append(0, np.cumsum(lengths)))

    def plain(self) -> Categorical:
        return Categorical(self.codes, tuple(self.arrow_levels.to_pylist()), self.value_type)

    def take(self, at: Array | slice) -> Categorical:
        codes, used = compact_codes(self.codes[at], self.n_levels)
        return ArrowText(codes, self.arrow_levels.take(arrow_indices(used)), self.value_type)


def text_of(values: Any) -> Categorical:
    """An Arrow column, or any sequence of values, as text."""
    column = values if isinstance(values, pa.ChunkedArray | pa.Array) else column_of(values)
    return lazy_text_of(column).plain()


def lazy_text_of(column: pa.ChunkedArray | pa.Array) -> Categorical:
    """As `text_of`, but an `ArrowText` if it has many levels."""
    return _as_categorical(_code_cells(column), _value_type(column.type))


def numbers_and_text_of(column: pa.ChunkedArray, decimal: str) -> tuple[Floats, Categorical]:
    """A column's cells as `cells.number` reads them, and as text."""
    coded = _code_cells(column)
    numbers = _read_numbers(coded.distinct, decimal)
    return numbers[coded.codes], _as_categorical(coded, _value_type(column.type))


def column_of(values: Iterable[Any]) -> pa.Array:
    """Python values as an Arrow column: of their own type if they share one, else as text."""
    with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
        return pa.array(values, from_pandas=True)
    return pa.array([None if value is None else cell_text(value) for value in values], pa.string())


def cell_text(value: object) -> str:
    """Any Python value as the text of a cell."""
    if isinstance(value, float):
        return number_text(value)
    return str(value).encode(errors="replace").decode()


def to_numpy(values: pa.Array) -> Array:
    """Numbers that have no nulls. Arrow's own `to_numpy` imports pandas, which takes longer than reading most files."""
    return np.array(np.from_dlpack(values))


def arrow_indices(positions: Indices) -> pa.Array:
    """The other way. `pyarrow.array` imports pandas too."""
    buffer = pa.py_buffer(positions.astype(np.int64))
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer])


def _packed(texts: pa.LargeStringArray) -> PackedTexts:
    """Arrow's own buffers, not copied."""
    _, offsets, data = texts.buffers()
    own_offsets = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    own_data = np.frombuffer(data or b"", np.uint8)[own_offsets[0] : own_offsets[-1]]
    return PackedTexts(own_data, own_offsets - own_offsets[0])


def _value_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_integer(kind):
        return "int"
    if pa.types.is_floating(kind):
        return "float"
    return "bool" if pa.types.is_boolean(kind) else "text"


def _code_cells(column: pa.ChunkedArray | pa.Array) -> CodedCells:
    try:
        column = column.cast(pa.large_string())
    except pa.ArrowException:  # lists, bytes and the like
        written = [None if value is None else cell_text(value) for value in column.to_pylist()]
        column = pa.array(written, pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    coded = pc.dictionary_encode(column, null_encoding="encode")
    trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(coded.dictionary), "\0")
    return CodedCells(to_numpy(coded.indices), trimmed, trimmed.equals(coded.dictionary))


def _as_categorical(coded: CodedCells, value_type: str) -> Categorical:
    is_ascii = pc.all(pc.string_is_ascii(coded.distinct), min_count=0).as_py()
    if is_ascii and coded.is_clean and len(coded.distinct) > _MANY_LEVELS:
        filled = pc.indices_nonzero(pc.binary_length(coded.distinct))
        if len(filled) == len(coded.distinct):
            return ArrowText(coded.codes, coded.distinct, value_type)
        new_codes = np.full(len(coded.distinct), -1, np.int32)
        new_codes[to_numpy(filled)] = np.arange(len(filled))
        return ArrowText(recode(coded.codes, new_codes), coded.distinct.take(filled), value_type)
    words = coded.distinct.to_pylist()
    if not is_ascii:
        words = [word and unicodedata.normalize("NFC", word).replace("\N{NO-BREAK SPACE}", " ") for word in words]
    merged = Categorical.of(words)
    return Categorical(merged.codes[coded.codes], merged.levels, value_type)


def _read_numbers(texts: pa.LargeStringArray, decimal: str) -> Floats:
    """Arrow reads the plain numbers, and only the oddly written ones are read in Python."""
    numbers = np.full(len(texts), cells.WORD)
    numbers[_where(texts.is_null())] = np.nan
    shortest = pc.min(pc.utf8_length(texts)).as_py()
    if shortest is None or shortest > cells.LONGEST_NUMBER:
        return numbers  # digests, which are not worth a pattern each
    numbers[_where(pc.match_substring_regex(texts, _NO_NUMBER))] = np.nan

    positions = pc.indices_nonzero(pc.match_substring_regex(texts, cells.MAYBE_NUMBER))
    candidates = texts.take(positions)
    is_plain = pc.match_substring_regex(candidates, cells.PLAIN_NUMBER)
    if decimal != ".":
        is_plain = pc.and_not(is_plain, pc.match_substring_regex(candidates, cells.AMBIGUOUS))
    numbers[to_numpy(positions.filter(is_plain))] = to_numpy(candidates.filter(is_plain).cast(pa.float64()))
    is_odd = pc.invert(is_plain)
    odd_numbers = [cells.number(cell, decimal) for cell in candidates.filter(is_odd).to_pylist()]
    numbers[to_numpy(positions.filter(is_odd))] = odd_numbers
    return numbers


def _where(mask: pa.BooleanArray) -> Indices:
    return to_numpy(pc.indices_nonzero(mask))
