"""Each row's nearest other rows: exact for small inputs, and for large ones as exact as a sample says is needed."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, check_finite, dense, sample_positions, squared_norms
from fedsom.neighbors.ivf import Cells, cell_count, search_cells, sort_into_cells
from fedsom.neighbors.search import check_distances, nearest, single_precision

_EXACT_ROWS = 8192
_DENSE_CELLS = 2**27
_TRIAL_ROWS = 400
_RECALL = 0.97


def neighbor_graph(rows: Matrix, k: int, seed: int = 0) -> tuple[Array, Array]:
    """Positions (n, k) as int32 and squared Euclidean distances (n, k), nearest first; k is cut to n - 1.

    A row is never its own neighbour, though its duplicate may be. Above 8,192 rows, about 97% of the true neighbours
    are found, and the distances to them are exact. Sparse rows too large to make dense are searched in full.
    """
    n_rows, width = rows.shape
    k = max(0, min(k, n_rows - 1))
    if n_rows <= _EXACT_ROWS or (not isinstance(rows, np.ndarray) and n_rows * width > _DENSE_CELLS):
        index, squared = nearest(rows, rows, k + 1)
    else:
        check_finite(rows)
        points, _, scale = single_precision(dense(rows))
        cells, homes = sort_into_cells(points, cell_count(n_rows), seed)
        index, squared = search_cells(points, homes, cells, k + 1, _needed_reach(points, homes, cells, k + 1, seed))
        squared /= scale * scale
        check_distances(rows, squared)
    is_self = index == np.arange(n_rows)[:, None]
    is_self[:, -1:] |= ~is_self.any(axis=1, keepdims=True)  # crowded out by its duplicates
    return index[~is_self].reshape(n_rows, k), squared[~is_self].reshape(n_rows, k)


def _needed_reach(points: Array, homes: Array, cells: Cells, k: int, seed: int) -> float:
    """How far past its own cell a row must look, as a share of its farthest neighbour, by an exact search of a few."""
    trial = sample_positions(len(points), _TRIAL_ROWS, np.random.default_rng(seed))
    index, squared = search_cells(points[trial], homes[trial], cells, k)
    rows, own = points[trial], homes[trial]
    to_home = squared_norms(rows - cells.centres[own])
    needed = []
    for theirs in homes[index[:, 1:]].T:
        wall = squared_norms(rows - cells.centres[theirs]) - to_home
        span = 2 * cells.gaps[own, theirs] * np.sqrt(squared[:, -1])
        needed.append(np.divide(wall, span, out=np.zeros(len(rows)), where=span > 0))
    return float(np.clip(np.quantile(needed, _RECALL), 0, 1)) if needed else 0.0
