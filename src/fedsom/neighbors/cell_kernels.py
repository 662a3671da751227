"""The compiled loops of the search through cells.

References lie sixteen to a tile, one in each lane, and queries come four at a time, so that each can visit its own
choice of cells. The sums are those of `kernels`, term for term, and so are the distances. The large arrays may come
unchecked from a file, so no value in them is used as an index before it is compared with its limit.
"""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.neighbors.arrays import LANES, aligned_empty, read_only
from fedsom.neighbors.heap_kernels import farthest, offer
from fedsom.neighbors.simd import add_squared_gap, first_lane, lanes_at_most, lanes_less, load, prefetch, repeat, store

GROUP = 4
_TINY = np.float32(1e-36)  # covers squares that underflow


@kernel
def fill_tiles(references: Array, names: Array, tiles: Array) -> None:
    """Lay the named references out one to a lane. Padding repeats the first of its tile."""
    for number in range(names.shape[0]):
        for lane in range(LANES):
            row = np.uint64(names[number, lane] if names[number, lane] >= 0 else names[number, 0])
            for column in range(references.shape[1]):
                tiles[number, column, lane] = references[row, column]


def tiled_in_order(references: Array) -> Array:
    """A few float32 references as (tiles, width, LANES)."""
    n_tiles = -(-len(references) // LANES)
    names = np.arange(n_tiles * LANES, dtype=np.int32)
    names[len(references) :] = -1
    tiles = aligned_empty((n_tiles, references.shape[1], LANES))
    fill_tiles(read_only(references), read_only(names.reshape(n_tiles, LANES)), tiles)
    return read_only(tiles)


@inline
def _slack(width: int) -> Any:
    """More than the share by which rounding can move a squared distance."""
    return np.float32(1e-4 + 2e-7 * width)


@inline
def radius_of(heaps: Array, row: Any, width: int) -> Any:
    """The distance to a query's farthest candidate, rounded up."""
    return np.sqrt(farthest(heaps, row) + _TINY) * (np.float32(1) + _slack(width))


@inline
def eight_distances(tiles: Array, number: int, other: int, rows: Array, group: Any, ahead: bool) -> tuple[Any, ...]:
    """Squared distances from four rows to two tiles, two vectors a row. `ahead` asks for the next two tiles."""
    i, j, k, m = group
    left, right = tiles[number], tiles[other]
    a = b = c = d = e = f = g = h = repeat(np.float32(0))
    for column in range(tiles.shape[1]):
        x, y = load(left, column), load(right, column)
        if ahead:
            prefetch(right, tiles.shape[1] + 2 * column)
            prefetch(right, tiles.shape[1] + 2 * column + 1)
        value = repeat(rows[i, column])
        a, b = add_squared_gap(a, x, value), add_squared_gap(b, y, value)
        value = repeat(rows[j, column])
        c, d = add_squared_gap(c, x, value), add_squared_gap(d, y, value)
        value = repeat(rows[k, column])
        e, f = add_squared_gap(e, x, value), add_squared_gap(f, y, value)
        value = repeat(rows[m, column])
        g, h = add_squared_gap(g, x, value), add_squared_gap(h, y, value)
    return a, b, c, d, e, f, g, h


@inline
def measure_pair(tiles: Array, number: int, other: int, rows: Array, group: Any, ahead: bool, into: Array) -> None:
    """Store `eight_distances`."""
    a, b, c, d, e, f, g, h = eight_distances(tiles, number, other, rows, group, ahead)
    store(into, 0, a)
    store(into, 1, b)
    store(into, 2, c)
    store(into, 3, d)
    store(into, 4, e)
    store(into, 5, f)
    store(into, 6, g)
    store(into, 7, h)


@inline
def group_from(rows: Array, first: int, last: int) -> tuple[Any, ...]:
    """Four of `rows` from `first` on. Past `last`, that one repeats."""
    i, j = np.uint64(rows[first]), np.uint64(rows[min(first + 1, last)])
    return i, j, np.uint64(rows[min(first + 2, last)]), np.uint64(rows[min(first + 3, last)])


@kernel
def measure_centres(points: Array, rows: Array, centre_tiles: Array, distances: Array) -> None:
    """The squared distance from each of `points[rows]` to each centre. `distances` is (rows, tiles, LANES)."""
    found = np.empty((2 * GROUP, LANES), np.float32)
    last, last_tile = rows.shape[0] - 1, centre_tiles.shape[0] - 1
    for first in range(0, last + 1, GROUP):
        group = group_from(rows, first, last)
        for number in range(0, last_tile + 1, 2):
            other = min(number + 1, last_tile)
            measure_pair(centre_tiles, number, other, points, group, False, found)
            for place in range(min(GROUP, last + 1 - first)):
                store(distances[first + place], number, load(found, 2 * place))
                store(distances[first + place], other, load(found, 2 * place + 1))


@kernel
def choose_cells(
    distances: Array, walk: Any, centres: Array, radii: Array, reach: float, bounded: bool, heaps: Array, visits: Any
) -> int:
    """List the cells that each row of a `Walk` may need, with the radius from which it does. Returns their number."""
    width, count = centres.shape[1], 0
    slack, one = _slack(width), np.float32(1)
    for place in range(walk.rows.shape[0]):
        row, home, own = walk.rows[place], np.int64(walk.homes[place]), distances[place]
        radius, to_home = radius_of(heaps, row, width), own[home // LANES, home % LANES]
        # By the triangle inequality, a centre farther than this lies behind a wall that is out of reach.
        limit = np.float32((np.sqrt(to_home) + 2 * max(reach, 0.01) * radius) ** 2 * (one + slack))
        low, high = repeat(walk.passed[place]), repeat(min(limit, walk.horizon[place]))
        for number in range(own.shape[0]):
            lanes = lanes_less(low, load(own, number)) & lanes_at_most(load(own, number), high)
            while lanes:
                lane, lanes = first_lane(lanes), lanes & (lanes - 1)
                cell, away = np.uint64(number * LANES + lane), own[number, lane]
                if number * LANES + lane >= centres.shape[0] or number * LANES + lane == home:
                    continue
                nearest, ball = np.sqrt(away) * (one - slack), radii[cell] * (one + slack)
                need = nearest - ball if bounded else np.float32(0)
                if need > radius:
                    continue
                gap = _TINY
                for column in range(width):
                    gap += (centres[cell, column] - centres[np.uint64(home), column]) ** 2
                wall = (away - to_home - slack * (away + to_home + ball * ball)) / (2 * np.sqrt(gap))
                if wall > 0:
                    need = max(need, np.float32(wall / reach))
                if not need > radius:
                    visits.cells[count], visits.rows[count] = cell, row
                    visits.needs[count], visits.distances[count] = need, nearest
                    count += 1
    return count


@inline
def open_lanes(names: Array, number: int, n_rows: int, allowed: Array) -> int:
    """A bit for each lane of a tile that holds a row which may be returned. An empty `allowed` allows all."""
    lanes: int = lanes_less(load(names, number), repeat(np.int32(n_rows)))
    if allowed.shape[0]:
        wanted = 0
        for lane in range(LANES):
            wanted |= np.int64(allowed[min(np.uint32(names[number, lane]), np.uint32(n_rows - 1))]) << lane  # type: ignore[assignment]
        lanes &= wanted
    return lanes


@inline
def gather_visitors(visits: Any, first: int, heaps: Array, width: int, visitors: Array) -> tuple[int, int, Any]:
    """Of the visits to one cell, keep the rows that still need it.

    Returns the end of those visits, the number of visitors, and how far from the centre the rows they need begin.
    """
    stop, count, inner = first, 0, np.float32(np.inf)
    while stop < visits.cells.shape[0] and visits.cells[stop] == visits.cells[first]:
        radius = radius_of(heaps, visits.rows[stop], width)
        if not visits.needs[stop] > radius:
            visitors[count] = visits.rows[stop]
            inner = min(inner, visits.distances[stop] - radius)
            count += 1
        stop += 1
    return stop, count, inner


@kernel
def scan_dense(rows: Array, visits: Any, layout: Any, tiles: Array, tile_radii: Array, heaps: Array) -> None:
    """Offer the members of each cell to the rows that visit it. `visits` come in the order of their cells."""
    width, names = rows.shape[1], layout.names
    found, visitors = np.empty((2 * GROUP, LANES), np.float32), np.empty(visits.rows.shape[0], np.int64)
    done = 0
    while done < visits.cells.shape[0]:
        start, stop = layout.starts[visits.cells[done]], layout.starts[visits.cells[done] + 1]
        done, count, inner = gather_visitors(visits, done, heaps, width, visitors)
        while count and start < stop and tile_radii[start] * (1 + _slack(width)) + np.sqrt(_TINY) < inner:
            start += 1
        for number in range(start, stop if count else start, 2):
            other = min(number + 1, stop - 1)
            left = open_lanes(names, number, layout.n_rows, layout.allowed)
            right = open_lanes(names, other, layout.n_rows, layout.allowed) if other > number else 0
            for first in range(0, count if left | right else 0, GROUP):
                measure_pair(tiles, number, other, rows, group_from(visitors, first, count - 1), first == 0, found)
                for place in range(min(GROUP, count - first)):
                    row = np.uint64(visitors[first + place])
                    for side in range(2):
                        squared, bound = load(found, 2 * place + side), repeat(farthest(heaps, row))
                        lanes = lanes_at_most(squared, bound) & (right if side else left)
                        if lanes:  # a tie wins only by an earlier position
                            worst = np.int32(max(np.int64(np.uint32(heaps[row, 0])) - layout.offset, 0))
                            lanes &= lanes_less(squared, bound) | lanes_less(load(names, number + side), repeat(worst))
                        while lanes:
                            lane, lanes = np.uint64(first_lane(lanes)), lanes & (lanes - 1)
                            offer(heaps, row, found[2 * place + side, lane], layout.offset + names[number + side, lane])
