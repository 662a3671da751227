"""Column profiles. They add up across chunks, workers and sites, and the schema follows from their sum."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.base.threads import in_threads
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk

LARGEST = 1e150  # its square still fits a float; anything larger counts as a word
PLAIN, LOG1P, LOG = range(3)
_MAX_LEVELS, _MAX_OPEN_COLUMNS = 2000, 200_000


@dataclass(frozen=True)
class Numbers:
    """Counts and moments for each column. Zeros are whatever the counts leave over, so sparse rows cost little."""

    counts: Array  # (5, columns) cells that are: non-zero numbers, negative, fractional, blank, words
    means: Array  # (3, columns) over the non-zero numbers x, of: x, sign(x) log(1 + |x|), log |x|
    squares: Array  # (3, columns) summed squared deviations from those means

    def __post_init__(self) -> None:
        expect(self.counts.ndim == 2 and len(self.counts) == 5, "five counts per column")
        expect(self.means.shape == self.squares.shape == (3, self.counts.shape[1]), "three moments per column")
        expect((self.counts >= 0).all() and (self.squares >= 0).all(), "counts and squares of 0 or more")

    def __add__(self, other: "Numbers") -> "Numbers":
        share = other.non_zero / np.maximum(self.non_zero + other.non_zero, 1)
        gap = other.means - self.means
        squares = self.squares + other.squares + gap**2 * share * self.non_zero
        return Numbers(self.counts + other.counts, self.means + gap * share, squares)

    def take(self, at: Array) -> "Numbers":
        """Some columns; -1 gives a column of zeros."""
        return Numbers(*(np.pad(part, ((0, 0), (0, 1)))[:, at] for part in (self.counts, self.means, self.squares)))

    @property
    def non_zero(self) -> Array:
        return np.asarray(self.counts[0])

    @property
    def negative(self) -> Array:
        return np.asarray(self.counts[1])

    @cached_property
    def whole(self) -> Array:
        return np.asarray(self.counts[2] == 0)

    @property
    def blank(self) -> Array:
        return np.asarray(self.counts[3])

    @property
    def words(self) -> Array:
        return np.asarray(self.counts[4])

    def moments(self, of: int, n_cells: Array | None = None) -> tuple[Array, Array]:
        """Mean and deviation over the non-zero numbers or, with zeros added, over `n_cells` cells."""
        n_cells = np.maximum(self.non_zero if n_cells is None else n_cells, 1)
        share = np.minimum(self.non_zero / n_cells, 1)
        return share * self.means[of], np.sqrt(self.squares[of] / n_cells + self.means[of] ** 2 * share * (1 - share))


@dataclass(frozen=True)
class Levels:
    """The commonest texts in a column."""

    counts: dict[str, int]  # commonest first
    n_filled: int
    n_distinct: int  # an upper bound once there are too many to count

    def __post_init__(self) -> None:
        expect(min([self.n_filled, self.n_distinct, *self.counts.values()]) >= 0, "counts of 0 or more")

    @classmethod
    def of(cls, text: Categorical) -> "Levels":
        text = text.as_category() if len(text.levels) <= 10 * _MAX_LEVELS else text
        counts = text.counts()
        top = np.argsort(-counts, kind="stable")[: min(_MAX_LEVELS, np.count_nonzero(counts))]
        return cls(_ranked({text.levels[at]: int(counts[at]) for at in top}), int(counts.sum()), len(text.levels))

    def __add__(self, other: "Levels") -> "Levels":
        counts = Counter(self.counts) + Counter(other.counts)
        shared = len(self.counts) + len(other.counts) - len(counts)
        return Levels(_ranked(counts), self.n_filled + other.n_filled, self.n_distinct + other.n_distinct - shared)


@dataclass(frozen=True)
class Profile:
    n_rows: int
    names: tuple[str, ...]  # the columns that may become features
    numbers: Numbers
    levels: dict[str, Levels]  # for the columns read as text, annotations among them
    is_sparse: bool = False
    extractors: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # columns that only whole rows could rule out, and why

    def __post_init__(self) -> None:
        expect(len(set(self.names)) == len(self.names) == self.numbers.counts.shape[1], "a distinct name per column")
        expect(self.n_rows >= 0 and (self.n_numbers >= 0).all(), "no more cells in a column than rows")

    @classmethod
    def of(cls, chunk: Chunk) -> "Profile":
        rows = chunk.numbers
        parts = in_threads(
            lambda at: _measured(rows[at]), [*blocks(rows, max(2**18, 64 * rows.shape[1]))] or [slice(0)]
        )
        levels = {name: Levels.of(text) for name, text in chunk.texts.items()}
        is_sparse = not isinstance(rows, np.ndarray)
        return cls(len(chunk), chunk.names, reduce(add, parts), levels, is_sparse, chunk.extractors)

    def __add__(self, other: "Profile") -> "Profile":
        names = self.names if self.names == other.names else tuple(dict.fromkeys((*self.names, *other.names)))
        levels = self.levels | other.levels
        levels |= {name: self.levels[name] + other.levels[name] for name in self.levels.keys() & other.levels}
        total = Profile(
            self.n_rows + other.n_rows,
            names,
            self.select(names).numbers + other.select(names).numbers,
            levels,
            self.is_sparse or other.is_sparse,
            tuple(sorted({*self.extractors, *other.extractors})),
            self.left_out | other.left_out,
        )
        return total.commonest(_MAX_OPEN_COLUMNS // 2) if total.extractors and len(names) > _MAX_OPEN_COLUMNS else total

    @property
    def n_numbers(self) -> Array:
        """Per column, the cells that hold a number, zeros included."""
        return np.asarray(self.n_rows - self.numbers.blank - self.numbers.words)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.names, *self.levels)))

    def select(self, names: tuple[str, ...]) -> "Profile":
        """These columns. One that is absent is blank, or 0 in EMBER records."""
        if names == self.names:
            return self
        position = {name: at for at, name in enumerate(self.names)}
        at = np.array([position.get(name, -1) for name in names], np.intp)
        numbers = self.numbers.take(at)
        numbers.blank[at < 0] = 0 if self.extractors else self.n_rows
        return replace(self, names=names, numbers=numbers)

    def commonest(self, n_columns: int) -> "Profile":
        """The columns that are set in most rows."""
        top = np.sort(np.argsort(-self.numbers.non_zero, kind="stable")[:n_columns])
        return self.select(tuple(self.names[at] for at in top))


def _ranked(counts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MAX_LEVELS])


def _measured(rows: Matrix) -> Numbers:
    width = rows.shape[1]
    if not isinstance(rows, np.ndarray):
        columns = rows.indices.astype(np.intp)
        return _numbers(rows.data, lambda v: np.bincount(columns, v, width), lambda means: means[columns])
    ones = np.ones(len(rows))
    return _numbers(rows, lambda v: np.einsum("i,ij->j", ones, v) if v.dtype == float else _sum(v), lambda m: m)


def _sum(values: Array) -> Array:
    return np.asarray(np.add.reduce(values.view(np.uint8) if values.dtype == bool else values, 0, np.float32), float)


def _numbers(cells: Array, total: Callable[[Array], Array], spread: Callable[[Array], Array]) -> Numbers:
    """`total` adds cells up by column, and `spread` gives each cell its column's value."""
    x: Array = cells.astype(np.float32 if cells.itemsize == 1 else np.float64)
    floating = cells.dtype.kind == "f"
    size, is_set = np.abs(x), x != 0
    counts = np.zeros((5, len(n_set := total(is_set))))
    if floating and not size.max(initial=0) < LARGEST:
        counts[3], counts[4] = total(np.isnan(x)), total(size >= LARGEST)
        x = np.where(size < LARGEST, x, 0.0)
        size, is_set = np.abs(x), x != 0
    counts[0] = n_set - counts[3] - counts[4]
    counts[1], counts[2] = total(x < 0), total(x != np.rint(x)) if floating else 0
    short = size.clip(1e-37, 1e37, out=size).astype(np.float32)  # single precision is plenty for logs, and faster
    log1p = np.log(short + 1)
    means, squares = np.zeros((2, 3, counts.shape[1]))
    for of, values in enumerate(
        (x, np.where(x < 0, -log1p, log1p) if counts[1].any() else log1p, np.log(short) * is_set)
    ):
        means[of] = total(values) / np.maximum(counts[0], 1)
        values -= spread(means[of].astype(values.dtype))
        values *= is_set
        squares[of] = total(np.square(values, out=values))
    return Numbers(counts, means, squares)
