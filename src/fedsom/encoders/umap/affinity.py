"""From neighbours to UMAP's fuzzy graph (McInnes, Healy and Melville, 2018)."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array
from fedsom.base.threads import in_threads

_BLOCK_ROWS = 4096
_NEWTON_STEPS = 6


def fuzzy_graph(index: Array, distances: Array) -> sparse.csr_array:
    """The symmetric weights w + w' - w w' of the directed memberships w, given k neighbours a row."""
    n_rows, k = index.shape
    parts = in_threads(lambda at: memberships(distances[at : at + _BLOCK_ROWS]), range(0, n_rows, _BLOCK_ROWS))
    starts = np.arange(n_rows + 1, dtype=np.int32 if 2 * index.size < 2**31 else np.int64) * k
    forward = sparse.csr_array((np.concatenate(parts).ravel(), index.ravel(), starts), shape=(n_rows, n_rows))
    backward = forward.T.tocsr()
    forward = backward.T.tocsr()  # now sorted within rows, which makes the sums below fast
    return forward + backward - forward * backward


def memberships(distances: Array) -> Array:
    """exp(-(d - nearest d) / sigma), with each row's sigma such that its k weights sum to log2(k + 1)."""
    excess = (distances - distances.min(axis=1, keepdims=True)).T
    mean = excess.mean(axis=0)
    excess = np.ascontiguousarray(excess / np.where(mean > 0, mean, 1), np.float32)
    target = np.float32(np.log2(len(excess) + 1))
    rate = np.zeros(len(mean), np.float32)  # 1 / sigma
    for _ in range(_NEWTON_STEPS):  # the log of the sum is convex in the rate, so steps from 0 never overshoot
        weights = np.exp(-excess * rate)
        total, slope = weights.sum(axis=0), (excess * weights).sum(axis=0)
        rate = np.minimum(rate + np.log(total / target) * total / np.maximum(slope, 1e-9), 1e3)
    return np.asarray(np.exp(-np.minimum(excess * rate, 30)).T)
