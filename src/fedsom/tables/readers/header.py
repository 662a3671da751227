"""Whether a row names the columns, and how sure that is."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fedsom.tables import cells
from fedsom.tables.names import HASH, loose, sounds_like_id
from fedsom.tables.options import Reading
from fedsom.tables.readers.body import Body, Row, is_bound, is_number, is_word

_COMMON_NAME = re.compile(r"labels?|class|family|target|category|kind|type|size|count|value|date|time(stamp)?|[xy]\d*")
_LONGEST_NUMBER_NAME = 9  # digits; a longer number is an id or a time


def is_header(row: Row, below: Sequence[Row], body: Body, reading: Reading) -> bool:
    """Whether a row that could be data names the columns all the same. In doubt, it is data."""
    below = _of_full_width(below, body)
    if _has_expected_names(row, reading):
        return True
    has_repeated_cells = len(set(row)) < len(row) - 1  # two blanks or one name used twice are allowed
    if len(row) != body.width or has_repeated_cells or body.repeated_share(row, below):
        return False
    if not body.numeric:
        return not any(is_number(cell) or _is_hash_or_date(cell) for cell in row)
    return _counts_evenly(row, below, body) or _mixes_words_and_number_names(row, below, body)


def is_surely_header(row: Row, below: Sequence[Row], body: Body, reading: Reading) -> bool:
    """Whether a row that was taken for the header could hardly be a row of data."""
    below = _of_full_width(below, body)
    if _has_expected_names(row, reading) or _counts_evenly(row, below, body):
        return True
    if len(_words_above_values(row, below, body)) >= 2:
        return True
    # A cell that no row below has, and that the user gave as a column or that often names one.
    given = _without_positions(reading.as_text)
    unrepeated = set(row).difference(*below)
    return any(loose(cell) in given or _is_common_name(cell) for cell in unrepeated)


def may_be_header(row: Row, below: Sequence[Row], body: Body) -> bool:
    """Whether a row that was taken for data has nothing in common with the rows below."""
    above_numbers = body.numeric_cells(row)
    has_only_words = any(map(is_word, above_numbers)) and not any(map(is_number, above_numbers))
    return has_only_words and not body.repeated_share(row, _of_full_width(below, body))


def _has_expected_names(row: Row, reading: Reading) -> bool:
    """Whether half of it, or half of what a map expects, are the map's column names."""
    expected = _without_positions(reading.known)
    found = expected.intersection(map(loose, row)) if expected else set()
    return bool(found) and 2 * len(found) >= min(len(expected), len(row))


def _counts_evenly(row: Row, below: list[Row], body: Body) -> bool:
    """Whether it holds years, wavelengths or positions: evenly spaced whole numbers, above rows of another kind."""
    wordy = set(body.wordy)
    names = [cell for position, cell in enumerate(row) if cell and position not in wordy]
    steps = _steps(names)
    if len(steps) != 1 or min(steps) <= 0:
        return False
    named = [position for position in body.numeric if position < len(row) and row[position]]
    if all(_has_fractions(below, position) for position in named):
        return True
    counts_from_zero = names[0] == "0" and steps == {1}
    return len(names) > 2 and (bool(wordy) or counts_from_zero)


def _mixes_words_and_number_names(row: Row, below: list[Row], body: Body) -> bool:
    """Whether it is like `id,family,5,8,18`: some words above nothing but numbers, and rising numbers for the rest."""
    words = _words_above_values(row, below, body)
    if not any(map(_is_common_name, words)) and len(words) < 2:
        return False
    others = [cell for cell in body.numeric_cells(row) if cell not in words]
    steps = _steps(others)
    return len(others) < 2 or (bool(steps) and min(steps) > 0)


def _words_above_values(row: Row, below: list[Row], body: Body) -> set[str]:
    """Its words that stand above numbers, hashes or dates, and that do not occur among them."""
    words = set()
    for position in (*body.numeric, *body.wordy):
        cell = row[position] if position < len(row) else ""
        column = [other[position] for other in below if other[position]]
        if not is_word(cell) or is_bound(cell) or _is_hash_or_date(cell) or cell in column:
            continue
        if position in body.numeric or (column and all(map(_is_hash_or_date, column))):
            words.add(cell)
    return words


def _steps(names: list[str]) -> set[int]:
    """The differences between neighbours. None unless all are short whole numbers."""
    if not all(name.isdecimal() and len(name) <= _LONGEST_NUMBER_NAME for name in names):
        return set()
    return {int(second) - int(first) for first, second in pairwise(names)}


def _has_fractions(rows: list[Row], position: int) -> bool:
    return any(not row[position].lstrip("-").isdecimal() for row in rows)


def _is_common_name(cell: str) -> bool:
    return bool(_COMMON_NAME.fullmatch(cell.lower())) or sounds_like_id(cell)


def _is_hash_or_date(cell: str) -> bool:
    """Only dates with a day count, since months often name columns."""
    is_date = cells.DATE.fullmatch(cell) is not None and len(re.findall(r"\d+", cell)) >= 3
    return is_date or HASH.fullmatch(cell) is not None


def _without_positions(names: Sequence[str]) -> set[str]:
    return {loose(name) for name in names if not name.isdigit()}


def _of_full_width(rows: Sequence[Row], body: Body) -> list[Row]:
    return [row for row in rows if len(row) == body.width]
