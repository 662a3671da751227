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
    padded = ((cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return "\n".join("  ".join(line).rstrip() for line in padded)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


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
    value = value.toarray() if hasattr(value, "toarray") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
