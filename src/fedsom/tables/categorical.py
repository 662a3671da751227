"""A column of text, held as a code for each row."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array

# "NA", "None" and "null" are not here: they are real names of regions, families and states.
NO_TEXT = frozenset({"", "?", "N/A", "n/a", "#N/A", "nan", "NaN", "<NA>"})
Name: TypeAlias = str | int | float  # an id or a label, of the type that it was given in

_PARSERS: dict[str, Callable[[str], object]] = {
    "text": str,
    "int": int,
    "float": float,
    "bool": lambda level: level.lower() in ("true", "1"),
}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0+")


@dataclass(frozen=True)
class Categorical:
    codes: Array  # (n,) positions in `levels`; -1 for a blank
    levels: tuple[str, ...]
    value_type: str = "text"  # as the values were given, and as Python callers get them back

    def __post_init__(self) -> None:
        expect(self.codes.ndim == 1, "a code per row")
        expect_indices(self.codes, len(self.levels), "codes", low=-1)
        expect(self.value_type in _PARSERS, "a known type of values")
        if self.value_type != "text":
            expect(_all_parse(self.levels, self.value_type), f"values of the type {self.value_type}")

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of(cls, values: Iterable[str | None]) -> "Categorical":
        seen: dict[str, int] = {}
        codes = [seen.setdefault(value, len(seen)) if value else -1 for value in values]
        return cls(np.array(codes, np.int32), tuple(seen))

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Categorical":
        distinct, codes = np.unique(numbers, return_inverse=True)
        levels = cls.of(map(number_text, distinct.tolist()))
        return cls(levels.codes[codes], levels.levels, "int" if numbers.dtype.kind in "iu" else "text")

    @classmethod
    def blank(cls, n_rows: int) -> "Categorical":
        return cls(np.full(n_rows, -1, np.int32), (), "int")

    @classmethod
    def joined(cls, parts: Sequence["Categorical"]) -> "Categorical":
        """One column on top of the next. The first one's codes do not change."""
        if len(parts) == 1:
            return parts[0]
        words = tuple(chain.from_iterable(part.levels for part in parts))
        all_differ = np.diff(np.sort(np.fromiter(map(hash, words), np.int64, len(words)))).all()  # as ids do
        levels = cls(np.arange(len(words), dtype=np.int32), words) if all_differ else cls.of(words)
        renumbered = np.split(levels.codes, np.cumsum([len(part.levels) for part in parts])[:-1])
        codes = [np.append(new, np.int32(-1))[part.codes] for new, part in zip(renumbered, parts, strict=True)]
        return cls(np.concatenate(codes), levels.levels, _common_type(parts))

    @classmethod
    def where(cls, condition: Array, yes: "Categorical", no: "Categorical") -> "Categorical":
        both = cls.joined([yes, no])
        return cls(np.where(condition, both.codes[: len(yes)], both.codes[len(yes) :]), both.levels, both.value_type)

    def take(self, at: Array | slice) -> "Categorical":
        """Some rows, and only the levels that they use."""
        codes = self.codes[at]
        used = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
        renumbered = np.full(len(self.levels) + 1, -1, np.int32)
        renumbered[used] = np.arange(len(used))
        return Categorical(renumbered[codes], tuple(map(self.levels.__getitem__, used.tolist())), self.value_type)

    def mapped(self, function: Callable[[str], str | None]) -> "Categorical":
        levels = Categorical.of(map(function, self.levels))
        return Categorical(np.append(levels.codes, np.int32(-1))[self.codes], levels.levels, self.value_type)

    def as_category(self) -> "Categorical":
        """With the marks for "no value" blank, and 3.0 the same as 3."""
        return self.mapped(_category)

    def codes_in(self, levels: Sequence[str], otherwise: int = -1) -> Array:
        """Each row's position in other levels, where a blank is the level ""."""
        position = {level: number for number, level in enumerate(levels)}
        return np.array([position.get(level, otherwise) for level in (*self.levels, "")], np.int32)[self.codes]

    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def values(self, at: Array | slice = slice(None)) -> Array:
        """Strings, and None for blanks."""
        codes = self.codes[at]
        if len(codes) < len(self.levels) // 8:
            return np.array([self.levels[code] if code >= 0 else None for code in codes.tolist()], object)
        return np.array([*self.levels, None], object)[codes]

    def typed_values(self, at: Array | slice = slice(None)) -> Array:
        """As `values`, but of the type that was given."""
        if self.value_type == "text":
            return self.values(at)
        text = self.take(at)
        return np.array([*map(_PARSERS[self.value_type], text.levels), None], object)[text.codes]


def number_text(number: float) -> str:
    """A number as people write it; nothing for NaN."""
    return "" if number != number else str(number).removesuffix(".0")


def _category(level: str) -> str | None:
    if level[-1] == "0" and (whole := _WHOLE_WITH_POINT.fullmatch(level)) and len(level) - whole.end(1) != 4:
        return whole[1]
    return None if level in NO_TEXT else level


def _all_parse(levels: tuple[str, ...], value_type: str) -> bool:
    try:
        list(map(_PARSERS[value_type], levels))
    except ValueError:
        return False
    return True


def _common_type(parts: Sequence[Categorical]) -> str:
    """A part that is all blank has no say."""
    types = {part.value_type for part in parts if part.levels} or {parts[0].value_type}
    if types == {"int", "float"}:
        return "float"
    return types.pop() if len(types) == 1 else "text"
