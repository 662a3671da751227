"""How a file of delimited text is written, judged by its first lines."""

import csv
import io
import re
import statistics
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from fedsom.base.errors import FedsomError
from fedsom.tables import cells
from fedsom.tables.names import check_width, distinct_names, loose, numbered
from fedsom.tables.options import Reading
from fedsom.tables.readers.body import Row, is_number
from fedsom.tables.readers.layout import Layout, find_layout
from fedsom.tables.readers.lines import LONGEST_LINE

SEPARATORS = ",;\t|"
COMMENT = re.compile(r"^#(?:[# ].*)?$", re.MULTILINE)  # "#id" and "#ff0000" are cells
_PROBE_ROWS = 300
_PROBE_CHARACTERS = 2**20  # fewer rows are probed where they are long
_MIN_PROBE_ROWS = 40
_PROBE_CELLS = 20_000  # for the decimal mark
_WORD_PROBE_ROWS = 20
_LONGEST_SNIFFED = 2**16  # characters; the sniffer is slow, and in so long a line the commonest mark is the separator
_MIN_WIDE_MARKS = 300  # fewer could be the punctuation of one long cell
_TITLE_LINES = 20  # that may stand above the header
_HEADER_MARK_SHARE = 0.4  # of the fullest line's separators; a line with fewer is a title
csv.field_size_limit(LONGEST_LINE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str
    layout: Layout
    has_header: bool
    first_line: int  # of the data, counted from 0
    header_line: str  # as written, since files that were joined end to end repeat it; "" if data could look the same
    has_comments: bool
    is_padded: bool  # spaces stand before quotes or between cells, which Arrow cannot read
    is_ragged: bool  # the last column holds all remaining cells of a row, as a list
    wordy: frozenset[int]  # the columns seen to need reading as text


def find_dialect(start: str, reading: Reading, where: str) -> Dialect:
    """From the first block of a file."""
    if not start.strip(f'{SEPARATORS}" \n'):
        raise FedsomError("It is empty.")
    lines = _probe_lines(start)
    comments = _leading_comments(lines)
    lines[: len(comments)] = [""] * len(comments)
    if comments:
        lines = [COMMENT.sub("", line) for line in lines]
    separator = reading.separator or _separator(lines)
    rows, first_lines = _probe_rows(lines, separator)

    ragged_layout = _ragged_layout(rows, reading)
    layout = ragged_layout or find_layout(rows, reading, where)
    commented_names = _commented_header(comments, separator, layout, reading)
    if commented_names:
        first_row = layout.start if layout.header is None else layout.header
        layout = Layout(commented_names, None, first_row, ())
    data = rows[layout.start :]
    is_header_distinct = layout.header is not None and not {"0", "1"}.intersection(layout.names)
    return Dialect(
        separator=separator,
        decimal=reading.decimal or cells.decimal_mark(islice(chain.from_iterable(data), _PROBE_CELLS), separator),
        layout=layout,
        has_header=layout.header is not None or bool(commented_names),
        first_line=first_lines[min(layout.start, len(rows))],
        header_line=lines[first_lines[layout.header or 0]] if is_header_distinct else "",
        has_comments=bool(comments),
        is_padded=separator == " " or f'{separator} "' in start,
        is_ragged=ragged_layout is not None,
        wordy=_wordy_positions(data[:_WORD_PROBE_ROWS]) | reading.text_positions(layout.names),
    )


def split_rows(text: str, separator: str, strict: bool = False) -> Any:
    """A `csv` reader."""
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def without_padding(text: str) -> str:
    return "\n".join(line.strip(" ") for line in text.split("\n"))


def quote_stray_quotes(text: str, separator: str) -> str:
    """Most writers of tabs never quote. So where each line is a whole row, a quote that opens no cell is text."""
    if separator not in "\t|" or '"' not in text:
        return text
    mark = re.escape(separator)
    stray = re.compile(rf'"(?<![^{mark}\n]")(?!(?:[^"{mark}\n]|"")*"(?:{mark}|\n|\Z))[^{mark}\n]*')
    if not stray.search(text):
        return text
    counts = {line.count(separator) for line in text.split("\n") if line}
    if len(counts) > 1 or counts == {0}:
        return text
    return stray.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', text)


def _probe_lines(start: str) -> list[str]:
    lines = start.split("\n", _PROBE_ROWS)[:_PROBE_ROWS]
    longest = max(map(len, lines))
    return lines[: max(_MIN_PROBE_ROWS, _PROBE_CHARACTERS // (longest + 1))]


def _leading_comments(lines: list[str]) -> list[str]:
    """The lines down to the last comment above the table, with any blank ones."""
    n_lines = 0
    for position, line in enumerate(lines):
        if COMMENT.fullmatch(line) and not line.startswith("# of "):
            n_lines = position + 1
        elif line.strip():
            break
    return lines[:n_lines]


def _commented_header(comments: list[str], separator: str, layout: Layout, reading: Reading) -> tuple[str, ...]:
    """The names in the last comment that could be a header, unless the rows below surely have their own."""
    if reading.header is False:
        return ()
    if layout.header is not None and not layout.is_doubtful and not reading.header:
        return ()
    for comment in reversed(comments):
        # NumPy's header may be written with commas above cells that spaces separate.
        for mark in dict.fromkeys((separator, ",")):
            names = [name.strip() for name in next(split_rows(comment.strip("# "), mark), [])]
            if len(set(names)) == len(names) == len(layout.names) and not all(map(is_number, names)):
                if f"# {names[0]}" in reading.known:
                    names[0] = f"# {names[0]}"  # as the map has it
                return distinct_names(names)
    return ()


def _separator(lines: list[str]) -> str:
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        return stated[1]
    return _separator_of_wide_rows(lines) or _sniff_separator(lines)


def _separator_of_wide_rows(lines: list[str]) -> str | None:
    """The commonest mark in a typical line, if the lines are very long and full of it."""
    if max(map(len, lines)) <= _LONGEST_SNIFFED:
        return None
    starts = [re.sub(r'"[^"]*"', "x", line[:_LONGEST_SNIFFED]) for line in lines if line]
    counts = {mark: statistics.median(start.count(mark) for start in starts) for mark in SEPARATORS}
    counts[","] /= 2  # beside semicolons, there may be a decimal comma in every cell
    commonest = max(counts, key=counts.__getitem__)
    return commonest if counts[commonest] >= _MIN_WIDE_MARKS else None


def _sniff_separator(lines: list[str]) -> str:
    # The sniffer counts characters in lines, so it is shown neither titles nor what is inside quotes.
    unquoted = re.sub(r'"[^"]*"|\'', "x", "\n".join(lines))
    lines = [line.strip(" ") for line in re.sub(" +", " ", unquoted).split("\n")]
    lines = [line for line in lines if line.strip(f"{SEPARATORS} `")] or [""]
    n_top = min(len(lines) // 2, _TITLE_LINES) + 1
    counts = [sum(map(line.count, SEPARATORS)) for line in lines[:n_top]]
    fewest = _HEADER_MARK_SHARE * max(counts)
    header = next(line for line, count in zip(lines, counts, strict=False) if count >= fewest)

    def rank(mark: str) -> tuple[float, str]:
        # There may be a decimal comma in every cell, so the comma needs a clear lead.
        handicap = 1.5 if mark == "," else 0
        return handicap - header.count(mark), mark

    likely = sorted(set(SEPARATORS) & set(header), key=rank)
    sniffer = csv.Sniffer()
    sniffer.preferred = likely
    sample = "\n".join([header, *lines[n_top : n_top + _MIN_PROBE_ROWS]])
    try:
        return sniffer.sniff(sample, "".join(likely) or " ").delimiter
    except csv.Error:  # one column, or rows of uneven length, which reading them will name
        return next(iter(likely), ",")


def _probe_rows(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """Rows of trimmed cells, and the line at which each starts, with one more for the end."""
    text = quote_stray_quotes(without_padding("\n".join(lines)), separator)
    reader = split_rows(text, separator)
    rows: list[Row] = []
    first_lines = [0]
    for row in reader:
        check_width(len(row))
        rows.append([cell.strip() for cell in row])
        first_lines.append(reader.line_num)
    if not any(map(any, rows)):
        raise FedsomError(f"Its first {len(rows)} rows are blank or comments.")
    return rows, first_lines


def _ragged_layout(rows: list[Row], reading: Reading) -> Layout | None:
    """For rows of uneven length whose last cells were said to be a set. The first of those columns names them all."""
    if not reading.sets:
        return None
    top = next(position for position, row in enumerate(rows) if any(row))
    first = rows[top]
    others = [row for row in rows[top + 1 :] if any(row)]
    has_header = _names_the_columns(first, reading) if reading.header is None else reading.header
    names = distinct_names(first) if has_header else numbered(max(map(len, rows)))
    pooled = reading.set_positions(names) - reading.named_positions(names)
    n_own = len(names)
    while n_own - 1 in pooled:
        n_own -= 1
    n_pooled = len(names) - n_own

    is_uneven = len(set(map(len, others))) > 1
    if has_header:
        # One set column whose rows never pass the header lists its items inside the cell.
        overflows = any(any(row[len(names) :]) for row in others)
        is_ragged = overflows or (n_pooled > 1 and any(len(row) < len(names) for row in others))
    else:
        is_ragged = is_uneven or (len(others) == 1 and len(others[0]) != len(first))
    if not n_pooled or not is_ragged:
        return None
    if has_header:
        return Layout(names[: n_own + 1], top, top + 1, ())
    return Layout(names[: n_own + 1], None, top, ())


def _names_the_columns(row: Row, reading: Reading) -> bool:
    """Whether it has a name that the user or a map gave. Positions, and a bare *, would match any row."""
    given = {loose(name) for name in (*reading.as_text, *reading.known) if not name.isdigit()}
    patterns = tuple(pattern for pattern in reading.sets if pattern.strip("*0123456789,"))
    return bool(given.intersection(map(loose, row)) or Reading(sets=patterns).set_positions(tuple(row)))


def _wordy_positions(rows: list[Row]) -> frozenset[int]:
    distinct = set(chain.from_iterable(rows))
    words = {cell for cell in distinct if _is_kept_as_written(cell)}
    return frozenset(position for row in rows for position, cell in enumerate(row) if cell in words)


def _is_kept_as_written(cell: str) -> bool:
    if cells.ZERO_PADDED.fullmatch(cell):
        return True
    is_plain_number = cell.lstrip("-").replace(".", "", 1).isdecimal()  # a quick way out for most cells
    return not is_plain_number and cells.number(cell) == cells.WORD
