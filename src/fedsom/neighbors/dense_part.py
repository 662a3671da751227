"""Dense rows, kept cell by cell in the tiles that the search reads."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, dense
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import LANES, Heaps, read_only, singles
from fedsom.neighbors.cell_search import Layout, Scanner, Visits
from fedsom.neighbors.cells import Cells, cell_count, expect_array, refuse_damage, sort_into_cells, tiled
from fedsom.neighbors.reach import needed_reach

_TAKEN_ROWS = 2**14  # bounds the copy that each thread holds
_FETCH_WORK = 30  # a value that is fetched out of order takes as long as this many multiplications


@dataclass(frozen=True)
class DensePart:
    cells: Cells
    tiles: Floats  # (tiles, width, LANES) float32: the row in each slot of `cells`
    tile_radii: Floats  # (tiles,) from its cell's centre to the farthest row of each tile

    keeps_distances = True

    def __post_init__(self) -> None:
        n_tiles = len(self.cells.names)
        expect_array(self.tiles, np.float32, (n_tiles, self.cells.centres.shape[1], LANES), "tiles")
        expect_array(self.tile_radii, np.float32, (n_tiles,), "radii of tiles")

    @classmethod
    def arrange(cls, rows: Floats, n_cells: int, seed: int = 0) -> "DensePart":
        """Float32 rows in at most `n_cells` cells, ready for exact searches."""
        cells, tile_radii = sort_into_cells(lambda at: rows[at], len(rows), n_cells, seed)
        return cls(cells, tiled(rows, cells.names), tile_radii)

    @classmethod
    def build(cls, rows: Floats) -> "DensePart":
        """Float32 rows, ready for inexact searches too."""
        part = cls.arrange(rows, cell_count(len(rows)))
        return replace(part, cells=replace(part.cells, reach=needed_reach(part)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells.slots), self.tiles.shape[1]

    def take(self, at: Indices) -> Floats:
        slots = self.cells.slots_of(at)
        order = np.argsort(slots)  # rows that share a tile are then read together
        rows = np.empty((len(at), self.shape[1]), np.float32)

        def copy(block: slice) -> None:
            tile_numbers, lanes = np.divmod(slots[order[block]], LANES)
            values = self.tiles[tile_numbers, :, lanes]
            if not np.isfinite(values).all():
                refuse_damage()
            rows[order[block]] = values

        over_blocks(copy, len(at), _FETCH_WORK * self.shape[1], _TAKEN_ROWS)
        return rows

    def scanner(self, queries: Matrix, exact: bool) -> Scanner:
        from fedsom.neighbors.cell_kernels import scan_dense

        points = singles(dense(queries))
        tiles = read_only(self.tiles)
        tile_radii = read_only(self.tile_radii)

        def scan(visits: Visits, layout: Layout, heaps: Heaps) -> None:
            scan_dense(points, visits, layout, tiles, tile_radii, heaps)

        return Scanner(points, scan)
