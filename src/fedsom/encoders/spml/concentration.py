"""The Distance Concentration Score of Chu's report, and the structure term made of it."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils import check_array

from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Floats, Indices
from fedsom.encoders.spml.batches import PointBatch
from fedsom.encoders.spml.terms import distances_and_inverses

_CHUNK_MEGABYTES = 32  # of distances at a time, so that memory does not grow with the square of the rows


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
    root_sum = 0.0
    distance_sum = 0.0
    for distances in pairwise_distances_chunked(rows, working_memory=_CHUNK_MEGABYTES):
        root_sum += np.sqrt(distances).sum()
        distance_sum += distances.sum()
    score, _ = _score_and_slope(root_sum, distance_sum, rows.shape[0], n_subclusters)
    return score


def _score_and_slope(root_sum: float, distance_sum: float, n_rows: int, n_subclusters: int) -> tuple[float, float]:
    """The score, and its derivative by log N, from the sums of sqrt(D) and of D over all ordered pairs."""
    if distance_sum == 0:
        return 0.0, 0.0
    evenness = root_sum / (n_rows * np.sqrt(distance_sum))  # the report's N
    optimum = np.sqrt((n_subclusters - 1) / n_subclusters)
    sigma = (np.sqrt((n_rows - 1) / n_rows) - optimum) / 3  # equidistant rows lie three sigmas off
    deviation = (evenness - optimum) / sigma
    score = np.exp(-(deviation**2))
    slope = -2 * score * deviation * evenness / sigma
    return float(score), float(slope)


def concentration(squared: Floats, batch: PointBatch, counts: Indices) -> tuple[float, Floats]:
    """The structure term: minus the sum of the classes' scores. `counts` holds each class's number of subclusters."""
    loss = 0.0
    slopes = np.zeros_like(squared)
    for group in batch.groups:
        distances, inverses = distances_and_inverses(squared[group.span, group.span])
        n_rows = len(distances)
        n_subclusters = counts[group.number]
        if not 1 < n_subclusters < n_rows or not distances.any():
            continue
        root_sum = np.sqrt(distances).sum()
        distance_sum = distances.sum()
        score, slope = _score_and_slope(root_sum, distance_sum, n_rows, n_subclusters)
        loss -= score
        # d log N / d D^2 = (1 / (sqrt(D) root_sum) - 1 / distance_sum) / (4 D)
        difference = np.sqrt(inverses) / root_sum - 1 / distance_sum
        slopes[group.span, group.span] = -slope / 4 * inverses * difference
    return loss, slopes
