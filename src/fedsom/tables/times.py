"""Times, in the ways that tables write them, as seconds since 1970."""

import re
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Mask
from fedsom.tables import cells
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk

_SECONDS_PER_YEAR = 365.25 * 86_400
_LARGEST_IN_SECONDS = 1e11  # the year 5138; a larger Unix time counts thousandths of a second, or less
_FINER_UNITS = 3  # milliseconds, microseconds and nanoseconds
_COMPACT_YEARS = (1970, 2099)
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])\d\d?[-/.]\d\d")


@dataclass(frozen=True)
class TimeFormat:
    """How a table's time column is read."""

    day_first: bool = False  # whether 05/01/2024 is in January
    latest: float = 0.0  # a row without a time counts as no older than any other

    def read(self, chunk: Chunk, name: str) -> Floats:
        """The finite time of each row."""
        seconds = column_seconds(chunk, name, self.day_first)
        return np.where(np.isfinite(seconds), seconds, self.latest)


def column_seconds(chunk: Chunk, name: str, day_first: bool) -> Floats:
    """`seconds_of` a chunk's column."""
    if name in chunk.position:
        numbers = chunk.column(name).astype(np.float64)
        if not np.isinf(numbers).any():
            return seconds_of_numbers(numbers)
    return seconds_of(chunk.lazy_text(name), day_first)


def seconds_of(text: Categorical, day_first: bool = False) -> Floats:
    """The time in each cell, or NaN. A time without a zone is in UTC."""
    levels = np.array(text.levels, object)
    is_date = np.array([cells.DATE.fullmatch(level) is not None for level in text.levels], bool)
    seconds = np.full(len(levels) + 1, np.nan)  # the last is for blanks
    numbers = np.array([cells.number(level) for level in levels[~is_date]], np.float64)
    seconds[np.flatnonzero(~is_date)] = seconds_of_numbers(numbers)
    if is_date.any():
        seconds[np.flatnonzero(is_date)] = _parse_dates(levels[is_date].tolist(), day_first)
    return seconds[text.codes]


def seconds_of_numbers(numbers: Floats) -> Floats:
    """Unix times in any unit, and dates such as 20200131. Smaller numbers, such as years or weeks, keep their order."""
    compact = _compact_dates(numbers)
    return np.where(np.isnan(compact), _unix_seconds(numbers), compact)


def is_day_first(texts: tuple[str, ...]) -> bool:
    """Whether some date, such as 31/01/2024 or 5.1.2024, shows that days come before months."""
    matches = filter(None, map(_DAY_OR_MONTH_FIRST.match, texts))
    return any(int(found[1]) > 12 or found[2] == "." for found in matches)


def are_compact_dates(numbers: Floats) -> Mask:
    """Whether each number is a real date, written like 20200131 or 20200131235959."""
    return np.asarray(~np.isnan(_compact_dates(numbers)))


def are_unix_times(numbers: Floats, first_year: int, last_year: int) -> Mask:
    """Whether each number is a Unix time in these years, in any unit."""
    years = 1970 + _unix_seconds(numbers) / _SECONDS_PER_YEAR
    return np.asarray((years >= first_year) & (years < last_year + 1))


def _unix_seconds(numbers: Floats) -> Floats:
    seconds = np.where(np.isinf(numbers), np.nan, numbers)
    for _ in range(_FINER_UNITS):
        seconds = np.where(np.abs(seconds) > _LARGEST_IN_SECONDS, seconds / 1000, seconds)
    return seconds


def _compact_dates(numbers: Floats) -> Floats:
    """The seconds of those that are compact dates, and NaN for the others."""
    is_candidate = (numbers > 0) & (numbers < 1e14) & (numbers == np.rint(numbers))
    digits = np.where(is_candidate, numbers, 0).astype(np.int64)
    digits = np.where(digits < 10**8, digits * 10**6, digits)  # a bare date is at midnight
    digits, second = np.divmod(digits, 100)
    digits, minute = np.divmod(digits, 100)
    digits, hour = np.divmod(digits, 100)
    digits, day = np.divmod(digits, 100)
    year, month = np.divmod(digits, 100)

    is_real = (year >= _COMPACT_YEARS[0]) & (year <= _COMPACT_YEARS[1])
    is_real &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    is_real &= (hour < 24) & (minute < 60) & (second <= 60)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    month_starts = months.astype("datetime64[s]").astype(np.int64)
    seconds = month_starts + (day - 1) * 86_400 + hour * 3600 + minute * 60 + second
    return np.where(is_real, seconds, np.nan)


def _parse_dates(texts: list[str], day_first: bool) -> Floats:
    import pandas as pd

    def parse(some: list[str], **how: object) -> Floats:
        parsed = pd.to_datetime(some, utc=True, errors="coerce", **how)
        return np.array((parsed - pd.Timestamp(0, tz="UTC")).total_seconds(), np.float64)

    seconds = parse(texts, format="ISO8601")
    others = np.flatnonzero(np.isnan(seconds))
    seconds[others] = parse([texts[at] for at in others], format="mixed", dayfirst=day_first)
    return seconds
