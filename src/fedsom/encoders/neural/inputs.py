"""From a table's columns to what the network reads: numbers for one branch, level numbers for the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Indices, Matrix, sample_positions, unit_rows
from fedsom.encoders.projection import Projection, fit_compact_pca

_SCALE_ROWS = 2000  # enough to find one overall scale
_NARROW = 64  # numeric columns; up to here a row's length is information


@dataclass(frozen=True)
class Inputs:
    """Which columns are categorical, and how the others are scaled and reduced."""

    n_columns: int
    groups: Indices  # (categorical columns, 2) the start and stop of each one's one-hot columns, rising
    unit_length: bool  # whether only the direction of a row's numbers counts
    projection: Projection | None = None  # applied to the numbers last

    def __post_init__(self) -> None:
        check_count("The number of columns", self.n_columns, high=10**7)
        expect(self.groups.ndim == 2 and self.groups.shape[1] == 2, "a start and a stop per categorical column")
        expect_indices(self.groups, self.n_columns + 1, "categorical columns")
        edges = self.groups.astype(np.int64).ravel()
        are_in_order = (np.diff(edges) >= 0).all()
        are_not_empty = (self.groups[:, 0] < self.groups[:, 1]).all()
        expect(are_in_order and are_not_empty, "column ranges that do not overlap")
        expect(self.projection is None or self.projection.width == len(self.numeric), "a projection of the numbers")

    @classmethod
    def of(cls, n_columns: int, categorical: Sequence[Sequence[int]], metric: str) -> "Inputs":
        try:
            ranges = sorted(map(tuple, categorical))
            groups = np.array(ranges) if ranges else np.zeros((0, 2), int)
            inputs = cls(n_columns, groups, unit_length=metric == "cosine")
        except (TypeError, ValueError) as error:
            raise FedsomError(
                f"categorical must be (start, stop) ranges of the {n_columns:,} columns that do not overlap; "
                f"got {str(categorical)[:200]}."
            ) from error
        return replace(inputs, unit_length=len(inputs.numeric) > _NARROW) if metric == "auto" else inputs

    @cached_property
    def numeric(self) -> Indices:
        """The positions of the numeric columns."""
        is_numeric = np.ones(self.n_columns, bool)
        for start, stop in self.groups:
            is_numeric[start:stop] = False
        return np.flatnonzero(is_numeric)

    @property
    def n_levels(self) -> int:
        return self.n_columns - len(self.numeric)

    @property
    def n_numbers(self) -> int:
        """The width of what `reduce` returns."""
        return len(self.numeric if self.projection is None else self.projection.components)

    def check(self, rows: Matrix) -> None:
        if rows.ndim != 2 or rows.shape[1] != self.n_columns:
            raise FedsomError(f"Expected rows of {self.n_columns:,} columns; got an array of shape {rows.shape}.")

    def split(self, rows: Matrix) -> tuple[Matrix, Indices]:
        """The numeric columns, and each categorical column's level, numbered across all of them.

        A row that sets no level of a column gets the spare one, which is the last. A mean of rows gets its commonest.
        """
        self.check(rows)
        levels = np.empty((rows.shape[0], len(self.groups)), np.int64)
        first_level = 0
        for column, (start, stop) in enumerate(self.groups.tolist()):
            levels[:, column] = first_level + _largest_level(rows[:, start:stop])
            first_level += stop - start
        numbers = rows[:, self.numeric] if len(self.groups) else rows
        return numbers, levels

    def reduce(self, numbers: Matrix) -> Matrix:
        """Numeric columns as the network reads them."""
        numbers = self._normalize(numbers)
        return numbers if self.projection is None else self.projection.transform(numbers)

    def with_projection(self, sample: Matrix, n_axes: int) -> "Inputs":
        """The same, with the numbers turned onto the principal axes of `sample`, at a mean variance of 1."""
        if not len(self.numeric):
            return self
        numbers, _ = self.split(sample)
        numbers = self._normalize(numbers)
        pca = fit_compact_pca(numbers, n_axes)
        probed = sample_positions(numbers.shape[0], _SCALE_ROWS, np.random.default_rng(0))
        scores = pca.transform(numbers[probed])
        deviation = float(np.sqrt(np.square(scores, dtype=np.float64).mean())) or 1.0
        return replace(self, projection=replace(pca, components=pca.components / deviation))

    def _normalize(self, numbers: Matrix) -> Matrix:
        """If only direction counts, scale each row so that its mean square is 1."""
        if not self.unit_length:
            return numbers
        return unit_rows(numbers) * len(self.numeric) ** 0.5


def _largest_level(one_hot: Matrix) -> Indices:
    """For each row, the first column of its largest magnitude; the last column if the row is empty."""
    n_rows, n_levels = one_hot.shape
    cells = sparse.coo_array(abs(one_hot))
    largest = np.zeros(n_rows)
    np.maximum.at(largest, cells.row, cells.data)
    is_largest = (cells.data == largest[cells.row]) & (cells.data > 0)
    levels = np.full(n_rows, n_levels - 1)
    np.minimum.at(levels, cells.row[is_largest], cells.col[is_largest])
    return levels
