"""An exact search for wide rows against references that lie near a flat subspace, as a map's nodes do.

Split each vector into its part in the subspace and the rest. Then |x - w|^2 >= |x_in - w_in|^2 + (|x_out| - |w_out|)^2,
which costs a few columns instead of hundreds and rules out all but a handful of references.
"""

from typing import NamedTuple

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array, Floats
from fedsom.base.pca import principal_axes
from fedsom.base.threads import over_blocks, single_blas_thread
from fedsom.neighbors.arrays import Neighbors, floats

_AXES = 32  # a map's nodes have little spread beyond this many
_FITTED_REFERENCES = 200  # enough to find those axes
_BLOCK = 256  # rows whose copies and bounds stay in the processor's cache
_MARGIN = 1e-4  # of squared lengths: far more than float32 rounding can move a bound
_TRIAL_ROWS = 64
_MAX_MEASURED = 1 / 8  # if the bound leaves more of the references than this, the plain search is faster
_MIN_LENGTH = 1e-20  # squared; the squares of shorter vectors underflow


class Subspace(NamedTuple):
    centre: Floats  # (d,)
    basis: Floats  # (d, axes) float32
    references: Floats  # (n, d) centred, float32
    factors: Floats  # (axes + 1, n) the references split, and times -2
    lengths: Floats  # (n,) squared, less the margin

    @classmethod
    def of(cls, references: Array, row_type: np.dtype) -> "Subspace":
        """Ready for rows that `floats` gives in `row_type`, in which they are centred."""
        stride = len(references) // _FITTED_REFERENCES | 1  # odd, so as not to stay in one column of a lattice
        with single_blas_thread(), np.errstate(all="ignore"):
            mean, axes, _ = principal_axes(references[::stride], _AXES, iterations=1)
            centre = mean.astype(row_type)
            basis = np.ascontiguousarray(axes.T, np.float32)
            centred = (references - centre).astype(np.float32)
            lengths = np.einsum("ij,ij->i", centred, centred)
            factors = np.ascontiguousarray(-2 * _split(centred @ basis, lengths).T)
        return cls(centre, basis, centred, factors, (1 - _MARGIN) * lengths)

    def nearest(self, rows: Array) -> Neighbors | None:
        """Each row's nearest reference, or None if the bound rules out too little or leaves the range of float32."""
        if not self.lengths.max() > _MIN_LENGTH:
            return None
        found = Neighbors.blank(len(rows), 1)
        with single_blas_thread(), np.errstate(all="ignore"):
            trial = slice(0, min(_TRIAL_ROWS, len(rows)))
            if self._search(rows, trial, found) > _MAX_MEASURED * _TRIAL_ROWS * len(self.references):
                return None
            over_blocks(lambda at: self._search(rows, at, found), len(rows), 2 * _AXES * rows.shape[1])
        return found if np.isfinite(found.squared_distances).all() else None

    def _search(self, rows: Array, at: slice, found: Neighbors) -> int:
        """Answer some rows in `found`, and return how many references were measured beyond the first of each."""
        room = np.empty((_BLOCK, rows.shape[1]), np.float32)
        measured = 0
        for start in range(at.start, at.stop, _BLOCK):
            block = slice(start, min(start + _BLOCK, at.stop))
            centred = room[: block.stop - start]
            lengths = np.empty(len(centred), np.float32)
            _centre(floats(rows[block]), self.centre, centred, lengths)
            bounds = _split(centred @ self.basis, lengths) @ self.factors
            answers = (found.positions[block], found.squared_distances[block])
            measured += _measure(centred, lengths, self.references, bounds, self.lengths, *answers)
        return measured


def _split(inside: Floats, lengths: Floats) -> Floats:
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
