"""A rough search, for training epochs: a node that is nearly the best pulls the map in nearly the same way."""

from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Array, Floats, Indices
from fedsom.base.threads import in_threads
from fedsom.neighbors.arrays import Neighbors
from fedsom.neighbors.cell_search import Target, search_cells
from fedsom.neighbors.cells import by_cell
from fedsom.neighbors.dense_part import DensePart
from fedsom.neighbors.screen import Screen

_PIVOTS_PER_ROOT = 1.5  # times the root of the references: about as many pivots as each has on its list
_LISTS = 5  # each reference is on the lists of this many pivots
_COPIED_VALUES = 2**20


class Shortlists(NamedTuple):
    """A row goes to the nearest of a few pivots, and is measured only against the references around that pivot."""

    screen: Screen  # of all references
    pivots: Screen
    members: list[Indices]  # for each pivot, rising

    @classmethod
    def of(cls, screen: Screen) -> "Shortlists":
        n_references = len(screen.references)
        n_pivots = int(_PIVOTS_PER_ROOT * np.sqrt(n_references))
        chosen = np.random.default_rng(0).choice(n_references, n_pivots, replace=False)
        pivots = screen.among(chosen)

        is_listed = chosen[:, None] == np.arange(n_references)
        nearest_pivots = _nearest_few(screen.references, pivots.references)
        is_listed[nearest_pivots, np.arange(n_references)[:, None]] = True
        return cls(screen, pivots, [np.flatnonzero(listed) for listed in is_listed])

    def nearest(self, rows: Array) -> Neighbors:
        rows = np.ascontiguousarray(rows)
        found = self.pivots.nearest(rows)
        homes = found.positions[:, 0]
        ends = np.cumsum(np.bincount(homes, minlength=len(self.members)))
        groups = np.split(by_cell(homes), ends[:-1])
        step = _COPIED_VALUES // rows.shape[1] + 1

        def search(pivot: int) -> None:
            members = self.members[pivot]
            screen = self.screen.among(members)
            for start in range(0, len(groups[pivot]), step):
                at = groups[pivot][start : start + step]
                best = screen.nearest(rows.take(at, axis=0))
                found.positions[at] = members[best.positions]
                found.squared_distances[at] = best.squared_distances

        in_threads(search, range(len(groups)))
        return found


def _nearest_few(points: Floats, pivots: Floats) -> Indices:
    return search_cells([Target(DensePart.arrange(pivots, 1))], points, _LISTS).positions
