"""What one cell of text means: a number as people write them, no value, a date, or a word."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from fedsom.base.errors import FedsomError
from fedsom.tables.categorical import NO_TEXT

WORD = math.inf  # among numbers, NaN marks a cell with no value and infinity one that holds something else
NO_NUMBER = NO_TEXT | {"NA", "na", "NAN", "-nan", "null", "NULL", "None", "none", "-", "--", ".", "\\N", "NaT"}
BOOLEANS = {"true": 1.0, "false": 0.0}
LONGEST_NUMBER = 40  # characters; twice the digits that a float holds

# Arrow runs these three as well, so they keep to what its engine knows.
MAYBE_NUMBER = (  # only a cell of these characters can be a number that is not plainly written
    r"^(?i:[\p{Nd}\p{Sc}\pZ\pP+\x{2212}e]" + f"{{1,{LONGEST_NUMBER}}}" + r"|0x[0-9a-f]{1,16}|true|false)$"
)
PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # the mark may stand for decimals or for thousands

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(\w{3,9},? )?"
_DATE_FORMS = (
    r"\d{4}[-/]\d\d?([-/]\d\d?)?",  # 2024-01-05, 2024-01
    r"\d\d?[-/]\d\d?[-/]\d\d(\d\d)?",  # 05/01/2024
    r"\d\d?\.\d\d?\.\d{4}",  # 5.1.2024
    r"\d{4}\.\d\d\.\d\d",  # 2024.01.05
    r"\d\d?:\d\d\S*",  # 10:30
    rf"{_WEEKDAY}\d\d?[- ]{_MONTH}[- ]\d{{2,4}}",  # 5-Jan-24
    rf"{_WEEKDAY}{_MONTH} +\d\d?,?( \d{{4}})?",  # Jan 5, 2024
    rf"{_WEEKDAY}{_MONTH}[- ]\d{{2,4}}",  # Jan 2024
)
DATE = re.compile(rf"({'|'.join(_DATE_FORMS)})([T ,].*)?", re.IGNORECASE)
ZERO_PADDED = re.compile(r"0\d{2,}")

_PLAIN = re.compile(PLAIN_NUMBER, re.ASCII)
_AMBIGUOUS = re.compile(AMBIGUOUS)
_DECORATION = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", **dict.fromkeys("$€£¥₹%")})
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # as accountants write it
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<mark>[ .,'\N{RIGHT SINGLE QUOTATION MARK}])(?:\d{2,3}(?P=mark))*\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<decimals>\d*))?"
)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}", re.IGNORECASE)
_SHOWS_DECIMAL = re.compile(r"[+-]?(?:\d+|\d{1,3}(?:[ .,']\d{3})+(?=[.,]\d\d?$))(?P<mark>[.,])\d+(?:[eE][+-]?\d+)?")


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
    negative = _NEGATIVE.fullmatch(digits)
    if negative:
        factor = -factor
        digits = negative[1] or negative[2]

    is_ambiguous = _AMBIGUOUS.match(digits) is not None
    if is_ambiguous and not decimal:
        raise FedsomError(
            f"{cell!r} may have a decimal mark or a thousands mark. Say which: --decimal . or --decimal ,"
        )
    if not (is_ambiguous and decimal in digits):
        digits = _without_thousands_marks(digits)
    digits = digits.replace(",", ".")
    return factor * float(digits) if _PLAIN.match(digits) else WORD


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that most cells show, or "" where it stays in doubt."""
    shown = Counter[str]()
    is_doubtful = separator == ";"  # the separator of countries that write a decimal comma
    for cell in cells:
        if _AMBIGUOUS.match(cell):
            is_doubtful |= "," in cell and separator != ","
        elif found := _SHOWS_DECIMAL.fullmatch(cell):
            shown[found["mark"]] += 1
    if shown:
        return "," if shown[","] > shown["."] else "."
    return "" if is_doubtful else "."


def _without_thousands_marks(digits: str) -> str:
    grouped = _GROUPED.fullmatch(digits)
    if not grouped or not _is_thousands(grouped["whole"], grouped["mark"]):
        return digits
    whole = grouped["whole"].replace(grouped["mark"], "")
    return f"{whole}.{grouped['decimals'] or ''}"


def _is_thousands(digits: str, mark: str) -> bool:
    """Pairs of digits are the Indian way with commas. Three points make an IP address."""
    groups = digits.split(mark)
    if mark == "." and len(groups) == 4 and max(map(int, groups)) < 256:
        return False
    return mark == "," or all(len(group) == 3 for group in groups[1:])
