"""Where the table starts among the first rows of a file or sheet, and what its columns are called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fedsom.tables.names import numbered
from fedsom.tables.options import HEADER_ADVICE, Reading
from fedsom.tables.readers.body import LONGEST_PREAMBLE, Body, Row
from fedsom.tables.readers.header import is_header, is_surely_header, may_be_header

TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    header: int | None  # its row
    start: int  # the first row of data
    notes: tuple[str, ...]
    is_doubtful: bool = False  # whether the row that was taken for the header may be data, or the reverse


def find_layout(rows: Sequence[Row], reading: Reading, where: str) -> Layout:
    """`rows` are trimmed cells, and some row has one that is not blank."""
    filled = [position for position, row in enumerate(rows) if any(row)]
    body = Body([rows[position] for position in filled])
    fitting = (position for position in filled[:LONGEST_PREAMBLE] if body.fits(rows[position]))
    start = next(fitting, filled[0] + 1)
    header = _find_header(rows, start, body, reading)
    if header is not None and reading.header is False:
        start = header
        header = None
    elif header is not None:
        below = (position for position in filled if position > header and not body.holds_units(rows[position]))
        start = next(below, len(rows))

    notes = []
    passed = [position for position in filled if position < start and position != header]
    skipped = ", ".join(str(position + 1) for position in passed if not rows[position][0].startswith("sep="))
    if skipped:
        notes.append(f"{where}: skipped row {skipped}, which is neither the header nor data.")
    doubt = _doubt(rows, header, start, body, reading)
    if doubt is not None:
        notes.append(f"{where}: {doubt} {HEADER_ADVICE}")
    names = numbered(body.width) if header is None else body.column_names(rows[header])
    return Layout(names, header, start, tuple(notes), doubt is not None)


def _find_header(rows: Sequence[Row], start: int, body: Body, reading: Reading) -> int | None:
    """The header's row, given the first row that could be data."""
    above = [position for position, row in enumerate(rows[:start]) if any(row) and not body.is_title(row)]
    if above:
        # Group names above a header and units below it both repeat themselves or leave gaps.
        return max(above, key=lambda position: len(set(rows[position]) - {""}))
    if start < len(rows) and (reading.header or is_header(rows[start], rows[start + 1 :], body, reading)):
        return start
    return None


def _doubt(rows: Sequence[Row], header: int | None, start: int, body: Body, reading: Reading) -> str | None:
    """A sentence, if the choice between header and data could well be wrong."""
    if reading.header is not None or start >= len(rows):
        return None
    if header is not None and not is_surely_header(rows[header], rows[start:], body, reading):
        return f"row {header + 1} was read as the header, but it may be data."
    if header is None and may_be_header(rows[start], rows[start + 1 :], body):
        return f"row {start + 1} was read as data, but it may be the header."
    return None
