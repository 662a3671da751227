"""How far an inexact search must reach, as measured by an exact search for a sample of the rows."""

from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask, sample_positions, squared_norms
from fedsom.neighbors.cell_search import CellPart, Target, search_cells

_TRIAL_ROWS = 400
_TRIAL_NEIGHBORS = 16
_TRIAL_RECALL = 0.996  # leaves a margin to 99% for the error of the sample, and for queries unlike the rows
_NEAR_COPY = 0.5  # a neighbour within this share of a row's distance to its centre is its near copy
_MIN_REACH = 0.2  # rows in well parted cells need less, but a query between them does not
_MIN_SKETCH_REACH = 0.45  # a query of a new family may share just a few items with its nearest, which a sketch blurs
_REACH_GROWTH = 0.125  # farther neighbours lie more squarely behind their walls, by about this power of their rank
_GRAPH_RECALL = 0.97  # the neighbours beyond this share cost more to find than they change a layout


class _Trial(NamedTuple):
    """Some of a part's own rows, and their nearest other rows."""

    points: Floats  # (rows, width) in the space of the centres
    own_centres: Floats  # (rows, width)
    neighbors: Indices  # (rows, k)
    distances: Floats  # (rows, k)

    @classmethod
    def run(cls, part: CellPart, k: int, seed: int) -> "_Trial":
        n_rows = len(part.cells.slots)
        chosen = sample_positions(n_rows, _TRIAL_ROWS, np.random.default_rng(seed))
        rows = part.take(chosen)
        positions, squared = search_cells([Target(part)], rows, min(k + 1, n_rows))
        own_centres = part.cells.centres[part.cells.homes_of(chosen)]
        return cls(part.scanner(rows, exact=True).points, own_centres, positions[:, 1:], np.sqrt(squared[:, 1:]))

    def wall_shares(self, part: CellPart, neighbors: Indices, radii: Floats) -> Floats:
        """The distance to the wall behind which each neighbour lies, as a share of `radii`; 0 within one cell."""
        to_home = squared_norms(self.points - self.own_centres)
        walls = np.zeros(neighbors.shape)
        for rank, positions in enumerate(neighbors.T):
            their_centres = part.cells.centres[part.cells.homes_of(positions)]
            gaps = np.sqrt(squared_norms(their_centres - self.own_centres))
            excess = squared_norms(self.points - their_centres) - to_home
            np.divide(excess, 2 * gaps, out=walls[:, rank], where=gaps > 0)
        return np.divide(walls, radii, out=np.zeros(walls.shape), where=radii > 0)


def needed_reach(part: CellPart) -> float:
    """The reach at which a search of this part finds over 99% of the nearest few rows of a new query.

    A new query may have no near copies, so the trial looks past those of its rows, which can fill a cell.
    """
    if len(part.cells) == 1:
        return 1.0
    cell_size = len(part.cells.slots) // len(part.cells)
    trial = _Trial.run(part, cell_size + _TRIAL_NEIGHBORS, seed=0)
    to_home = np.sqrt(squared_norms(trial.points - trial.own_centres))
    n_copies = (trial.distances <= _NEAR_COPY * to_home[:, None]).sum(axis=1)

    last_rank = trial.neighbors.shape[1] - 1
    ranks = n_copies[:, None] + np.arange(_TRIAL_NEIGHBORS)
    was_reached = ranks <= last_rank
    ranks = np.minimum(ranks, last_rank)
    neighbors = np.take_along_axis(trial.neighbors, ranks, axis=1)
    distances = np.take_along_axis(trial.distances, ranks, axis=1)
    shares = trial.wall_shares(part, neighbors, distances)[was_reached]
    floor = _MIN_REACH if part.keeps_distances else _MIN_SKETCH_REACH
    return max(float(np.quantile(shares, _TRIAL_RECALL)), floor) if len(shares) else 1.0


def reach_at(part: CellPart, k: int, allowed: Mask | None) -> float:
    """The part's reach, made longer where a large `k` or a mask looks deeper than the trial did."""
    depth = max(k / _TRIAL_NEIGHBORS, 1.0)
    if allowed is not None:
        depth *= len(allowed) / int(np.count_nonzero(allowed))
    reach = float(part.cells.reach * depth**_REACH_GROWTH)
    return min(reach, 1.0) if part.keeps_distances else reach


def graph_reach(part: CellPart, k: int, seed: int) -> float:
    """The reach at which the part's own rows find about 97% of their `k` nearest others."""
    if not k:
        return 0.0
    trial = _Trial.run(part, k, seed)
    shares = trial.wall_shares(part, trial.neighbors, trial.distances[:, -1:])
    return float(np.clip(np.quantile(shares, _GRAPH_RECALL), 0, 1))
