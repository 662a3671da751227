"""Choosing, from held-out rows, what the verdict `known` demands."""

from collections.abc import Sequence

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.verdicts.decision import KNOWN, MAJORITY, Evidence, Limits, decide, novelty_limit
from fedsom.verdicts.novelty import FALSE_ALARMS

NEVER = 2.0  # a confidence that no row reaches
LOOSEST_NOVELTY = novelty_limit(FALSE_ALARMS)

_PRECISION = 0.965
_ENOUGH_ROWS = 30  # a shorter run of right answers can be luck
_LEAST_WRONG_LABELS = 5  # fewer errors among the surest rows are no evidence of wrong labels
_MOST_WRONG_LABELS = 0.15  # more than this is not slips of labelling, but labels that the columns do not explain

_MOST_FOOLED = 0.07  # of a label's held-out rows; it leaves room for chance under a promise of a tenth
_MOST_LOST = 0.65  # of a label's known rows, for the sake of another
_UNIFORM_SPREAD = 12**-0.5  # the standard deviation of a rank that is due to chance

_STRICTEST_NOVELTY = 80.0
_NEW_FAMILY_COST = 0.8  # of a point of new-family rows called known, in points of ordinary rows called known
_UNLABELLED_QUANTILE = 0.95


def wrong_label_share(confidences: Floats, is_right: Mask) -> float:
    """The estimated share of given labels that are wrong.

    The namer's own errors thin out as its confidence rises, but wrong labels do not. So this follows the error rate of
    the two surest quarters of the rows up to the top, and leaves a standard error in its favour.
    """
    quarter = len(is_right) // 4
    is_wrong = ~is_right[np.argsort(-confidences, kind="stable")][: 2 * quarter]
    if is_wrong.sum() < _LEAST_WRONG_LABELS:
        return 0.0
    in_half = is_wrong.mean()
    at_top = 2 * is_wrong[:quarter].mean() - is_wrong[quarter:].mean()
    standard_error = np.sqrt(5 * in_half * (1 - in_half) / quarter)
    estimate = float(np.clip(at_top + standard_error, 0, in_half))
    return estimate if estimate <= _MOST_WRONG_LABELS else 0.0


def least_confidence(confidences: Floats, is_right: Mask, wrong_labels: float) -> float:
    """The lowest confidence, a majority at least, above which held-out rows were as right as their labels allow."""
    order = np.argsort(-confidences, kind="stable")
    n_rows = np.arange(1, len(order) + 1)
    is_precise = is_right[order].cumsum() >= _PRECISION * (1 - wrong_labels) * n_rows
    if not len(order) or is_precise[-1]:
        return MAJORITY
    ends_tie = np.diff(confidences[order], append=-np.inf) < 0  # a threshold cannot part rows of equal confidence
    choices = np.flatnonzero(is_precise & ends_tie & (n_rows >= min(_ENOUGH_ROWS, len(order) // 2)))
    return max(MAJORITY, float(confidences[order[choices[-1]]])) if len(choices) else NEVER


def most_unlabelled(unlabelled_shares: Floats) -> float:
    """How unlabelled the surroundings of labelled rows can be: wholly, where labels are scattered thinly."""
    if not len(unlabelled_shares):
        return MAJORITY
    return max(MAJORITY, float(np.quantile(unlabelled_shares, _UNLABELLED_QUANTILE)))


def guarded_confidences(evidence: Evidence, truth: Indices, limits: Limits, n_labels: int) -> Floats:
    """The least confidence for each label, raised for those that swallow too many rows of another.

    A target for all rows lets a rare label drown in a common one. Wrong labels look the same, but no threshold helps
    against them: they are as confident as any other rows. So a threshold rises only against rows that are less so.
    """
    least = np.full(n_labels, limits.least_confidence, np.float64)
    is_known = decide(evidence, limits, FALSE_ALARMS) == KNOWN
    is_fooled = is_known & (evidence.labels != truth)
    sizes = np.bincount(truth, minlength=n_labels)
    n_tolerated = np.maximum(np.floor(_MOST_FOOLED * (sizes + 1)).astype(int) - 1, 0)
    for victim in np.flatnonzero(np.bincount(truth[is_fooled], minlength=n_labels) > _MOST_FOOLED * sizes):
        fooled = np.flatnonzero(is_fooled & (truth == victim))
        surest_first = fooled[np.argsort(-evidence.confidences[fooled], kind="stable")]
        culprits = np.unique(evidence.labels[surest_first[n_tolerated[victim] :]])
        rightly_known = is_known & ~is_fooled & np.isin(evidence.labels, culprits)
        if not _are_less_confident(evidence.confidences[fooled], evidence.confidences[rightly_known]):
            continue
        needed = np.nextafter(evidence.confidences[surest_first[n_tolerated[victim]]], NEVER)
        affordable = np.quantile(evidence.confidences[rightly_known], _MOST_LOST)
        least[culprits] = np.maximum(least[culprits], min(needed, affordable))
    return least


def most_label_novelty(ordinary: Floats, n_ordinary: int, families: Sequence[tuple[Floats, int]]) -> float:
    """The novelty up to which `known` gains more ordinary rows than it lets in rows of new families.

    `ordinary` is the novelty of those of `n_ordinary` held-out rows that would be known without this limit. `families`
    has the same pair for each family that was left out.
    """
    if not families or not n_ordinary:
        return LOOSEST_NOVELTY
    choices = np.arange(LOOSEST_NOVELTY, _STRICTEST_NOVELTY - 1, -1)
    gained = (ordinary[:, None] <= choices).sum(axis=0) / n_ordinary
    let_in = np.mean([(novelty[:, None] <= choices).sum(axis=0) / n_rows for novelty, n_rows in families], axis=0)
    return float(choices[np.argmax(gained - _NEW_FAMILY_COST * let_in)])


def _are_less_confident(confidences: Floats, others: Floats) -> bool:
    """Whether their mean rank among the others is more than two and a half standard errors below the middle."""
    if not len(others):
        return False
    others = np.sort(others)
    ranks = (np.searchsorted(others, confidences) + np.searchsorted(others, confidences, "right")) / (2 * len(others))
    return bool(ranks.mean() < 0.5 - 2.5 * _UNIFORM_SPREAD / np.sqrt(len(ranks)))
