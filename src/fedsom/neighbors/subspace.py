"""An exact search for wide rows against references that lie near a flat subspace, as a map's nodes do.

Split each vector into its part in the subspace and the rest. Then |x - w|^2 >= |x_in - w_in|^2 + (|x_out| - |w_out|)^2,
which costs a few columns instead of hundreds and rules out all but a handful of references.
"""

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.base.pca import principal_axes
from fedsom.base.threads import over_blocks, single_blas_thread
from fedsom.neighbors.search import floats, nearest

_AXES, _BLOCK = 32, 256
_MARGIN = 1e-4  # of squared lengths: far more than float32 rounding can move a bound


def worth_trying(rows: Array, references: Array, any_number: bool = False) -> bool:
    """With `any_number`, however few the rows are."""
    return min(rows.shape[1], len(references)) >= 6 * _AXES and len(rows) >= (1 if any_number else 100 * _AXES)


def nearest_by_subspace(rows: Array, references: Array) -> tuple[Array, Array]:
    """As `nearest(rows, references)`, to which it falls back if the bound rules out too little."""
    index, squared = np.zeros((len(rows), 1), np.int32), np.zeros((len(rows), 1))
    with single_blas_thread(), np.errstate(all="ignore"):
        centre, axes, _ = principal_axes(references[:: len(references) // 200 | 1], _AXES, iterations=1)
        centre = centre.astype(floats(rows[:1]).dtype)
        basis, targets = np.ascontiguousarray(axes.T, np.float32), (references - centre).astype(np.float32)
        inside = targets @ basis
        lengths = np.einsum("ij,ij->i", targets, targets)
        terms = np.vstack([-2 * _split(inside, lengths).T, (1 - _MARGIN) * lengths])

        def search(at: slice) -> int:
            measured, buffer, own = 0, np.empty((_BLOCK, rows.shape[1]), np.float32), np.empty(_BLOCK, np.float32)
            for start in range(at.start, at.stop, _BLOCK):
                block = slice(start, min(start + _BLOCK, at.stop))
                part = buffer[: block.stop - start]
                _centre(floats(rows[block]), centre, part, own)
                bounds = _split(part @ basis, own[: len(part)]) @ terms[:-1]
                measured += _measure(part, own, targets, bounds, terms[-1], index[block], squared[block])
            return measured

        if search(slice(0, min(64, len(rows)))) > 64 * len(references) / 8:
            return nearest(rows, references)
        over_blocks(search, len(rows), 2 * _AXES * rows.shape[1])
    in_range = np.isfinite(squared).all() and lengths.max() > 1e-20
    return (index, squared) if in_range else nearest(rows, references)


def _split(inside: Array, lengths: Array) -> Array:
    """The part in the subspace, and last the length of the rest, rounded up."""
    rest = (1 + _MARGIN) * lengths - np.einsum("ij,ij->i", inside, inside)
    return np.column_stack([inside, np.sqrt(np.maximum(rest, 0))])


@kernel
def _centre(rows: Array, centre: Array, centred: Array, lengths: Array) -> None:
    for row in range(rows.shape[0]):
        length = np.float32(0)
        for column in range(rows.shape[1]):
            cell = np.float32(rows[row, column] - centre[column])
            centred[row, column] = cell
            length += cell * cell
        lengths[row] = length


@inline
def _distance(rows: Array, row: int, references: Array, reference: int) -> float:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        gap = rows[row, column] - references[np.uint64(reference), column]
        total += gap * gap
    return total  # type: ignore[return-value]


@kernel
def _measure(
    rows: Array, lengths: Array, references: Array, bounds: Array, terms: Array, index: Array, squared: Array
) -> int:
    """Measure the reference with the lowest bound, then any whose bound is lower than the best so far."""
    measured = 0
    for row in range(rows.shape[0]):
        best, lowest = 0, np.float32(np.inf)
        for other in range(bounds.shape[1]):
            if bounds[row, other] + terms[other] < lowest:
                best, lowest = other, bounds[row, other] + terms[other]
        first, own, least = best, np.float32(1 - _MARGIN) * lengths[row], _distance(rows, row, references, best)
        for other in range(bounds.shape[1]):
            if bounds[row, other] + terms[other] <= least - own and other != first:
                distance, measured = _distance(rows, row, references, other), measured + 1
                if distance < least or (distance == least and other < best):
                    best, least = other, distance
        index[row, 0], squared[row, 0] = best, least
    return measured
