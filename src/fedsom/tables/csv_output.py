"""Columns of an answer as CSV that a spreadsheet opens as text."""

from collections.abc import Callable, Iterable, Mapping
from typing import BinaryIO, TypeAlias

import numpy as np

from fedsom.base.display import printable, spreadsheet_safe
from fedsom.base.matrices import Array
from fedsom.tables.categorical import Categorical

Columns: TypeAlias = Mapping[str, Array | Categorical]  # some lines of an answer

_SEPARATORS = ',";\t\r\n'  # with the semicolon and tab, at which some spreadsheets split
_DECIMALS = 6


def write_batches(batches: Iterable[Columns], file: BinaryIO, for_terminal: bool = False) -> None:
    """A header and all lines. For a terminal, control characters are spelt out."""
    spell: Callable[[str], str] = printable if for_terminal else str
    for number, batch in enumerate(batches):
        lines = [",".join(cells) for cells in zip(*(_cells(column, spell) for column in batch.values()), strict=True)]
        if number == 0:
            lines.insert(0, ",".join(_cell(spell(name)) for name in batch))
        file.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    file.flush()


def _cells(column: Array | Categorical, spell: Callable[[str], str]) -> list[str]:
    if isinstance(column, np.ndarray) and column.dtype != object:
        return _number_cells(column)
    if isinstance(column, np.ndarray):
        column = Categorical.of(None if value is None else str(value) for value in column)
    levels = [_cell(spell(level)) for level in column.levels]
    cells: list[str] = np.array([*levels, ""], object)[column.codes].tolist()
    return cells


def _number_cells(numbers: Array) -> list[str]:
    if numbers.dtype.kind != "f":
        return list(map(str, numbers.tolist()))
    rounded = numbers.astype(np.float64).round(_DECIMALS).tolist()
    return [str(number) if number == number else "" for number in rounded]


def _cell(text: str) -> str:
    if text.isalnum():
        return text
    text = spreadsheet_safe(text)
    if any(mark in text for mark in _SEPARATORS):
        return '"' + text.replace('"', '""') + '"'
    return text
