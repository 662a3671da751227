"""Rows in the few forms that kernels are compiled for, and the answers that come back."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Indices, Matrix, blocks, check_finite

LANES = 16  # rows in a tile, and numbers in a vector register
CACHED_CELLS = 2**16  # a block of this many values stays in the processor's cache

# For each query its k best candidates, as a heap with the worst first. A key holds the bits of a float32 squared
# distance above those of a position. So keys sort by distance, ties go to the earlier row, and NaN never gets in.
Heaps: TypeAlias = NDArray[np.uint64]
EMPTY_KEY = np.uint64(0x7F800000 << 32)  # position 0 at an infinite distance


class Neighbors(NamedTuple):
    """For each query its nearest rows, nearest first. Ties go to the earlier row."""

    positions: Indices  # (queries, k)
    squared_distances: Floats  # (queries, k)

    @classmethod
    def blank(cls, n_queries: int, k: int) -> "Neighbors":
        return cls(np.zeros((n_queries, k), np.int32), np.zeros((n_queries, k)))

    @classmethod
    def stacked(cls, answers: "list[Neighbors]") -> "Neighbors":
        """The answers to one block of queries after another."""
        if len(answers) == 1:
            return answers[0]
        positions, squared = zip(*answers, strict=True)
        return cls(np.concatenate(positions), np.concatenate(squared))

    @classmethod
    def from_heaps(cls, heaps: Heaps) -> "Neighbors":
        keys = np.sort(heaps, axis=1)
        distance_bits = (keys >> np.uint64(32)).astype(np.uint32)
        return cls(keys.astype(np.int32), distance_bits.view(np.float32).astype(np.float64))


def empty_heaps(n_queries: int, k: int) -> Heaps:
    return np.full((n_queries, k), EMPTY_KEY)


class SparseRows(NamedTuple):
    """The three arrays of a CSR matrix, as kernels take them."""

    starts: Indices  # (rows + 1,) int64
    columns: Indices
    values: Floats


def sparse_rows(rows: sparse.csr_array, at: slice | None = None) -> SparseRows:
    """Some consecutive rows, or all, without a copy of their cells where their types allow."""
    bounds = rows.indptr if at is None else rows.indptr[at.start : at.stop + 1]
    cells = slice(bounds[0], bounds[-1])
    starts = bounds.astype(np.int64) - bounds[0]
    columns = np.ascontiguousarray(rows.indices[cells], np.int32)
    return SparseRows(read_only(starts), read_only(columns), floats(rows.data[cells]))


def canonical(rows: Matrix) -> sparse.csr_array:
    """Sparse rows whose columns rise and do not repeat. The input is left as it is."""
    matrix = rows if isinstance(rows, sparse.csr_array) else sparse.csr_array(rows)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def read_only(array: Array) -> Array:
    """A view that cannot be written. Mapped arrays are such, and a kernel is compiled anew for each mix of kinds."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def floats(rows: Array) -> Floats:
    """Rows as float32 if that loses nothing and else as float64; a view where they already are."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return read_only(np.ascontiguousarray(rows, dtype))


def singles(rows: Array) -> Floats:
    """Rows as float32. What overflows is reported by `check_distances`."""
    with np.errstate(over="ignore"):
        return read_only(np.ascontiguousarray(rows, np.float32))


def aligned_empty(shape: tuple[int, ...]) -> Floats:
    """A float32 array that starts a cache line, so that no load of a vector straddles two."""
    size = math.prod(shape)
    room = np.empty(size + LANES, np.float32)
    skipped = -room.__array_interface__["data"][0] % (LANES * room.itemsize) // room.itemsize
    return room[skipped : skipped + size].reshape(shape)


class Frame(NamedTuple):
    """An origin and a unit in which float64 references keep the most digits as float32."""

    centre: Floats
    scale: float  # a power of two

    @classmethod
    def of(cls, references: Array) -> "Frame":
        if np.can_cast(references.dtype, np.float32):
            return cls(np.zeros(references.shape[1]), 1.0)
        probe = references[:: len(references) // 15 + 1]
        centre = np.sort(probe, axis=0)[len(probe) // 2].astype(np.float64)  # a median, which no outlier moves
        extent = max((references.max(axis=0) - centre).max(), (centre - references.min(axis=0)).max())
        return cls(centre, unit_scale(extent or np.abs(centre).max()))

    @property
    def is_identity(self) -> bool:
        return self.scale == 1 and not self.centre.any()

    def apply(self, rows: Array) -> Floats:
        """`(rows - centre) * scale`, as float32."""
        if self.is_identity:
            return singles(rows)
        moved = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # `check_distances` reports both
            for at in blocks(rows, CACHED_CELLS):
                moved[at] = (rows[at] - self.centre) * self.scale
        return read_only(moved)

    def unscale(self, found: Neighbors) -> Neighbors:
        """An answer that was measured in this frame, in the rows' own units."""
        if self.scale == 1:
            return found
        with np.errstate(over="ignore"):  # `check_distances` reports it
            return Neighbors(found.positions, found.squared_distances / self.scale / self.scale)


def unit_scale(extent: float) -> float:
    """The power of two that brings `extent` to at most 1."""
    return float(2.0 ** -np.ceil(np.log2(extent))) if 0 < extent < np.inf else 1.0


def check_distances(rows: Matrix, squared: Floats) -> None:
    """Say why a search left some distance infinite."""
    if not np.isfinite(squared[:, -1]).all():
        check_finite(rows)
        raise FedsomError("Some rows are too far apart to measure: their distances overflow. Scale the columns.")
