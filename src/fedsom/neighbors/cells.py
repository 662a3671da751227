"""Rows sorted into the cells of nearby centres, so that a search can pass most of them by."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Indices, sample_positions
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import LANES, Neighbors, aligned_empty, read_only

PointsAt: TypeAlias = Callable[[slice | Indices], Floats]  # some rows as float32 points, in the space of the centres

MAX_CELLS = 4096  # each costs every row a distance when it is sorted; the number also fits an int16
_CELLS_PER_ROOT = 2  # times the root of the rows: measuring the centres then costs about as much as scanning
_MIN_CELL_ROWS = 6 * LANES  # on average, so that padding adds less than a tenth
_SAMPLE_PER_CELL = 16
_MEANS_ROUNDS = 3  # more rounds of k-means cost more than the search gains
_BLOCK_VALUES = 2**24  # of points made at once
_MAX_SQUARED = 1e30  # no bound holds near overflow


@dataclass(frozen=True)
class Cells:
    """Each row lies in the cell of its nearest centre. A cell is whole tiles of 16 slots, with its inner rows first."""

    centres: Floats  # (cells, width) float32
    radii: Floats  # (cells,) from the centre to its farthest row
    starts: Indices  # (cells + 1,) the first tile of each cell
    names: Indices  # (tiles, LANES) the row in each slot, or -1
    slots: Indices  # (rows,) the slot of each row
    reach: float = 1.0  # an inexact search crosses a wall within this share of the distance to its k-th candidate

    def __post_init__(self) -> None:
        expect_array(self.centres, np.float32, (None, None), "centres")
        expect(0 < len(self) <= MAX_CELLS and self.centres.size, "a sane number of cells")
        expect_array(self.radii, np.float32, (len(self),), "radii")
        expect_array(self.starts, np.int64, (len(self) + 1,), "starts of cells")
        expect(self.starts[0] == 0 and (self.starts[1:] > self.starts[:-1]).all(), "cells in order")
        expect_array(self.names, np.int32, (int(self.starts[-1]), LANES), "names")
        expect_array(self.slots, np.int32, (None,), "slots")
        expect(0 < len(self.slots) <= self.names.size < 2**31, "a slot for each row")
        expect(self.reach >= 0, "a reach of 0 or more")

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def centre_tiles(self) -> Floats:
        from fedsom.neighbors.cell_kernels import tiled_in_order

        return tiled_in_order(self.centres)

    def slots_of(self, positions: Indices) -> Indices:
        """Where these rows lie. The two tables come unchecked from a file, so each vouches for the other."""
        slots = self.slots[positions]
        in_range = not len(slots) or (slots.min() >= 0 and slots.max() < self.names.size)
        if not in_range or (self.names.reshape(-1)[slots] != positions).any():
            refuse_damage()
        return slots

    def homes_of(self, positions: Indices) -> Indices:
        """The cell that each of these rows lies in."""
        return np.searchsorted(self.starts, self.slots[positions] // LANES, side="right") - 1


def expect_array(array: Array, dtype: type, shape: tuple[int | None, ...], what: str) -> None:
    """State the type and shape of a stored array, without reading it. None stands for any length."""
    expect(array.dtype == dtype and array.ndim == len(shape), f"{what} of the right type")
    fits = all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
    expect(fits, f"{what} of the right shape")


def refuse_damage() -> NoReturn:
    raise FedsomError("The stored rows of this map are damaged. Copy the file again, or fit it anew.")


def cell_count(n_rows: int) -> int:
    return max(1, min(int(_CELLS_PER_ROOT * n_rows**0.5), n_rows // _MIN_CELL_ROWS, MAX_CELLS))


class SortedRows(NamedTuple):
    cells: Cells
    tile_radii: Floats  # (tiles,) from its cell's centre to the farthest row of each tile


def sort_into_cells(points_at: PointsAt, n_rows: int, n_cells: int, seed: int = 0) -> SortedRows:
    """Sort rows into at most `n_cells` cells. One cell keeps them in their order, and rules none of them out."""
    if n_cells > 1:
        rng = np.random.default_rng(seed)
        sample = points_at(sample_positions(n_rows, _SAMPLE_PER_CELL * n_cells, rng))
        centres = _approximate_means(sample, n_cells, rng)
        step = max(1, _BLOCK_VALUES // centres.shape[1])
        parts = (points_at(slice(start, min(start + step, n_rows))) for start in range(0, n_rows, step))
        homes, squared = Neighbors.stacked([nearest_centres(part, centres) for part in parts])
        if squared.max() < _MAX_SQUARED and np.isfinite(centres).all():
            return _lay_out(centres, homes[:, 0], np.sqrt(squared[:, 0]).astype(np.float32))
    origin = np.zeros_like(points_at(slice(0, 1)))
    return _lay_out(origin, np.zeros(n_rows, np.int32), np.full(n_rows, np.finfo(np.float32).max))


def _lay_out(centres: Floats, homes: Indices, distances: Floats) -> SortedRows:
    """Give each row a slot, from its cell and its float32 distance to the centre. Empty cells are dropped."""
    n_rows = len(homes)
    # One sort of packed keys orders the rows by cell, then by the first 20 bits of their distance, then by position.
    coarse_distances = distances.view(np.uint32) >> 11
    keys = homes.astype(np.uint32) << 20 | coarse_distances
    keys = keys.astype(np.uint64) << 32 | np.arange(n_rows, dtype=np.uint64)
    keys.sort()

    sizes = np.bincount(homes, minlength=len(centres))
    is_used = sizes > 0
    names = _slot_names(keys.astype(np.int32), sizes[is_used])
    starts = np.concatenate([[0], np.cumsum(_tiles_for(sizes[is_used]))])
    filled = np.flatnonzero(names >= 0)
    slots = np.empty(n_rows, np.int32)
    slots[names.reshape(-1)[filled]] = filled

    tile_radii = np.where(names >= 0, distances[names], 0).max(axis=1)
    radii = np.maximum.reduceat(tile_radii, starts[:-1])
    return SortedRows(Cells(centres[is_used], radii, starts, names, slots), tile_radii)


def _tiles_for(sizes: Indices) -> Indices:
    return (sizes + LANES - 1) // LANES


def _slot_names(order: Indices, sizes: Indices) -> Indices:
    """The positions in `order` as (tiles, LANES), with each run of `sizes` padded to whole tiles by -1."""
    padded_sizes = LANES * _tiles_for(sizes)
    padding = padded_sizes - sizes
    padding_before = np.cumsum(padding) - padding
    names = np.full(padded_sizes.sum(), -1, np.int32)
    names[np.arange(len(order)) + np.repeat(padding_before, sizes)] = order
    return names.reshape(-1, LANES)


def tiled(rows: Floats, names: Indices) -> Floats:
    """The named float32 rows as (tiles, width, LANES)."""
    from fedsom.neighbors.cell_kernels import fill_tiles

    rows = read_only(rows)
    tiles = aligned_empty((len(names), rows.shape[1], LANES))
    work_per_tile = 100 * LANES * rows.shape[1]  # a fetch from memory takes as long as many multiplications
    over_blocks(lambda at: fill_tiles(rows, read_only(names[at]), tiles[at]), len(names), work_per_tile)
    return read_only(tiles)


def nearest_centres(points: Floats, centres: Floats) -> Neighbors:
    """For each float32 point, its nearest centre."""
    from fedsom.neighbors.screen import Screen

    return Screen.of(centres).nearest(points)


def by_cell(homes: Indices) -> Indices:
    """Positions in the order of their cells. NumPy sorts short integers in linear time."""
    return np.argsort(homes.astype(np.int16), kind="stable")


def _approximate_means(sample: Floats, n_cells: int, rng: np.random.Generator) -> Floats:
    """A few rounds of k-means. Centres that are near each other get near numbers."""
    centres = sample[rng.permutation(len(sample))[:n_cells]]
    for _ in range(_MEANS_ROUNDS):
        homes = nearest_centres(sample, centres).positions[:, 0]
        sizes = np.bincount(homes, minlength=len(centres))
        shares = (1 / sizes[homes]).astype(np.float32)
        members = sparse.csr_array((shares, (homes, np.arange(len(sample)))), shape=(len(centres), len(sample)))
        centres = (members @ sample)[sizes > 0]
    heads = centres[: int(len(centres) ** 0.5)]
    return np.asarray(centres[by_cell(nearest_centres(centres, heads).positions[:, 0])])
