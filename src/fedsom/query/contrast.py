"""The columns that set some rows apart from others."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix
from fedsom.query.shifts import column_means, moving_features, stacked_features, typical_values
from fedsom.tables.schema import Schema

_ALIKE = 0.95  # the rank correlation above which two columns say the same
_MIN_ROWS_FOR_ALIKE = 20  # among a handful of rows, any two columns agree by chance
_MAX_RANKED = 400  # features, those whose means differ most


@dataclass(frozen=True)
class Difference:
    column: str
    auc: float  # the chance that a row inside has the higher value: 0.5 is no difference
    inside: float | None  # the typical value in the column's own units; for a level, flag or item, its share
    outside: float | None
    alike: tuple[str, ...]  # columns that say nearly the same, folded into this one


def differences(schema: Schema, inside: Matrix, outside: Matrix, most: int = 8) -> tuple[list[Difference], Indices]:
    """The most telling columns and items, and their positions among the features."""
    inside = schema.unweighted(inside)
    outside = schema.unweighted(outside)
    n_inside = inside.shape[0]
    candidates = moving_features(schema, np.abs(column_means(inside) - column_means(outside)), _MAX_RANKED)
    ranks = centred_ranks(stacked_features(inside, outside, candidates))
    aucs = 0.5 + ranks[:, :n_inside].sum(axis=1) / (n_inside * outside.shape[0])
    are_twins = twin_columns(ranks)
    # One row is extreme in many columns. Among those that are nearly equal in that, the farthest come first.
    tie_digits = 2 if n_inside == 1 else 9
    remaining = np.argsort(-np.abs(aucs - 0.5).round(tie_digits), kind="stable")

    found: list[Difference] = []
    features = []
    while len(remaining) and len(found) < most:
        best = remaining[0]
        others = remaining[1:]
        is_twin = are_twins[best, others]
        feature = int(candidates[best])
        found.append(_difference(schema, inside, outside, feature, float(aucs[best]), candidates[others[is_twin]]))
        features.append(feature)
        remaining = others[~is_twin]
    return found, np.array(features, int)


def _difference(
    schema: Schema, inside: Matrix, outside: Matrix, feature: int, auc: float, twins: Indices
) -> Difference:
    typical_inside, typical_outside = typical_values(schema, inside, outside, feature)
    twin_names = tuple(schema.features[twin].name for twin in twins)
    return Difference(schema.features[feature].name, auc, typical_inside, typical_outside, twin_names)


def twin_columns(ranks: Floats) -> Mask:
    """For each pair of different columns, whether they say nearly the same, from their `centred_ranks`."""
    n_columns, n_rows = ranks.shape
    if n_rows < _MIN_ROWS_FOR_ALIKE:
        return np.zeros((n_columns, n_columns), bool)
    lengths = np.linalg.norm(ranks, axis=1, keepdims=True)
    directions = ranks / np.where(lengths > 0, lengths, 1)
    return np.asarray((np.abs(directions @ directions.T) > _ALIKE) & ~np.eye(n_columns, dtype=bool))


def centred_ranks(values: Array) -> Floats:
    """Each column's ranks about their mean, ties averaged, as (columns, rows). scipy.stats takes a second to import."""
    n_rows, n_columns = values.shape
    ranks = np.empty((n_columns, n_rows))
    for column in range(n_columns):
        _, levels, counts = np.unique(values[:, column], return_inverse=True, return_counts=True)
        level_ranks = counts.cumsum() - (counts + n_rows) / 2
        ranks[column] = level_ranks[levels]
    return ranks
