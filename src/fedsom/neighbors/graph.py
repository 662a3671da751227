"""Each row's nearest other rows."""

import numpy as np

from fedsom.base.matrices import Array, Matrix
from fedsom.neighbors.index import NeighborIndex


def neighbor_graph(rows: Matrix, k: int, seed: int = 0) -> tuple[Array, Array]:
    """Positions (n, k) as int32 and squared Euclidean distances (n, k), nearest first; k is cut to n - 1.

    A row is never its own neighbour, though its duplicate may be. Above 8,192 rows, about 97% of the true neighbours
    are found, and the distances to them are exact.
    """
    n_rows = rows.shape[0]
    k = max(0, min(k, n_rows - 1))
    positions, squared = NeighborIndex.query_among(rows, k + 1, seed)

    is_self = positions == np.arange(n_rows)[:, None]
    is_crowded_out = ~is_self.any(axis=1, keepdims=True)  # by its duplicates, so the last of them goes instead
    is_self[:, -1:] |= is_crowded_out
    return positions[~is_self].reshape(n_rows, k), squared[~is_self].reshape(n_rows, k)
