"""The compiled loops that find the one nearest reference of dense rows.

Rows are taken sixteen at a time, one to a lane of a tile. Every distance that is reported is a sum of squared
differences: nothing cancels, so it holds for outliers and columns of any size, equal rows are at exactly 0, and a
row's answer does not depend on the rows beside it. Dot products are twice as fast but do cancel, so they only
screen: with a margin for rounding they give a lower bound, which rules most references out.
"""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.neighbors.arrays import LANES
from fedsom.neighbors.cell_kernels import GROUP, eight_distances
from fedsom.neighbors.simd import (
    add,
    add_squared_gap,
    if_less,
    lanes_less,
    least,
    load,
    lowest,
    repeat,
    store,
    subtract_product,
)


@inline
def _half_less_margin(width: int) -> Any:
    return np.float32(0.5 - 1e-7 * (2 + width**0.5))


def screen_terms(references: Array) -> Array:
    """The references' own part of the bound: half their squared length, less the margin."""
    return np.asarray(np.einsum("ij,ij->i", references, references) * _half_less_margin(references.shape[1]))


@inline
def fill_tile(tile: Array, rows: Array, start: int, centre: Array, scale: float) -> None:
    """Lay rows out one to a lane, centred in their own precision. Past the end, the last row repeats."""
    for lane in range(LANES):
        row = min(start + lane, rows.shape[0] - 1)
        for column in range(rows.shape[1]):
            tile[column, lane] = (rows[row, column] - centre[column]) * scale


@inline
def six_from(first: int, last: int) -> tuple[Any, ...]:
    """Six positions from `first` on. Past `last`, that one repeats."""
    i, j, k = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
    return i, j, k, np.uint64(min(first + 3, last)), np.uint64(min(first + 4, last)), np.uint64(min(first + 5, last))


@inline
def four_distances(tile: Array, references: Array, at: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
    """Squared distances from each lane to the first four references of `at`."""
    i, j, k, m, _, _ = at
    a = b = c = d = repeat(np.float32(0))
    for column in range(references.shape[1]):
        cells = load(tile, column)
        a = add_squared_gap(a, cells, repeat(references[i, column]))
        b = add_squared_gap(b, cells, repeat(references[j, column]))
        c = add_squared_gap(c, cells, repeat(references[k, column]))
        d = add_squared_gap(d, cells, repeat(references[m, column]))
    return a, b, c, d


@inline
def minus_half_lengths(tile: Array) -> Any:
    """The rows' own part of the bound, negated."""
    zero = total = repeat(np.float32(0))
    for column in range(tile.shape[0]):
        total = add_squared_gap(total, load(tile, column), zero)
    return subtract_product(zero, total, repeat(_half_less_margin(tile.shape[0])))


@inline
def six_bounds(tile: Array, references: Array, terms: Array, at: tuple[Any, ...]) -> tuple[Any, ...]:
    """Lower bounds on half the squared distance to six references, less the rows' own part."""
    i, j, k, p, q, r = at
    a, b, c = repeat(terms[i]), repeat(terms[j]), repeat(terms[k])
    d, e, f = repeat(terms[p]), repeat(terms[q]), repeat(terms[r])
    for column in range(references.shape[1]):
        cells = load(tile, column)
        a = subtract_product(a, cells, repeat(references[i, column]))
        b = subtract_product(b, cells, repeat(references[j, column]))
        c = subtract_product(c, cells, repeat(references[k, column]))
        d = subtract_product(d, cells, repeat(references[p, column]))
        e = subtract_product(e, cells, repeat(references[q, column]))
        f = subtract_product(f, cells, repeat(references[r, column]))
    return a, b, c, d, e, f


@inline
def bound_to_beat(own_part: Any, squared: Any) -> Any:
    """A reference whose bound is not below this is no nearer than `squared`."""
    return subtract_product(own_part, squared, repeat(np.float32(-0.5)))


@inline
def _rank(value: Any, position: int, where: Any, best: Any, second: Any) -> tuple[Any, Any, Any]:
    """Keep the lowest value, its position, and the second lowest."""
    second = least(if_less(best, value, value, best), second)
    return if_less(value, best, repeat(np.int32(position)), where), least(value, best), second


@inline
def _measure_all(tile: Array, references: Array) -> tuple[Any, Any]:
    """Each lane's nearest reference and its distance, without a branch."""
    last = references.shape[0] - 1
    where, best = repeat(np.int32(0)), repeat(np.float32(np.inf))
    for first in range(0, last + 1, 4):
        a, b, c, d = four_distances(tile, references, six_from(first, last))
        where, best = if_less(a, best, repeat(np.int32(first)), where), least(a, best)
        where, best = if_less(b, best, repeat(np.int32(first + 1)), where), least(b, best)
        where, best = if_less(c, best, repeat(np.int32(first + 2)), where), least(c, best)
        where, best = if_less(d, best, repeat(np.int32(first + 3)), where), least(d, best)
    return where, best


@inline
def _screen_all(tile: Array, references: Array, terms: Array) -> tuple[Any, Any]:
    """Each lane's reference with the lowest bound, and the second lowest bound."""
    where, best = repeat(np.int32(0)), repeat(np.float32(np.inf))
    second = best
    for first in range(0, references.shape[0], 6):
        a, b, c, d, e, f = six_bounds(tile, references, terms, six_from(first, references.shape[0] - 1))
        where, best, second = _rank(a, first, where, best, second)
        if first + 1 < references.shape[0]:
            where, best, second = _rank(b, first + 1, where, best, second)
        if first + 2 < references.shape[0]:
            where, best, second = _rank(c, first + 2, where, best, second)
        if first + 3 < references.shape[0]:
            where, best, second = _rank(d, first + 3, where, best, second)
        if first + 4 < references.shape[0]:
            where, best, second = _rank(e, first + 4, where, best, second)
        if first + 5 < references.shape[0]:
            where, best, second = _rank(f, first + 5, where, best, second)
    return where, second


@kernel
def nearest_one(
    rows: Array, centre: Array, scale: float, references: Array, terms: Array, index: Array, squared: Array
) -> None:
    """Each row's nearest reference. Ties go to the first."""
    tile, chosen = np.empty((rows.shape[1], LANES), np.float32), np.empty((rows.shape[1], LANES), np.float32)
    found, distances = np.empty((1, LANES), np.int32), np.empty((1, LANES), np.float32)
    for start in range(0, rows.shape[0], LANES):
        fill_tile(tile, rows, start, centre, scale)
        best, settled = repeat(np.float32(0)), False
        if rows.shape[1] > 6:  # narrower rows are measured as fast as they are screened
            where, second = _screen_all(tile, references, terms)
            store(found, 0, where)
            for lane in range(LANES):
                for column in range(rows.shape[1]):
                    chosen[column, lane] = references[np.uint64(found[0, lane]), column]
            for column in range(rows.shape[1]):
                best = add_squared_gap(best, load(tile, column), load(chosen, column))
            settled = not lanes_less(second, bound_to_beat(minus_half_lengths(tile), best))
        if not settled:
            where, best = _measure_all(tile, references)
            store(found, 0, where)
        store(distances, 0, best)
        for lane in range(min(LANES, rows.shape[0] - start)):
            index[start + lane, 0], squared[start + lane, 0] = found[0, lane], distances[0, lane]


@inline
def _keep_nearer(state: tuple[Any, Any], left: Any, right: Any, names: Any, next_names: Any) -> tuple[Any, Any]:
    """Each lane's lowest distance so far and its reference, after two more tiles."""
    best, where = state
    best, where = least(left, best), if_less(left, best, names, where)
    return least(right, best), if_less(right, best, next_names, where)


@kernel
def nearest_of_few(rows: Array, centre: Array, scale: float, tiles: Array, index: Array, squared: Array) -> None:
    """As `nearest_one`, with the references in the lanes. Nothing is screened, and no row is laid out."""
    moved, lanes = np.empty((GROUP, rows.shape[1]), np.float32), np.empty((1, LANES), np.int32)
    for lane in range(LANES):
        lanes[0, lane] = lane
    last, step, none = tiles.shape[0] - 1, repeat(np.int32(LANES)), repeat(np.int32(2**31 - 1))
    for first in range(0, rows.shape[0], GROUP):
        for place in range(GROUP):
            row = np.uint64(min(first + place, rows.shape[0] - 1))
            for column in range(rows.shape[1]):
                moved[place, column] = (rows[row, column] - centre[column]) * scale
        names = load(lanes, 0)
        p = q = r = s = repeat(np.float32(np.inf)), names
        for number in range(0, last + 1, 2):
            a, b, c, d, e, f, g, h = eight_distances(tiles, number, min(number + 1, last), moved, (0, 1, 2, 3), False)
            more = add(names, step)
            p, q = _keep_nearer(p, a, b, names, more), _keep_nearer(q, c, d, names, more)
            r, s = _keep_nearer(r, e, f, names, more), _keep_nearer(s, g, h, names, more)
            names = add(more, step)
        for place, (best, where) in enumerate((p, q, r, s)):
            if first + place < rows.shape[0]:
                low = lowest(best)
                index[first + place, 0] = lowest(if_less(repeat(low), best, none, where))
                squared[first + place, 0] = low
