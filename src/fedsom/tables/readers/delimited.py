"""CSV and its relatives, a block of lines at a time."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import dense
from fedsom.tables import cells
from fedsom.tables.arrow import from_arrow, text_of
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.dialect import (
    COMMENT,
    Dialect,
    find_dialect,
    quote_stray_quotes,
    split_rows,
    without_padding,
)
from fedsom.tables.readers.layout import TOTAL
from fedsom.tables.readers.lines import line_spans, read_lines
from fedsom.tables.readers.source import Source, open_source

_BLOCK = 2**24  # characters
_BLOCK_PER_COLUMN = 6000  # characters; Arrow has a fixed cost for each column of each block
_MAX_ARROW_COLUMNS = 20_000  # and it holds about 10 kB for each, so wider rows are split in Python
_MAX_LINES_IN_CELL = 1000  # a lone quote inside a cell never closes
_FILLER = " \t`\x1a"  # a row of nothing else is blank; the last is the end-of-file mark of DOS


def read_delimited(source: Source, reading: Reading) -> Iterator[Chunk]:
    with source.text(reading.encoding) as file:
        block = _next_block(file, _BLOCK)
        if source.starts_midway:
            dialect = replace(_dialect_at_top(source, reading), first_line=0)
        else:
            dialect = find_dialect(block, reading, source.file_name)
        parser = _Parser(dialect, reading)
        lines_before = dialect.first_line
        block = "".join(block.split("\n", lines_before)[lines_before:]) or _next_block(file, _BLOCK)
        while block:
            following = _next_block(file, parser.block_size)
            notes = dialect.layout.notes
            is_last = not following and not source.stops_midway
            if is_last and (without_total := _without_total(block, dialect.separator)):
                block = without_total
                notes = (*notes, f"{source.file_name}: skipped the row of totals at the end.")
            yield replace(parser.parse(block, lines_before), named=dialect.has_header, notes=notes)
            if following:
                lines_before += block.count("\n")
            block = following


def delimited_spans(source: Source, reading: Reading) -> list[range]:
    """It is cut only where no cell of the following lines runs over several."""
    return line_spans(source, lambda lines: all(line.count(b'"') % 2 == 0 for line in lines.split(b"\n")))


def _dialect_at_top(source: Source, reading: Reading) -> Dialect:
    assert source.path is not None  # only such a source has spans
    with open_source(source.path) as whole, whole.text(reading.encoding) as file:
        return find_dialect(_next_block(file, _BLOCK), reading, source.file_name)


def _next_block(file: TextIO, size: int) -> str:
    """Whole rows: it ends at a line end that is outside quotes."""
    pieces = [read_lines(file, size)]
    n_quotes = pieces[0].count('"') if '"' in pieces[0] else 0
    while n_quotes % 2 and pieces[-1] and len(pieces) < _MAX_LINES_IN_CELL:
        pieces.append(read_lines(file, 0))
        n_quotes += pieces[-1].count('"')
    return "".join(pieces)


def _without_total(block: str, separator: str) -> str | None:
    """The block without its last row, if that is the only one that starts with a word like "Total"."""
    rest, _, last = block.rstrip(f"{separator}\n ").rpartition("\n")
    first_cell = last.lstrip(separator).partition(separator)[0]
    is_total = TOTAL.fullmatch(first_cell.strip('" ')) and first_cell + separator not in rest
    return rest if is_total else None


class _Parser:
    """Turns blocks into chunks, and learns on the way which columns hold words."""

    def __init__(self, dialect: Dialect, reading: Reading) -> None:
        self.dialect = dialect
        self.reading = reading
        self.names = dialect.layout.names
        self.separator = dialect.separator
        self.wordy = set(dialect.wordy)
        self.is_very_wide = len(self.names) > _MAX_ARROW_COLUMNS
        for_arrow = min(max(_BLOCK, _BLOCK_PER_COLUMN * len(self.names)), 4 * _BLOCK)
        self.block_size = _BLOCK if self.is_very_wide else for_arrow

    def parse(self, block: str, lines_before: int) -> Chunk:
        """Lines that are no rows are emptied rather than removed, so that messages count lines rightly."""
        if len(self.names) > 1 and self.dialect.header_line:
            block = block.replace(f"\n{self.dialect.header_line}\n", "\n\n")
            if block.startswith(f"{self.dialect.header_line}\n"):
                block = block[len(self.dialect.header_line) :]
        if self.dialect.has_comments and "#" in block:
            block = COMMENT.sub("", block)
        block = quote_stray_quotes(block, self.separator)
        if self.dialect.is_ragged:
            return self._parse_ragged(block, lines_before)
        if self.is_very_wide:
            return self._parse_very_wide(block, lines_before)
        chunk = self._parse_with_arrow(block, lines_before)
        starts_with_blanks = len(chunk.names) > 1 and np.isnan(dense(chunk.numbers[:, [0]])).any()
        only_separators = re.compile(rf'^(?:[ {re.escape(self.separator)}]|"")+$', re.MULTILINE)
        if starts_with_blanks and only_separators.search(block):
            return self._parse_with_arrow(only_separators.sub("", block), lines_before)
        return chunk

    def _parse_with_arrow(self, block: str, lines_before: int) -> Chunk:
        text = self._rewrite_without_padding(block) if self.dialect.is_padded else block
        data = text.encode() or b"\n"
        table = None
        with suppress(pa.ArrowInvalid):  # a word in a column that had only numbers so far
            table = self._read(data, self.wordy)
        is_all_text = table is None
        if table is None:
            try:
                table = self._read(data, range(len(self.names)))
            except pa.ArrowInvalid:
                self._check_rows(block, lines_before)
                raise
        if '"' in block and len(table) < block.count("\n") - 1:  # a quote that never closes swallows rows
            self._check_rows(block, lines_before)
        chunk = from_arrow(table, self.reading, self.dialect.decimal)
        if not is_all_text:
            return chunk
        # Keep as text, now and from here on, only what needs it.
        self.wordy.update(np.flatnonzero(np.isinf(dense(chunk.numbers)).any(axis=0)).tolist())
        needed = {self.names[position] for position in self.wordy}
        return replace(chunk, texts={name: text for name, text in chunk.texts.items() if name in needed})

    def _read(self, data: bytes, as_text: Collection[int]) -> pa.Table:
        types = dict.fromkeys(self.names, pa.float64())
        for position in as_text:
            if position < len(self.names):
                types[self.names[position]] = pa.string()
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=max(len(data) // 2 + 1, 2**22)),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=b'"' in data,
                invalid_row_handler=lambda row: "skip" if self._is_no_row(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=sorted(cells.NO_NUMBER),
                decimal_point=self.dialect.decimal or "\x01",  # in doubt, no cell with a mark passes unexamined
            ),
        )

    def _parse_very_wide(self, block: str, lines_before: int) -> Chunk:
        """All cells are read as one column, which is then folded."""
        rows = list(self._rows(block, lines_before))
        all_cells = pa.table([pa.array(chain.from_iterable(rows), pa.large_string())], ["(any)"])
        numbers = dense(from_arrow(all_cells, Reading(), self.dialect.decimal).numbers)
        numbers = numbers.reshape(len(rows), len(self.names))
        self.wordy.update(np.flatnonzero(np.isinf(numbers).any(axis=0)).tolist())
        texts = {self.names[position]: text_of([row[position] for row in rows]) for position in sorted(self.wordy)}
        return Chunk(self.names, numbers, texts)

    def _parse_ragged(self, block: str, lines_before: int) -> Chunk:
        rows = list(self._rows(block, lines_before))
        n_own = len(self.names) - 1
        columns = []
        for position in range(n_own):
            columns.append(pa.array([row[position] if position < len(row) else "" for row in rows], pa.string()))
        items = [[cell.strip() for cell in row[n_own:]] for row in rows]
        columns.append(pa.array(items, pa.list_(pa.string())))
        return from_arrow(pa.table(columns, self.names), self.reading, self.dialect.decimal)

    def _rewrite_without_padding(self, block: str) -> str:
        text = io.StringIO()
        rows = split_rows(without_padding(block), self.separator)
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def _is_no_row(self, line: str) -> bool:
        """Whether a line of the wrong length is blank or a comment."""
        return not line.strip(self.separator + _FILLER) or line.startswith("#")

    def _check_rows(self, block: str, lines_before: int) -> None:
        for _ in self._rows(block, lines_before):
            pass

    def _rows(self, block: str, lines_before: int) -> Iterator[Any]:
        """The rows that are not blank, split in Python. The first line that does not fit is named."""
        reader = split_rows(without_padding(block), self.separator, strict=True)
        line = lines_before + 1
        try:
            for row in reader:
                fits = len(row) == len(self.names) or self.dialect.is_ragged
                if fits and any(row):
                    yield row
                elif not self._is_no_row(self.separator.join(row)):
                    raise FedsomError(
                        f"Line {line:,} has {len(row)} cells where the table has {len(self.names)}. Mend it, or, if "
                        f"{self.separator!r} is not what separates cells, name the --separator. "
                        "If each row lists items, pool them with --sets '*'."
                    )
                line = lines_before + reader.line_num + 1
        except csv.Error:
            raise FedsomError(f"Line {line:,} has a quote that is not closed where its cell ends.") from None
