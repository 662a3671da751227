"""How unusual a row is, and how sure its label is, both judged by its nearest known rows."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array

NEIGHBORS = 8
FALSE_ALARMS = 0.02
_PRECISION, _MIN_CONFIDENCE, _BY_HEADS = 0.965, 0.6, 0.3


@dataclass(frozen=True)
class Calibration:
    """What rows of the fitted table scored when they were left out."""

    nn_distances: Array  # distances to the nearest other row, rising: the quantiles at evenly spaced shares
    least_confidence: float = _MIN_CONFIDENCE  # for the verdict "known"

    def __post_init__(self) -> None:
        rising = self.nn_distances.ndim == 1 and (np.diff(self.nn_distances, prepend=0) >= 0).all()
        expect(rising and self.nn_distances.size > 0, "rising distances")

    def percentile(self, nn_distances: Array) -> Array:
        """The percentage of known rows that are less remote. It keeps rising, towards 100, beyond the last of them."""
        known = np.append(0, self.nn_distances)
        step = 100 / len(known)
        # With few known rows, the step is coarse: twice the largest known distance must still count as unfamiliar.
        beyond = 100 - step * (known[-1] / np.maximum(nn_distances, max(known[-1], 1e-30))) ** 6
        within = np.interp(nn_distances, known, step * np.arange(len(known)))
        return np.asarray(np.where(nn_distances > known[-1], beyond, within))


def confidence(squared: Array, labels: Array) -> Array:
    """The nearest row's label's share of a vote by closeness, in which a distant row dissents, and one by heads.

    By closeness alone, a near copy would make any label sure, however mixed its surroundings.
    """
    weights, agrees = ((squared[:, :1] + 1e-30) / (squared + 1e-30)) ** 2, labels == labels[:, :1]
    dissent = weights[:, -1] * min(1, (weights.shape[1] / NEIGHBORS) ** 2)
    by_closeness = (weights * agrees).sum(axis=1) / (weights.sum(axis=1) + dissent)
    return np.asarray((1 - _BY_HEADS) * by_closeness + _BY_HEADS * agrees.mean(axis=1))


def least_confidence(confidences: Array, right: Array) -> float:
    """The lowest confidence above which left-out rows were nearly always right; above 1 if there is none."""
    order = np.argsort(-confidences, kind="stable")
    precise = np.flatnonzero(right[order].cumsum() >= _PRECISION * np.arange(1, len(order) + 1))
    if len(precise) and precise[-1] == len(order) - 1:
        return _MIN_CONFIDENCE
    enough = len(precise) and precise[-1] >= min(30, len(order) // 2)
    return max(_MIN_CONFIDENCE, float(confidences[order[precise[-1]]])) if enough else 2.0
