"""Exact nearest neighbours, for best nodes and for rows alike."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, check_finite, dense, squared_norms
from fedsom.base.threads import over_blocks
from fedsom.nearest import kernels, sparse_kernels

Search = Callable[[slice, Array, Array], None]


def nearest(rows: Matrix, references: Matrix, k: int = 1) -> tuple[Array, Array]:
    """For each row, its `k` nearest references, nearest first. Ties go to the earlier reference.

    Returns positions (n, k) as int32 and squared Euclidean distances (n, k) as float64; k is cut to the number
    of references. Memory does not grow as rows x references.
    """
    if rows.shape[1] != references.shape[1]:
        raise FedsomError(f"Expected rows of {references.shape[1]} columns; got {rows.shape[1]}.")
    n_rows, n_references = rows.shape[0], references.shape[0]
    shape = (n_rows, min(k, n_references))
    index, squared = np.zeros(shape, np.int32), np.full(shape, np.inf)
    if not index.size:
        return index, squared
    if isinstance(rows, np.ndarray) and isinstance(references, np.ndarray):
        search = _dense_search(rows, references, shape[1])
    else:
        search = _sparse_search(sparse.csr_array(rows), references)
    cells = max(1, rows.size // n_rows)
    over_blocks(lambda at: search(at, index[at], squared[at]), n_rows, cells * n_references, 2**22 // cells + 1)
    if not np.isfinite(squared[:, -1]).all():
        check_finite(rows)
        raise FedsomError("Some rows are too far apart to measure: their distances overflow. Scale the columns.")
    return index, squared


def _dense_search(rows: Array, references: Array, k: int) -> Search:
    centre, scale = np.zeros(references.shape[1]), 1.0
    if references.dtype == np.float64:  # move to where float32 keeps the most digits
        probe = references[:: len(references) // 15 + 1]
        centre = np.sort(probe, axis=0)[len(probe) // 2]
        references = references - centre
        reach = max(references.max(), -references.min()) or np.abs(centre).max() or 1.0
        scale = float(2.0 ** -np.ceil(np.log2(reach)))
        references *= scale
    references = np.ascontiguousarray(references, np.float32)
    terms = kernels.screen_terms(references)
    loop = kernels.nearest_one if k == 1 else kernels.nearest_several

    def search(at: slice, index: Array, squared: Array) -> None:
        loop(floats(rows[at]), centre, scale, references, terms, index, squared)
        squared /= scale * scale

    return search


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
