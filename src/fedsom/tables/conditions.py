"""Conditions on rows, as `--where` takes them: `family=zbot`, `size>1e6`, `seen<=2020-03`, `sha256 in FILE`."""

import json
import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Mask
from fedsom.tables import cells
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.times import column_seconds, is_day_first, seconds_of

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Tried in turn. Names such as Foo;->bar hold < and >, and values may hold anything, so the first = decides.
_FORMS = (
    re.compile(r"([^=]*?)(==|!=|<=|>=|=)(.*)", re.DOTALL),
    re.compile(r"(.*)([<>])(.*)"),
    re.compile(r"(.*?) (not in|in) (.*)"),
)
_PERIOD = re.compile(r"(\d{4})(?:(-?)(\d\d)(?:\2(\d\d))?)?")  # a year, a month or a day


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str  # =, !=, <, <=, >, >=, "in" or "not in"
    values: tuple[str, ...]  # any of them for =; a bound for a comparison; a file for "in"

    def __post_init__(self) -> None:
        if self.is_comparison and math.isnan(self._number) and self._period is None:
            raise FedsomError(f"In {self}, {self.values[0]!r} is neither a number nor a date such as 2020-01-31.")
        if self.operator.endswith("in"):
            _ = self._listed  # read now, so that a cluster's workers need not find the file

    def __str__(self) -> str:
        return " or ".join(self.texts)

    @property
    def texts(self) -> tuple[str, ...]:
        """As `parse_conditions` reads them."""
        is_tight = not self.operator.endswith("in") and not self.column.endswith(("<", ">", "!"))
        gap = "" if is_tight else " "
        return tuple(f"{self.column}{gap}{self.operator}{gap}{value}" for value in self.values)

    @property
    def is_comparison(self) -> bool:
        return self.operator in _ORDERS

    def holds_for(self, chunk: Chunk, column: str) -> Mask:
        """For each row. `column` is the name as the chunk spells it. A blank is neither less nor more than anything."""
        if self.is_comparison:
            return self._compare(chunk, column)
        text = chunk.text(column).as_category()
        is_listed = np.array([level in self._listed for level in (*text.levels, "")])[text.codes]
        return is_listed if self.operator in ("=", "in") else ~is_listed

    @cached_property
    def _listed(self) -> frozenset[str]:
        values = _values_in(Path(self.values[0])) if self.operator.endswith("in") else self.values
        return _categories(values)

    @cached_property
    def _number(self) -> float:
        number = cells.number(self.values[0])
        return number if math.isfinite(number) else math.nan

    @cached_property
    def _period(self) -> tuple[float, float] | None:
        """The first second of the bound as a date, and the first after it. The same for a point in time."""
        bound = self.values[0]
        if written := _PERIOD.fullmatch(bound):
            with suppress(ValueError):
                start = np.datetime64("-".join(filter(None, written.group(1, 3, 4))))
                seconds = np.array([start, start + 1], "datetime64[s]").astype(np.float64)
                return seconds[0], seconds[1]
        if re.match(r"\d{4}-\d\d-\d\d", bound) is None:
            return None  # 01/02/2024 could be either of two days
        instant = float(seconds_of(Categorical.of([bound]))[0])
        return None if math.isnan(instant) else (instant, instant)

    def _compare(self, chunk: Chunk, column: str) -> Mask:
        numbers = _numbers(chunk, column)
        has_only_words = bool(np.isinf(numbers).any() and not np.isfinite(numbers).any())
        if not math.isnan(self._number) and not has_only_words:
            if not self._number.is_integer():  # or the 0.1 of a float32 column would be more than 0.1
                numbers = np.where(numbers == np.float32(self._number), self._number, numbers)
            return np.asarray(np.isfinite(numbers) & _ORDERS[self.operator](numbers, self._number))
        seconds = column_seconds(chunk, column, has_only_words and is_day_first(chunk.text(column).levels))
        if self._period is None or (has_only_words and np.isnan(seconds).all()):
            example = chunk.text(column).levels[0][:80]
            raise FedsomError(f"The condition {self} cannot be tested: the column holds values such as {example!r}.")
        start, end = self._period
        if end > start and self.operator in ("<=", ">"):  # up to March includes all of March
            return np.asarray(seconds < end if self.operator == "<=" else seconds >= end)
        return np.asarray(_ORDERS[self.operator](seconds, start))


def parse_conditions(where: Mapping[Any, Any] | str | Iterable[str] | None) -> tuple[Condition, ...]:
    """From columns with their values, or from texts. Several values for one column mean any of them."""
    if isinstance(where, Mapping):
        return tuple(Condition(str(column), "=", as_texts(values)) for column, values in where.items())
    conditions: dict[tuple[str, ...], Condition] = {}
    for condition in map(_parse, as_texts(where or ())):
        key = (condition.column, "=") if condition.operator == "=" else condition.texts
        earlier = conditions[key].values if key in conditions and condition.operator == "=" else ()
        conditions[key] = replace(condition, values=(*earlier, *condition.values)) if earlier else condition
    return tuple(conditions.values())


def all_of(earlier: Iterable[Condition], later: Iterable[Condition]) -> tuple[Condition, ...]:
    """Two lists of values for one column become the list of what they share."""
    conditions = list(earlier)
    for condition in later:
        twins = [old for old in conditions if (old.column, old.operator) == (condition.column, "=")]
        if condition.operator == "=" and twins:
            shared = tuple(value for value in twins[0].values if _categories([value]) <= _categories(condition.values))
            if not shared:
                raise FedsomError(f"No row can have both {twins[0]} and {condition}.")
            conditions[conditions.index(twins[0])] = replace(condition, values=shared)
        elif condition not in conditions:
            conditions.append(condition)
    return tuple(conditions)


def as_texts(values: Any) -> tuple[str, ...]:
    """One value, or several, as texts."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return tuple(_as_text(value) for value in ([values] if is_one else values))


def _categories(values: Iterable[str]) -> frozenset[str]:
    """As cells are compared: 3.0 is 3, and each mark for "no value" is empty."""
    categories = Categorical.of(value.strip() for value in values).as_category()
    return frozenset(value or "" for value in categories.values())


def _as_text(value: object) -> str:
    return "" if value is None else str(value)


def _parse(text: str) -> Condition:
    for form in _FORMS:
        found = form.fullmatch(text)
        if found is not None and found[1].strip():
            return Condition(found[1].strip(), found[2].replace("==", "="), (found[3].strip(),))
    raise FedsomError(f"--where takes COLUMN=VALUE, such as label=1, or a comparison such as size>100; got {text!r}.")


def _values_in(path: Path) -> Iterator[str]:
    """A JSON array, or one value on each line."""
    try:
        text = path.read_text("utf-8-sig")
        values = json.loads(text) if text.lstrip().startswith("[") else filter(None, text.splitlines())
    except (OSError, ValueError) as error:
        raise FedsomError(f"Cannot read the values in {path}: {getattr(error, 'strerror', error)}.") from error
    return map(_as_text, values)


def _numbers(chunk: Chunk, column: str) -> Floats:
    """NaN for a blank, and infinity for a word."""
    if column in chunk.position:
        return chunk.column(column).astype(np.float64)
    text = chunk.text(column)
    try:
        levels = np.array(text.levels, np.float64)
    except ValueError:
        levels = np.array([cells.number(level) for level in text.levels])
    return np.asarray(np.append(levels, np.nan)[text.codes])
