"""Which labels have another share of the new rows than of the map's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.display import shown
from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.model.state import AtlasState
from fedsom.tables.counts import CountTable
from fedsom.verdicts.model import translation

_FALSE_FINDINGS = 0.001  # the chance, at most, that fresh rows of the map's own mix show any move
_MEASURED_ROWS = 3000  # the expected shares rest on about as many held-out rows
_LEAST_RATIO = 1.5  # a smaller move is not worth a line, unless it is of many points
_LEAST_POINTS = 0.01
_MANY_POINTS = 0.1


@dataclass(frozen=True)
class LabelMove:
    label: str
    before: float  # its share of rows like the map's
    after: float  # its share of all new rows

    def __str__(self) -> str:
        return f"{shown(self.label, 30)} {_percent(self.before)} -> {_percent(self.after)}"


class NamedCounts(NamedTuple):
    """What became of the new rows."""

    by_label: Indices  # (levels,) of the rows that are known, ambiguous or duplicates
    n_familiar: int
    n_rows: int


def label_moves(state: AtlasState, levels: tuple[str, ...], counts: NamedCounts) -> tuple[LabelMove, ...]:
    """The labels whose share has moved beyond chance, the largest move first.

    The test leaves out unfamiliar rows, or one new family would seem to shrink all others. It counts a burst of near
    copies once, and uses Chernoff's bound, which holds for small counts too.
    """
    if not levels or not counts.n_familiar:
        return ()
    n_measured = min(state.n_rows, _MEASURED_ROWS)
    burst_size = 1.0 if state.verdicts is None else state.verdicts.burst_size
    n_independent = 1 / (burst_size / counts.n_familiar + burst_size / max(n_measured, 1))
    before = _expected_shares(state, levels)
    among_familiar = counts.by_label / counts.n_familiar
    after = counts.by_label / counts.n_rows
    surprise = n_independent * _divergence(among_familiar, before, 0.5 / max(n_measured, 2))
    is_significant = surprise > np.log(2 * len(levels) / _FALSE_FINDINGS)
    has_one_direction = (among_familiar > before) == (after > before)
    is_large = _is_large(before, among_familiar) & _is_large(before, after)
    moved = np.flatnonzero(is_significant & has_one_direction & is_large)
    largest_first = moved[np.argsort(-np.abs(after - before)[moved], kind="stable")]
    return tuple(LabelMove(levels[label], float(before[label]), float(after[label])) for label in largest_first)


def _expected_shares(state: AtlasState, levels: tuple[str, ...]) -> Floats:
    """The share of rows like the map's that is given each label. The namer's errors set it off from the map's."""
    if state.prototypes is not None:
        if state.prototypes.labels is None:
            return _majority_shares(state.label_counts, state.stats.counts, levels)
        return _majority_shares(state.prototypes.labels, state.prototypes.counts, levels)
    shares = _by_level(state.label_counts.counts.sum(axis=0), state.label_counts.levels, levels) / max(state.n_rows, 1)
    if state.verdicts is not None and state.verdicts.labels is not None:
        shares += _by_level(state.verdicts.labels.share_biases, state.verdicts.labels.namer.levels, levels)
    return shares.clip(0, 1)


def _majority_shares(table: CountTable, n_rows: Floats, levels: tuple[str, ...]) -> Floats:
    """The shares if all rows behind each line of the table are named by its majority, unless most have no label."""
    codes = table.majority().codes
    is_named = (codes >= 0) & (2 * table.counts.sum(axis=1) >= n_rows)
    sizes = np.bincount(codes[is_named], n_rows[is_named], len(table.levels))
    return _by_level(sizes.astype(float), table.levels, levels) / max(n_rows.sum(), 1)


def _by_level(values: Floats, own_levels: tuple[str, ...], levels: tuple[str, ...]) -> Floats:
    """A value for each of `levels`, from those for `own_levels`; 0 for one that has none."""
    return np.append(values, 0.0)[translation(levels, own_levels)]


def _divergence(observed: Floats, expected: Floats, least: float) -> Floats:
    """Kullback and Leibler's, between two coins. A share counts as `least` if it is nearer 0, and likewise near 1."""
    observed = observed.clip(least, 1 - least)
    expected = expected.clip(least, 1 - least)
    return observed * np.log(observed / expected) + (1 - observed) * np.log((1 - observed) / (1 - expected))


def _is_large(before: Floats, after: Floats) -> Mask:
    points = np.abs(after - before)
    is_multiple = np.maximum(before, after) >= _LEAST_RATIO * np.minimum(before, after)
    return np.asarray((points >= _MANY_POINTS) | (is_multiple & (points >= _LEAST_POINTS)))


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"
