"""From neighbours to UMAP's fuzzy graph (McInnes, Healy and Melville, 2018)."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.base.threads import in_threads

_BLOCK_ROWS = 4096  # a block's distances stay in the processor's cache
_NEWTON_STEPS = 6  # enough for float32
_MAX_RATE = 1e3  # reached where so many neighbours tie for nearest that no sigma meets the target
_MAX_EXPONENT = 30  # smaller weights would make subnormal products, which are slow
_FOREIGN_FACTOR = 2  # times the squared distance from a row to its own last neighbour


def fuzzy_graph(neighbors: Indices, distances: Floats) -> sparse.csr_array:
    """The symmetric weights w + w' - w w' of the directed memberships w, given k neighbours a row."""
    n_rows, k = neighbors.shape
    parts = in_threads(lambda at: memberships(distances[at : at + _BLOCK_ROWS]), range(0, n_rows, _BLOCK_ROWS))
    index_type = np.int32 if 2 * neighbors.size < 2**31 else np.int64
    row_starts = np.arange(n_rows + 1, dtype=index_type) * k
    forward = sparse.csr_array((np.concatenate(parts).ravel(), neighbors.ravel(), row_starts), shape=(n_rows, n_rows))
    backward = forward.T.tocsr()
    forward = backward.T.tocsr()  # now sorted within rows, which makes the sums below fast
    return forward + backward - forward * backward


def memberships(distances: Floats) -> Floats:
    """exp(-(d - nearest d) / sigma), with each row's sigma such that its k weights sum to log2(k + 1)."""
    excess = (distances - distances.min(axis=1, keepdims=True)).T
    mean_excess = excess.mean(axis=0)
    excess = np.ascontiguousarray(excess / np.where(mean_excess > 0, mean_excess, 1), np.float32)
    target = np.float32(np.log2(len(excess) + 1))
    rate = np.zeros(len(mean_excess), np.float32)  # 1 / sigma
    for _ in range(_NEWTON_STEPS):  # the log of the sum is convex in the rate, so steps from 0 never overshoot
        weights = np.exp(-excess * rate)
        total = weights.sum(axis=0)
        slope = np.maximum((excess * weights).sum(axis=0), 1e-9)  # 0 if all neighbours tie
        rate = np.minimum(rate + np.log(total / target) * total / slope, _MAX_RATE)
    return np.asarray(np.exp(-np.minimum(excess * rate, _MAX_EXPONENT)).T)


def needless_links(neighbors: Indices, squared: Floats, copies: Floats) -> Mask:
    """Which of each row's neighbours it has only because copies count once, (n, k).

    A family of a few distinct rows must find most of its neighbours in other families, which then swallow it. Such a
    link is needless if copies would have filled its place, and the row lies well outside that neighbour's own
    neighbourhood. A much-copied row within a family keeps its links.
    """
    their_copies = copies[neighbors]
    nearer_rows = (copies - 1)[:, None] + np.cumsum(their_copies, axis=1) - their_copies
    is_crowded_out = nearer_rows >= neighbors.shape[1]
    is_foreign = squared > _FOREIGN_FACTOR * squared[:, -1][neighbors]
    return np.asarray(is_crowded_out & is_foreign)


def without_links(graph: sparse.csr_array, neighbors: Indices, is_needless: Mask) -> sparse.csr_array:
    """The graph less these links in both directions. A row that is left with none is linked to itself."""
    rows, _ = np.nonzero(is_needless)
    cut = sparse.csr_array((np.ones(len(rows), np.float32), (rows, neighbors[is_needless])), shape=graph.shape)
    kept = graph - graph * cut.maximum(cut.T)
    is_alone = np.diff(kept.indptr) == 0
    return sparse.csr_array(kept + sparse.diags_array(is_alone.astype(np.float32)))
