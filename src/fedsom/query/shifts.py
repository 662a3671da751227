"""Which of the original columns change between two sets of rows."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.display import shown
from fedsom.base.matrices import Array, Matrix, dense, stack
from fedsom.tables.schema import Schema

_MAX_COMPARED = 400


@dataclass(frozen=True)
class Shift:
    column: str
    size: float  # Kolmogorov-Smirnov distance for numbers, total variation for categories; from 0 to 1
    before: float | str | None  # the typical value in the column's own units, or the level that loses most
    after: float | str | None

    def __str__(self) -> str:
        return f"{shown(self.column, 50)}: {shown(self.before, 30)} -> {shown(self.after, 30)}"


def feature_shifts(schema: Schema, before: Matrix, after: Matrix, most: int = 5) -> tuple[Shift, ...]:
    """The columns whose distribution changes most. Among equals, the one that moves farthest comes first."""
    moves = column_means(after) - column_means(before)
    n_plain = min((start for start, _ in schema.category_ranges.values()), default=schema.width)
    plain = np.argsort(-np.abs(moves[:n_plain]), kind="stable")[: min(_MAX_COMPARED, np.count_nonzero(moves[:n_plain]))]
    sizes = kolmogorov_smirnov(dense(before[:, plain]), dense(after[:, plain]))
    ranked = [(round(float(size), 9), abs(moves[at]), int(at)) for size, at in zip(sizes, plain, strict=True)]
    for start, stop in schema.category_ranges.values():
        variation = float(np.abs(moves[start:stop]).sum() / 2)
        ranked.append((round(variation, 9), variation, start))
    shifts = []
    for size, _, at in sorted(ranked, reverse=True)[:most]:
        feature = schema.features[at]
        if size and feature.kind == "level":
            changes = moves[slice(*schema.category_ranges[feature.column])]
            lost, won = (
                schema.features[at + int(level)].level or None for level in (changes.argmin(), changes.argmax())
            )
            shifts.append(Shift(feature.column, size, lost, won))
        elif size:
            shifts.append(Shift(feature.name, size, *typical_values(schema, before, after, at)))
    return tuple(shifts)


def kolmogorov_smirnov(a: Array, b: Array) -> Array:
    """For each column, the largest gap between the two cumulative distributions."""
    values = np.vstack([a, b]).T
    order = np.argsort(values, axis=1)
    gaps = np.where(order < len(a), 1 / len(a), -1 / len(b)).cumsum(axis=1)
    ends_a_run = np.diff(np.take_along_axis(values, order, axis=1), axis=1) != 0
    return np.asarray(np.abs(gaps[:, :-1] * ends_a_run).max(axis=1, initial=0).clip(0, 1))


def column_means(rows: Matrix) -> Array:
    return np.asarray(rows.sum(axis=0, dtype=np.float64) / rows.shape[0])


def typical_values(schema: Schema, a: Matrix, b: Matrix, feature: int) -> tuple[float | None, float | None]:
    """The median of a feature in each set, in its own units; the mean if the medians are equal or it is a flag."""
    columns = [schema.original(rows, np.array([feature]))[:, 0] for rows in (a, b)]
    columns = [column[~np.isnan(column)] for column in columns]
    values = [np.quantile(column, 0.5, method="lower") if len(column) else None for column in columns]
    if values[0] == values[1] or schema.features[feature].kind != "number":
        values = [column.mean() if len(column) else None for column in columns]
    first, second = (None if value is None else float(f"{value:.7g}") for value in values)
    return first, second


def both(a: Matrix, b: Matrix, features: Array) -> Array:
    """Some features of two sets of rows, on top of each other."""
    return dense(stack([a[:, features], b[:, features]]))
