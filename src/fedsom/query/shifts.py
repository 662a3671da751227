"""Which of the original columns change between two sets of rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.display import shown
from fedsom.base.matrices import Array, Floats, Indices, Matrix, dense, stack
from fedsom.tables.schema import Schema

_MAX_COMPARED = 400  # features, those whose means move most
_TIE_DIGITS = 9  # sizes that differ only by rounding count as equal
_SHOWN_DIGITS = 7  # what float32 holds


@dataclass(frozen=True)
class Shift:
    column: str
    size: float  # Kolmogorov-Smirnov distance for numbers, total variation for categories and items; from 0 to 1
    before: float | str | None  # the typical value in its own units, an item's share, or the level that loses most
    after: float | str | None

    def __str__(self) -> str:
        return f"{shown(self.column, 50)}: {shown(self.before, 30)} -> {shown(self.after, 30)}"


class _Change(NamedTuple):
    """They sort by size, and then by how far the mean moves."""

    size: float
    move: float
    feature: int  # for a category, its first


def feature_shifts(schema: Schema, before: Matrix, after: Matrix, most: int = 5) -> tuple[Shift, ...]:
    """The columns and items whose distribution changes most. Among equals, the one that moves farthest comes first."""
    before = schema.unweighted(before)
    after = schema.unweighted(after)
    moves = column_means(after) - column_means(before)
    own_moves = np.abs(moves)
    own_moves[schema.categories_start : schema.sets_start] = 0  # a category is judged as a whole
    features = moving_features(schema, own_moves, _MAX_COMPARED)
    sizes = kolmogorov_smirnov(dense(before[:, features]), dense(after[:, features]))
    changes = [
        _Change(round(size, _TIE_DIGITS), own_moves[feature], feature)
        for size, feature in zip(sizes.tolist(), features.tolist(), strict=True)
    ]
    for start, stop in schema.category_ranges.values():
        variation = float(np.abs(moves[start:stop]).sum() / 2)
        changes.append(_Change(round(variation, _TIE_DIGITS), variation, start))

    # Of items that change alike, the first in a set is the commonest, and says most to a reader.
    changes.sort(key=lambda change: (-change.size, -change.move, change.feature))
    return tuple(_shift(schema, before, after, moves, change) for change in changes[:most] if change.size)


def moving_features(schema: Schema, moves: Floats, most: int) -> Indices:
    """The features whose means move most. Items have a share of their own, since a share can move only by 1."""
    chosen = []
    for start, stop in ((0, schema.sets_start), (schema.sets_start, schema.width)):
        part = moves[start:stop]
        chosen.append(start + np.argsort(-part, kind="stable")[: min(most, np.count_nonzero(part))])
    return np.concatenate(chosen)


def kolmogorov_smirnov(first: Array, second: Array) -> Floats:
    """For each column, the largest gap between the two cumulative distributions."""
    values = np.vstack([first, second]).T
    order = np.argsort(values, axis=1)
    gaps = np.where(order < len(first), 1 / len(first), -1 / len(second)).cumsum(axis=1)
    ends_a_run = np.diff(np.take_along_axis(values, order, axis=1), axis=1) != 0
    return np.asarray(np.abs(gaps[:, :-1] * ends_a_run).max(axis=1, initial=0).clip(0, 1))


def column_means(rows: Matrix) -> Floats:
    return np.asarray(rows.sum(axis=0, dtype=np.float64) / rows.shape[0])


def typical_values(schema: Schema, first: Matrix, second: Matrix, feature: int) -> tuple[float | None, float | None]:
    """The median of a feature in each set, in its own units; the mean if the medians are equal or it is no number."""
    columns = [schema.original(rows, np.array([feature]))[:, 0] for rows in (first, second)]
    columns = [column[~np.isnan(column)] for column in columns]
    values = [np.quantile(column, 0.5, method="lower") if len(column) else None for column in columns]
    if values[0] == values[1] or schema.features[feature].kind != "number":
        values = [column.mean() if len(column) else None for column in columns]
    in_first, in_second = (None if value is None else float(f"{value:.{_SHOWN_DIGITS}g}") for value in values)
    return in_first, in_second


def stacked_features(first: Matrix, second: Matrix, features: Indices) -> Array:
    """Some features of two sets of rows, on top of each other."""
    return dense(stack([first[:, features], second[:, features]]))


def _shift(schema: Schema, before: Matrix, after: Matrix, moves: Floats, change: _Change) -> Shift:
    feature = schema.features[change.feature]
    if feature.kind != "level":
        return Shift(feature.name, change.size, *typical_values(schema, before, after, change.feature))
    start, stop = schema.category_ranges[feature.column]
    losing = schema.features[start + int(moves[start:stop].argmin())]
    gaining = schema.features[start + int(moves[start:stop].argmax())]
    return Shift(feature.column, change.size, losing.level or None, gaining.level or None)
