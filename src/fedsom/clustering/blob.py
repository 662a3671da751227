"""Telling one cloud of rows from several.

Any tree divides a single cloud too, and a long cloud even at the same places each time. But a Gaussian or any other
convex cloud looks log-concave from every direction, and a mixture seldom does along the line between two of its parts.
"""

import numpy as np

from fedsom.base.matrices import Floats, Matrix, dense
from fedsom.clustering.cells import group_means, without_gaps
from fedsom.clustering.tree import Tree

_SPLITS = 12  # the topmost; each gives one direction
_BINS = (8, 20)  # few bins show a dip among few rows, and many bins a narrow one
_DEVIATIONS = 6.0  # over some thousand comparisons one cloud reaches about 4, and 5.5 once UMAP has made it lumpy
_DIP_DEVIATION = 0.61  # that of a dip in square roots of Poisson counts: sqrt(1/4 + 2/16)


def has_dip(rows: Matrix, tree: Tree, leaf_means: Floats) -> bool:
    """Whether the rows thin out, more than a convex cloud would, along the line of one of the tree's top splits."""
    n_splits = min(_SPLITS, tree.n_leaves - 1)
    groups = tree.groups_at(n_splits + 1)
    means, counts = group_means(leaf_means, tree.counts, without_gaps(groups))
    sums = dict(zip(np.unique(groups).tolist(), dense(means) * counts[:, None], strict=True))
    directions = []
    for merge in range(len(tree.merges) - n_splits, len(tree.merges)):
        first, second = tree.merges[merge]
        sums[tree.n_leaves + merge] = sums[first] + sums[second]
        directions.append(sums[first] / tree.sizes[first] - sums[second] / tree.sizes[second])
    positions = rows @ np.transpose(directions)
    return any(_deepest_dip(along, n_bins) > _DEVIATIONS for along in positions.T for n_bins in _BINS)


def _deepest_dip(positions: Floats, n_bins: int) -> float:
    """How far a bin's count falls below the geometric mean of two equally distant bins, in deviations."""
    counts, _ = np.histogram((positions - positions.min()) / (np.ptp(positions) or 1.0), n_bins)
    roots = np.sqrt(counts + 3 / 8)  # Anscombe's transform, under which all counts vary alike
    dips = [np.sqrt(roots[: -2 * step] * roots[2 * step :]) - roots[step:-step] for step in range(1, n_bins // 2)]
    return float(np.concatenate(dips).max() / _DIP_DEVIATION)
