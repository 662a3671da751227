"""The compiled loops of the full search for sparse rows. They expand distances into dot products, in float64."""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.neighbors.heap_kernels import farthest, offer


@inline
def _keep_nearest(distances: Array, length: float, unit: float, row: int, heaps: Array) -> None:
    """From distances that lack the row's own squared length. What is left of cancellation counts as 0."""
    bound = np.inf
    for candidate in range(distances.shape[0]):
        distance = distances[candidate] + length
        if distance < bound:
            offer(heaps, row, distance / unit if distance > 1e-13 * length else 0.0, candidate)
            bound = farthest(heaps, row) * unit


@kernel
def sparse_to_dense(rows: Any, columns: Array, lengths: Array, unit: float, heaps: Array) -> None:
    """Sparse rows against dense references, given by column and times -2. Distances are kept in `unit`s."""
    indptr, indices, data = rows
    distances = np.empty(lengths.shape[0])
    for row in range(heaps.shape[0]):
        length = 0.0
        for reference in range(lengths.shape[0]):
            distances[reference] = lengths[reference]
        for cell in range(indptr[row], indptr[row + 1]):
            value, column = np.float64(data[cell]), np.uint64(indices[cell])
            length += value * value
            for reference in range(lengths.shape[0]):
                distances[reference] += value * columns[column, reference]
        _keep_nearest(distances, length, unit, row, heaps)


@kernel
def sparse_to_sparse(rows: Any, columns: Any, lengths: Array, unit: float, heaps: Array) -> None:
    """Sparse rows against sparse references, given by column: only cells that both hold are visited."""
    indptr, indices, data = rows
    starts, owners, values = columns
    distances = np.empty(lengths.shape[0])
    for row in range(heaps.shape[0]):
        length = 0.0
        for reference in range(lengths.shape[0]):
            distances[reference] = lengths[reference]
        for cell in range(indptr[row], indptr[row + 1]):
            value = np.float64(data[cell])
            length += value * value
            for other in range(np.uint64(starts[indices[cell]]), np.uint64(starts[indices[cell] + 1])):
                distances[np.uint64(owners[other])] -= 2 * value * values[other]
        _keep_nearest(distances, length, unit, row, heaps)
