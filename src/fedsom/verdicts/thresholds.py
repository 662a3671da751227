"""Choosing, from held-out rows, what the verdict `known` demands."""

from collections.abc import Sequence

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.verdicts.decision import ANY_RISK, KNOWN, MAJORITY, Evidence, Limits, decide
from fedsom.verdicts.novelty import FALSE_ALARMS

NEVER = 2.0  # a confidence that no row reaches

_PRECISION = 0.965
_ENOUGH_ROWS = 30  # a shorter run of right answers can be luck
_LEAST_WRONG_LABELS = 5  # fewer errors among the surest rows are no evidence of wrong labels
_MOST_WRONG_LABELS = 0.15  # more than this is not slips of labelling, but labels that the columns do not explain

_MOST_FOOLED = 0.1  # of a label's fresh rows
_ALARMING_FOOLED = 0.08  # of its held-out rows
_MARGIN = 1.5  # standard errors, by which its held-out rows must then do better than is promised
_MOST_LOST = 0.75  # of a label's known rows, for the sake of another
_LOST_PER_SAVED = 1.2  # or, if less, this many times the share of the other's rows that is saved
_LEAST_RANKED_ROWS = 10
_PAST_RANK = 0.005  # puts a threshold just above a row, not on it
_SIGNIFICANCE = 2.5  # standard errors, by which fooled rows must rank below the middle
_UNIFORM_SPREAD = 12**-0.5  # the standard deviation of a rank that is due to chance

_KEPT_SHARES = np.linspace(0.99, 0.7, 30)  # of the rows that would be known without a limit on their risk
_NEW_FAMILY_COST = 0.9  # of a point of new-family rows called known, in points of ordinary rows called known
_LEAST_SELECTIVITY = 1.5  # a limit must stop new families this many times as often as ordinary rows
_SIZE_WEIGHT = 0.3  # the risk that a label may carry for each deviation of its log size
_MOST_DEVIATIONS = 2.0
_LEAST_SIZE_SPREAD = 0.5  # or slight differences between labels of like size would count as deviations

_UNLABELLED_QUANTILE = 0.95
_APART = 0.3  # how much more often blank rows than labelled ones lie among blanks, if they keep to themselves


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


def most_unlabelled(of_labelled: Floats, of_unlabelled: Floats) -> float:
    """How unlabelled the surroundings of a known row may be, from those of held-out rows with and without a label.

    Where a blank means something, as "benign" does, blank rows keep to themselves, and a majority of them rules out
    `known`. Where labels are scattered thinly, labelled rows lie among blanks too, and so may a known row.
    """
    if not len(of_labelled) or not len(of_unlabelled):
        return MAJORITY
    if (of_unlabelled > MAJORITY).mean() - (of_labelled > MAJORITY).mean() >= _APART:
        return MAJORITY
    return max(MAJORITY, float(np.quantile(of_labelled, _UNLABELLED_QUANTILE)))


def least_backings(evidence: Evidence, truth: Indices, limits: Limits, n_labels: int) -> Floats:
    """For each label and any later one, the backing that it needs so as not to swallow the rows of another.

    A target for all rows lets a rare label drown in a common one. Wrong labels look the same, but no threshold helps
    against them: they have as much backing as any other rows. So a threshold rises only against rows that have less.
    """
    is_known = decide(evidence, limits, FALSE_ALARMS) == KNOWN
    is_right = evidence.labels == truth
    is_fooled = is_known & ~is_right
    culprits = np.unique(evidence.labels[is_fooled]).tolist()
    usual = {label: np.sort(evidence.backings[is_known & is_right & (truth == label)]) for label in culprits}
    usual = {label: backings for label, backings in usual.items() if len(backings) >= _LEAST_RANKED_ROWS}
    ranks = np.full(len(truth), np.nan)  # of each fooled row, among the rightly known rows of the label that it got
    for label, backings in usual.items():
        taken = is_fooled & (evidence.labels == label)
        ranks[taken] = _ranks(evidence.backings[taken], backings)

    least = np.zeros(n_labels + 1)
    is_ranked = ~np.isnan(ranks)
    sizes = np.bincount(truth, minlength=n_labels)
    for victim in np.flatnonzero(np.bincount(truth[is_ranked], minlength=n_labels) > _ALARMING_FOOLED * sizes):
        fooled = is_ranked & (truth == victim)
        lost_share = _share_to_give_up(ranks[fooled], sizes[victim])
        for label in np.unique(evidence.labels[fooled & (ranks < lost_share)]).tolist():
            least[label] = max(least[label], np.quantile(usual[label], lost_share))
    return least


def most_risks(ordinary: Evidence, families: Sequence[Evidence], limits: Limits, label_sizes: Indices) -> Floats:
    """For each label and any later one, the risk up to which `known` gains more ordinary rows than it lets in new ones.

    A new family is as likely to lie beside a small label as beside a large one, but ordinary rows of the small one are
    rarer. So it is allowed less risk.
    """
    no_limit = np.full(len(label_sizes) + 1, ANY_RISK)
    if not families or not len(ordinary.labels):
        return no_limit
    log_sizes = np.log1p(label_sizes)
    usual = log_sizes[ordinary.labels]
    deviations = (log_sizes - usual.mean()) / (usual.std() + _LEAST_SIZE_SPREAD)
    allowances = np.append(_SIZE_WEIGHT * deviations.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), 0)

    def risks_of_known(rows: Evidence) -> Floats:
        is_known = decide(rows, limits, FALSE_ALARMS) == KNOWN
        return np.asarray(rows.risks[is_known] - allowances[rows.labels[is_known]])

    if not len(risks_of_known(ordinary)):
        return no_limit
    choices = np.append(ANY_RISK, np.quantile(risks_of_known(ordinary), _KEPT_SHARES))

    def known_shares(rows: Evidence) -> Floats:
        return np.asarray((risks_of_known(rows)[:, None] <= choices).sum(axis=0) / len(rows.labels))

    gained = known_shares(ordinary)
    let_in = np.mean([known_shares(rows) for rows in families], axis=0)
    is_selective = (let_in[0] - let_in) * gained[0] >= _LEAST_SELECTIVITY * (gained[0] - gained) * let_in[0]
    worth = np.where(is_selective, gained - _NEW_FAMILY_COST * let_in, -np.inf)
    return np.asarray(choices[worth.argmax()] + allowances)


def _ranks(values: Floats, rising: Floats) -> Floats:
    """The share of `rising` that lies below each value, with ties counted half."""
    return np.asarray((np.searchsorted(rising, values) + np.searchsorted(rising, values, "right")) / (2 * len(rising)))


def _share_to_give_up(ranks: Floats, label_size: int) -> float:
    """The share of other labels' known rows whose loss protects a label, given the ranks of its fooled rows."""
    if ranks.mean() > 0.5 - _SIGNIFICANCE * _UNIFORM_SPREAD / np.sqrt(len(ranks)):
        return 0.0
    standard_error = np.sqrt(_MOST_FOOLED * (1 - _MOST_FOOLED) * label_size)
    n_tolerated = int(np.clip(_MOST_FOOLED * label_size - _MARGIN * standard_error, 0, _ALARMING_FOOLED * label_size))
    needed = np.sort(ranks)[-1 - n_tolerated] + _PAST_RANK
    saved_share = (len(ranks) - n_tolerated) / label_size
    return float(min(needed, _LOST_PER_SAVED * saved_share, _MOST_LOST))
