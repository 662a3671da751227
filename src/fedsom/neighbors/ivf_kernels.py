"""The compiled loops of the search through cells.

Here the references lie in the lanes and the rows come six at a time, so that each row can visit its own choice of
cells. The sums are those of `kernels`, term for term, and so are the distances.
"""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.neighbors.kernels import bound_to_beat, four_distances, insert, minus_half_lengths, six_bounds, six_from
from fedsom.neighbors.simd import LANES, add_squared_gap, any_less, load, repeat, store

_GROUP = 6
_TINY = np.float32(1e-36)  # covers squares that underflow


@kernel
def fill_tiles(references: Array, names: Array, tiles: Array, terms: Array) -> None:
    """Lay the named references out one to a lane. Padding repeats the first of its tile."""
    for number in range(names.shape[0]):
        tile = tiles[number]
        for lane in range(LANES):
            row = np.uint64(max(names[number, lane], names[number, 0]))
            for column in range(references.shape[1]):
                tile[column, lane] = references[row, column]
        store(terms, number, minus_half_lengths(tile))


@inline
def _six_of(positions: Array, first: int) -> tuple[Any, ...]:
    i, j, k, p, q, r = six_from(first, positions.shape[0] - 1)
    return positions[i], positions[j], positions[k], positions[p], positions[q], positions[r]


@inline
def _just_above(squared: float) -> Any:
    """What a distance must be below to be at most `squared`: a tie may still win by its position."""
    return np.float32(squared) * np.float32(1.000001) + _TINY


@inline
def _offer(rows: Array, row: int, tile: Array, names: Array, scratch: Array, index: Array, squared: Array) -> None:
    """Measure one row against one tile, and keep the references that belong in its list."""
    total = repeat(np.float32(0))
    for column in range(rows.shape[1]):
        total = add_squared_gap(total, load(tile, column), repeat(rows[row, column]))
    last = index.shape[1] - 1
    farthest = squared[row, last]
    if any_less(total, repeat(np.float32(farthest) if names[0] > index[row, last] else _just_above(farthest))):
        store(scratch, _GROUP, total)
        for lane in range(LANES):
            distance = scratch[_GROUP, lane]
            if distance <= farthest and names[lane] >= 0 and (distance < farthest or names[lane] < index[row, last]):
                insert(index, squared, row, names[lane], distance)
                farthest = squared[row, last]


@kernel
def _visit(
    rows: Array, terms: Array, visitors: Array, cells: Any, cell: Any, scratch: Array, index: Array, squared: Array
) -> None:
    """Offer the members of a cell to the lists of some rows."""
    last = visitors.shape[0] - 1
    for first in range(0, last + 1, _GROUP):
        group = _six_of(visitors, first)
        for number in range(cells.starts[cell], cells.starts[cell + 1]):
            tile = cells.tiles[number]
            a, b, c, d, e, f = six_bounds(tile, rows, terms, group)
            store(scratch, 0, a)
            store(scratch, 1, b)
            store(scratch, 2, c)
            store(scratch, 3, d)
            store(scratch, 4, e)
            store(scratch, 5, f)
            for place in range(min(_GROUP, last + 1 - first)):
                row = visitors[first + place]
                farthest = repeat(_just_above(squared[row, index.shape[1] - 1]))
                if any_less(load(scratch, place), bound_to_beat(load(cells.terms, number), farthest)):
                    _offer(rows, row, tile, cells.names[number], scratch, index, squared)


@kernel
def search_block(
    rows: Array, terms: Array, homes: Array, cells: Any, route: Array, reach: float, index: Array, squared: Array
) -> None:
    """Rows in the order of their homes look there, and then along `route`. `squared` arrives full of infinity."""
    n_rows, width = rows.shape
    scratch, visitors = np.empty((_GROUP + 1, LANES), np.float32), np.empty(n_rows, np.uint64)
    count: Any = np.intp(0)
    for row in range(n_rows):
        visitors[count] = row
        count += 1
        if row == n_rows - 1 or homes[row + 1] != homes[row]:
            _visit(rows, terms, visitors[:count], cells, np.intp(homes[row]), scratch, index, squared)
            count = 0
    if route.shape[0] == 1:
        return

    slack = 1e-4 + 2e-7 * width  # more than a distance can be off by rounding
    n_tiles = (n_rows + LANES - 1) // LANES
    tiles, limits = np.empty((n_tiles, width, LANES), np.float32), np.empty((n_tiles, LANES), np.float32)
    to_home, radius = np.empty(n_rows, np.float32), np.empty(n_rows, np.float32)
    for place in range(n_tiles * LANES):
        row, total = min(place, n_rows - 1), np.float32(0)
        for column in range(width):
            tiles[place // LANES, column, place % LANES] = rows[row, column]
            total += (rows[row, column] - cells.centres[homes[row], column]) ** 2
        to_home[row], radius[row] = total, np.sqrt(squared[row, -1] + _TINY) * (1 + slack)
        # By the triangle inequality, a centre farther than this lies behind a wall that is out of reach.
        limits[place // LANES, place % LANES] = (np.sqrt(total) + 2 * reach * radius[row]) ** 2 * (1 + slack)

    to_centre = np.empty((4 * n_tiles, LANES), np.float32)
    for step in range(route.shape[0]):
        if step % 4 == 0:
            for number in range(n_tiles):
                a, b, c, d = four_distances(tiles[number], cells.centres, _six_of(route, step))
                store(to_centre, 4 * number, a)
                store(to_centre, 4 * number + 1, b)
                store(to_centre, 4 * number + 2, c)
                store(to_centre, 4 * number + 3, d)
        cell, count = np.intp(route[step]), 0
        ball = cells.radii[cell] * (1 + slack)
        for number in range(n_tiles):
            if any_less(load(to_centre, 4 * number + step % 4), load(limits, number)):
                for row in range(number * LANES, min(n_rows, (number + 1) * LANES)):
                    away = to_centre[4 * number + step % 4, row % LANES]
                    wall = away - to_home[row] - slack * (away + to_home[row] + ball * ball)
                    beyond = (wall > 2 * reach * radius[row] * cells.gaps[cell, homes[row]]) | (
                        away > (ball + radius[row]) ** 2 * (1 + slack)
                    )
                    visitors[count] = row
                    count += (homes[row] != cell) & ~beyond
        if count:
            _visit(rows, terms, visitors[:count], cells, cell, scratch, index, squared)
            for row in visitors[:count]:
                radius[row] = np.sqrt(squared[row, -1] + _TINY) * (1 + slack)
