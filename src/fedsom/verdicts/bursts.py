"""Finding bursts: small, tight groups of near copies, which must be held out whole.

A row with a twin in the map is easy to name and looks familiar, but next week's rows come from new bursts. A burst
shows as a jump in the distances to a row's neighbours, taken in order.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, sample_positions
from fedsom.neighbors.index import Neighbors
from fedsom.verdicts.surroundings import Bursts, Corpus

_USUAL_SIZE = 16
_MAX_SIZE = 1024
_MAX_SHARE = 0.05  # of all rows; a larger group is a part of the data's shape
_MAX_SHARE_OF_LABEL = 0.75  # a group that holds more of its label is that family
_PROBES = 200  # rows that are searched far, to learn how large bursts get
_PROBE_QUANTILE = 0.98
# The least ratio of distances at the edge of a burst of the usual size; larger groups need more. Any table has some
# loose groups, and fresh rows fall into them. They count as bursts only in a table that consists mostly of them.
_CLEAR_JUMP = 8.0
_LOOSE_JUMP = 2.0
_MOSTLY = 0.55
_SIGNIFICANCE = 7.0  # among scattered rows, a jump of this many mean spacings comes once in a thousand
_TINY = 1e-30


class FoundBursts(NamedTuple):
    hidden: Bursts  # for each seed
    members: Indices  # rising positions of the seeds and their near copies
    keys: Indices  # for each member: the position of one member of the same burst

    def keys_of(self, positions: Indices) -> Indices:
        """A number that is equal for the rows of one burst: for a row in none, its own position."""
        if not len(self.members):
            return positions
        at = np.searchsorted(self.members, positions).clip(max=len(self.members) - 1)
        return np.where(self.members[at] == positions, self.keys[at], positions)


def find_bursts(corpus: Corpus, seeds: Indices, rows: Matrix, rng: np.random.Generator) -> FoundBursts:
    """The burst around each of the reference rows at `seeds`, whose features are `rows`."""
    largest = int(np.clip(_MAX_SHARE * len(corpus.rows), 2, _MAX_SIZE))
    if largest > _USUAL_SIZE:
        probes = rows[sample_positions(len(seeds), _PROBES, rng)]
        probe_sizes = _burst_sizes(corpus, corpus.rows.query(probes, largest + 1, exact=False), _LOOSE_JUMP)
        largest = int(np.clip(2 * np.quantile(probe_sizes, _PROBE_QUANTILE), _USUAL_SIZE, largest))
    around = corpus.rows.query(rows, largest + 1, exact=False)
    sizes = _burst_sizes(corpus, around, _LOOSE_JUMP)
    if (sizes > 1).mean() < _MOSTLY:
        sizes = _burst_sizes(corpus, around, _CLEAR_JUMP)

    seed_numbers, ranks = np.nonzero(np.arange(largest + 1) < sizes[:, None])
    members, numbers = np.unique(np.append(seeds, around.positions[seed_numbers, ranks]), return_inverse=True)
    ends = (numbers[seed_numbers], numbers[len(seeds) :])
    links = sparse.csr_array((np.ones(len(ranks)), ends), (len(members), len(members)))
    _, burst_of = csgraph.connected_components(links, directed=False)
    _, first_of_burst = np.unique(burst_of, return_index=True)
    return FoundBursts(bursts_of_size(around, sizes), members, members[first_of_burst[burst_of]])


def bursts_of_size(around: Neighbors, sizes: Indices) -> Bursts:
    """Each reference row's first `sizes` neighbours, of which it is itself the first."""
    squared = np.pad(around.squared_distances, ((0, 0), (0, 1)), mode="edge")
    inside = np.take_along_axis(squared, sizes[:, None] - 1, 1)[:, 0]
    outside = np.take_along_axis(squared, sizes[:, None], 1)[:, 0]
    return Bursts((inside + outside) / 2, sizes)  # halfway, which no rounding in another search can cross


def _burst_sizes(corpus: Corpus, around: Neighbors, least_jump: float) -> Indices:
    """From reference rows' own neighbours: the number of rows inside each one's outermost jump, or 1."""
    sizes = np.ones(len(around.positions), np.int64)
    log_distances = np.log(around.squared_distances[:, 1:] + _TINY) / 2
    log_jumps = np.diff(log_distances, axis=1)  # column c: from inside to outside a group of c + 2 rows
    if not log_jumps.size:
        return sizes
    is_jump = _stands_out(log_jumps)
    group_sizes = 2 + np.arange(log_jumps.shape[1])
    needed = np.log(least_jump * np.maximum(group_sizes / _USUAL_SIZE, 1) ** 0.25)
    for row, column in zip(*np.nonzero(is_jump & (log_jumps >= needed)), strict=True):
        labels = corpus.labels[around.positions[row, : group_sizes[column]]]
        labels = labels[labels >= 0]
        is_far_tighter = log_jumps[row, column] >= needed[column] + np.log(_LOOSE_JUMP)
        # Without a label to say that the group is not a whole family, it takes a larger jump.
        if not _is_family(corpus, labels) if len(labels) else is_far_tighter:
            sizes[row] = group_sizes[column]
    return sizes


def _stands_out(log_jumps: Floats) -> Mask:
    """Which jumps are too large for chance.

    Among rows scattered in any number of dimensions, the log jump after the j-th neighbour, times j, is exponential
    with one mean for all j.
    """
    spacings = log_jumps * np.arange(1, log_jumps.shape[1] + 1)
    mean_spacing = np.median(spacings[:, :_USUAL_SIZE]) / np.log(2)
    return np.asarray(spacings > _SIGNIFICANCE * mean_spacing)


def _is_family(corpus: Corpus, labels: Indices) -> bool:
    """Whether a group with these labels holds most rows of its commonest one."""
    counts = np.bincount(labels)
    commonest = counts.argmax()
    return bool(counts[commonest] > _MAX_SHARE_OF_LABEL * corpus.label_sizes[commonest])
