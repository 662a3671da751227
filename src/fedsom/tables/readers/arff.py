"""Weka's ARFF, dense or sparse. SciPy's reader takes neither strings nor sparse rows, and reads a file whole."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.tables.arrow import from_arrow
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import check_width, distinct_names
from fedsom.tables.options import Reading
from fedsom.tables.readers.lines import Block, line_blocks, read_lines
from fedsom.tables.readers.source import Source

_BLOCK = 2**24  # characters
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*,")
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]*)")
_WEIGHT = re.compile(r",\s*\{[^{}]*\}$")


@dataclass(frozen=True)
class _Attribute:
    name: str
    is_numeric: bool
    default: str  # what a sparse row means by leaving it out


def is_arff(source: Source) -> bool:
    statements = (line.lstrip().lower() for line in source.head_lines if not line.lstrip().startswith("%"))
    return re.match(r"@(relation|attribute)\s", next(statements, "")) is not None


def read_arff(source: Source, reading: Reading) -> Iterator[Chunk]:
    with source.text(reading.encoding) as file:
        attributes, n_lines = _read_header(file)
        names = distinct_names(attribute.name for attribute in attributes)
        for block in line_blocks(file, _BLOCK, n_lines + 1):
            if "%" in block.text:
                block = Block(re.sub(r"(?m)^[ \t]*%.*", "", block.text), block.first_line)
            if block.text.lstrip().startswith("{"):
                yield _sparse_chunk(block, attributes, names)
            elif block.text.strip():
                yield from_arrow(_dense_table(block, attributes, names), reading)


def _read_header(file: TextIO) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of lines down to @data."""
    attributes: list[_Attribute] = []
    n_lines = 0
    while line := read_lines(file, 0):
        n_lines += 1
        if line.strip().lower().startswith("@data") and attributes:
            check_width(len(attributes))
            return attributes, n_lines
        if declared := _ATTRIBUTE.match(line.strip()):
            attributes.append(_attribute(_unquote(declared[1]), declared[2]))
    raise FedsomError("It lacks the @attribute lines or the @data line of an ARFF file.")


def _attribute(name: str, declared_type: str) -> _Attribute:
    if declared_type.startswith("{"):
        values = _CELL.findall(declared_type[1:].rpartition("}")[0] + ",")
        return _Attribute(name, False, _unquote(values[0]))
    if declared_type.lower().startswith("relational"):
        raise FedsomError(f"Its attribute {name!r} is relational, so the file is no flat table.")
    is_numeric = declared_type.lower().startswith(("numeric", "real", "integer"))
    return _Attribute(name, is_numeric, "0" if is_numeric else "")


def _dense_table(block: Block, attributes: list[_Attribute], names: tuple[str, ...]) -> pa.Table:
    """Arrow knows one kind of quote, and none after a space, so any other block is split in Python."""
    if '"' not in block.text and " '" not in block.text and "\\" not in block.text:
        types = [pa.float64() if attribute.is_numeric else pa.string() for attribute in attributes]
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.py_buffer(block.text.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
                pyarrow.csv.ParseOptions(quote_char="'"),
                pyarrow.csv.ConvertOptions(
                    column_types=dict(zip(names, types, strict=True)), null_values=["?"], strings_can_be_null=True
                ),
            )
    rows = [_dense_row(number, line, len(names)) for number, line in block.numbered_lines()]
    columns = []
    for attribute, values in zip(attributes, zip(*rows, strict=True), strict=True):
        column = pa.array(values, pa.string())
        if attribute.is_numeric:
            with suppress(pa.ArrowInvalid):  # words among the numbers are then reported like those in any table
                column = column.cast(pa.float64())
        columns.append(column)
    return pa.table(columns, names)


def _dense_row(number: int, line: str, width: int) -> list[str | None]:
    row = _CELL.findall(_WEIGHT.sub("", line.strip()) + ",")
    if len(row) == width + 1 and not row[-1]:
        row.pop()
    if len(row) != width:
        raise FedsomError(f"Line {number:,} has {len(row)} cells where there are {width} attributes.")
    return [None if cell == "?" else _unquote(cell) for cell in row]


def _sparse_chunk(block: Block, attributes: list[_Attribute], names: tuple[str, ...]) -> Chunk:
    """Attributes that are numeric, or whose values start with 0, stay sparse. The others are text."""
    lines = list(block.numbered_lines())
    texts = {
        position: [attribute.default] * len(lines)
        for position, attribute in enumerate(attributes)
        if attribute.default != "0"
    }
    rows: list[int] = []
    columns: list[int] = []
    values: list[str] = []
    for row, (number, line) in enumerate(lines):
        for index, cell in _SPARSE_CELL.findall(line):
            position = int(index)
            if position >= len(names):
                raise FedsomError(f"Line {number:,} has the index {index}, but there are {len(names)} attributes.")
            value = _unquote(cell.strip())
            if position in texts:
                texts[position][row] = "" if value == "?" else value
            else:
                rows.append(row)
                columns.append(position)
                values.append(value)
    for position, column in texts.items():
        rows += range(len(lines))
        columns += [position] * len(lines)
        values += column
    numbers = from_arrow(pa.table([pa.array(values, pa.string())], ["(any)"]), Reading()).numbers[:, 0]
    matrix = sparse.csr_array(
        (numbers, (np.array(rows, np.int32), np.array(columns, np.int32))), (len(lines), len(names))
    )
    return Chunk(names, matrix, {names[position]: Categorical.of(column) for position, column in texts.items()})


def _unquote(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", r"\1", cell[1:-1])
