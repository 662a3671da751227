"""Landmarks: the means of small groups of rows from all sites, which every site trains on beside its own rows.

A site that sees only its own families spreads them over the whole encoding. So does every other site, and the
average of their networks then lays unrelated families on top of each other.
"""

import math
from collections.abc import Sequence

from scipy import sparse

from fedsom.base.errors import check_count
from fedsom.base.matrices import Matrix, stack
from fedsom.encoders.neural.settings import NeuralSettings
from fedsom.neighbors.distinct import unique_rows
from fedsom.som.nodemap import gather
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map


def find_landmarks(parts: Sequence[Matrix], n_landmarks: int, settings: NeuralSettings) -> Matrix:
    """For sites in one process: the node means of a map of each part, without nodes under `min_count` distinct rows.

    Real sites use the node means of their summaries, which also withhold rare cells.
    """
    check_count("n_landmarks", n_landmarks, low=0, high=10**6)
    no_rows = parts[0][:0]
    if not n_landmarks:
        return no_rows
    distinct_parts = []
    for part in parts:
        rows, _ = unique_rows(part)
        distinct_parts.append(rows)
    n_rows = sum(rows.shape[0] for rows in distinct_parts)
    rows_per_node = max(2 * settings.min_count, n_rows / n_landmarks)  # twice, so that most nodes reach min_count
    landmarks = [no_rows]
    for rows in distinct_parts:
        side = math.isqrt(int(rows.shape[0] / rows_per_node))
        if side:
            landmarks.append(_node_means(rows, side, settings))
    return stack(landmarks)


def _node_means(rows: Matrix, side: int, settings: NeuralSettings) -> Matrix:
    """Those of a square map of the rows, from the nodes that have `min_count` of them. Sparse if the rows are."""
    nodes = train_map(rows, MapSettings.from_options((side, side)), seed=settings.seed).weights
    stats = gather(rows, nodes, "euclidean")
    has_enough_rows = stats.counts >= settings.min_count
    means = stats.means(nodes)[has_enough_rows].astype(rows.dtype)
    return sparse.csr_array(means) if sparse.issparse(rows) else means
