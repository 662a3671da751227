"""Small operations that treat dense and sparse rows alike."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fedsom.base.errors import FedsomError

Array: TypeAlias = NDArray[Any]  # only where any type will do
Floats: TypeAlias = NDArray[np.floating[Any]]  # values, weights and distances
Indices: TypeAlias = NDArray[np.integer[Any]]  # positions, codes and whole counts
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Array | sparse.csr_array

_BLOCK_CELLS = 2**22  # 16 MB as float32: few calls from Python, and copies that are never large


def dense(rows: Matrix) -> Array:
    """The rows as an array; not a copy if they are one."""
    return np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray())


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Rows on top of each other; sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def blocks(rows: Matrix, cells: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Slices of rows that each hold about `cells` stored values."""
    n_rows = rows.shape[0]
    step = max(1, cells * n_rows // max(rows.size, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def squared_norms(rows: Matrix) -> Array:
    """Each row's squared length, as float64."""
    if isinstance(rows, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    squares = sparse.csr_array((np.square(rows.data, dtype=np.float64), rows.indices, rows.indptr), shape=rows.shape)
    return np.asarray(squares.sum(axis=1))


def unit_rows(rows: Matrix) -> Matrix:
    """Rows scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(squared_norms(rows))
    float_type = np.result_type(rows.dtype, np.float32)
    factors = (1 / np.where(lengths > 0, lengths, 1)).astype(float_type)
    with np.errstate(invalid="ignore"):  # infinity becomes NaN, for `check_finite` to find
        if isinstance(rows, np.ndarray):
            return rows * factors[:, None]
        data = rows.data * np.repeat(factors, np.diff(rows.indptr))
    return sparse.csr_array((data, rows.indices, rows.indptr), shape=rows.shape)


def check_finite(rows: Matrix, first_row: int = 0) -> None:
    """Name the first cell that is NaN or infinite, counting rows from `first_row`."""
    for block in blocks(rows):
        part = rows[block]
        values = part if isinstance(part, np.ndarray) else part.data
        if np.isfinite(values).all():
            continue
        cells = sparse.coo_array(part.astype(np.float64))
        first_bad = np.flatnonzero(~np.isfinite(cells.data))[0]
        row = first_row + block.start + int(cells.row[first_bad])
        problem = "NaN" if np.isnan(cells.data[first_bad]) else "infinity"
        raise FedsomError(f"Row {row}, column {cells.col[first_bad]} is {problem}. Fill it, or use Atlas, which does.")


def sample_positions(n_rows: int, size: int, rng: np.random.Generator) -> Array:
    """At most `size` of the positions below `n_rows`, at random and in rising order."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, size, replace=False, shuffle=False))


def generator(random_state: int | np.random.RandomState | np.random.Generator | None) -> np.random.Generator:
    """A generator from anything that scikit-learn takes as `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    return np.random.default_rng(random_state)
