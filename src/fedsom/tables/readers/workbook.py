"""Spreadsheets: Excel in all its forms, and OpenDocument."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fedsom.base.errors import FedsomError, suggestion
from fedsom.tables.arrow import cell_text, column_of, from_arrow
from fedsom.tables.cells import decimal_mark
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.layout import TOTAL, find_layout
from fedsom.tables.readers.source import Source

_PROBE_ROWS = 300


def is_workbook(source: Source) -> bool:
    is_excel = any(name.startswith("xl/workbook.") for name in source.zip_names)
    return is_excel or (bool(source.zip_names) and b"opendocument.spreadsheet" in source.head[:100])


def read_workbook(source: Source, reading: Reading) -> Iterator[Chunk]:
    """The sheet that was asked for, or else the one with most cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_object(source.seekable())
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise FedsomError(f"It has no sheet {reading.sheet!r}. {suggestion(reading.sheet, book.sheet_names)}")
        names = [reading.sheet] if reading.sheet else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        rows: list[list[Any]] = [row for row in sheet.to_python() if row.count("") < len(row)]
    except CalamineError as error:
        raise ValueError(error) from error
    if not rows:
        raise FedsomError("It is empty.")

    top = [[cell_text(cell).strip() for cell in row] for row in rows[:_PROBE_ROWS]]
    layout = find_layout(top, reading, source.file_name)
    rows = rows[layout.start :]
    notes = list(layout.notes)
    if len(book.sheet_names) > 1 and reading.sheet is None:
        notes.append(f"{source.file_name}: read the largest sheet, {sheet.name!r}. Choose another with --sheet.")
    totals = [position for position, row in enumerate(rows) if TOTAL.fullmatch(str(row[0]))]
    if totals == [len(rows) - 1]:
        rows.pop()
        notes.append(f"{source.file_name}: skipped the row of totals at the end.")
    if rows:
        chunk = _chunk_of_rows(rows, layout.names, reading)
        yield replace(chunk, named=layout.header is not None, notes=tuple(notes))


def _chunk_of_rows(rows: list[list[Any]], names: tuple[str, ...], reading: Reading) -> Chunk:
    typed_in = (cell.strip() for row in rows[:_PROBE_ROWS] for cell in row if isinstance(cell, str))
    decimal = reading.decimal or decimal_mark(typed_in, ",")
    columns = [column_of([None if cell == "" else cell for cell in column]) for column in zip(*rows, strict=True)]
    return from_arrow(pa.table(columns, names), reading, decimal)
