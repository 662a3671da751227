"""How far a row's pull on its best node spreads over the lattice."""

from collections.abc import Callable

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


def smooth(lattice: Lattice, kernel: str, sigma: float, values: Array, sources: Array, targets: Array) -> Array:
    """For each target node, the kernel-weighted sum of `values`, which has one row per source node."""
    if kernel == "gaussian":
        return _smooth_by_axis(lattice, sigma, values, sources, targets)
    parts = np.array_split(targets, 1 + len(targets) * len(sources) // 2**21)
    return np.concatenate([pull(kernel, lattice.squared_distance(p[:, None], sources), sigma) @ values for p in parts])


def _smooth_by_axis(lattice: Lattice, sigma: float, values: Array, sources: Array, targets: Array) -> Array:
    """A Gaussian is a product over axes, so no nodes x nodes matrix is needed for any number of axes."""
    source_ticks, source_cells = _spanned_grid(lattice, sources)
    target_ticks, target_cells = _spanned_grid(lattice, targets)
    field = np.zeros((np.prod([len(ticks) for ticks in source_ticks]), values.shape[1]))
    field[source_cells] = values
    done = 1
    for axis, (source, target) in enumerate(zip(source_ticks, target_ticks, strict=True)):
        along = pull("gaussian", lattice.squared_length(target[:, None] - source, axis), sigma)
        field = along @ field.reshape(done, len(source), -1)
        done *= len(target)
    return field.reshape(done, -1)[target_cells]


def _spanned_grid(lattice: Lattice, nodes: Array) -> tuple[list[Array], Array]:
    """The ticks that `nodes` use on each axis, and each node's cell in the grid of just those ticks."""
    used, cells = [], np.zeros(len(nodes), int)
    for ticks in lattice.ticks[nodes].T:
        used.append(np.flatnonzero(np.bincount(ticks)))
        cells = cells * len(used[-1]) + np.searchsorted(used[-1], ticks)
    return used, cells
