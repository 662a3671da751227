"""An exact search for wide rows against references that lie near a flat subspace, as a map's nodes do.

Split each vector into its part in the subspace and the rest. Then |x - w|^2 >= |x_in - w_in|^2 + (|x_out| - |w_out|)^2,
which costs a few columns instead of hundreds and rules out all but a handful of references.
"""

from typing import Any, NamedTuple

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array, Floats
from fedsom.base.pca import principal_axes
from fedsom.base.threads import over_blocks, single_blas_thread
from fedsom.neighbors.arrays import LANES, Neighbors, floats, read_only
from fedsom.neighbors.cell_kernels import GROUP, tiled_in_order
from fedsom.neighbors.simd import add, first_lane, lanes_at_most, least, load, lowest, repeat, store, subtract_product

_AXES = 2 * LANES  # a map's nodes have little spread beyond this many
_FITTED_REFERENCES = 100  # enough to find those axes
_COPIED_VALUES = 2**22  # rows of another type or order are converted this many values at a time
_MARGIN = 1e-4  # of squared lengths: far more than float32 rounding can move a bound
_TRIAL_ROWS = 64
_MAX_MEASURED = 1 / 8  # if the bound leaves more of the references than this, the plain search is faster
_MIN_LENGTH = 1e-20  # squared; the squares of shorter vectors underflow


class Subspace(NamedTuple):
    centre: Floats  # (d,)
    axes: Floats  # (2, d, LANES) in tiles, negated
    references: Floats  # (n, d) centred, float32
    splits: Floats  # (tiles, axes + 1, LANES) their parts in the subspace and the lengths of the rest, doubled
    lengths: Floats  # (tiles, LANES) squared, less the margin

    @classmethod
    def of(cls, references: Array, row_type: np.dtype) -> "Subspace":
        """Ready for rows that `floats` gives in `row_type`, in which they are centred."""
        stride = len(references) // _FITTED_REFERENCES | 1  # odd, so as not to stay in one column of a lattice
        with single_blas_thread(), np.errstate(all="ignore"):
            mean, axes, _ = principal_axes(references[::stride], _AXES, iterations=1)
            centre = mean.astype(row_type)
            axes = axes.astype(np.float32)
            centred = (references - centre).astype(np.float32)
            lengths = np.einsum("ij,ij->i", centred, centred)
            inside = centred @ axes.T
            rest = (1 + _MARGIN) * lengths - np.einsum("ij,ij->i", inside, inside)
            splits = np.column_stack([inside, np.sqrt(np.maximum(rest, 0))])
            tiled_lengths = tiled_in_order((1 - _MARGIN) * lengths[:, None]).reshape(-1, LANES)
            return cls(centre, tiled_in_order(-axes), read_only(centred), tiled_in_order(2 * splits), tiled_lengths)

    def nearest(self, rows: Array) -> Neighbors | None:
        """Each row's nearest reference, or None if the bound rules out too little or leaves the range of float32."""
        if not _MIN_LENGTH < self.lengths.max() < np.inf:
            return None
        found = Neighbors.blank(len(rows), 1)

        def search(at: slice) -> int:
            return _search(floats(rows[at]), self, found.positions[at], found.squared_distances[at])

        if search(slice(0, _TRIAL_ROWS)) > _MAX_MEASURED * _TRIAL_ROWS * len(self.references):
            return None
        over_blocks(search, len(rows), 2 * _AXES * rows.shape[1], _COPIED_VALUES // rows.shape[1] + 1)
        return found if np.isfinite(found.squared_distances).all() else None


@inline
def _less_products(left: Array, right: Array, rows: Array, from_left: Any, from_right: Any) -> tuple[Any, ...]:
    """For each of four rows, two vectors: the given ones, less the row's dot products with two tiles."""
    a = c = e = g = from_left
    b = d = f = h = from_right
    for column in range(left.shape[0]):
        x, y = load(left, column), load(right, column)
        value = repeat(rows[0, column])
        a, b = subtract_product(a, x, value), subtract_product(b, y, value)
        value = repeat(rows[1, column])
        c, d = subtract_product(c, x, value), subtract_product(d, y, value)
        value = repeat(rows[2, column])
        e, f = subtract_product(e, x, value), subtract_product(f, y, value)
        value = repeat(rows[3, column])
        g, h = subtract_product(g, x, value), subtract_product(h, y, value)
    return (a, b), (c, d), (e, f), (g, h)


@inline
def _distance(rows: Array, row: int, references: Array, reference: int) -> Any:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        gap = rows[np.uint64(row), column] - references[np.uint64(reference), column]
        total += gap * gap
    return total


@kernel
def _search(rows: Array, space: Any, index: Array, squared: Array) -> int:
    """Measure the reference with the lowest bound, then any whose bound is lower than the best so far.

    Returns how many of those others there were.
    """
    centre, axes, references, splits, lengths = space
    n_tiles, last, measured = splits.shape[0], references.shape[0] - 1, 0
    centred, own = np.empty((GROUP, rows.shape[1]), np.float32), np.empty(GROUP, np.float32)
    split, bounds = np.empty((GROUP, 3, LANES), np.float32), np.empty((GROUP, n_tiles, LANES), np.float32)
    split_rows, zero = split.reshape(GROUP, 3 * LANES), repeat(np.float32(0))
    for first in range(0, rows.shape[0], GROUP):
        for place in range(GROUP):
            row, length = np.uint64(min(first + place, rows.shape[0] - 1)), np.float32(0)
            for column in range(rows.shape[1]):
                cell = np.float32(rows[row, column] - centre[column])
                centred[place, column] = cell
                length += cell * cell
            own[place] = length
        for place, (x, y) in enumerate(_less_products(axes[0], axes[1], centred, zero, zero)):
            store(split[place], 0, x)
            store(split[place], 1, y)
            rest = np.float32(1 + _MARGIN) * own[place]
            for axis in range(_AXES):
                rest -= split_rows[place, axis] * split_rows[place, axis]
            split_rows[place, _AXES] = np.sqrt(max(rest, np.float32(0)))
        for number in range(0, n_tiles, 2):
            other = min(number + 1, n_tiles - 1)
            p, q, r, s = _less_products(
                splits[number], splits[other], split_rows, load(lengths, number), load(lengths, other)
            )
            store(bounds[0], number, p[0])
            store(bounds[0], other, p[1])
            store(bounds[1], number, q[0])
            store(bounds[1], other, q[1])
            store(bounds[2], number, r[0])
            store(bounds[2], other, r[1])
            store(bounds[3], number, s[0])
            store(bounds[3], other, s[1])

        for place in range(min(GROUP, rows.shape[0] - first)):
            low, start = repeat(np.float32(np.inf)), 0
            for number in range(n_tiles):
                low = least(load(bounds[place], number), low)
            low = repeat(lowest(low))
            for number in range(n_tiles):
                lanes = lanes_at_most(load(bounds[place], number), low)
                if lanes:
                    start = min(number * LANES + first_lane(lanes), last)
                    break
            best, nearest = start, _distance(centred, place, references, start)
            own_part = np.float32(1 - _MARGIN) * own[place]
            for number in range(n_tiles):
                lanes = lanes_at_most(add(load(bounds[place], number), repeat(own_part)), repeat(nearest))
                while lanes:
                    candidate, lanes = number * LANES + first_lane(lanes), lanes & (lanes - 1)
                    if candidate != start and candidate <= last:
                        distance, measured = _distance(centred, place, references, candidate), measured + 1
                        if distance < nearest or (distance == nearest and candidate < best):
                            best, nearest = candidate, distance
            index[first + place, 0], squared[first + place, 0] = best, nearest
    return measured
