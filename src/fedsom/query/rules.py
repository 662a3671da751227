"""A rule of a few terms that picks some rows out from others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.display import printable
from fedsom.base.matrices import Floats, Mask
from fedsom.tables.schema import Feature

_MAX_TERMS = 3  # what a reader takes in at a glance
_MIN_GAIN = 0.01  # in F1; a term that adds less mostly fits noise
_NEGATION_COST = 0.001  # breaks ties: what rows have says more about them than what they lack
_OPENINGS = 4  # first terms to grow a rule from, since the best alone is not always in the best rule

# For each kind of feature but numbers: its operators where it is set, and where it is not.
_OPERATORS = {"level": ("==", "!="), "item": ("has", "lacks")}
_STATE_OPERATORS = ("is", "is not")
_STATES = {"blank": "blank", "word": "text", "empty": "empty"}


@dataclass(frozen=True)
class Term:
    """`>` or `<=` a number, `==` or `!=` a level, `has` or `lacks` an item, or `is` or `is not` in some state."""

    column: str
    operator: str
    value: float | str  # a state is "blank", "text" or "empty"

    @property
    def is_negative(self) -> bool:
        """Whether a row passes by what it does not have."""
        return self.operator in ("<=", "!=", "lacks", "is not")

    def __str__(self) -> str:
        """Nothing is cut short, so that names can be copied."""
        value = printable(self.value or "(blank)") if isinstance(self.value, str) else f"{self.value:.12g}"
        return f"{printable(self.column)} {self.operator} {value}"


@dataclass(frozen=True)
class Rule:
    terms: tuple[Term, ...]
    precision: float  # both on rows that took no part in choosing the terms
    recall: float

    @property
    def scores(self) -> str:
        return f"held-out precision {self.precision:.2f}, recall {self.recall:.2f}"

    def __str__(self) -> str:
        return f"{' and '.join(map(str, self.terms))}  ({self.scores})"


@dataclass(frozen=True)
class Cases:
    values: Floats  # (n, features) in the columns' own units; NaN passes no term
    wanted: Mask  # (n,) whether the rule should pick the row
    weights: Floats  # (n,) how many rows each stands for


class _Cut(NamedTuple):
    feature: int
    above: bool  # whether a row must lie above the threshold, or else at most at it
    threshold: float


class _Candidate(NamedTuple):
    f1: float
    cuts: tuple[_Cut, ...]

    @property
    def merit(self) -> float:
        n_negations = sum(not cut.above for cut in self.cuts)
        return self.f1 - _MIN_GAIN * len(self.cuts) - _NEGATION_COST * n_negations


def find_rule(
    features: Sequence[Feature],
    training: Cases,
    held_out: Cases,
    may_negate: Callable[[Feature], bool] = lambda feature: True,
) -> Rule | None:
    """Greedy by F1, from each of the few best first terms. None if no feature varies.

    A feature for which `may_negate` is false can only be required to be high or present.
    """
    negatable = [may_negate(feature) for feature in features]
    openings = _extensions(training, negatable, ())[:_OPENINGS]
    if not openings:
        return None
    grown = [_grow(training, negatable, opening) for opening in openings]
    best = max(grown, key=lambda candidate: candidate.merit)
    picked = held_out.weights * _passing(held_out, best.cuts)
    hits = float(picked @ held_out.wanted)
    return Rule(
        terms=tuple(_term(features[cut.feature], cut) for cut in best.cuts),
        precision=hits / float(picked.sum() or 1),
        recall=hits / float(held_out.weights @ held_out.wanted),
    )


def _grow(cases: Cases, negatable: Sequence[bool], candidate: _Candidate) -> _Candidate:
    """With further cuts, for as long as each gains enough."""
    while len(candidate.cuts) < _MAX_TERMS:
        longer = _extensions(cases, negatable, candidate.cuts)
        if not longer or longer[0].f1 <= candidate.f1 + _MIN_GAIN:
            break
        candidate = longer[0]
    return candidate


def _passing(cases: Cases, cuts: Sequence[_Cut]) -> Mask:
    passing = np.ones(len(cases.wanted), bool)
    for cut in cuts:
        column = cases.values[:, cut.feature]
        passing &= column > cut.threshold if cut.above else column <= cut.threshold
    return passing


def _extensions(cases: Cases, negatable: Sequence[bool], cuts: tuple[_Cut, ...]) -> list[_Candidate]:
    """These cuts with the best further one of each feature and direction, best first."""
    passing = _passing(cases, cuts)
    found = []
    for feature, may_negate in enumerate(negatable):
        directions = (True, False) if may_negate else (True,)
        scored = _best_cuts(cases, passing, feature, directions)
        found += [_Candidate(f1, (*cuts, cut)) for cut, f1 in scored.items()]
    return sorted(found, key=lambda candidate: -candidate.merit)


def _best_cuts(cases: Cases, passing: Mask, feature: int, directions: Sequence[bool]) -> dict[_Cut, float]:
    """For each direction, the feature's best cut among the passing rows, and the F1 that it reaches."""
    column = cases.values[:, feature]
    rows = np.flatnonzero(passing & ~np.isnan(column))
    values, level = np.unique(column[rows], return_inverse=True)
    if len(values) < 2:
        return {}
    weights = cases.weights[rows]
    rows_below = np.bincount(level, weights).cumsum()
    hits_below = np.bincount(level, weights * cases.wanted[rows]).cumsum()
    n_wanted = cases.weights @ cases.wanted
    best = {}
    for above in directions:
        picked = rows_below[-1] - rows_below[:-1] if above else rows_below[:-1]
        hits = hits_below[-1] - hits_below[:-1] if above else hits_below[:-1]
        f1 = 2 * hits / (picked + n_wanted)
        gap = int(f1.argmax())
        best[_Cut(feature, above, _round_number(values[gap], values[gap + 1]))] = float(f1[gap])
    return best


def _round_number(low: float, high: float) -> float:
    """A short number between two values, clear of both unless they are whole."""
    if low == round(low) and high == low + 1:
        return float(low)
    digits = 1 - math.ceil(math.log10((high - low) / 2))
    return float(round((low + high) / 2, digits))


def _term(feature: Feature, cut: _Cut) -> Term:
    if feature.kind == "number":
        return Term(feature.column, ">" if cut.above else "<=", cut.threshold)
    if_set, if_not_set = _OPERATORS.get(feature.kind, _STATE_OPERATORS)
    return Term(feature.column, if_set if cut.above else if_not_set, _STATES.get(feature.kind, feature.level))
