"""Exact nearest neighbours, for best nodes and for rows alike."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, blocks, check_finite, dense, squared_norms
from fedsom.base.threads import over_blocks
from fedsom.neighbors import kernels, sparse_kernels
from fedsom.neighbors.ivf import cell_count, nearest_centres, search_cells, sort_into_cells

Search = Callable[[slice, Array, Array], None]

_MIN_FOR_CELLS = 8192
_ROWS_PER_CELL = 12


def nearest(rows: Matrix, references: Matrix, k: int = 1) -> tuple[Array, Array]:
    """For each row, its `k` nearest references, nearest first. Ties go to the earlier reference.

    Returns positions (n, k) as int32 and squared Euclidean distances (n, k) as float64; k is cut to the number
    of references. Memory does not grow as rows x references.
    """
    if rows.shape[1] != references.shape[1]:
        raise FedsomError(f"Expected rows of {references.shape[1]} columns; got {rows.shape[1]}.")
    n_rows, n_references = rows.shape[0], references.shape[0]
    k = min(k, n_references)
    if not n_rows * k:
        return np.zeros((n_rows, k), np.int32), np.zeros((n_rows, k))
    if not isinstance(rows, np.ndarray) or not isinstance(references, np.ndarray):
        rows = sparse.csr_array(rows)
        index, squared = _in_blocks(_sparse_search(rows, references), rows, n_references, k)
    else:
        index, squared = _dense_search(rows, references, k)
    check_distances(rows, squared)
    return index, squared


def check_distances(rows: Matrix, squared: Array) -> None:
    """Say why a search left some distance infinite."""
    if not np.isfinite(squared[:, -1]).all():
        check_finite(rows)
        raise FedsomError("Some rows are too far apart to measure: their distances overflow. Scale the columns.")


def single_precision(references: Array) -> tuple[Array, Array, float]:
    """`(references - centre) * scale` as float32, with a centre and a scale that keep the most digits."""
    centre, scale = np.zeros(references.shape[1]), 1.0
    if references.dtype == np.float64:
        probe = references[:: len(references) // 15 + 1]
        centre = np.sort(probe, axis=0)[len(probe) // 2]
        references = references - centre
        reach = max(references.max(), -references.min()) or np.abs(centre).max() or 1.0
        scale = float(2.0 ** -np.ceil(np.log2(reach)))
        references *= scale
    return np.ascontiguousarray(references, np.float32), centre, scale


def _in_blocks(search: Search, rows: Matrix, n_references: int, k: int) -> tuple[Array, Array]:
    n_rows = rows.shape[0]
    index, squared = np.zeros((n_rows, k), np.int32), np.full((n_rows, k), np.inf)
    values = max(1, rows.size // n_rows)
    over_blocks(lambda at: search(at, index[at], squared[at]), n_rows, values * n_references, 2**22 // values + 1)
    return index, squared


def _dense_search(rows: Array, references: Array, k: int) -> tuple[Array, Array]:
    references, centre, scale = single_precision(references)
    n_cells = cell_count(len(references))
    if len(references) < _MIN_FOR_CELLS or len(rows) < _ROWS_PER_CELL * n_cells:  # sorting them would not pay
        n_cells = 1
    if k == 1 and n_cells == 1:
        fixed = centre, scale, references, kernels.screen_terms(references)
        index, squared = _in_blocks(
            lambda at, *found: kernels.nearest_one(floats(rows[at]), *fixed, *found), rows, len(references), k
        )
    else:
        cells = sort_into_cells(references, n_cells)[0]
        index, squared = np.empty((len(rows), k), np.int32), np.empty((len(rows), k))
        for at in blocks(rows, 2**25):
            part = _moved(floats(rows[at]), centre, scale)
            index[at], squared[at] = search_cells(part, nearest_centres(part, cells.centres)[0], cells, k)
    squared /= scale * scale
    return index, squared


def _moved(rows: Array, centre: Array, scale: float) -> Array:
    """Rows in the frame of `single_precision`."""
    if rows.dtype == np.float32 and scale == 1 and not centre.any():
        return rows
    moved = np.empty(rows.shape, np.float32)
    with np.errstate(over="ignore"):  # check_distances reports it
        for at in blocks(rows, 2**16):
            moved[at] = (rows[at] - centre) * scale
    return moved


def _sparse_search(rows: sparse.csr_array, references: Matrix) -> Search:
    lengths = squared_norms(references)
    if isinstance(references, np.ndarray) or references.shape[0] * references.shape[1] < 4 * references.size:
        doubled = np.multiply(dense(references).T, -2, dtype=np.float64, order="C")
        return lambda at, *found: sparse_kernels.sparse_to_dense(csr_parts(rows, at), doubled, lengths, *found)
    columns = csr_parts(sparse.csr_array(references.T), slice(0, references.shape[1]))
    return lambda at, *found: sparse_kernels.sparse_to_sparse(csr_parts(rows, at), columns, lengths, *found)


def floats(rows: Array) -> Array:
    """Rows in one of the two forms that kernels are compiled for; a view where they already are."""
    return np.ascontiguousarray(rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)


def csr_parts(rows: sparse.csr_array, at: slice) -> tuple[Array, ...]:
    """Some sparse rows as the (indptr, indices, data) that kernels take."""
    indptr = rows.indptr[at.start : at.stop + 1].astype(np.int64)
    cells = slice(indptr[0], indptr[-1])
    return indptr - indptr[0], rows.indices[cells].astype(np.int32, copy=False), floats(rows.data[cells])
