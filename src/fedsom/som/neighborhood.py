"""How far a row's pull on its best node spreads over the lattice."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from fedsom.base.matrices import Floats, Indices
from fedsom.som.lattice import Lattice

Strides: TypeAlias = tuple[float, float]  # of the thinned nodes that give values, and of those that get them

# Each takes squared lattice distances and sigma. The exponential kernel is the paper's: its distance is not squared.
KERNELS: dict[str, Callable[[Floats, float], Floats]] = {
    "gaussian": lambda squared, sigma: np.exp(-squared / (2 * sigma**2)),
    "exponential": lambda squared, sigma: np.exp(-np.sqrt(squared) / (2 * sigma**2)),
    "bubble": lambda squared, sigma: (squared <= sigma**2 + 1e-9).astype(float),  # hexagonal distances are rounded
}
_NEGLIGIBLE = 1e-30  # anything smaller would make subnormal products, which are slow
_BLOCK_PAIRS = 2**21  # of nodes, for the kernels that need every pair: 16 MB


class _Subgrid(NamedTuple):
    """The smallest grid that holds some thinned nodes."""

    ticks: list[Indices]  # for each axis, those of the lattice's grid that the nodes use
    cells: Indices | slice  # each node's cell in it; on a hexagonal lattice, half of the cells have none


def pull(kernel: str, squared: Floats, sigma: float) -> Floats:
    """The kernel's value at these squared lattice distances."""
    strength = KERNELS[kernel](squared, sigma)
    return np.where(strength < _NEGLIGIBLE, 0.0, strength)


def smooth(lattice: Lattice, kernel: str, sigma: float, values: Floats, strides: Strides = (1, 1)) -> Floats:
    """For each node, the kernel-weighted sum of `values`.

    `values` has a row for each node of `lattice.thinned(strides[0])`, and the result for those of `strides[1]`.
    """
    if kernel == "gaussian":
        return _smooth_by_axis(lattice, sigma, values, strides)
    sources, targets = map(lattice.thinned, strides)
    blocks = np.array_split(targets[:, None], 1 + len(targets) * len(sources) // _BLOCK_PAIRS)
    return np.concatenate([pull(kernel, lattice.squared_distance(block, sources), sigma) @ values for block in blocks])


def _smooth_by_axis(lattice: Lattice, sigma: float, values: Floats, strides: Strides) -> Floats:
    """A Gaussian is a product over axes, so no nodes x nodes matrix is needed for any number of axes."""
    sources, targets = (_subgrid(lattice, stride) for stride in strides)
    pulls = pull("gaussian", _squared_lengths(lattice), sigma)
    field = values
    if lattice.hexagonal:
        field = np.zeros((math.prod(map(len, sources.ticks)), values.shape[1]))
        field[sources.cells] = values
    n_done = 1  # cells in the axes that are smoothed already
    for by_steps, source_ticks, target_ticks in zip(pulls, sources.ticks, targets.ticks, strict=True):
        along_axis = by_steps[np.abs(target_ticks[:, None] - source_ticks)]
        field = along_axis @ field.reshape(n_done, len(source_ticks), -1)
        n_done *= len(target_ticks)
    return field.reshape(n_done, -1)[targets.cells]


@lru_cache(64)
def _squared_lengths(lattice: Lattice) -> Floats:
    """For each axis, the squared length of 0, 1, ... steps."""
    steps = np.arange(max(lattice.grid))
    return np.array([lattice.squared_length(steps, axis) for axis in range(len(lattice.grid))])


@lru_cache(128)
def _subgrid(lattice: Lattice, stride: float) -> _Subgrid:
    node_ticks = lattice.ticks[lattice.thinned(stride)].T
    ticks = [np.unique(along) for along in node_ticks]
    if not lattice.hexagonal:
        return _Subgrid(ticks, slice(None))
    places = [np.searchsorted(used, along) for used, along in zip(ticks, node_ticks, strict=True)]
    return _Subgrid(ticks, np.asarray(np.ravel_multi_index(places, [len(used) for used in ticks])))
