"""Where the nodes sit. Kernels, errors, the U-matrix and the graph all take their geometry from here."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Floats, Indices, Mask

MAX_NODES = 250_000  # training holds several copies of the weights in float64
MAX_AXES = 8  # the online rule's table of offsets doubles with each
LONGEST_AXIS = 5_000  # smoothing needs a square matrix of this side


@dataclass(frozen=True)
class Lattice:
    """Nodes in C order on a grid of any number of axes. Neighbours are at distance 1.

    A hexagonal lattice shifts its odd rows right by half a node. It is held as every other point of a grid that is
    twice as fine along the rows, so that distances stay a sum over axes for every kind of lattice.
    """

    shape: tuple[int, ...]
    hexagonal: bool = False
    wrapped: bool = False

    def __post_init__(self) -> None:
        check_count("The number of axes of the map", len(self.shape), high=MAX_AXES)
        for side in self.shape:
            check_count("Each side of the map", side, high=LONGEST_AXIS)
        check_count("The number of nodes", self.size, high=MAX_NODES)
        if self.hexagonal and len(self.shape) != 2:
            raise FedsomError(f"A hexagonal map has two axes; got shape {self.shape}.")
        if self.hexagonal and self.wrapped and self.shape[0] % 2:
            raise FedsomError(f"A wrapped hexagonal map needs an even number of rows; got shape {self.shape}.")

    @property
    def size(self) -> int:
        return math.prod(map(int, self.shape))

    @cached_property
    def coordinates(self) -> Indices:
        """Each node's index along each axis, (size, axes)."""
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of the regular grid that the nodes lie on."""
        return (self.shape[0], 2 * self.shape[1]) if self.hexagonal else self.shape

    @cached_property
    def ticks(self) -> Indices:
        """Each node's place on that grid, (size, axes)."""
        if not self.hexagonal:
            return self.coordinates
        rows, columns = self.coordinates.T
        return np.column_stack([rows, 2 * columns + rows % 2])

    @property
    def spacing(self) -> Floats:
        """The length of one step of the grid along each axis."""
        return np.array([math.sqrt(0.75), 0.5]) if self.hexagonal else np.ones(len(self.shape))

    @property
    def positions(self) -> Floats:
        """Each node's position in space, (size, axes)."""
        return np.asarray(self.ticks * self.spacing)

    def squared_length(self, steps: Indices, axis: int) -> Floats:
        """The squared length of some grid steps along one axis, the short way round if wrapped."""
        steps = np.abs(steps)
        if self.wrapped:
            steps = np.minimum(steps, self.grid[axis] - steps)
        return np.asarray((steps * self.spacing[axis]) ** 2)

    def squared_distance(self, a: Indices | int, b: Indices | int) -> Floats:
        """Between nodes `a` and `b`, which broadcast."""
        along = (self.squared_length(ticks[a] - ticks[b], axis) for axis, ticks in enumerate(self.ticks.T))
        return np.asarray(sum(along))

    def adjacent(self, a: Indices, b: Indices) -> Mask:
        """Whether nodes `a` and `b` are neighbours."""
        return np.asarray(np.abs(self.squared_distance(a, b) - 1) < 1e-9)  # hexagonal distances are rounded

    def edges(self) -> Indices:
        """Every pair of neighbours once, lower node first, (edges, 2)."""
        steps = np.eye(len(self.shape), dtype=int).tolist()
        if self.hexagonal:
            steps += [[1, 1], [1, -1]]
        starts = np.tile(np.arange(self.size), len(steps))
        reached = [np.ravel_multi_index((self.coordinates + step).T, self.shape, mode="wrap") for step in steps]
        ends = np.concatenate(reached)
        pairs = np.column_stack([starts, ends])[self.adjacent(starts, ends)]
        return np.unique(np.sort(pairs, axis=1), axis=0)

    def thinned(self, stride: float) -> Indices:
        """Nodes about `stride` apart, spread evenly over the lattice."""
        return _thinned_nodes(self.shape, stride)


@lru_cache(64)
def _thinned_nodes(shape: tuple[int, ...], stride: float) -> Indices:
    counts = [min(side, max(2, math.ceil(side / stride))) for side in shape]
    along = [((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(counts, shape, strict=True)]
    nodes = np.arange(math.prod(shape)).reshape(shape)
    return np.asarray(nodes[np.ix_(*along)].ravel())
