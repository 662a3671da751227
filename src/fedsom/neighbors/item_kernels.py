"""The compiled loops of the search through cells of sparse rows.

A row is split into its *amounts*, in the columns that many rows fill, and its *items*. An inexact search first
passes by the rows whose short sketch is far off. Amounts are measured by differences, and give a lower bound, so the
items of most rows are never read. For the others, sixteen queries lie in the lanes of a table with a line for each of
their items, and each item of the row costs one multiplication for all.
"""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array
from fedsom.neighbors.arrays import LANES
from fedsom.neighbors.cell_kernels import GROUP, gather_visitors, group_from, measure_pair, open_lanes
from fedsom.neighbors.heap_kernels import farthest, offer
from fedsom.neighbors.simd import (
    add,
    add_squared_gap,
    first_lane,
    lanes_at_most,
    load,
    repeat,
    store,
    subtract_product,
    sum_of,
)

# Dot products cancel. Items nearer than this share of their squared lengths are measured again, by differences.
_CANCELLED = np.float32(0.05)
_ROUNDING = np.float32(1e-4)  # of those lengths: more than rounding can add
# A sketch doubles a squared distance if two values that differ share its column, and more than that very rarely.
_STRETCH = np.float32(2.1)


@kernel
def split_rows(rows: Any, amount_columns: Array, amounts: Array, items: Any, lengths: Array) -> None:
    """Fill `amounts`, which arrives as zeros, `items`, and the items' squared `lengths`. All columns must rise."""
    count = items.starts[0] = 0
    for row in range(lengths.shape[0]):
        place, length = 0, 0.0
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            column, value = rows.columns[cell], np.float32(rows.values[cell])
            while place < amount_columns.shape[0] and amount_columns[place] < column:
                place += 1
            if place < amount_columns.shape[0] and amount_columns[place] == column:
                amounts[row, place // LANES, place % LANES] = value
                place += 1
            else:
                items.columns[count], items.values[count] = column, value
                length += np.float64(value) * value
                count += 1
        items.starts[row + 1], lengths[row] = count, length


@kernel
def sketch_rows(rows: Any, sketches: Array) -> None:
    """Add each value, with a sign, into one column of `sketches`, which arrives as zeros. Stored parts rest on this."""
    n_buckets = np.uint64(sketches.shape[1])
    for row in range(sketches.shape[0]):
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            bits = (np.uint64(rows.columns[cell]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            bucket = (bits >> np.uint64(32)) * n_buckets >> np.uint64(32)
            sign = np.float32(1) - np.float32(bits >> np.uint64(30) & np.uint64(2))
            sketches[row, bucket] += sign * np.float32(rows.values[cell])


@inline
def _cells_of(items: Any, slot: Any) -> tuple[Any, Any]:
    """Where the items of a slot begin and end, kept within the arrays."""
    stop = min(np.uint64(items.starts[slot + 1]), np.uint64(items.columns.shape[0]))
    return min(np.uint64(items.starts[slot]), stop), stop


@kernel
def join_rows(slots: Array, amount_columns: Array, amounts: Array, items: Any, rows: Any) -> None:
    """Undo `split_rows` for some slots. `rows` has room for all their amounts and items."""
    count = rows.starts[0] = 0
    for row in range(slots.shape[0]):
        slot, n_amounts = np.int64(slots[row]), amount_columns.shape[0]
        cell, stop = _cells_of(items, slot)
        for place in range(n_amounts + 1):
            while cell < stop and (place == n_amounts or items.columns[cell] < amount_columns[place]):
                rows.columns[count], rows.values[count] = items.columns[cell], items.values[cell]
                cell, count = cell + np.uint64(1), count + 1
            if place < n_amounts:
                value = amounts[slot, place // LANES, place % LANES]
                rows.columns[count], rows.values[count] = amount_columns[place], value
                count += np.float32(value).view(np.int32) != 0
        rows.starts[row + 1] = count


@inline
def _lay_table(own: Any, visitors: Array, lanes: int, n_lines: int, line_of: Array, table: Array) -> int:
    """Enter the items of the visitors in `lanes`, and return the lines then in use. Line 0 stays zero, for all else."""
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        cell, stop = _cells_of(own, visitors[lane])
        while cell < stop:
            column = np.uint64(own.columns[cell])
            store(table, n_lines, repeat(np.float32(0)))
            is_new = line_of[column] == 0
            line = line_of[column] + np.uint32(is_new * n_lines)
            line_of[column], table[np.uint64(line), np.uint64(lane)] = line, own.values[cell]
            n_lines, cell = n_lines + is_new, cell + np.uint64(1)
    return n_lines


@inline
def _clear_table(own: Any, visitors: Array, lanes: int, line_of: Array) -> None:
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        cell, stop = _cells_of(own, visitors[lane])
        for at in range(cell, stop):
            line_of[np.uint64(own.columns[at])] = 0


@inline
def _take_product(total: Any, items: Any, cell: Any, line_of: Array, table: Array) -> Any:
    column = min(np.uint64(items.columns[cell]), np.uint64(line_of.shape[0] - 1))
    return subtract_product(total, load(table, line_of[column]), repeat(items.values[cell]))


@inline
def _minus_products(items: Any, slot: Any, line_of: Array, table: Array) -> Any:
    """The dot products of a slot's items with those of each lane, negated."""
    cell, stop = _cells_of(items, slot)
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    a = b = c = d = repeat(np.float32(0))
    while cell + four <= stop:
        a = _take_product(a, items, cell, line_of, table)
        b = _take_product(b, items, cell + one, line_of, table)
        c = _take_product(c, items, cell + two, line_of, table)
        d = _take_product(d, items, cell + three, line_of, table)
        cell += four
    while cell < stop:
        a = _take_product(a, items, cell, line_of, table)
        cell += one
    return add(add(a, b), add(c, d))


@inline
def _item_differences(own: Any, row: Any, items: Any, slot: Any) -> Any:
    """The squared distance between the items of a query and of a slot, in which nothing cancels."""
    (i, own_stop), (j, stop), total = _cells_of(own, row), _cells_of(items, slot), 0.0
    while i < own_stop and j < stop:
        mine, theirs = own.columns[i] <= items.columns[j], own.columns[i] >= items.columns[j]
        gap = np.float64(own.values[i]) * mine - np.float64(items.values[j]) * theirs
        total, i, j = total + gap * gap, i + np.uint64(mine), j + np.uint64(theirs)
    for cell in range(i, own_stop):
        total += np.float64(own.values[cell]) ** 2
    for cell in range(j, stop):
        total += np.float64(items.values[cell]) ** 2
    return np.float32(total)


@inline
def _mark_near(found: Array, place: int, limit: Any, members: int, lane: int, wanted_by: Array) -> int:
    """Note a visitor's lane for the members whose sketches `measure_pair` found within `limit`, and return those."""
    left, right = load(found, 2 * place), load(found, 2 * place + 1)
    near: int = members & (lanes_at_most(left, repeat(limit)) | lanes_at_most(right, repeat(limit)) << LANES)
    waiting = near
    while waiting:
        wanted_by[np.uint64(first_lane(waiting))] |= 1 << lane
        waiting &= waiting - 1
    return near


@inline
def _measure_amounts(own: Array, group: Any, row: Array, into: Array, first: int) -> None:
    """The squared distances from the amounts of one row to those of four visitors, from `into[first]` on."""
    p, q, r, s = own[group[0]], own[group[1]], own[group[2]], own[group[3]]
    a = b = c = d = repeat(np.float32(0))
    for line in range(row.shape[0]):
        values = load(row, line)
        a, b = add_squared_gap(a, values, load(p, line)), add_squared_gap(b, values, load(q, line))
        c, d = add_squared_gap(c, values, load(r, line)), add_squared_gap(d, values, load(s, line))
    into[first], into[first + 1], into[first + 2], into[first + 3] = sum_of(a), sum_of(b), sum_of(c), sum_of(d)


@kernel
def scan_sparse(own: Any, visits: Any, layout: Any, stored: Any, line_of: Array, table: Array, heaps: Array) -> None:
    """As `scan_dense`, for `SplitRows`. Stored sketches of no columns rule nothing out.

    `line_of` has a zero for each column, and `table` room for the items of 16 queries.
    """
    own_amounts, own_items, own_lengths, own_sketches = own
    amounts, items, lengths, sketches = stored
    names, everyone = layout.names, np.empty(visits.rows.shape[0], np.int64)
    found, work = np.empty((2 * GROUP, LANES), np.float32), np.zeros((3, LANES), np.float32)
    bounds, own_part, products = 0, 1, 2  # the lines of `work`, with a lane for each visitor
    wanted_by = np.zeros(2 * LANES, np.int64)  # for each row of a pair of tiles, a bit for each visitor
    partial = np.zeros((2 * LANES, LANES), np.float32)  # and the distances between their amounts
    store(table, 0, repeat(np.float32(0)))
    done = 0
    while done < visits.cells.shape[0]:
        start, stop = layout.starts[visits.cells[done]], layout.starts[visits.cells[done] + 1]
        done, n_visitors, _ = gather_visitors(visits, done, heaps, own_sketches.shape[1], everyone)
        for begin in range(0, n_visitors, LANES):
            count, laid, n_lines = min(LANES, n_visitors - begin), 0, 1
            visitors = everyone[begin : begin + count]
            for lane in range(count):
                work[bounds, lane], work[own_part, lane] = farthest(heaps, visitors[lane]), own_lengths[visitors[lane]]
            for number in range(start, stop, 2):
                other = min(number + 1, stop - 1)
                members = open_lanes(names, number, layout.n_rows, layout.allowed)
                if other > number:
                    members |= open_lanes(names, other, layout.n_rows, layout.allowed) << LANES
                needed = 0
                for first in range(0, count if members else 0, GROUP):
                    group, near = group_from(visitors, first, count - 1), members
                    if sketches.shape[1]:
                        measure_pair(sketches, number, other, own_sketches, group, first == 0, found)
                        near = 0
                        for lane in range(first, min(first + GROUP, count)):
                            limit = _STRETCH * work[bounds, lane]
                            near |= _mark_near(found, lane - first, limit, members, lane, wanted_by)
                    needed |= near
                    while near and amounts.shape[1]:  # four visitors stay in the first cache while the rows pass
                        at, near = first_lane(near), near & (near - 1)
                        _measure_amounts(own_amounts, group, amounts[number * LANES + at], partial[at], first)

                while needed:
                    at, needed = first_lane(needed), needed & (needed - 1)
                    slot, lanes = number * LANES + at, wanted_by[at] if sketches.shape[1] else (1 << count) - 1
                    lanes &= lanes_at_most(load(partial, at), load(work, bounds))
                    wanted_by[at] = 0
                    if not lanes:
                        continue
                    n_lines = _lay_table(own_items, visitors, lanes & ~laid, n_lines, line_of, table)
                    laid |= lanes
                    minus_dots = _minus_products(items, slot, line_of, table)
                    both, doubled = add(load(work, own_part), repeat(lengths[slot])), add(minus_dots, minus_dots)
                    floor = subtract_product(add(load(partial, at), doubled), both, repeat(_ROUNDING - np.float32(1)))
                    lanes &= lanes_at_most(floor, load(work, bounds))
                    store(work, products, add(both, doubled))
                    while lanes:
                        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
                        row, rest = visitors[lane], work[products, lane]
                        if not rest > _CANCELLED * (work[own_part, lane] + lengths[slot]):
                            rest = _item_differences(own_items, row, items, slot)
                        position = layout.offset + names[slot // LANES, slot % LANES]
                        offer(heaps, row, partial[at, lane] + rest, position)
                        work[bounds, lane] = farthest(heaps, row)
            _clear_table(own_items, visitors, laid, line_of)
