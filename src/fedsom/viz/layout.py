"""A lattice of any shape, laid flat. Further axes become slices side by side, and a long line is folded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.som.lattice import Lattice

_GAP_ACROSS = 1.0  # between panels
_GAP_DOWN = 1.6  # a caption fits in it
_MARGIN = 0.2  # around the cells, for their outlines
_CAPTIONED_MARGIN = 1.0  # above the first panel
_CAPTION_LIFT = 0.75  # above the centres of a panel's first row
_LONGEST_LINE = 24  # nodes; a longer one would shrink them to dots
_FOLDED_ASPECT = 5  # nodes along a folded line for each line, which gives a landscape picture
_TOLERANCE = 1e-6  # hexagonal centres are not exact


@dataclass(frozen=True)
class Caption:
    text: str
    x: float  # its bottom left corner
    y: float


@dataclass(frozen=True)
class MapLayout:
    """Neighbours in one panel are 1 apart, and y points down."""

    centres: Floats  # (nodes, 2)
    corners: Floats  # (sides, 2) of a cell, from its centre; side i runs from corner i to the next
    across: Indices  # (nodes, sides) the node that is drawn beyond each side, or -1
    captions: tuple[Caption, ...]
    box: tuple[float, float, float, float]  # left, top, width, height

    def touching(self, edges: Indices) -> Mask:
        """Which of these pairs of nodes are drawn side by side."""
        return np.asarray((self.across[edges[:, 0]] == edges[:, 1:]).any(axis=1))

    def cells(self) -> Floats:
        """Each node's polygon, (nodes, sides, 2)."""
        return np.asarray(self.centres[:, None] + self.corners)

    def outlines(self, groups: Indices) -> Floats:
        """The sides that part two groups or lie on the rim, each once, as (sides, 2 ends, 2)."""
        parts_groups = groups[self.across] != groups[:, None]
        is_first_of_pair = self.across > np.arange(len(groups))[:, None]
        nodes, sides = np.nonzero((parts_groups & is_first_of_pair) | (self.across < 0))
        end_corners = np.add.outer(sides, [0, 1]) % len(self.corners)
        return np.asarray(self.cells()[nodes[:, None], end_corners])


class _Panels(NamedTuple):
    n_rows: int  # of nodes in each panel
    n_columns: int
    names: list[str]
    per_line: int  # panels side by side


def lay_out(lattice: Lattice) -> MapLayout:
    """Where each node is drawn."""
    if lattice.hexagonal:
        turns = np.pi / 6 + np.arange(6) * np.pi / 3
        corners = np.column_stack([np.cos(turns), np.sin(turns)]) / math.sqrt(3)
        centres = lattice.positions[:, ::-1]
        captions: tuple[Caption, ...] = ()
    else:
        corners = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        sides = [side for side in lattice.shape if side > 1]
        panels = _folded_line(lattice.size) if len(sides) < 2 else _slices(sides)
        centres, captions = _place_panels(panels, lattice.size)
    top_margin = _CAPTIONED_MARGIN if captions else _MARGIN
    top_left = centres.min(axis=0) + corners.min(axis=0) - [_MARGIN, top_margin]
    size = centres.max(axis=0) + corners.max(axis=0) + _MARGIN - top_left
    box = (*top_left.tolist(), *size.tolist())
    return MapLayout(centres, corners, _nodes_across(lattice, centres, corners), captions, box)


def _folded_line(n_nodes: int) -> _Panels:
    n_lines = 1 if n_nodes <= _LONGEST_LINE else round(math.sqrt(n_nodes / _FOLDED_ASPECT))
    length = math.ceil(n_nodes / n_lines)
    names = [f"nodes {first} to {min(first + length, n_nodes) - 1}" for first in range(0, n_nodes, length)]
    return _Panels(1, length, names, per_line=1)


def _slices(sides: list[int]) -> _Panels:
    """The last two axes span a panel. With four axes or more, the one before them runs across the page."""
    n_rows, n_columns = sides[-2:]
    names = [f"slice {','.join(map(str, index))}" for index in np.ndindex(*sides[:-2])]
    squarest = math.ceil(math.sqrt(len(names) * (n_rows + _GAP_DOWN) / (n_columns + _GAP_ACROSS)))
    return _Panels(n_rows, n_columns, names, per_line=sides[-3] if len(sides) > 3 else squarest)


def _place_panels(panels: _Panels, n_nodes: int) -> tuple[Floats, tuple[Caption, ...]]:
    """Each node's centre, and a caption for each panel if there are several."""
    line, place = np.divmod(np.arange(len(panels.names)), panels.per_line)
    origins = np.column_stack([place * (panels.n_columns + _GAP_ACROSS), line * (panels.n_rows + _GAP_DOWN)])
    panel, position = np.divmod(np.arange(n_nodes), panels.n_rows * panels.n_columns)
    row, column = np.divmod(position, panels.n_columns)
    centres = origins[panel] + np.column_stack([column, row])
    if len(panels.names) == 1:
        return centres, ()
    named_origins = zip(panels.names, origins.tolist(), strict=True)
    return centres, tuple(Caption(name, x - 0.5, y - _CAPTION_LIFT) for name, (x, y) in named_origins)


def _nodes_across(lattice: Lattice, centres: Floats, corners: Floats) -> Indices:
    edges = lattice.edges()
    starts, ends = np.vstack([edges, edges[:, ::-1]]).T
    offsets = centres[ends] - centres[starts]
    across = np.full((lattice.size, len(corners)), -1)
    for side, step in enumerate(corners + np.roll(corners, -1, axis=0)):
        is_beyond = np.abs(offsets - step).max(axis=1, initial=0) < _TOLERANCE
        across[starts[is_beyond], side] = ends[is_beyond]
    return across
