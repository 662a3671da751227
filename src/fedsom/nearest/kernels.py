"""The compiled loops of the search.

Dense rows are taken sixteen at a time, one to a lane, and compared with four references at once. Distances are sums
of squared differences, not expanded into dot products: nothing cancels, so they hold for outliers and for columns
of any size, equal rows are at exactly 0, and a row's answer does not depend on the rows beside it.
"""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.nearest.lanes import LANES, add_squared_gap, any_less, if_less, load, repeat, store


@inline
def fill_tile(tile: Array, rows: Array, start: int, centre: Array, scale: float) -> None:
    """Lay rows out one to a lane, centred in their own precision. Past the end, the last row repeats."""
    for lane in range(LANES):
        row = min(start + lane, rows.shape[0] - 1)
        for column in range(rows.shape[1]):
            tile[column, lane] = (rows[row, column] - centre[column]) * scale


@inline
def four_distances(tile: Array, references: Array, first: int, last: int) -> tuple[Any, Any, Any, Any]:
    """Squared distances from each lane to four references from `first` on. Past `last`, that one repeats."""
    i, j = np.uint64(first), np.uint64(min(first + 1, last))
    k, m = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    a = b = c = d = repeat(np.float32(0))
    for column in range(references.shape[1]):
        cells = load(tile, column)
        a = add_squared_gap(a, cells, repeat(references[i, column]))
        b = add_squared_gap(b, cells, repeat(references[j, column]))
        c = add_squared_gap(c, cells, repeat(references[k, column]))
        d = add_squared_gap(d, cells, repeat(references[m, column]))
    return a, b, c, d


@inline
def insert(index: Array, squared: Array, row: int, candidate: int, distance: float) -> None:
    """Put a candidate into a row's sorted list, dropping the farthest."""
    place = index.shape[1] - 1
    while place > 0 and distance < squared[row, place - 1]:
        index[row, place], squared[row, place] = index[row, place - 1], squared[row, place - 1]
        place -= 1
    index[row, place], squared[row, place] = candidate, distance


@kernel
def nearest_one(rows: Array, centre: Array, scale: float, references: Array, index: Array, squared: Array) -> None:
    """Each row's nearest reference, without a branch. Ties go to the first."""
    tile = np.empty((rows.shape[1], LANES), np.float32)
    found, distances = np.empty((1, LANES), np.int32), np.empty((1, LANES), np.float32)
    last = references.shape[0] - 1
    for start in range(0, rows.shape[0], LANES):
        fill_tile(tile, rows, start, centre, scale)
        best, where = repeat(np.float32(np.inf)), repeat(np.int32(0))
        for first in range(0, last + 1, 4):
            a, b, c, d = four_distances(tile, references, first, last)
            where, best = if_less(a, best, repeat(np.int32(first)), where), if_less(a, best, a, best)
            where, best = if_less(b, best, repeat(np.int32(first + 1)), where), if_less(b, best, b, best)
            where, best = if_less(c, best, repeat(np.int32(first + 2)), where), if_less(c, best, c, best)
            where, best = if_less(d, best, repeat(np.int32(first + 3)), where), if_less(d, best, d, best)
        store(found, 0, where)
        store(distances, 0, best)
        for lane in range(min(LANES, rows.shape[0] - start)):
            index[start + lane, 0], squared[start + lane, 0] = found[0, lane], distances[0, lane]


@inline
def scan(
    tile: Array, references: Array, begin: int, end: int, scratch: Array, start: int, index: Array, squared: Array
) -> None:
    """Offer references begin..end to the lists of the rows from `start` on. `scratch[4]` is each lane's farthest."""
    for first in range(begin, end, 4):
        a, b, c, d = four_distances(tile, references, first, end - 1)
        ab, cd = if_less(a, b, a, b), if_less(c, d, c, d)
        if any_less(if_less(ab, cd, ab, cd), load(scratch, 4)):
            store(scratch, 0, a)
            store(scratch, 1, b)
            store(scratch, 2, c)
            store(scratch, 3, d)
            for offset in range(min(4, end - first)):
                if any_less(load(scratch, offset), load(scratch, 4)):
                    for lane in range(min(LANES, index.shape[0] - start)):
                        if scratch[offset, lane] < scratch[4, lane]:
                            insert(index, squared, start + lane, first + offset, scratch[offset, lane])
                            scratch[4, lane] = squared[start + lane, -1]


@kernel
def nearest_several(rows: Array, centre: Array, scale: float, references: Array, index: Array, squared: Array) -> None:
    """Each row's nearest references, in order. `squared` arrives full of infinity."""
    tile, scratch = np.empty((rows.shape[1], LANES), np.float32), np.empty((5, LANES), np.float32)
    for start in range(0, rows.shape[0], LANES):
        fill_tile(tile, rows, start, centre, scale)
        for lane in range(LANES):
            scratch[4, lane] = np.inf if start + lane < rows.shape[0] else -1
        scan(tile, references, 0, references.shape[0], scratch, start, index, squared)


@inline
def _keep_nearest(distances: Array, length: float, row: int, index: Array, squared: Array) -> None:
    """From distances that lack the row's own squared length. What is left of cancellation counts as 0."""
    farthest = np.inf
    for candidate in range(distances.shape[0]):
        distance = distances[candidate] + length
        if distance < farthest:
            insert(index, squared, row, candidate, distance if distance > 1e-13 * length else 0.0)
            farthest = squared[row, -1]


@kernel
def sparse_to_dense(rows: tuple[Array, ...], columns: Array, lengths: Array, index: Array, squared: Array) -> None:
    """Sparse rows (indptr, indices, data) against dense references, given by column and times -2."""
    indptr, indices, data = rows
    distances = np.empty(lengths.shape[0])
    for row in range(index.shape[0]):
        length = 0.0
        for reference in range(lengths.shape[0]):
            distances[reference] = lengths[reference]
        for cell in range(indptr[row], indptr[row + 1]):
            value, column = np.float64(data[cell]), np.uint64(indices[cell])
            length += value * value
            for reference in range(lengths.shape[0]):
                distances[reference] += value * columns[column, reference]
        _keep_nearest(distances, length, row, index, squared)


@kernel
def sparse_to_sparse(
    rows: tuple[Array, ...], columns: tuple[Array, ...], lengths: Array, index: Array, squared: Array
) -> None:
    """Sparse rows against sparse references, given by column: only cells that both hold are visited."""
    indptr, indices, data = rows
    starts, owners, values = columns
    distances = np.empty(lengths.shape[0])
    for row in range(index.shape[0]):
        length = 0.0
        for reference in range(lengths.shape[0]):
            distances[reference] = lengths[reference]
        for cell in range(indptr[row], indptr[row + 1]):
            value = np.float64(data[cell])
            length += value * value
            for other in range(np.uint64(starts[indices[cell]]), np.uint64(starts[indices[cell] + 1])):
                distances[np.uint64(owners[other])] -= 2 * value * values[other]
        _keep_nearest(distances, length, row, index, squared)
