"""Finding the rows that repeat."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.base.threads import in_threads


def _mix(bits: Array) -> Array:
    """Scramble 64-bit words in place, so that their sums collide only by chance."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(32)
    return bits


def fingerprints(rows: Matrix) -> Array:
    """A 64-bit hash of each row's values: the same for dense and sparse, and for any type that holds them."""
    salts = _mix(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)

    def of_block(at: slice) -> Array:
        part = rows[at]
        if isinstance(part, np.ndarray):
            return np.asarray(_mix(np.add(part, 0.0, dtype=np.float64, order="C").view(np.uint64)) @ salts)
        cells = _mix(np.add(part.data, 0.0, dtype=np.float64).view(np.uint64)) * salts[part.indices]
        running: Array = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[part.indptr]
        return np.diff(running)

    return np.concatenate([np.zeros(0, np.uint64), *in_threads(of_block, blocks(rows, 2**16))])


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
