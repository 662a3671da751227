"""Where the table starts among the first rows of a file or sheet, and what its columns are called."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fedsom.base.errors import check_count
from fedsom.tables import cells
from fedsom.tables.names import MAX_COLUMNS, distinct_names, loose, numbered
from fedsom.tables.options import Reading

Row = Sequence[str]
TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_JUDGED_COLUMNS, _LONGEST_PREAMBLE = 100, 30


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    header: int | None  # its row
    start: int  # the first row of data
    notes: tuple[str, ...]


def find_layout(rows: Sequence[Row], reading: Reading, where: str) -> Layout:
    """`rows` are trimmed cells, and some row has one that is not blank."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    body = _Body([rows[at] for at in filled])
    start = next((at for at in filled[:_LONGEST_PREAMBLE] if body.fits(rows[at])), filled[0] + 1)
    above = [at for at in filled if at < start and not body.is_title(rows[at])]
    # Group names above a header and units below it both repeat themselves or leave gaps.
    header: int | None = max(above, key=lambda at: len(set(rows[at]) - {""}), default=None)
    if header is None and start < len(rows) and (reading.header or body.is_header(rows[start:], reading.known)):
        header = start
    if header is not None and reading.header is False:
        start = header
        header = None
    elif header is not None:
        start = next((at for at in filled[filled.index(header) + 1 :] if not body.are_units(rows[at])), len(rows))
    skipped = ", ".join(str(at + 1) for at in filled if at < start and at != header and rows[at][0][:4] != "sep=")
    notes = (f"{where}: skipped row {skipped}, which is neither the header nor data.",) if skipped else ()
    return Layout(numbered(body.width) if header is None else body.names(rows[header]), header, start, notes)


class _Body:
    """What the rows well below any title look like, and so what a row near the top must be."""

    def __init__(self, rows: list[Row]) -> None:
        widths = Counter(map(len, rows))
        self.width = max(widths, key=lambda n: (widths[n] * min(n, 3), n))
        check_count("The number of columns", self.width, high=MAX_COLUMNS)
        self.rows = [row for row in rows[min(len(rows) // 2, _LONGEST_PREAMBLE) :] if len(row) == self.width]
        # Both ends of a wide table are judged, since labels and ids sit there.
        ends = (at for at in range(self.width) if min(at, self.width - 1 - at) < _JUDGED_COLUMNS // 2)
        columns = {at: column for at in ends if (column := [row[at] for row in self.rows if row[at]])}
        self.numeric = [at for at, column in columns.items() if _mostly(_numbers(column[:40]), math.isfinite)]
        self.wordy = [at for at in columns if at not in self.numeric]

    def fits(self, row: Row) -> bool:
        """Whether it may be data. A row of numbers is, even if its length is wrong: reading it will say so."""
        if len(row) != self.width:
            return len(row) > 2 and _mostly(_numbers(row[:_JUDGED_COLUMNS]), math.isfinite)
        has_words_for_numbers = _mostly(self._numeric_cells(row), math.isinf)
        return not self.is_title(row) and (not has_words_for_numbers or self._repeats(row, self.rows) > 0.5)

    def is_title(self, row: Row) -> bool:
        if abs(len(row) - self.width) > 1 or len(row) == 1 < self.width:
            return True
        starts_with_word = math.isinf(cells.number(next(filter(None, row))))
        return starts_with_word and 2 * sum(map(bool, row)) < len(self.numeric) + len(self.wordy)

    def are_units(self, row: Row) -> bool:
        """Or a rule of dashes under the header."""
        values, words = self._numeric_cells(row), [row[at] for at in self.wordy if at < len(row) and row[at].strip("-")]
        if self.width == 1 or any(map(math.isfinite, values)) or 2 * len(words) > len(self.wordy):
            return False
        is_rule = set("".join(row)) == {"-"}
        return not self._repeats(row, self.rows) and (is_rule or len(values) >= 2 or (bool(values) and not words))

    def is_header(self, rows: Sequence[Row], known: Sequence[str]) -> bool:
        """Whether the first row names the columns although it has no words above numbers. In doubt, it is data."""
        first, rest = rows[0], [row for row in rows[1:] if len(row) == self.width]
        names = {loose(name) for name in known if not name.isdigit()}
        if names and 2 * len(names.intersection(map(loose, first))) >= min(len(names), len(first)):
            return True
        if len(first) != self.width or len(set(first)) < len(first) - 1 or self._repeats(first, rest):
            return False
        if not self.numeric:
            return not any(map(math.isfinite, _numbers(first)))
        tops = [cell for at, cell in enumerate(first) if cell and at not in self.wordy]
        if len(tops) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in tops):
            return False
        steps = {int(b) - int(a) for a, b in pairwise(tops)}
        if len(steps) > 1 or min(steps) <= 0:  # years, wavelengths and positions are evenly spaced
            return False
        fractional = all(any(not row[at].lstrip("-").isdecimal() for row in rest) for at in self.numeric if first[at])
        return fractional or (len(tops) > 2 and (bool(self.wordy) or (tops[0], steps) == ("0", {1})))

    def names(self, header: Row) -> tuple[str, ...]:
        names = list(header)
        if len(names) == self.width - 1 and any(row[-1] for row in self.rows):  # R does not name its row names
            names.insert(0, "")
        width = len(names) if any(names[self.width :]) else self.width
        return distinct_names([*names, *[""] * width][:width])

    def _numeric_cells(self, row: Row) -> list[float]:
        return _numbers([row[at] for at in self.numeric if at < len(row)])

    def _repeats(self, row: Row, others: list[Row]) -> float:
        """The share of its words that other rows have in the same column."""
        others = [other for other in others if other != row]
        again = [at < len(row) and bool(row[at]) and any(other[at] == row[at] for other in others) for at in self.wordy]
        return sum(again) / max(len(again), 1)


def _numbers(row: Row) -> list[float]:
    """Of the cells that have a value; a word is infinite."""
    return [value for value in map(cells.number, row) if not math.isnan(value)]


def _mostly(values: list[float], test: Callable[[float], bool]) -> bool:
    return 2 * sum(map(test, values)) > len(values)
