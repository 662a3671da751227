"""The columns that set some rows apart from others."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array, Matrix
from fedsom.query.shifts import both, column_means, typical_values
from fedsom.tables.schema import Schema

_ALIKE = 0.95  # the rank correlation above which two columns say the same
_MAX_RANKED = 400


@dataclass(frozen=True)
class Difference:
    column: str
    auc: float  # the chance that a row inside has the higher value: 0.5 is no difference
    inside: float | None  # the typical value in the column's own units; for a level or flag, its share
    outside: float | None
    alike: tuple[str, ...]  # columns that say nearly the same, folded into this one


def differences(schema: Schema, inside: Matrix, outside: Matrix, most: int = 8) -> tuple[list[Difference], Array]:
    """The most telling columns, and their positions among the features."""
    moves = np.abs(column_means(inside) - column_means(outside))
    candidates = np.argsort(-moves, kind="stable")[: min(_MAX_RANKED, np.count_nonzero(moves))]
    ranks, n_inside, n_outside = centred_ranks(both(inside, outside, candidates)), inside.shape[0], outside.shape[0]
    aucs = 0.5 + ranks[:, :n_inside].sum(axis=1) / (n_inside * n_outside)
    twins = twin_columns(ranks)
    order = np.argsort(-np.abs(aucs - 0.5).round(2 if n_inside == 1 else 9), kind="stable")
    found, features = list[Difference](), []
    while len(order) and len(found) < most:
        best, feature = order[0], int(candidates[order[0]])
        alike = twins[best, order[1:]]
        names = tuple(schema.features[at].name for at in candidates[order[1:][alike]])
        typical = typical_values(schema, inside, outside, feature)
        found.append(Difference(schema.features[feature].name, float(aucs[best]), *typical, names))
        features.append(feature)
        order = order[1:][~alike]
    return found, np.array(features, int)


def twin_columns(ranks: Array) -> Array:
    """For each pair of different columns, whether they say nearly the same, from their `centred_ranks`."""
    directions = ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-30)
    enough = ranks.shape[1] >= 20  # among a handful of rows, any two columns agree by chance
    return np.asarray((np.abs(directions @ directions.T) > _ALIKE) & ~np.eye(len(ranks), dtype=bool) & enough)


def centred_ranks(values: Array) -> Array:
    """Each column's ranks about their mean, ties averaged, as (columns, rows). scipy.stats takes a second to import."""
    ranks = np.empty(values.shape[::-1])
    for column, into in zip(values.T, ranks, strict=True):
        _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        into[:] = (counts.cumsum() - (counts + len(column)) / 2)[level]
    return ranks
