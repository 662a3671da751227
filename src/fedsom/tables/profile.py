"""Column profiles. They add up across chunks, workers and sites, and the schema follows from their sum."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats
from fedsom.tables.categorical import Categorical, commonest_first
from fedsom.tables.chunk import Chunk
from fedsom.tables.item_counts import ItemCounts
from fedsom.tables.moments import LARGEST, LOG, LOG1P, PLAIN, Numbers
from fedsom.tables.set_source import SetSource
from fedsom.tables.times import TimeFormat

__all__ = ["LARGEST", "LOG", "LOG1P", "MAX_COUNTED_LEVELS", "PLAIN", "Levels", "Numbers", "Profile"]

MAX_COUNTED_LEVELS = 2000
_MAX_OPEN_COLUMNS = 200_000  # records name their own columns, so a long file could bring any number of them
_JUDGED_LEVELS = 50  # the commonest levels stand for what a column holds


@dataclass(frozen=True)
class Levels:
    """The commonest texts in a column."""

    counts: dict[str, int]  # commonest first
    n_filled: int
    n_distinct: int  # an estimate once there are too many to count

    def __post_init__(self) -> None:
        expect(min([self.n_filled, self.n_distinct, *self.counts.values()]) >= 0, "counts of 0 or more")

    @classmethod
    def of(cls, text: Categorical) -> "Levels":
        text = text.as_category()
        counts = text.counts()
        used = np.flatnonzero(counts)
        if len(used) > MAX_COUNTED_LEVELS:  # ties at the cut go by hash, which favours no kind of text
            used = np.lexsort((text.packed_levels().hashes(), -counts))[:MAX_COUNTED_LEVELS]
        by_level = {text.levels[at]: int(counts[at]) for at in used.tolist()}
        return cls(commonest_first(by_level, MAX_COUNTED_LEVELS), int(counts.sum()), int(np.count_nonzero(counts)))

    def __add__(self, other: "Levels") -> "Levels":
        counts = Counter(self.counts) + Counter(other.counts)
        n_shared = len(self.counts) + len(other.counts) - len(counts)
        n_distinct = self.n_distinct + other.n_distinct - n_shared
        return Levels(commonest_first(counts, MAX_COUNTED_LEVELS), self.n_filled + other.n_filled, n_distinct)

    @property
    def is_complete(self) -> bool:
        """Whether every level is among the `counts`."""
        return self.n_distinct <= len(self.counts)

    def share(self, test: Callable[[str], object]) -> float:
        """The share of the cells that pass a test, judged by the commonest levels."""
        top = list(self.counts.items())[:_JUDGED_LEVELS]
        n_passing = sum(count for level, count in top if test(level))
        return n_passing / max(sum(count for _, count in top), 1)


@dataclass(frozen=True)
class Profile:
    n_rows: int
    names: tuple[str, ...]  # the columns that may become numbers or categories
    numbers: Numbers
    levels: dict[str, Levels]  # for the columns read as text, annotations among them
    is_sparse: bool = False
    extractors: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # columns that only whole rows could rule out, and why
    items: dict[str, ItemCounts] = field(default_factory=dict)  # for the set columns
    codes: tuple[str, ...] = ()  # columns whose numbers are names, as those of ports are
    unstated: dict[str, int] = field(default_factory=dict)  # for a column, the rows whose extractor cannot state it
    absent_is_zero: bool = False  # see `Chunk`
    time_format: TimeFormat | None = None  # of the column that was said to date the rows

    def __post_init__(self) -> None:
        expect(len(set(self.names)) == len(self.names) == self.numbers.counts.shape[1], "a distinct name per column")
        expect(self.n_rows >= 0 and (self.n_numbers >= 0).all(), "no more cells in a column than rows")

    @classmethod
    def of(cls, chunk: Chunk) -> "Profile":
        return cls(
            n_rows=len(chunk),
            names=chunk.names,
            numbers=Numbers.of(chunk.numbers),
            levels={name: Levels.of(text) for name, text in chunk.texts.items()},
            is_sparse=not isinstance(chunk.numbers, np.ndarray),
            extractors=chunk.extractors,
            items={name: ItemCounts.of(sets, SetSource((name,))) for name, sets in chunk.sets.items()},
            unstated={name: int(rows.sum()) for name, rows in chunk.unstated.items() if rows.any()},
            absent_is_zero=chunk.absent_is_zero,
        )

    def __add__(self, other: "Profile") -> "Profile":
        names = self.names if self.names == other.names else tuple(dict.fromkeys((*self.names, *other.names)))
        total = Profile(
            n_rows=self.n_rows + other.n_rows,
            names=names,
            numbers=self.select(names).numbers + other.select(names).numbers,
            levels=_add_by_name(self.levels, other.levels),
            is_sparse=self.is_sparse and other.is_sparse,
            extractors=tuple(sorted({*self.extractors, *other.extractors})),
            left_out=self.left_out | other.left_out,
            items=_add_by_name(self.items, other.items),
            codes=tuple(dict.fromkeys((*self.codes, *other.codes))),
            unstated=_add_by_name(self.unstated, other.unstated),
            absent_is_zero=self.absent_is_zero or other.absent_is_zero,
        )
        if total.extractors and len(names) > _MAX_OPEN_COLUMNS:
            return total.commonest(_MAX_OPEN_COLUMNS // 2)
        return total

    @property
    def n_numbers(self) -> Floats:
        """Per column, the cells that hold a number, zeros included."""
        return np.asarray(self.n_rows - self.numbers.blank - self.numbers.words)

    @property
    def columns(self) -> tuple[str, ...]:
        """`names`, then the annotations and the sets."""
        return tuple(dict.fromkeys((*self.names, *self.levels, *self.items)))

    def select(self, names: tuple[str, ...]) -> "Profile":
        """With these `names`. One that is absent is blank, or 0 where rows omit their zeros."""
        if names == self.names:
            return self
        position = {name: at for at, name in enumerate(self.names)}
        positions = np.array([position.get(name, -1) for name in names], np.intp)
        numbers = self.numbers.take(positions)
        if not (self.extractors or self.absent_is_zero):
            numbers.blank[positions < 0] = self.n_rows
        return replace(self, names=names, numbers=numbers)

    def commonest(self, n_columns: int) -> "Profile":
        """With the `names` that are set in most rows."""
        top = np.sort(np.argsort(-self.numbers.non_zero, kind="stable")[:n_columns])
        return self.select(tuple(self.names[at] for at in top))


_Figures = TypeVar("_Figures", Levels, ItemCounts, int)


def _add_by_name(first: Mapping[str, _Figures], second: Mapping[str, _Figures]) -> dict[str, _Figures]:
    total = dict(first)
    for name, figures in second.items():
        total[name] = total[name] + figures if name in total else figures
    return total
