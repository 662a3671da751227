"""How well a grouping agrees with labels. Scores come from a table of counts, so they add up over chunks."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array


@dataclass(frozen=True)
class Agreement:
    n_groups: int  # those that hold a labelled row; NMI can be compared only at equal counts
    nmi: float
    ari: float
    purity: float


def agreement(counts: sparse.csr_array) -> Agreement:
    """From rows per (group, label). NMI is normalised by the arithmetic mean of the two entropies."""
    cells, groups, labels = counts.data, counts.sum(axis=1), counts.sum(axis=0)
    separate = _entropy(groups) + _entropy(labels)
    nmi = 2 * (separate - _entropy(cells)) / separate if separate else 1.0
    chance = _pairs(groups) * _pairs(labels) / max(_pairs(cells.sum()), 1)
    best = (_pairs(groups) + _pairs(labels)) / 2
    ari = (_pairs(cells) - chance) / (best - chance) if best != chance else 1.0
    return Agreement(int(np.count_nonzero(groups)), max(nmi, 0.0), ari, float(counts.max(axis=1).sum() / cells.sum()))


def _entropy(counts: Array) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _pairs(counts: Array) -> float:
    return float(np.sum(counts * (counts - 1) / 2))
