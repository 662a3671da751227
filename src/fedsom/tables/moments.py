"""Counts and moments of numeric columns, which add up across chunks, workers and sites."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks
from fedsom.base.threads import in_threads

LARGEST = 1e150  # its square still fits a float; anything larger counts as a word
PLAIN, LOG1P, LOG = range(3)  # the rows of `Numbers.means` and `Numbers.squares`
_NON_ZERO, _NEGATIVE, _FRACTIONAL, _BLANK, _WORDS = range(5)  # the rows of `Numbers.counts`

_LARGEST_WHOLE = 2.0**64  # every larger float is whole, but nobody counted that far
_FLOAT32_RANGE = (1e-37, 1e37)
_BLOCK_CELLS = 2**17  # the few copies of a block stay in the processor's cache
_MIN_BLOCK_ROWS = 16  # each block yields eleven figures a column


class Moments(NamedTuple):
    mean: Floats
    deviation: Floats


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

    @classmethod
    def of(cls, rows: Matrix) -> "Numbers":
        """The figures of these rows, measured on all cores."""
        block_cells = max(_BLOCK_CELLS, _MIN_BLOCK_ROWS * rows.shape[1])
        row_blocks = list(blocks(rows, block_cells)) or [slice(0)]
        return reduce(add, in_threads(lambda block: _measure(rows[block]), row_blocks))

    def __add__(self, other: "Numbers") -> "Numbers":
        other_share = other.non_zero / np.maximum(self.non_zero + other.non_zero, 1)
        gap = other.means - self.means
        squares = self.squares + other.squares + gap**2 * other_share * self.non_zero
        return Numbers(self.counts + other.counts, self.means + gap * other_share, squares)

    def take(self, at: Indices) -> "Numbers":
        """Some columns; -1 gives a column of zeros."""
        padded = (np.pad(part, ((0, 0), (0, 1))) for part in (self.counts, self.means, self.squares))
        return Numbers(*(part[:, at] for part in padded))

    @property
    def non_zero(self) -> Floats:
        return np.asarray(self.counts[_NON_ZERO])

    @property
    def negative(self) -> Floats:
        return np.asarray(self.counts[_NEGATIVE])

    @cached_property
    def whole(self) -> Mask:
        return np.asarray(self.counts[_FRACTIONAL] == 0)

    @property
    def blank(self) -> Floats:
        return np.asarray(self.counts[_BLANK])

    @property
    def words(self) -> Floats:
        return np.asarray(self.counts[_WORDS])

    def moments(self, of: int, n_cells: Floats | None = None) -> Moments:
        """Mean and deviation over the non-zero numbers or, with zeros added, over `n_cells` cells."""
        n_cells = np.maximum(self.non_zero if n_cells is None else n_cells, 1)
        share = np.minimum(self.non_zero / n_cells, 1)
        variance = self.squares[of] / n_cells + self.means[of] ** 2 * share * (1 - share)
        return Moments(share * self.means[of], np.sqrt(variance))


class _DenseColumns:
    """Sums by column, for the cells of a dense block."""

    def total(self, cells: Array) -> Floats:
        return np.asarray(np.einsum("ij->j", cells))

    def total_squared(self, cells: Array) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", cells, cells))

    def count(self, mask: Mask) -> Floats:
        return np.asarray(np.add.reduce(mask.view(np.uint8), axis=0, dtype=np.int32), np.float64)

    def for_cells(self, by_column: Floats) -> Floats:
        return by_column


class _SparseColumns(_DenseColumns):
    """The same for the stored cells of a sparse block."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self.columns = rows.indices.astype(np.intp)
        self.width = rows.shape[1]

    def total(self, cells: Array) -> Floats:
        return np.bincount(self.columns, cells, self.width).astype(np.float64)

    def total_squared(self, cells: Array) -> Floats:
        return self.total(cells * cells)

    def count(self, mask: Mask) -> Floats:
        return self.total(mask)

    def for_cells(self, by_column: Floats) -> Floats:
        return np.asarray(by_column[self.columns])


def _measure(rows: Matrix) -> Numbers:
    columns = _DenseColumns() if isinstance(rows, np.ndarray) else _SparseColumns(rows)
    cells = rows if isinstance(rows, np.ndarray) else rows.data
    values = cells.astype(np.float64)
    sizes = np.abs(values)
    counts = np.zeros((5, rows.shape[1]))
    largest = sizes.max(initial=0)
    if not largest < LARGEST:  # also if it is NaN
        counts[_BLANK] = columns.count(np.isnan(values))
        counts[_WORDS] = columns.count(sizes >= LARGEST)
        values[~(sizes < LARGEST)] = 0
        sizes = np.abs(values)
        largest = sizes.max()

    is_zero = values == 0
    counts[_NON_ZERO] = columns.count(~is_zero)
    counts[_NEGATIVE] = columns.count(values < 0)
    if cells.dtype.kind == "f":
        is_fractional = values != np.rint(values)
        if largest > _LARGEST_WHOLE:
            is_fractional |= sizes > _LARGEST_WHOLE
        counts[_FRACTIONAL] = columns.count(is_fractional)

    n_non_zero = np.maximum(counts[_NON_ZERO], 1)
    means = np.zeros((3, rows.shape[1]))
    squares = np.zeros((3, rows.shape[1]))
    log1p = _log(sizes + 1)
    if counts[_NEGATIVE].any():
        np.copysign(log1p, values, out=log1p)
    sizes += is_zero  # so that a zero adds nothing to the sums
    for of, logs in ((LOG1P, log1p), (LOG, _log(sizes))):  # logs are small, so their squares can be summed as they are
        means[of] = columns.total(logs) / n_non_zero
        squares[of] = np.maximum(columns.total_squared(logs) - means[of] ** 2 * n_non_zero, 0)

    means[PLAIN] = columns.total(values) / n_non_zero
    values -= columns.for_cells(means[PLAIN])
    values *= ~is_zero
    squares[PLAIN] = columns.total_squared(values)
    return Numbers(counts, means, squares)


def _log(sizes: Floats) -> Floats:
    """In single precision wherever that can hold the number, which is plenty and several times faster."""
    low, high = _FLOAT32_RANGE
    if low <= sizes.min(initial=1) and sizes.max(initial=1) <= high:
        return np.log(sizes, dtype=np.float32).astype(np.float64)
    within = sizes.clip(low, high)
    return np.where(within == sizes, np.log(within, dtype=np.float32), np.log(sizes))
