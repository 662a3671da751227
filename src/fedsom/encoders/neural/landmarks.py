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
from fedsom.neighbors.distinct import distinct_rows
from fedsom.som.nodemap import gather
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map


def find_landmarks(parts: Sequence[Matrix], n_landmarks: int, settings: NeuralSettings) -> Matrix:
    """For sites in one process: the node means of a map of each part, without nodes under `min_count` distinct rows.

    Real sites use the node means of their summaries, which also withhold rare cells.
    """
    check_count("n_landmarks", n_landmarks, low=0, high=10**6)
    parts = [rows[distinct_rows(rows)[0]] for rows in parts]
    rows_per_node = max(2 * settings.min_count, sum(rows.shape[0] for rows in parts) / max(n_landmarks, 1))
    found = [parts[0][:0]]
    for rows in parts:
        if n_landmarks and (side := math.isqrt(int(rows.shape[0] / rows_per_node))):
            nodes = train_map(rows, MapSettings.from_options((side, side)), seed=settings.seed).weights
            stats = gather(rows, nodes, "euclidean")
            means = stats.means(nodes)[stats.counts >= settings.min_count].astype(rows.dtype)
            found.append(sparse.csr_array(means) if sparse.issparse(rows) else means)
    return stack(found)
