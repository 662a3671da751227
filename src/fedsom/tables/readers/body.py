"""What the rows well below any title look like, and so what a row near the top must be."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from fedsom.tables import cells
from fedsom.tables.names import check_width, distinct_names

Row: TypeAlias = Sequence[str]

LONGEST_PREAMBLE = 30  # rows above the header
_JUDGED_COLUMNS = 100  # half at each end of a wide table, since labels and ids sit there
_JUDGED_CELLS = 40  # in each column
_BOUND = re.compile(r"[<>~\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]=? ?\d+([.,]\d+)?|\d+\+")


def is_number(cell: str) -> bool:
    return math.isfinite(cells.number(cell))


def is_word(cell: str) -> bool:
    """Whether it holds something, and that is no number."""
    return math.isinf(cells.number(cell))


def is_bound(cell: str) -> bool:
    """Whether it is like >89, which stands for a number."""
    return _BOUND.fullmatch(cell) is not None


class Body:
    """`numeric` and `wordy` are the positions of the judged columns that mostly hold numbers, and of the others."""

    def __init__(self, rows: list[Row]) -> None:
        # The commonest width, where titles and remarks, which have one cell or two, count for less.
        widths = Counter(map(len, rows))
        self.width = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
        check_width(self.width)
        first = min(len(rows) // 2, LONGEST_PREAMBLE)
        self.rows = [row for row in rows[first:] if len(row) == self.width]
        self.numeric: list[int] = []
        self.wordy: list[int] = []
        for position in _at_both_ends(self.width):
            column = [row[position] for row in self.rows if row[position]]
            if _mostly_numbers(column[:_JUDGED_CELLS]):
                self.numeric.append(position)
            elif column:
                self.wordy.append(position)

    def fits(self, row: Row) -> bool:
        """Whether it may be data. A row of numbers is, even if its length is wrong: reading it will say so."""
        if len(row) != self.width:
            return len(row) > 2 and _mostly_numbers(row[:_JUDGED_COLUMNS])
        if self.is_title(row):
            return False
        return not self._has_words_for_numbers(row) or self.repeated_share(row, self.rows) > 0.5

    def is_title(self, row: Row) -> bool:
        """Whether it is too short or too long to be a header, or starts with a word and is mostly blank."""
        if abs(len(row) - self.width) > 1 or len(row) == 1 < self.width:
            return True
        filled = [cell for cell in row if cell]
        return is_word(filled[0]) and 2 * len(filled) < len(self.numeric) + len(self.wordy)

    def holds_units(self, row: Row) -> bool:
        """Whether a row below the header gives units, or is a rule of dashes."""
        above_numbers = self.numeric_cells(row)
        units = [cell for cell in above_numbers if is_word(cell)]
        words = [cell for cell in _cells_at(row, self.wordy) if cell.strip("-")]
        if self.width == 1 or any(map(is_number, above_numbers)) or 2 * len(words) > len(self.wordy):
            return False
        if self.repeated_share(row, self.rows):
            return False
        is_rule = set("".join(row)) == {"-"}
        return is_rule or len(units) >= 2 or (len(units) == 1 and not words)

    def column_names(self, header: Row) -> tuple[str, ...]:
        names = list(header)
        if len(names) == self.width - 1 and any(row[-1] for row in self.rows):
            names.insert(0, "")  # R does not name its row names
        if not any(names[self.width :]):
            padding = [""] * (self.width - len(names))
            names = names[: self.width] + padding
        return distinct_names(names)

    def numeric_cells(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns."""
        return _cells_at(row, self.numeric)

    def repeated_share(self, row: Row, others: Sequence[Row]) -> float:
        """The share of the wordy columns in which one of the other rows has this row's cell."""
        if self.width > 1:  # files that were joined end to end repeat the whole header
            others = [other for other in others if other != row]
        filled = [position for position in self.wordy if position < len(row) and row[position]]
        repeated = [position for position in filled if any(other[position] == row[position] for other in others)]
        return len(repeated) / max(len(self.wordy), 1)

    def _has_words_for_numbers(self, row: Row) -> bool:
        above_numbers = self.numeric_cells(row)
        words = [cell for cell in above_numbers if is_word(cell)]
        if len(words) == 1 and is_bound(words[0]):
            return False
        return len(words) > sum(map(is_number, above_numbers))


def _at_both_ends(width: int) -> list[int]:
    half = _JUDGED_COLUMNS // 2
    return sorted({*range(min(half, width)), *range(max(width - half, 0), width)})


def _cells_at(row: Row, positions: Iterable[int]) -> list[str]:
    return [row[position] for position in positions if position < len(row)]


def _mostly_numbers(some_cells: Row) -> bool:
    return sum(map(is_number, some_cells)) > sum(map(is_word, some_cells))
