"""Showing results. Malware authors write the strings in our tables, so they must stay text wherever they land."""

import dataclasses
import html
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def printable(text: str, most: int | None = None) -> str:
    """With escape codes, line breaks and direction marks spelt out, and cut to `most` characters."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text if most is None or len(text) <= most else text[: most - 3] + "..."


def spreadsheet_safe(text: str) -> str:
    """With a leading apostrophe if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_spreadsheet(text: str) -> str:
    """Without the apostrophe that `spreadsheet_safe` gave it."""
    return text[1:] if text.startswith("'") and spreadsheet_safe(text[1:]) == text else text


def shown(value: object, most: int = 70) -> str:
    """One value, short enough for a table."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"
    return printable(str(value), most)


def several(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain table."""
    lines = [list(header), *([shown(cell, 120) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(_padded_line(line, widths) for line in lines)


def _padded_line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = [cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """In a terminal's cells, of which an East Asian character takes two."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class Printable:
    """A result whose `__str__` is also how a notebook shows it."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def shares_text(shares: dict[str, float]) -> str:
    """Labels with their shares, less those that round to 0%."""
    return ", ".join(f"{shown(label, 30)} {share:.0%}" for label, share in shares.items() if share >= 0.005)


def plain(value: Any) -> Any:
    """A result as what JSON can hold."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "toarray"):
        value = value.toarray()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
