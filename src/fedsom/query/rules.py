"""A rule of a few terms that picks some rows out from others."""

import math
from dataclasses import dataclass

import numpy as np

from fedsom.base.display import shown
from fedsom.base.matrices import Array
from fedsom.tables.schema import Feature

_MAX_TERMS, _MIN_GAIN, _OPENINGS = 3, 0.01, 4


@dataclass(frozen=True)
class Term:
    column: str
    operator: str  # ">", "<=", "==" or "!=" against a value, or "is" or "is not" with "blank" or "text"
    value: float | str

    def __str__(self) -> str:
        value = f"{self.value:.12g}" if isinstance(self.value, float) else shown(self.value or "(blank)", 40)
        return f"{shown(self.column, 60)} {self.operator} {value}"


@dataclass(frozen=True)
class Rule:
    terms: tuple[Term, ...]
    precision: float  # both on rows that took no part in choosing the terms
    recall: float

    def __str__(self) -> str:
        scores = f"held-out precision {self.precision:.2f}, recall {self.recall:.2f}"
        return f"{' and '.join(map(str, self.terms))}  ({scores})"


@dataclass(frozen=True)
class Cases:
    values: Array  # (n, features) in the columns' own units; NaN passes no term
    wanted: Array  # (n,) whether the rule should pick the row
    weights: Array  # (n,) how many rows each stands for


_Cut = tuple[int, bool, float]  # a feature, whether it must be above the threshold, and the threshold


def find_rule(features: list[Feature], training: Cases, held_out: Cases) -> Rule | None:
    """Greedy by F1, from each of the few best first terms."""
    openings = _best_cuts(training, [])[:_OPENINGS]
    if not openings:
        return None
    cuts = max((_grown(training, score, [cut]) for score, cut in openings), key=lambda grown: grown[0])[1]
    picked = held_out.weights * _passes(held_out, cuts)
    hits = float(picked @ held_out.wanted)
    terms = tuple(_term(features[at], above, threshold) for at, above, threshold in cuts)
    return Rule(terms, hits / float(picked.sum() or 1), hits / float(held_out.weights @ held_out.wanted))


def _grown(cases: Cases, score: float, cuts: list[_Cut]) -> tuple[float, list[_Cut]]:
    while len(cuts) < _MAX_TERMS and (best := _best_cuts(cases, cuts)) and best[0][0] > score + _MIN_GAIN:
        score, cuts = best[0][0], [*cuts, best[0][1]]
    return score - _MIN_GAIN * len(cuts), cuts


def _passes(cases: Cases, cuts: list[_Cut]) -> Array:
    passing = np.ones(len(cases.wanted), bool)
    for at, above, threshold in cuts:
        passing &= cases.values[:, at] > threshold if above else cases.values[:, at] <= threshold
    return passing


def _best_cuts(cases: Cases, cuts: list[_Cut]) -> list[tuple[float, _Cut]]:
    """Each feature's best further cut and the F1 that it reaches, best first."""
    passing, n_wanted, found = _passes(cases, cuts), cases.weights @ cases.wanted, []
    for at, column in enumerate(cases.values.T):
        rows = np.flatnonzero(passing & ~np.isnan(column))
        values, level = np.unique(column[rows], return_inverse=True)
        if len(values) > 1:
            below = np.array(
                [np.bincount(level, w[rows]) for w in (cases.weights * cases.wanted, cases.weights)]
            ).cumsum(1)
            hits, picked = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=1)
            scores = 2 * hits / (picked + n_wanted)
            above, gap = np.unravel_index(scores.argmax(), scores.shape)
            found.append((float(scores.max()), (at, bool(above), _round_number(*values[gap : gap + 2]))))
    return sorted(found, key=lambda scored: -scored[0])


def _round_number(low: float, high: float) -> float:
    """A short number between two values, clear of both unless they are whole."""
    if low == round(low) and high == low + 1:
        return float(low)
    digits = 1 - math.ceil(math.log10((high - low) / 2))
    return float(round((low + high) / 2, digits))


def _term(feature: Feature, above: bool, threshold: float) -> Term:
    if feature.kind == "number":
        return Term(feature.column, ">" if above else "<=", threshold)
    if feature.kind == "level":
        return Term(feature.column, "==" if above else "!=", feature.level)
    return Term(feature.column, "is" if above else "is not", "blank" if feature.kind == "blank" else "text")
