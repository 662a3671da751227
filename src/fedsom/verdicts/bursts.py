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
_MAX_SHARE = 0.1  # of all rows; a larger group is a part of the data's shape
_SHARE_ELSEWHERE = 0.25  # of a label's rows; a group that leaves fewer is that family, and no burst
_ROWS_ELSEWHERE = 8  # or, for a large group, this many
_STRAYS_PER_INTRUDER = 4  # wrong labels inside a group foretell wrong ones of its own label elsewhere
_PROBES = 200  # rows that are searched far, to learn how large bursts get
_PROBE_QUANTILE = 0.98
# Jumps are ratios of distances. Any table has some loose groups, and fresh rows fall into them. So those count as
# bursts only in a table that consists mostly of them, where one of these shares of the rows has such a jump.
_CLEAR_JUMP = 8.0
_LOOSE_JUMP = 1.25
_BURSTY_SHARES = {_LOOSE_JUMP: 0.7, 2.0: 0.52}
_UNLABELLED_JUMP = 2.0  # times more, where no label says that the group is not a whole family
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


class _Edges(NamedTuple):
    rows: Indices
    sizes: Indices  # of the group inside the jump
    clarities: Floats  # the ratio of distances, less what the group's size takes off


def find_bursts(corpus: Corpus, seeds: Indices, rows: Matrix, rng: np.random.Generator) -> FoundBursts:
    """The burst around each of the reference rows at `seeds`, whose features are `rows`."""
    largest = int(np.clip(_MAX_SHARE * len(corpus.rows), 2, _MAX_SIZE))
    if largest > _USUAL_SIZE:
        probes = rows[sample_positions(len(seeds), _PROBES, rng)]
        probe_sizes = _burst_sizes(corpus, corpus.rows.query(probes, largest + 1, exact=False))
        largest = int(np.clip(2 * np.quantile(probe_sizes, _PROBE_QUANTILE), _USUAL_SIZE, largest))
    around = corpus.rows.query(rows, largest + 1, exact=False)
    sizes = _burst_sizes(corpus, around)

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


def _burst_sizes(corpus: Corpus, around: Neighbors) -> Indices:
    """From reference rows' own neighbours: the number of rows inside each one's outermost jump, or 1."""
    n_rows = len(around.positions)
    edges = _edges(corpus, around)
    clearest = np.ones(n_rows)
    np.maximum.at(clearest, edges.rows, edges.clarities)
    least_jump = _CLEAR_JUMP
    if any((clearest >= jump).mean() >= share for jump, share in _BURSTY_SHARES.items()):
        # Far below the usual jump, one marks the end of the next burst, and not of the row's own.
        least_jump = float(np.clip(np.sqrt(np.median(clearest)), _LOOSE_JUMP, _CLEAR_JUMP))
    is_clear = edges.clarities >= least_jump
    sizes = np.ones(n_rows, np.int64)
    np.maximum.at(sizes, edges.rows[is_clear], edges.sizes[is_clear])
    return sizes


def _edges(corpus: Corpus, around: Neighbors) -> _Edges:
    """Every jump that could end a burst. A large group is likelier to be a family, so its jump counts for less."""
    log_distances = np.log(around.squared_distances[:, 1:] + _TINY) / 2
    log_jumps = np.diff(log_distances, axis=1)  # column c: from inside to outside a group of c + 2 rows
    group_sizes = 2 + np.arange(log_jumps.shape[1])
    clarities = np.exp(log_jumps) / np.sqrt(np.maximum(group_sizes / _USUAL_SIZE, 1))
    rows, columns = np.nonzero(_stands_out(log_jumps) & (clarities >= _LOOSE_JUMP))
    edges = _Edges(rows, group_sizes[columns], clarities[rows, columns])
    for number, (row, size) in enumerate(zip(edges.rows, edges.sizes, strict=True)):
        labels = corpus.labels[around.positions[row, :size]]
        labels = labels[labels >= 0]
        if not len(labels):
            edges.clarities[number] /= _UNLABELLED_JUMP
        elif _is_family(corpus, labels):
            edges.clarities[number] = 0
    return edges


def _stands_out(log_jumps: Floats) -> Mask:
    """Which jumps are too large for chance.

    Among rows scattered in any number of dimensions, the log jump after the j-th neighbour, times j, is exponential
    with one mean for all j.
    """
    spacings = log_jumps * np.arange(1, log_jumps.shape[1] + 1)
    mean_spacing = np.median(spacings[:, :_USUAL_SIZE]) / np.log(2) if spacings.size else 0.0
    return np.asarray(spacings > _SIGNIFICANCE * mean_spacing)


def _is_family(corpus: Corpus, labels: Indices) -> bool:
    """Whether a group with these labels holds nearly all rows of its commonest one."""
    counts = np.bincount(labels)
    label_size = corpus.label_sizes[counts.argmax()]
    n_intruders = len(labels) - counts.max()
    n_elsewhere = label_size - counts.max()
    return bool(n_elsewhere < min(_SHARE_ELSEWHERE * label_size, _ROWS_ELSEWHERE + _STRAYS_PER_INTRUDER * n_intruders))
