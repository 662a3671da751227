"""Rows summed up as small cells, which reach even the rare and the far."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Matrix, dense, squared_norms
from fedsom.som.nodemap import best_nodes

_ROUNDS = 4  # each round draws its seeds where the earlier ones left rows far from any
_MAX_DISTANCE_FACTOR = 20  # times the mean squared distance; beyond it outliers would take a whole round of seeds
# A row is stranded if its squared distance to a seed is this share of the table's variance, and this many times that
# of the best-served fifth of the rows. Then its family has no seed.
_STRANDED_SHARE = 0.7
_STRANDED_FACTOR = 6
_STRANDED_ROWS = 0.05  # a smaller share of the rows are the outliers that any real table has


@dataclass(frozen=True)
class Cells:
    means: Matrix  # (cells, d)
    counts: Floats  # (cells,) rows, above 0
    variances: Floats  # (cells,) the mean squared distance from a cell's rows to its mean
    n_distinct: Floats  # (cells,) rows, with copies counted once

    @classmethod
    def of(cls, rows: Matrix, weights: Floats, cell_of: Indices) -> "Cells":
        """The cells that rows of these weights make, given each row's cell."""
        means, counts = group_means(rows, weights, cell_of)
        if isinstance(rows, np.ndarray):
            squared = squared_norms(rows - means.astype(rows.dtype)[cell_of])
        else:
            squared = squared_norms(rows) - squared_norms(means)[cell_of]
        variances = np.maximum(np.bincount(cell_of, weights * squared) / counts, 0)
        return cls(means, counts, variances, np.bincount(cell_of).astype(np.float64))

    def __len__(self) -> int:
        return len(self.counts)

    def pooled(self, groups: Indices) -> "Cells":
        """The larger cells that groups of these make."""
        between = Cells.of(self.means, self.counts, groups)
        within = np.bincount(groups, self.counts * self.variances) / between.counts
        n_distinct = np.bincount(groups, self.n_distinct).astype(np.float64)
        return Cells(between.means, between.counts, between.variances + within, n_distinct)


def group_means(rows: Matrix, weights: Floats, groups: Indices) -> tuple[Matrix, Floats]:
    """The weighted mean and the total weight of each group. Groups are numbered without gaps."""
    totals = np.bincount(groups, weights).astype(np.float64)
    shares = sparse.csc_array((weights / totals[groups], groups, np.arange(len(groups) + 1)))
    return shares.tocsr() @ rows, totals


def without_gaps(groups: Indices) -> Indices:
    """The same groups, numbered from 0 in the same order with no number left out."""
    is_used = np.bincount(groups) > 0
    return np.asarray(np.cumsum(is_used)[groups] - 1)


def draw_cells(rows: Matrix, weights: Floats, n_cells: int, rng: np.random.Generator, max_cells: int = 0) -> Indices:
    """Each row's cell: that of the nearest of about `n_cells` rows, which are drawn as in k-means++ but in rounds.

    While many rows are stranded, more rounds follow, up to `max_cells`.
    """
    n_rows = rows.shape[0]
    if n_rows <= n_cells:
        return np.arange(n_rows)
    round_size = max(1, n_cells // _ROUNDS)
    seed_of = np.zeros(n_rows, np.intp)
    squared = np.full(n_rows, np.inf)
    need = np.ones(n_rows)
    for number in range(max(_ROUNDS, max_cells // round_size)):
        bearable = _STRANDED_ROWS * n_rows if number == _ROUNDS else round_size / 2
        if number >= _ROUNDS and _count_stranded(rows, squared) <= bearable:
            break
        # The lowest of exponential draws over weights are a weighted draw without replacement.
        keys = rng.exponential(size=n_rows) / (np.sqrt(weights) * need + 1e-30)
        seeds = np.argpartition(keys, round_size)[:round_size]
        nearest, to_nearest = best_nodes(rows, dense(rows[seeds]), "euclidean")
        is_nearer = to_nearest[:, 0] < squared
        seed_of[is_nearer] = seeds[nearest[is_nearer, 0]]
        squared[is_nearer] = to_nearest[is_nearer, 0]
        if not squared.any():
            break
        need = np.minimum(squared / squared.mean(), _MAX_DISTANCE_FACTOR)
        if number >= _ROUNDS - 2:  # the last rounds seek the farthest rows, so that no small family is left out
            need = need**3
    return without_gaps(seed_of)


def _count_stranded(rows: Matrix, squared: Floats) -> int:
    """How many rows have no seed in their family, given each one's squared distance to the nearest."""
    some = rows[:: rows.shape[0] // 1000 + 1].astype(np.float64)
    variance = squared_gaps(some).mean() / 2
    well_served = np.quantile(squared[squared > 0], 0.2)
    return int(np.count_nonzero(squared > max(_STRANDED_SHARE * variance, _STRANDED_FACTOR * well_served)))


def squared_gaps(points: Matrix) -> Floats:
    """The squared distance between each pair of points, (n, n)."""
    if isinstance(points, np.ndarray):
        points = points - np.median(points[:: len(points) // 50 + 1], axis=0)  # or an offset would cancel every digit
    gaps = dense(points @ points.T)
    lengths = gaps.diagonal().copy()
    gaps *= -2
    gaps += lengths
    gaps += lengths[:, None]
    return np.asarray(np.maximum(gaps, 0, out=gaps))


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
