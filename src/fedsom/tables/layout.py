"""Where the table starts among the first rows of a file or sheet, and what its columns are called."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fedsom.tables import cells
from fedsom.tables.names import distinct_names, loose, numbered
from fedsom.tables.options import Reading

Row = Sequence[str]
TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_JUDGED_COLUMNS, _LONGEST_PREAMBLE = 100, 30


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    named: bool  # whether there is a header
    start: int  # the first row of data
    notes: tuple[str, ...]


def find_layout(rows: Sequence[Row], reading: Reading, where: str) -> Layout:
    """`rows` are trimmed cells, and some row has one that is not blank."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    widths = Counter(len(rows[at]) for at in filled)
    width = max(widths, key=lambda n: (widths[n] * min(n, 3), n))
    # Both ends of a wide table, since labels and ids sit there.
    judged = [at for at in range(width) if min(at, width - 1 - at) < _JUDGED_COLUMNS // 2]
    body = [rows[at] for at in filled[min(len(filled) // 2, _LONGEST_PREAMBLE) :] if len(rows[at]) == width]
    numeric = [at for at in judged if _mostly_numbers([row[at] for row in body])]
    used = sum(any(row[at] for row in body) for at in judged)

    def is_title(row: Row) -> bool:
        if abs(len(row) - width) > 1 or (len(row) == 1 < width):
            return True
        return sum(map(bool, row)) * 2 < used and not any(math.isfinite(cells.number(cell)) for cell in row[:1])

    def is_heading(row: Row) -> bool:
        """It has words where the rows below have numbers."""
        values = [cells.number(row[at]) for at in numeric if at < len(row) and row[at]]
        return 2 * values.count(cells.WORD) > len(values) or (bool(values) and len(row) != width)

    start = filled[0]
    for at in filled[:_LONGEST_PREAMBLE]:
        if len(rows[at]) == width and not is_title(rows[at]) and not is_heading(rows[at]):
            start = at
            break
    else:
        start = filled[0] + 1 if reading.header is not False else start
    above = [at for at in filled if at < start]
    header = _best_header([at for at in above if not is_title(rows[at])], rows)
    if header is None and (reading.header or _is_header(rows[start:], numeric, judged, reading.known)):
        header, start = start, start + 1
    elif header is not None:  # what follows a header is data, unless it is a row of units
        following = (at for at in above if at > header and not _are_units(rows[at], numeric))
        start = next(following, start)
    if reading.header is False and header is not None:
        header, start = None, header
    skipped = [at + 1 for at in filled if at < start and at != header]
    notes = (f"{where}: skipped row {', '.join(map(str, skipped))}: not the header, and not data.",) if skipped else ()
    if header is None:
        return Layout(numbered(width), False, start, notes)
    names = list(rows[header])
    if len(names) == width - 1 and any(row[-1] for row in body):  # R leaves out the name of its row names
        names.insert(0, "")
    if len(names) > width and any(names[width:]):  # the rows are short, which reading them will report
        width = len(names)
    return Layout(distinct_names([*names, *[""] * width][:width]), True, start, notes)


def _mostly_numbers(column: list[str]) -> bool:
    values = [value for value in map(cells.number, column[:40]) if not math.isnan(value)]
    return 2 * values.count(cells.WORD) < len(values)


def _best_header(candidates: list[int], rows: Sequence[Row]) -> int | None:
    """Group names above a header and units below it both repeat themselves or leave gaps."""
    return max(candidates, key=lambda at: len(set(rows[at]) - {""}), default=None)


def _are_units(row: Row, numeric: list[int]) -> bool:
    values = [cells.number(row[at]) for at in numeric if at < len(row)]
    return values.count(cells.WORD) >= 2 and not any(map(math.isfinite, values))


def _is_header(rows: Sequence[Row], numeric: list[int], judged: list[int], known: Sequence[str]) -> bool:
    """Whether the first row names the columns although it has no words above numbers. In doubt, it is data."""
    first, rest = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    names = {loose(name) for name in known if not name.isdigit()}
    if names and 2 * len(names.intersection(map(loose, first))) >= min(len(names), len(first)):
        return True
    wordy = [at for at in judged if at not in numeric and any(row[at] for row in rest)]
    if len(set(first)) < len(first) - 1 or any(first[at] == row[at] for at in wordy for row in rest):
        return False
    if not numeric:
        return not any(math.isfinite(cells.number(cell)) for cell in first)
    tops = [first[at] for at in range(len(first)) if at not in wordy and first[at]]
    if len(tops) < 2 or not all(map(str.isdecimal, tops)) or len(tops[-1]) > 9:
        return False
    steps = {int(b) - int(a) for a, b in pairwise(tops)}
    if len(steps) > 1 or min(steps) <= 0:  # years, wavelengths or positions are evenly spaced
        return False
    fractional = all(any(not row[at].lstrip("-").isdecimal() for row in rest) for at in numeric if first[at])
    return (fractional and bool(rest)) or (len(tops) > 2 and (bool(wordy) or (tops[0], steps) == ("0", {1})))
