"""Finding the rows, or the keys, that repeat."""

from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.base.threads import in_threads
from fedsom.neighbors.arrays import CACHED_CELLS


def _mix(bits: Array) -> Array:
    """Scramble 64-bit words in place, so that their sums collide only by chance."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(32)
    return bits


def _mixed_values(values: Array) -> Array:
    """A word for each value, whatever its type. Zero of either sign gives 0, so a sparse row can leave it out."""
    return _mix(np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64))


def fingerprints(rows: Matrix) -> Array:
    """A 64-bit hash of each row's values: the same for dense and sparse. Files store it, so it must never change."""
    salts = _mix(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    zero = np.zeros(1, np.uint64)

    def of_block(at: slice) -> Array:
        part = rows[at]
        if isinstance(part, np.ndarray):
            return np.asarray(_mixed_values(part) @ salts)
        terms = _mixed_values(part.data) * salts[part.indices]
        running_sums: Array = np.concatenate([zero, np.cumsum(terms)])
        return np.asarray(np.diff(running_sums[part.indptr]))

    return np.concatenate([zero[:0], *in_threads(of_block, blocks(rows, CACHED_CELLS))])


def first_occurrences(keys: Array) -> tuple[Array, Array]:
    """The positions at which each key first occurs, rising, and for every position the number of its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return first[order], rank[inverse]


def distinct_rows(rows: Matrix) -> tuple[Array, Array]:
    """`first` and `inverse` such that `rows[first]` has no repeats and `rows[first][inverse]` equals `rows`."""
    return first_occurrences(fingerprints(rows))


def unique_rows(rows: Matrix) -> tuple[Matrix, Array]:
    """The distinct rows, and each row's position among them."""
    first, row_of = distinct_rows(rows)
    distinct = rows if len(first) == len(row_of) else rows[first]
    return distinct, row_of.astype(np.int32)


def numbered_sites(sites: Any, n_rows: int) -> Array:
    """From a key for each row to a number, in the order in which the keys first appear."""
    keys = np.asarray(sites)
    if keys.shape != (n_rows,):
        raise FedsomError(f"sites must hold one key for each of the {n_rows:,} rows; got shape {keys.shape}.")
    _, numbers = first_occurrences(keys.astype(str) if keys.dtype == object else keys)
    return numbers


def members_of(keys: Array) -> list[Array]:
    """The positions of each key that occurs, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    later_starts = np.flatnonzero(np.diff(keys[order])) + 1
    return np.split(order, later_starts)
