"""Leaving rows and whole families out, to calibrate verdicts and say how far to trust them."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.display import Printable
from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.verdicts.novelty import FALSE_ALARMS, NEIGHBORS, Calibration, confidence, least_confidence

_WORK, _TRIAL_ROWS = 1e10, (400, 3000)
_FAMILIES, _SPARSE_COST = 12, 3


@dataclass(frozen=True, repr=False)
class HoldoutMetrics(Printable):
    """Measured on distinct rows, each judged by all the others."""

    n_rows: int
    accuracy: float  # of the nearest row's label
    baseline: float  # of always naming the commonest label
    known_share: float
    known_accuracy: float | None
    n_families: int  # the largest, each left out in turn
    caught: float | None  # the mean share of a left-out family's rows that were unfamiliar
    called_known: float | None  # and that were confidently given a wrong label
    metric_accuracy: float | None = None  # under SPML's metric, on rows whose labels it never saw

    def __str__(self) -> str:
        lines = [
            f"Labels: {self.accuracy:.1%} right on {self.n_rows:,} held-out rows (guessing gets {self.baseline:.1%})."
        ]
        if self.known_accuracy is None:
            lines.append("No row could be called known: these columns barely tell the labels apart.")
        else:
            lines.append(
                f"Verdicts: {self.known_share:.0%} of them were known, and {self.known_accuracy:.1%} of those right."
            )
        if self.caught is not None:
            lines.append(
                f"New families: of a held-out family's rows, {self.caught:.0%} would be caught as unfamiliar and "
                f"{self.called_known:.0%} wrongly called known (mean of {self.n_families})."
            )
        if self.metric_accuracy is not None:
            lines.append(f"Learnt metric: {self.metric_accuracy:.1%} right on rows whose labels it never saw.")
        return "\n".join(lines)


def calibrate(rows: Matrix, labels: Array) -> tuple[Calibration, HoldoutMetrics | None]:
    """From distinct rows and their label codes, which are -1 where there is no label."""
    n_rows = rows.shape[0]
    if n_rows < 2:
        return Calibration(np.zeros(1)), None
    size = int(
        np.clip(_WORK // max(rows.size * (1 if isinstance(rows, np.ndarray) else _SPARSE_COST), 1), *_TRIAL_ROWS)
    )
    trial = sample_positions(n_rows, size, np.random.default_rng(0))
    index, squared, families = _nearest_by_family(rows, labels, trial)
    remote = np.sqrt(squared.min(axis=1))
    calibration, truth = Calibration(np.sort(remote)), labels[trial]
    if (n_labelled := int((labels >= 0).sum())) < 2 or not (scored := truth >= 0).any():
        return calibration, None

    def judge(at: Array, allowed: Array, n_allowed: int) -> tuple[Array, Array]:
        found, distances = _first(index[at], np.where(allowed[index[at]], squared[at], np.inf))
        return labels[found[:, 0]], confidence(distances[:, :n_allowed], labels[found[:, :n_allowed]])

    guess, sure = judge(scored, labels >= 0, n_labelled - 1)
    right, familiar = guess == truth[scored], calibration.percentile(remote[scored]) <= 100 * (1 - FALSE_ALARMS)
    calibration = Calibration(calibration.nn_distances, least_confidence(sure[familiar], right[familiar]))
    known, outcomes = familiar & (sure >= calibration.least_confidence), []
    for family in families:
        at, others = truth == family, (labels >= 0) & (labels != family)
        if at.sum() >= 3 and others.any():
            apart = np.sqrt(np.where(labels[index[at]] != family, squared[at], np.inf).min(axis=1))
            caught = calibration.percentile(apart) > 100 * (1 - FALSE_ALARMS)
            fooled = ~caught & (judge(at, others, others.sum())[1] >= calibration.least_confidence)
            outcomes.append((caught.mean(), fooled.mean()))
    caught_share, fooled_share = np.mean(outcomes, axis=0).tolist() if outcomes else (None, None)
    return calibration, HoldoutMetrics(
        n_rows=len(right),
        accuracy=float(right.mean()),
        baseline=float(np.bincount(truth[scored]).max() / len(right)),
        known_share=float(known.mean()),
        known_accuracy=float(right[known].mean()) if known.any() else None,
        n_families=len(outcomes),
        caught=caught_share,
        called_known=fooled_share,
    )


def _nearest_by_family(rows: Matrix, labels: Array, trial: Array) -> tuple[Array, Array, Array]:
    """The trial rows' nearest others within each large family, the remaining ones, and the unlabelled rows.

    That costs one search of all rows, and any family can then be left out without another.
    """
    from fedsom.neighbors.search import nearest

    sizes = np.bincount(labels[labels >= 0], minlength=1)
    families = np.argsort(-sizes, kind="stable")[: min(_FAMILIES, np.count_nonzero(sizes))]
    groups, queries = np.where(np.isin(labels, families) | (labels < 0), labels, -2), rows[trial]
    indices, distances = [], []
    for group in np.unique(groups):
        at = np.flatnonzero(groups == group)
        found, squared = nearest(queries, rows if len(at) == len(groups) else rows[at], NEIGHBORS + 1)
        indices.append(at[found])
        distances.append(np.where(at[found] == trial[:, None], np.inf, squared))
    return np.hstack(indices), np.hstack(distances), families


def _first(index: Array, squared: Array) -> tuple[Array, Array]:
    order = np.argsort(squared, axis=1, kind="stable")[:, :NEIGHBORS]
    return np.take_along_axis(index, order, axis=1), np.take_along_axis(squared, order, axis=1)
