"""The pilot: a first look at the rows, before there is a map, for fine cells and for groups that stand apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, squared_norms
from fedsom.base.threads import single_blas_thread
from fedsom.clustering.cells import Cells, draw_cells, squared_gaps, without_gaps
from fedsom.clustering.levels import Levels
from fedsom.clustering.space import damp_far_points, standard_points
from fedsom.clustering.tree import Tree, centroid_tree
from fedsom.clustering.trials import MASS_POWER
from fedsom.som.nodemap import measured_as
from fedsom.som.rows import Rows

_SAMPLE_VALUES = 2**22  # rows x columns; it bounds the time that the pilot takes
_MIN_SAMPLE_ROWS = 10_000  # however wide the rows are, a family of 0.1% must be in view
_MAX_SAMPLE_ROWS = 60_000  # about 40 for each cell
_CELLS = 1600  # several for each of a few hundred families; more are drawn if families are left without one
_CELLS_PER_GROUP = 3  # of those asked for, so that few cells mix two
MAX_CELLS = 6000  # a matrix over all pairs then takes 144 MB
_MAX_AXES = 256  # fewer would blur hundreds of families of sets
_MIN_LIFETIME = 1.25  # tables without separate families stay near 1 at every fine level
# Support rises gradually over these ranges, so that no table lies on an edge between two answers.
_SUPPORTING_LIFETIMES = (1.1, 1.5)
_MANY_GROUPS = (15, 60)
_COARSE_COUNTS = slice(1, 20)  # 2 to 20 clusters
_USUAL_COARSE_LIFETIME = 0.65  # that of ordinary tables
_MAX_CONTRAST = 2.1  # at more, the finest cuts of a Gaussian cloud would pass for families


class SeparateGroups(NamedTuple):
    tree: Tree
    n_groups: int  # those that stand apart; 1 if none do
    support: Floats  # by count, from 0 to 1: how plainly there are that many families, where that is many


@dataclass(frozen=True)
class Pilot:
    rows: Matrix  # (sample, d) in the space where the map's metric is Euclidean
    weights: Floats  # (sample,)
    cell_of: Indices  # (sample,)
    cells: Cells
    tree: Tree  # over the cells
    n_groups: int  # those that the map and the trials must tell apart
    support: Floats  # as in `SeparateGroups`
    seed: int

    @property
    def row_groups(self) -> Indices:
        """Each sampled row's group."""
        return without_gaps(self.tree.groups_at(self.n_groups))[self.cell_of]


def run_pilot(rows: Rows, width: int, metric: str, seed: int, min_groups: int = 1) -> Pilot:
    """The pilot of a bounded sample of rows of this width. It has `min_groups` groups if fewer stand apart."""
    rng = np.random.default_rng(seed)
    size = int(np.clip(_SAMPLE_VALUES // width, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
    sample, weights = rows.sample(size, rng)
    if weights is None:
        weights = np.ones(sample.shape[0])
    elif not weights.all():
        sample = sample[np.flatnonzero(weights)]
        weights = weights[weights > 0]
    sample = measured_as(sample, metric)
    with single_blas_thread():
        n_cells = int(np.clip(_CELLS_PER_GROUP * min_groups, _CELLS, MAX_CELLS))
        cell_of = draw_cells(sample, weights, n_cells, rng, MAX_CELLS)
        cells = Cells.of(sample, weights, cell_of)
        tree, n_groups, support = separate_groups(cells)
    return Pilot(sample, weights, cell_of, cells, tree, min(max(n_groups, min_groups), len(cells)), support, seed)


def separate_groups(cells: Cells) -> SeparateGroups:
    """A plain tree over the cells, and the best cut among those at which most groups, and most rows' groups, last."""
    points, unit = standard_points(cells.means, cells.counts, _MAX_AXES)
    damped = damp_far_points(points, cells.counts)
    shares = cells.counts / cells.counts.sum()
    mean_gap = 2 * float(shares @ squared_norms(damped - shares @ damped)) or 1.0
    tree = centroid_tree(squared_gaps(damped) / mean_gap, cells.counts, MASS_POWER)
    if len(cells) == 1:
        return SeparateGroups(tree, 1, np.zeros(1))

    levels = Levels(tree, points, cells.variances / unit**2, cells.n_distinct)
    by_row = tree.row_means(levels.lifetimes)
    lifetimes = np.minimum(by_row, tree.cluster_means(levels.lifetimes)) * _contrast(by_row)
    counts = np.arange(1, len(cells) + 1)
    support = np.interp(lifetimes, _SUPPORTING_LIFETIMES, (0, 1)) * np.interp(counts, _MANY_GROUPS, (0, 1))
    is_separate = lifetimes >= _MIN_LIFETIME
    if not is_separate.any():
        return SeparateGroups(tree, 1, support)
    best = int(np.argmax((levels.evidence + support) * is_separate)) + 1
    return SeparateGroups(tree, levels.with_small_families(best), support)


def _contrast(lifetimes: Floats) -> float:
    """A factor on lifetimes by count. In very many dimensions all are short, and families show beside coarser cuts."""
    coarse = float(lifetimes[_COARSE_COUNTS].mean()) or _USUAL_COARSE_LIFETIME
    return float(np.clip(_USUAL_COARSE_LIFETIME / coarse, 1, _MAX_CONTRAST))
