"""CSV and its relatives, a block of lines at a time."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import dense
from fedsom.tables import cells
from fedsom.tables.arrow import from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.layout import TOTAL, Layout, find_layout
from fedsom.tables.readers.opening import open_text

LONGEST_LINE = 2**26
_BLOCK, _PROBE_ROWS, _PROBE_CELLS = 2**24, 300, 20_000
_BLOCK_PER_COLUMN = 6000  # characters; Arrow has a fixed cost for each column of each block
_SEPARATORS = ",;\t|"
csv.field_size_limit(LONGEST_LINE)


def read_delimited(path: Path, reading: Reading) -> Iterator[Chunk]:
    with open_text(path, reading.encoding) as file:
        block = _next_block(file, _BLOCK)
        if not block.strip(f'{_SEPARATORS}" \n'):
            raise FedsomError("It is empty.")
        dialect, line = _Dialect.of(block, reading, path.name)
        block = "".join(block.split("\n", line)[line:])
        while block:
            following = _next_block(file, min(max(_BLOCK, _BLOCK_PER_COLUMN * len(dialect.layout.names)), 4 * _BLOCK))
            notes = dialect.layout.notes
            if not following and (without := _without_total(block, dialect.separator)):
                block, notes = without, (*notes, f"{path.name}: skipped the row of totals at the end.")
            yield replace(dialect.parse(block, line), named=dialect.layout.header is not None, notes=notes)
            line, block = line + block.count("\n") if following else 0, following


def _next_block(file: TextIO, size: int) -> str:
    """Whole rows: it ends at a line end that is outside quotes."""
    block, rest = file.read(size), file.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise FedsomError(f"It has a line of more than {LONGEST_LINE:,} characters.")
    lines = [block, rest]
    quotes = block.count('"') + rest.count('"') if '"' in block or '"' in rest else 0
    while quotes % 2 and lines[-1] and len(lines) < 1000:  # a lone quote inside a cell never closes
        lines.append(file.readline(LONGEST_LINE))
        quotes += lines[-1].count('"')
    return "".join(lines)


def _without_total(block: str, separator: str) -> str | None:
    rest, _, last = block.rstrip(f"{separator}\n ").rpartition("\n")
    first = next((cell for cell in last.split(separator) if cell), "")
    return rest if TOTAL.fullmatch(first.strip('" ')) and first + separator not in rest else None


def _rows(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        return stated[1]
    # The sniffer counts characters in lines, so it is shown neither titles nor what is inside quotes.
    lines = re.sub(" +", " ", re.sub(r'"[^"]*"|\'', "x", "\n".join(lines))).split("\n")
    lines = [line.strip(" ") for line in lines if line.strip(f"{_SEPARATORS} `")] or [""]
    top = min(len(lines) // 2, 20) + 1
    counts = [sum(map(line.count, _SEPARATORS)) for line in lines[:top]]
    header = next(line for line, count in zip(lines, counts, strict=False) if count >= 0.4 * max(counts))
    # There may be a decimal comma in every cell, so the comma needs a clear lead.
    likely = sorted(set(_SEPARATORS) & set(header), key=lambda mark: (-header.count(mark) - 1.5 * (mark != ","), mark))
    sniffer = csv.Sniffer()
    sniffer.preferred = likely
    try:
        return sniffer.sniff("\n".join([header, *lines[top : top + 40]]), "".join(likely) or " ").delimiter
    except csv.Error:  # one column, or rows of uneven length, which reading them will name
        return next(iter(likely), ",")


@dataclass
class _Dialect:
    reading: Reading
    layout: Layout
    separator: str
    decimal: str
    padded: bool  # spaces stand before quotes or between cells, which Arrow cannot read
    header: str  # as written; files that were joined end to end repeat it
    wordy: set[int]  # the columns seen to need reading as text

    @classmethod
    def of(cls, block: str, reading: Reading, where: str) -> tuple["_Dialect", int]:
        """From the start of a file. Also the number of lines above the data."""
        lines = block.split("\n", _PROBE_ROWS)[:_PROBE_ROWS]
        lines = lines[: max(40, 2**20 // (1 + max(map(len, lines))))]
        separator = reading.separator or _separator(lines)
        reader, rows, ends = _rows("\n".join(line.strip(" ") for line in lines), separator), [], [0]
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
        if not any(map(any, rows)):
            raise FedsomError(f"Its first {len(rows)} rows are blank.")
        layout = find_layout(rows, reading, where)
        data = rows[layout.start :]
        decimal = reading.decimal or cells.decimal_mark(islice((c for r in data for c in r), _PROBE_CELLS), separator)
        words = {
            cell
            for cell in set().union(*data[:20])
            if cells.number(cell) == cells.WORD or cells.ZERO_PADDED.fullmatch(cell)
        }
        wordy = {at for row in data[:20] if words.intersection(row) for at, cell in enumerate(row) if cell in words}
        padded = separator == " " or f'{separator} "' in block
        header = "" if layout.header is None or set(layout.names) & {"0", "1"} else lines[ends[layout.header]]
        dialect = cls(reading, layout, separator, decimal, padded, header, wordy | reading.text_positions(layout.names))
        return dialect, ends[min(layout.start, len(rows))]

    def parse(self, block: str, lines_before: int) -> Chunk:
        if len(self.layout.names) > 1 and self.header:
            block = block.replace(f"\n{self.header}\n", "\n\n")
        chunk = self._chunk(block, lines_before)
        if len(chunk) and chunk.names and np.isnan(dense(chunk.numbers[:, [0]])).any():
            bare = re.compile(rf'^(?:[ {re.escape(self.separator)}]|"")+$', re.MULTILINE)
            if len(chunk.names) > 1 and bare.search(block):  # rows of nothing but separators
                return self._chunk(bare.sub("", block), lines_before)
        return chunk

    def _chunk(self, block: str, lines_before: int) -> Chunk:
        text = self._unpadded(block) if self.padded else block
        data, table, width = text.encode() or b"\n", None, len(self.layout.names)
        with suppress(pa.ArrowInvalid):
            table = self._read(data, self.wordy)
        if table is None:
            try:
                table = self._read(data, set(range(width)))
            except pa.ArrowInvalid:
                self._check_rows(block, lines_before)
                raise
        if '"' in block and len(table) < block.count("\n") - 1:  # a quote that never closes swallows rows
            self._check_rows(block, lines_before)
        chunk = from_arrow(table, self.reading, self.decimal)
        if len(chunk.texts) == width:  # keep as text, now and from here on, only what needs it
            self.wordy |= set(np.flatnonzero(np.isinf(dense(chunk.numbers)).any(axis=0)).tolist())
            texts = {name: chunk.texts[name] for at, name in enumerate(chunk.names) if at in self.wordy}
            return replace(chunk, texts=texts)
        return chunk

    def _read(self, data: bytes, as_text: set[int]) -> pa.Table:
        names, number, text = self.layout.names, pa.float64(), pa.string()
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(len(data) // 2 + 1, 2**22)),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=b'"' in data,
                invalid_row_handler=lambda row: "error" if row.text.strip(f"{self.separator} \t`\x1a") else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: text if at in as_text else number for at, name in enumerate(names)},
                null_values=sorted(cells.NO_NUMBER),
                decimal_point=self.decimal or "\x01",  # in doubt, no cell with a mark passes unexamined
            ),
        )

    def _unpadded(self, block: str) -> str:
        text = io.StringIO()
        rows = _rows("\n".join(line.strip(" ") for line in block.split("\n")), self.separator)
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def _check_rows(self, block: str, lines_before: int) -> None:
        """Name the first line that does not fit."""
        reader, line, width = _rows(block, self.separator, strict=True), lines_before + 1, len(self.layout.names)
        try:
            for row in reader:
                if len(row) != width and "".join(row).strip(" \t`\x1a"):
                    raise FedsomError(
                        f"Line {line:,} has {len(row)} cells where the table has {width}. Mend it, or, if "
                        f"{self.separator!r} is not what separates cells, name the --separator."
                    )
                line = lines_before + reader.line_num + 1
        except csv.Error:
            raise FedsomError(f"Line {line:,} has a quote that is not closed where its cell ends.") from None
