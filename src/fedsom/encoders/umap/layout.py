"""Lays a fuzzy graph out by stochastic gradient descent on UMAP's loss.

Within an epoch each point moves against the positions that the others had when it began. So tiles of points move
side by side in vector registers, and no thread reads what another writes: any number of threads gives one result.
"""

from functools import partial

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices
from fedsom.base.progress import progress
from fedsom.base.threads import in_threads, thread_count
from fedsom.encoders.umap.kernels import TILE, epoch_steps
from fedsom.encoders.umap.settings import UMAPSettings

_SLOTS = 32  # in each point's list of partners
_SLOT_STRIDE = 13  # shares no factor with the slots, so an epoch meets different partners and all come in turn
_POOL = 2048  # the random points that push in one epoch; they stay in the processor's cache
_PULLS = 4  # by a neighbour, in each epoch
_PUSHES = 3  # by random points, after each pull
_PUSHES_PUBLISHED = 2.5  # five for each edge, which pulls both of its ends
_EARLY_SHARE = 0.25  # of the epochs
_EARLY_REPULSION = 0.1  # so weak that a group which starts in pieces can gather
_RATE = 2.0  # at the start; twice the published one, for a third of the steps
_TILES_PER_THREAD = 16  # fewer are not worth waking a thread
_CURVE_STEPS = 20  # of Gauss-Newton, which has converged long before


def lay_out(graph: sparse.csr_array, start: Floats, settings: UMAPSettings, rng: np.random.Generator) -> Floats:
    """The float32 positions of the graph's points, from their `start`."""
    n_points = graph.shape[0]
    n_tiles = -(-n_points // TILE)
    tile_ranges = _tile_ranges(n_tiles)
    partners = _partners(graph, rng)
    curve = similarity_curve(settings.min_dist)
    before = np.array(start, np.float32, order="C")
    after = np.empty_like(before)
    with progress("Embedding", settings.epochs) as advance:
        for epoch in range(settings.epochs):
            pool = np.ascontiguousarray(before[rng.integers(n_points, size=_POOL + TILE)].T)
            offsets = rng.integers(_POOL, size=(n_tiles, _PULLS, _PUSHES))
            slots = (epoch * _PULLS + np.arange(_PULLS)) * _SLOT_STRIDE % _SLOTS
            law = _force_law(curve, settings.repulsion, epoch / settings.epochs)
            in_threads(partial(epoch_steps, before, partners, slots, pool, offsets, law, after), tile_ranges)
            before, after = after, before
            advance(1)
    return before


def similarity_curve(min_dist: float) -> tuple[float, float]:
    """The a and b for which 1 / (1 + a d^(2b)) best fits a curve that is 1 up to `min_dist` and then falls as e^-d."""
    distances = np.linspace(0.01, 3, 299)  # as umap-learn has them
    wanted = np.exp(np.minimum(min_dist - distances, 0))
    terms = np.column_stack([np.ones(len(distances)), 2 * np.log(distances)])
    log_a_and_b = np.array([0.0, 1.0])
    for _ in range(_CURVE_STEPS):  # importing scipy.optimize would take longer than a small fit
        curve = 1 / (1 + np.exp(terms @ log_a_and_b))
        slopes = terms * (curve * (1 - curve))[:, None]
        step, *_ = np.linalg.lstsq(slopes, curve - wanted)
        log_a_and_b += step
    log_a, b = log_a_and_b
    return float(np.exp(log_a)), float(b)


def _force_law(curve: tuple[float, float], repulsion: float, done: float) -> Floats:
    """The kernel's a, b, learning rate and weight of a push, when the share `done` of the epochs has passed."""
    if done < _EARLY_SHARE:
        repulsion = min(repulsion, _EARLY_REPULSION)
    return np.array([*curve, _RATE * (1 - done), repulsion * _PUSHES_PUBLISHED / _PUSHES], np.float32)


def _tile_ranges(n_tiles: int) -> list[tuple[int, int]]:
    """A (start, stop) for each thread."""
    n_parts = min(thread_count(), 1 + n_tiles // _TILES_PER_THREAD)
    return [(n_tiles * part // n_parts, n_tiles * (part + 1) // n_parts) for part in range(n_parts)]


def _partners(graph: sparse.csr_array, rng: np.random.Generator) -> Indices:
    """(slots, n): for each point a list of neighbours, in which each appears in proportion to its weight."""
    n_points = graph.shape[0]
    degrees = np.diff(graph.indptr)
    totals = np.add.reduceat(graph.data, graph.indptr[:-1], dtype=np.float64)
    slots_so_far = np.cumsum(graph.data * np.repeat(_SLOTS / totals, degrees))
    # Rounded at random, but not so near a whole number that an error in the sum could cost a point a slot.
    rounding = np.repeat(rng.uniform(0.01, 0.99, n_points), degrees)
    ends = np.floor(slots_so_far + rounding).astype(np.int64)
    table = np.repeat(graph.indices.astype(np.uint32), np.diff(ends, prepend=0)).reshape(n_points, _SLOTS)
    return np.ascontiguousarray(table.T)
