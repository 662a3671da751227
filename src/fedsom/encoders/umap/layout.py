"""Lays a fuzzy graph out by stochastic gradient descent on UMAP's loss.

Within an epoch each point moves against the positions that the others had when it began. So tiles of points move
side by side in vector registers, and no thread reads what another writes: any number of threads gives one result.
"""

from functools import partial

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array
from fedsom.base.progress import progress
from fedsom.base.threads import in_threads, thread_count
from fedsom.encoders.umap.kernels import TILE, epoch_steps
from fedsom.encoders.umap.settings import UMAPSettings

_SLOTS = 32  # in each point's list of partners; read with a stride of 13, so that an epoch meets different ones
_POOL = 2048  # the random points that push in one epoch
_PULLS, _PUSHES = 4, 3  # pulls by a neighbour in each epoch, and pushes by random points after each pull
_PUSHES_PUBLISHED = 2.5  # five for each edge, which pulls both of its ends
_EARLY_SHARE, _EARLY_REPULSION = 0.25, 0.1
_RATE = 2.0  # at the start; twice the published one, for a third of the steps


def lay_out(graph: sparse.csr_array, start: Array, settings: UMAPSettings, rng: np.random.Generator) -> Array:
    """Float32 positions. Early epochs push little, so that a group which starts in pieces can gather."""
    n_points, n_epochs = graph.shape[0], settings.epochs
    a, b = similarity_curve(settings.min_dist)
    partners = _partners(graph, rng)
    before = np.array(start, np.float32, order="C")
    after = np.empty_like(before)
    n_tiles = -(-n_points // TILE)
    n_parts = min(thread_count(), 1 + n_tiles // 16)
    parts = [(n_tiles * part // n_parts, n_tiles * (part + 1) // n_parts) for part in range(n_parts)]
    with progress("Embedding", n_epochs) as advance:
        for epoch in range(n_epochs):
            pool = np.ascontiguousarray(before[rng.integers(n_points, size=_POOL + TILE)].T)
            offsets = rng.integers(_POOL, size=(n_tiles, _PULLS, _PUSHES))
            slots = (epoch * _PULLS + np.arange(_PULLS)) * 13 % _SLOTS
            rate = _RATE * (1 - epoch / n_epochs)
            repulsion = min(settings.repulsion, _EARLY_REPULSION if epoch < _EARLY_SHARE * n_epochs else np.inf)
            law = np.array([a, b, rate, repulsion * _PUSHES_PUBLISHED / _PUSHES], np.float32)
            in_threads(partial(epoch_steps, before, partners, slots, pool, offsets, law, after), parts)
            before, after = after, before
            advance(1)
    return before


def similarity_curve(min_dist: float) -> tuple[float, float]:
    """The a and b for which 1 / (1 + a d^(2b)) best fits a curve that is 1 up to `min_dist` and then falls as e^-d."""
    d = np.linspace(0.01, 3, 299)
    wanted, terms, fit = np.exp(np.minimum(min_dist - d, 0)), np.column_stack([d**0, 2 * np.log(d)]), np.array([0.0, 1])
    for _ in range(20):  # Gauss-Newton on (log a, b); importing scipy.optimize would take longer than a small fit
        curve = 1 / (1 + np.exp(terms @ fit))
        fit += np.linalg.lstsq(terms * (curve * (1 - curve))[:, None], curve - wanted)[0]
    return float(np.exp(fit[0])), float(fit[1])


def _partners(graph: sparse.csr_array, rng: np.random.Generator) -> Array:
    """(slots, n): for each point a list of neighbours, in which each appears in proportion to its weight."""
    n_points = graph.shape[0]
    degrees = np.diff(graph.indptr)
    totals = np.add.reduceat(graph.data, graph.indptr[:-1], dtype=np.float64)
    running = np.cumsum(graph.data * np.repeat(_SLOTS / totals, degrees))
    ends = np.floor(running + np.repeat(rng.uniform(0.01, 0.99, n_points), degrees)).astype(np.int64)
    table = np.repeat(graph.indices.astype(np.uint32), np.diff(ends, prepend=0)).reshape(n_points, _SLOTS)
    return np.ascontiguousarray(table.T)
