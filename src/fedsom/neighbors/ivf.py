"""References sorted into cells, so that a search can pass most of them by.

Each reference lies in the cell of its nearest centre. A row looks in its own cell first. It then visits another cell
only if both the wall between the two and the ball around that cell's members are nearer than its farthest neighbour
so far. Nothing that it passes by could have been nearer, so the answer is that of a full search.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, sample_positions, squared_norms
from fedsom.base.threads import in_threads, over_blocks, single_blas_thread
from fedsom.neighbors import ivf_kernels, kernels
from fedsom.neighbors.simd import LANES

_MAX_CELLS = 4096
_SAMPLE_PER_CELL = 16


class Cells(NamedTuple):
    """A tuple, so that kernels can take it. Each cell is padded to whole tiles."""

    tiles: Array  # (tiles, width, LANES) the references, cell by cell
    names: Array  # (tiles, LANES) their positions in the input: rising within a cell, and -1 for padding
    terms: Array  # (tiles, LANES) their part of the screen's bound, negated
    starts: Array  # (cells + 1,) the first tile of each cell
    centres: Array  # (cells, width)
    radii: Array  # (cells,) from the centre to the farthest member
    gaps: Array  # (cells, cells) between centres, rounded up


def cell_count(n_references: int) -> int:
    """Enough cells that measuring the centres costs about as much as scanning the cells that are visited."""
    return min(int(1.5 * n_references**0.5), _MAX_CELLS)


def sort_into_cells(references: Array, n_cells: int, seed: int = 0) -> tuple[Cells, Array]:
    """At most `n_cells` cells of float32 references, and the cell of each reference."""
    n_references, width = references.shape
    centres, homes, radii = np.zeros((1, width), np.float32), np.zeros(n_references, np.int32), np.full(1, np.inf)
    if n_cells > 1:
        found = _approximate_means(references, n_cells, np.random.default_rng(seed))
        nearest, squared = nearest_centres(references, found)
        if squared.max() < 1e30 and np.isfinite(found).all():  # no bound holds near overflow
            used = np.bincount(nearest, minlength=len(found)) > 0
            centres, homes = found[used], (np.cumsum(used, dtype=np.int32) - 1)[nearest]
            radii = np.zeros(len(centres))
            np.maximum.at(radii, homes, np.sqrt(squared))
    counts = np.bincount(homes, minlength=len(centres))
    starts = np.concatenate([[0], np.cumsum(-(-counts // LANES))])
    names = np.full((starts[-1], LANES), -1, np.int32)
    padding_before = LANES * starts[:-1] - (np.cumsum(counts) - counts)
    names.flat[np.arange(n_references) + np.repeat(padding_before, counts)] = by_cell(homes)
    tiles, terms = np.empty((len(names), width, LANES), np.float32), np.empty(names.shape, np.float32)
    over_blocks(lambda at: ivf_kernels.fill_tiles(references, names[at], tiles[at], terms[at]), len(names), 99 * width)
    return Cells(tiles, names, terms, starts, centres, radii.astype(np.float32), _gaps(centres)), homes


def search_cells(rows: Array, homes: Array, cells: Cells, k: int, reach: float = 1.0) -> tuple[Array, Array]:
    """The `k` nearest references of float32 rows, given the cell of each row's nearest centre.

    A `reach` below 1 trades recall for speed: a wall is crossed only if it is within that share of the distance to
    the farthest neighbour.
    """
    index, squared = np.empty((len(rows), k), np.int32), np.empty((len(rows), k))
    order = by_cell(homes)
    # Larger blocks read each cell fewer times. Their size shapes an inexact search, so the threads have no say in it.
    size = 4096 if len(rows) > 2**18 else min(max(len(rows) // 8, 256), 1024)

    def search(start: int) -> None:
        at = order[start : start + size]
        block, block_homes = rows[at], homes[at]
        found = np.zeros((len(at), k), np.int32), np.full((len(at), k), np.inf)
        route = np.argsort(cells.gaps[block_homes[len(at) // 2]], kind="stable").astype(np.uint64)
        ivf_kernels.search_block(block, kernels.screen_terms(block), block_homes, cells, route, reach, *found)
        index[at], squared[at] = found

    in_threads(search, range(0, len(rows), size))
    return index, squared


def nearest_centres(rows: Array, centres: Array) -> tuple[Array, Array]:
    """For each float32 row, its nearest centre and the squared distance."""
    index, squared = np.zeros((len(rows), 1), np.int32), np.zeros((len(rows), 1))
    fixed = np.zeros(rows.shape[1]), 1.0, centres, kernels.screen_terms(centres)
    over_blocks(lambda at: kernels.nearest_one(rows[at], *fixed, index[at], squared[at]), len(rows), centres.size)
    return index[:, 0], squared[:, 0]


def by_cell(homes: Array) -> Array:
    """Positions in the order of their cells. NumPy sorts short integers in linear time."""
    return np.argsort(homes.astype(np.int16), kind="stable")


def _approximate_means(references: Array, n_cells: int, rng: np.random.Generator) -> Array:
    """A few rounds of k-means on a sample. Centres that are near each other get near numbers."""
    sample = references[sample_positions(len(references), _SAMPLE_PER_CELL * n_cells, rng)]
    centres = sample[rng.permutation(len(sample))[:n_cells]]
    for _ in range(3):
        homes = nearest_centres(sample, centres)[0]
        counts = np.bincount(homes, minlength=len(centres))
        shares = (1 / counts[homes]).astype(np.float32)
        members = sparse.csr_array((shares, (homes, np.arange(len(sample)))), shape=(len(centres), len(sample)))
        centres = (members @ sample)[counts > 0]
    return np.asarray(centres[by_cell(nearest_centres(centres, centres[: int(len(centres) ** 0.5)])[0])])


def _gaps(centres: Array) -> Array:
    if len(centres) == 1:
        return np.zeros((1, 1), np.float32)
    centred = centres - centres.mean(axis=0, dtype=np.float64)
    lengths = squared_norms(centred) * (1 + 1e-11)  # the margin covers what cancels
    with single_blas_thread():
        return np.asarray(np.sqrt(lengths[:, None] + lengths - 2 * centred @ centred.T), np.float32)
