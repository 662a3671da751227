"""The Distance Concentration Score of Chu's report, and the structure term made of it."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils import check_array

from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array
from fedsom.encoders.spml.batches import Batch
from fedsom.encoders.spml.terms import distances_and_inverses


def distance_concentration_score(X: Any, n_subclusters: int) -> float:
    """How much the distances among these rows look like those of equal, tight, evenly spaced subclusters.

    The score runs from 0 to 1 and ignores position and scale. It is no proof of clusters: rows spread along a line
    score high too. Time grows with the square of the rows; memory does not.
    """
    check_count("n_subclusters", n_subclusters, low=2)
    rows = check_array(X, accept_sparse="csr", dtype=np.float64)
    if rows.shape[0] <= n_subclusters:
        raise FedsomError(f"Scoring {n_subclusters} subclusters takes more than {n_subclusters} rows.")
    if not sparse.issparse(rows):
        rows = rows - rows[0]  # distances come from dot products, which lose digits far from the origin
    roots = total = 0.0
    for distances in pairwise_distances_chunked(rows, working_memory=32):
        roots, total = roots + np.sqrt(distances).sum(), total + distances.sum()
    return _score_and_slope(roots, total, rows.shape[0], n_subclusters)[0]


def _score_and_slope(roots: float, total: float, n: int, k: int) -> tuple[float, float]:
    """The score, and its derivative by log N, from the sums of sqrt(D) and of D over all n^2 ordered pairs."""
    if total == 0:
        return 0.0, 0.0
    norm_dist = roots / (n * np.sqrt(total))  # N
    optimum = np.sqrt((k - 1) / k)
    sigma = (np.sqrt((n - 1) / n) - optimum) / 3  # n equidistant rows lie three sigmas off
    gap = (norm_dist - optimum) / sigma
    score = np.exp(-(gap**2))
    return float(score), float(-2 * score * gap * norm_dist / sigma)


def concentration(squared: Array, batch: Batch, counts: Array) -> tuple[float, Array]:
    """The structure term: minus the sum of the classes' scores. `counts` holds each class's number of subclusters."""
    loss, slopes = 0.0, np.zeros_like(squared)
    for group in batch.groups:
        distances, inverses = distances_and_inverses(squared[group.at, group.at])
        n, k = len(distances), counts[group.number]
        if 1 < k < n and distances.any():
            roots, total = np.sqrt(distances).sum(), distances.sum()
            score, slope = _score_and_slope(roots, total, n, k)
            loss -= score
            slopes[group.at, group.at] = -slope / 4 * inverses * (np.sqrt(inverses) / roots - 1 / total)
    return loss, slopes
