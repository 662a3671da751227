"""How far a row's pull on its best node spreads over the lattice."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fedsom.base.matrices import Array
from fedsom.som.lattice import Lattice

# Each takes squared lattice distances and sigma. The exponential kernel is the paper's: its distance is not squared.
KERNELS: dict[str, Callable[[Array, float], Array]] = {
    "gaussian": lambda squared, sigma: np.exp(-squared / (2 * sigma**2)),
    "exponential": lambda squared, sigma: np.exp(-np.sqrt(squared) / (2 * sigma**2)),
    "bubble": lambda squared, sigma: (squared <= sigma**2 + 1e-9).astype(float),
}
_NEGLIGIBLE = 1e-30  # anything smaller would make subnormal products, which are slow


def pull(kernel: str, squared: Array, sigma: float) -> Array:
    strength = KERNELS[kernel](squared, sigma)
    return np.where(strength < _NEGLIGIBLE, 0.0, strength)


def smooth(lattice: Lattice, kernel: str, sigma: float, values: Array, strides: tuple[float, float] = (1, 1)) -> Array:
    """For each node, the kernel-weighted sum of `values`.

    `values` has a row for each node of `lattice.thinned(strides[0])`, and the result for those of `strides[1]`.
    """
    if kernel != "gaussian":
        sources, targets = map(lattice.thinned, strides)
        parts = np.array_split(targets[:, None], 1 + len(targets) * len(sources) // 2**21)
        return np.concatenate([pull(kernel, lattice.squared_distance(p, sources), sigma) @ values for p in parts])
    # A Gaussian is a product over axes, so no nodes x nodes matrix is needed for any number of axes.
    squared, ticks, source_cells, target_cells = _plan(lattice, strides)
    field, pulls, done = values, pull(kernel, squared, sigma), 1
    if lattice.hexagonal:
        field = np.zeros((math.prod(len(source) for source, _ in ticks), values.shape[1]))
        field[source_cells] = values
    for along, (source, target) in zip(pulls, ticks, strict=True):
        field = along[np.abs(target - source)] @ field.reshape(done, len(source), -1)
        done *= len(target)
    return field.reshape(done, -1)[target_cells]


@lru_cache(64)
def _plan(
    lattice: Lattice, strides: tuple[float, float]
) -> tuple[Array, list[tuple[Array, Array]], Array | slice, Array | slice]:
    """Per axis, the squared length of 0, 1, ... steps and the ticks of sources and targets; then the cells of both."""
    (sources, source_cells), (targets, target_cells) = (_spanned_grid(lattice, stride) for stride in strides)
    lengths = [lattice.squared_length(np.arange(max(lattice.grid)), axis) for axis in range(len(lattice.grid))]
    ticks = [(source, target[:, None]) for source, target in zip(sources, targets, strict=True)]
    return np.array(lengths), ticks, source_cells, target_cells


def _spanned_grid(lattice: Lattice, stride: float) -> tuple[list[Array], Array | slice]:
    """The ticks that the thinned nodes use on each axis, and each one's cell in the grid of just those ticks."""
    used, places = zip(
        *(np.unique(t, return_inverse=True) for t in lattice.ticks[lattice.thinned(stride)].T), strict=True
    )
    cells = np.asarray(np.ravel_multi_index(places, tuple(map(len, used))))
    return list(used), cells if lattice.hexagonal else slice(None)
