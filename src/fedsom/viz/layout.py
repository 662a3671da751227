"""A lattice of any shape, laid flat. Further axes become slices side by side, and a long line is folded."""

import math
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array
from fedsom.som.lattice import Lattice

_GAP = (1.0, 1.6)  # between panels, across and down; a caption fits in the second
_LONGEST_LINE = 24


@dataclass(frozen=True)
class Caption:
    text: str
    x: float  # its bottom left corner
    y: float


@dataclass(frozen=True)
class Layout:
    """Neighbours in one panel are 1 apart, and y points down."""

    centres: Array  # (nodes, 2)
    corners: Array  # (sides, 2) of a cell, from its centre; side i runs from corner i to the next
    across: Array  # (nodes, sides) the node that is drawn beyond each side, or -1
    captions: tuple[Caption, ...]
    box: tuple[float, float, float, float]  # left, top, width, height

    def touching(self, edges: Array) -> Array:
        """Which of these pairs of nodes are drawn side by side."""
        return np.asarray((self.across[edges[:, 0]] == edges[:, 1:]).any(axis=1))

    def cells(self) -> Array:
        """Each node's polygon, (nodes, sides, 2)."""
        return np.asarray(self.centres[:, None] + self.corners)

    def outlines(self, groups: Array) -> Array:
        """The sides that part two groups or lie on the rim, each once, as (sides, 2 ends, 2)."""
        parted = (groups[self.across] != groups[:, None]) & (self.across > np.arange(len(groups))[:, None])
        nodes, sides = np.nonzero(parted | (self.across < 0))
        return np.asarray(self.cells()[nodes[:, None], np.add.outer(sides, [0, 1]) % len(self.corners)])


def lay_out(lattice: Lattice) -> Layout:
    if lattice.hexagonal:
        turns = np.pi / 6 + np.arange(6) * np.pi / 3
        corners = np.column_stack([np.cos(turns), np.sin(turns)]) / math.sqrt(3)
        centres, captions = lattice.positions[:, ::-1], list[Caption]()
    else:
        corners = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        centres, captions = _panels(lattice)
    low = centres.min(axis=0) + corners.min(axis=0) - [0.2, 1.0 if captions else 0.2]
    size = centres.max(axis=0) + corners.max(axis=0) + 0.2 - low
    return Layout(
        centres, corners, _across(lattice, centres, corners), tuple(captions), (*low.tolist(), *size.tolist())
    )


def _panels(lattice: Lattice) -> tuple[Array, list[Caption]]:
    """The last two axes span a panel. With four axes or more, the one before them runs across the page."""
    shape = [side for side in lattice.shape if side > 1]
    if len(shape) < 2:
        rows, columns = 1, lattice.size
        if columns > _LONGEST_LINE:
            columns = math.ceil(columns / round(math.sqrt(columns / 5)))
        names = [f"nodes {n} to {min(n + columns, lattice.size) - 1}" for n in range(0, lattice.size, columns)]
        per_line = 1
    else:
        rows, columns = shape[-2:]
        names = [f"slice {','.join(map(str, index))}" for index in np.ndindex(*shape[:-2])]
        balanced = math.ceil(math.sqrt(len(names) * (rows + _GAP[1]) / (columns + _GAP[0])))
        per_line = shape[-3] if len(shape) > 3 else balanced
    line, place = np.divmod(np.arange(len(names)), per_line)
    origins = np.column_stack([place * (columns + _GAP[0]), line * (rows + _GAP[1])])
    panel, within = np.divmod(np.arange(lattice.size), rows * columns)
    captions = [Caption(name, x - 0.5, y - 0.75) for name, (x, y) in zip(names, origins.tolist(), strict=True)]
    return origins[panel] + np.column_stack(np.divmod(within, columns))[:, ::-1], captions * (len(names) > 1)


def _across(lattice: Lattice, centres: Array, corners: Array) -> Array:
    edges = lattice.edges()
    start, end = np.vstack([edges, edges[:, ::-1]]).T
    across = np.full((lattice.size, len(corners)), -1)
    for side, step in enumerate(corners + np.roll(corners, -1, axis=0)):
        beyond = np.abs(centres[end] - centres[start] - step).max(axis=1, initial=0) < 1e-6
        across[start[beyond], side] = end[beyond]
    return across
