"""What one cell of text means: a number as people write them, no value, a date, or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable

from fedsom.base.errors import FedsomError
from fedsom.tables.categorical import NO_TEXT

WORD = math.inf  # among numbers, NaN marks a cell with no value and infinity one that holds something else
NO_NUMBER = NO_TEXT | {"NA", "na", "NAN", "-nan", "null", "NULL", "None", "none", "-", "--", ".", "\\N", "NaT"}
BOOLEANS = {"true": 1.0, "false": 0.0}
# Only a cell of these characters can be a number that is not plainly written.
MAYBE_NUMBER = r"^(?i:[\p{Nd}\p{Sc}\pZ\pP+\x{2212}e]{1,40}|0x[0-9a-f]{1,16}|true|false)$"
PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(\d{{4}}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d{{4}}\.\d\d\.\d\d|\d\d?:\d\d\S*"
    rf"|(\w{{3,9}},? )?(\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} +\d\d?,?( \d{{4}})?|{_MONTH}[- ]\d{{2,4}}))([T ,].*)?",
    re.IGNORECASE,
)
ZERO_PADDED = re.compile(r"0\d{2,}")
_PLAIN, _AMBIGUOUS = re.compile(PLAIN_NUMBER, re.ASCII), re.compile(AMBIGUOUS)
_DECORATION = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", **dict.fromkeys("$€£¥₹%")})
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_GROUPED = re.compile(
    r"([+-]?[1-9]\d{0,2}([ .,'\N{RIGHT SINGLE QUOTATION MARK}])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d*))?"
)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}", re.IGNORECASE)
_SHOWS_DECIMAL = re.compile(r"[+-]?(?:\d+|\d{1,3}(?:[ .,']\d{3})+(?=[.,]\d\d?$))([.,])\d+(?:[eE][+-]?\d+)?")


def number(cell: str, decimal: str = ".") -> float:
    """The number in a trimmed cell, NaN or `WORD`. `decimal` settles cells like 1,234; "" refuses them."""
    if cell in NO_NUMBER:
        return math.nan
    if cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    if _HEXADECIMAL.fullmatch(cell):
        return float(int(cell, 16))
    factor = 0.01 if cell.endswith("%") else 1.0
    digits = unicodedata.normalize("NFKC", cell).translate(_DECORATION).strip()
    if negative := _NEGATIVE.fullmatch(digits):
        factor, digits = -factor, negative[1] or negative[2]
    ambiguous = _AMBIGUOUS.match(digits)
    if ambiguous and not decimal:
        raise FedsomError(
            f"{cell!r} may have a decimal mark or a thousands mark. Say which: --decimal . or --decimal ,"
        )
    grouped = _GROUPED.fullmatch(digits)
    if grouped and not (ambiguous and decimal in digits) and _is_thousands(grouped[1], grouped[2]):
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or ''}"
    digits = digits.replace(",", ".")
    return factor * float(digits) if _PLAIN.match(digits) else WORD


def _is_thousands(digits: str, mark: str) -> bool:
    """Pairs of digits are the Indian way with commas. Three points make an IP address."""
    groups = digits.split(mark)
    if mark == "." and len(groups) == 4 and max(map(int, groups)) < 256:
        return False
    return mark == "," or all(len(group) == 3 for group in groups[1:])


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that most cells show, or "" where it stays in doubt."""
    shown, doubtful = {".": 0, ",": 0}, separator == ";"
    for cell in cells:
        if _AMBIGUOUS.match(cell):
            doubtful |= "," in cell and separator != ","
        elif match := _SHOWS_DECIMAL.fullmatch(cell):
            shown[match[1]] += 1
    if shown["."] or shown[","]:
        return "," if shown[","] > shown["."] else "."
    return "" if doubtful else "."
