"""A column of text, held as a code for each row."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Indices, Mask
from fedsom.tables.hashing import PackedTexts

# "NA", "None" and "null" are not here: they are real names of regions, families and states.
NO_TEXT = frozenset({"", "?", "N/A", "n/a", "#N/A", "nan", "NaN", "<NA>"})
Name: TypeAlias = str | int | float  # an id or a label, of the type that it was given in

_PARSERS: dict[str, Callable[[str], object]] = {
    "text": str,
    "int": int,
    "float": float,
    "bool": lambda level: level.lower() in ("true", "1"),
}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,](0+)")
_LARGEST_WRITTEN_OUT = 1e16  # from here on, Python writes a float with an exponent


@dataclass(frozen=True)
class Categorical:
    codes: Indices  # (n,) positions in `levels`; -1 for a blank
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
        """With levels in the order in which they first occur. None and "" are blank."""
        seen: dict[str, int] = {}
        codes = [seen.setdefault(value, len(seen)) if value else -1 for value in values]
        return cls(np.array(codes, np.int32), tuple(seen))

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Categorical":
        """Numbers as text. NaN is blank."""
        distinct, codes = np.unique(numbers, return_inverse=True)
        written = cls.of(map(number_text, distinct.tolist()))
        return cls(written.codes[codes], written.levels, _number_type(distinct))

    @classmethod
    def blank(cls, n_rows: int) -> "Categorical":
        return cls(np.full(n_rows, -1, np.int32), (), "int")

    @classmethod
    def joined(cls, parts: Sequence["Categorical"]) -> "Categorical":
        """One column on top of the next. The first one's codes do not change."""
        if len(parts) == 1:
            return parts[0].plain()
        words = tuple(chain.from_iterable(part.levels for part in parts))
        merged = cls(np.arange(len(words), dtype=np.int32), words) if _all_differ(words) else cls.of(words)
        part_ends = np.cumsum([len(part.levels) for part in parts])
        new_codes = np.split(merged.codes, part_ends[:-1])
        codes = [recode(part.codes, new) for part, new in zip(parts, new_codes, strict=True)]
        return cls(np.concatenate(codes), merged.levels, _common_type(parts))

    @classmethod
    def where(cls, condition: Mask, yes: "Categorical", no: "Categorical") -> "Categorical":
        """Row by row, the value of `yes` where the condition holds and else that of `no`."""
        both = cls.joined([yes, no])
        codes = np.where(condition, both.codes[: len(yes)], both.codes[len(yes) :])
        return cls(codes, both.levels, both.value_type)

    @property
    def n_levels(self) -> int:
        return len(self.levels)

    def packed_levels(self) -> PackedTexts:
        """The levels as bytes."""
        return PackedTexts.of(self.levels)

    def packed_cells(self) -> PackedTexts:
        """Each row's text as bytes; a blank has none."""
        return PackedTexts.of([value or "" for value in self.values().tolist()])

    def plain(self) -> "Categorical":
        """The same column in the form that can be stored."""
        return self

    def take(self, at: Array | slice) -> "Categorical":
        """Some rows, and only the levels that they use."""
        codes, used = compact_codes(self.codes[at], len(self.levels))
        levels = tuple(map(self.levels.__getitem__, used.tolist()))
        return Categorical(codes, levels, self.value_type)

    def mapped(self, function: Callable[[str], str | None]) -> "Categorical":
        """With `function` applied to each level. Levels that become equal merge, and None is blank."""
        new = Categorical.of(map(function, self.levels))
        return Categorical(recode(self.codes, new.codes), new.levels, self.value_type)

    def without(self, levels: Collection[str]) -> "Categorical":
        """With these levels blank."""
        return self.mapped(lambda level: None if level in levels else level) if levels else self

    def as_category(self) -> "Categorical":
        """With the marks for "no value" blank, and 3.0 the same as 3."""
        return self.mapped(_category)

    def codes_in(self, levels: Sequence[str], otherwise: int = -1) -> Indices:
        """Each row's position in other levels, where a blank is the level ""."""
        position = {level: number for number, level in enumerate(levels)}
        positions = [position.get(level, otherwise) for level in (*self.levels, "")]
        return np.array(positions, np.int32)[self.codes]

    def counts(self) -> Indices:
        """The number of rows at each level."""
        return np.bincount(self.codes + 1, minlength=self.n_levels + 1)[1:]

    def values(self, at: Array | slice = slice(None)) -> Array:
        """Strings, and None for blanks."""
        codes = self.codes[at]
        if len(codes) < len(self.levels) // 8:  # a few rows are not worth an array of all levels
            return np.array([self.levels[code] if code >= 0 else None for code in codes.tolist()], object)
        return np.array([*self.levels, None], object)[codes]

    def typed_values(self, at: Array | slice = slice(None)) -> Array:
        """As `values`, but of the type that was given."""
        if self.value_type == "text":
            return self.values(at)
        text = self.take(at)
        parsed = map(_PARSERS[self.value_type], text.levels)
        return np.array([*parsed, None], object)[text.codes]


def recode(codes: Indices, new_codes: Indices) -> Indices:
    """Each code replaced by its entry in `new_codes`. A blank stays -1."""
    return np.append(new_codes, np.int32(-1))[codes]


def compact_codes(codes: Indices, n_levels: int) -> tuple[Indices, Indices]:
    """The codes, counting only the levels that occur, and the old positions of those levels."""
    used = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
    new_codes = np.full(n_levels, -1, np.int32)
    new_codes[used] = np.arange(len(used))
    return recode(codes, new_codes), used


def commonest_first(counts: Mapping[str, int], most: int) -> dict[str, int]:
    """At most so many of the counts, falling. Ties go by name, so the order of the rows has no say."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return dict(ranked[:most])


def number_text(number: float) -> str:
    """A number as people write it; nothing for NaN."""
    return "" if number != number else str(number).removesuffix(".0")


def _number_type(numbers: Array) -> str:
    """Whole numbers count as integers, since a table with one fraction or blank holds all its numbers as floats."""
    if numbers.dtype.kind != "f":
        return "bool" if numbers.dtype.kind == "b" else "int"
    known = numbers[~np.isnan(numbers)].astype(np.float64)
    are_whole = (known == np.rint(known)) & (np.abs(known) < _LARGEST_WRITTEN_OUT)
    return "int" if are_whole.all() else "float"


def _category(level: str) -> str | None:
    if level[-1] == "0":
        whole = _WHOLE_WITH_POINT.fullmatch(level)
        if whole and len(whole[2]) != 3:  # 1.000 may be a thousand
            return whole[1]
    return None if level in NO_TEXT else level


def _all_differ(words: tuple[str, ...]) -> bool:
    """True for most columns of ids, and found sooner than a dictionary of them is built."""
    hashes = np.fromiter(map(hash, words), np.int64, len(words))
    return bool(np.diff(np.sort(hashes)).all())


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
