"""The one function that decides a verdict. `place`, `evaluate` and the trust that `fit` prints all call it."""

from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask

VERDICTS = ("known", "ambiguous", "unfamiliar", "duplicate", "unlabelled")
KNOWN, AMBIGUOUS, UNFAMILIAR, DUPLICATE, UNLABELLED = range(len(VERDICTS))
MAJORITY = 0.5
ANY_RISK = 100.0  # more than any row has


class Evidence(NamedTuple):
    """All that a verdict rests on, with a value for each row."""

    labels: Indices  # -1 for none
    confidences: Floats  # the label's share of the vote
    backings: Floats  # the label's share in the wider surroundings, where a rare rival still shows
    second_labels: Indices
    novelty: Floats  # a percentile, among all that the map holds
    label_novelty: Floats  # the same among what has a label
    risks: Floats  # a score of how much the row looks like a new family under the cover of its label
    unlabelled_shares: Floats  # of the row's surroundings
    is_copy: Mask

    def take(self, at: Indices) -> "Evidence":
        return Evidence._make(np.asarray(column)[at] for column in self)


class Limits(NamedTuple):
    """What the verdict `known` demands. Each is one value, or one for each row."""

    least_confidence: Floats | float = 0.0
    least_backing: Floats | float = 0.0
    most_label_novelty: Floats | float = 100.0
    most_risk: Floats | float = ANY_RISK
    most_unlabelled: Floats | float = 1.0


class Opinion(NamedTuple):
    """What one source, the held rows or the prototypes, gives `decide`."""

    evidence: Evidence
    limits: Limits


NO_LIMITS = Limits()  # on a map without labels, every familiar row is known


def decide(evidence: Evidence, limits: Limits, false_alarms: float) -> Indices:
    """Each row's verdict, as a position in `VERDICTS`. The first rule that applies wins."""
    is_sure = (
        (evidence.confidences >= limits.least_confidence)
        & (evidence.backings >= limits.least_backing)
        & (evidence.label_novelty <= limits.most_label_novelty)
        & (evidence.risks <= limits.most_risk)
        & (evidence.unlabelled_shares <= limits.most_unlabelled)
    )
    rules = {
        DUPLICATE: evidence.is_copy,
        UNFAMILIAR: evidence.novelty > novelty_limit(false_alarms),
        KNOWN: is_sure,
        UNLABELLED: evidence.unlabelled_shares > MAJORITY,
    }
    return np.select(list(rules.values()), list(rules), AMBIGUOUS).astype(np.int8)


def novelty_limit(false_alarms: float) -> float:
    """The novelty above which a row is unfamiliar."""
    return 100 * (1 - false_alarms)
