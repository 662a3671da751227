"""The batch rule. It sees the rows only through their per-node statistics."""

from collections.abc import Callable

import numpy as np

from fedsom.base.matrices import Array, dense, squared_norms
from fedsom.base.progress import progress
from fedsom.som.neighborhood import smooth
from fedsom.som.nodemap import measured_as
from fedsom.som.settings import Epoch, MapSettings
from fedsom.som.stats import NodeStats

# Node weights and a sample size (None for all rows) to the statistics of the rows under those weights.
Gather = Callable[[Array, int | None], NodeStats]

_WIDER, _ERROR_ALLOWED = 1.5, 0.016


def train_batch(weights: Array, settings: MapSettings, gather: Gather) -> Array:
    """Each epoch, w_i = sum_b h(b, i) sums_b / sum_b h(b, i) counts_b, for the kernel h."""
    epochs, weights = settings.schedule(weights.shape[1]), weights.astype(np.float64)
    next_strides = [*(epoch.stride for epoch in epochs[1:]), 1.0]
    with progress("Training the map", len(epochs)) as advance:
        for epoch, next_stride in zip(epochs, next_strides, strict=False):
            searched = weights if epoch.stride == 1 else weights[settings.lattice.thinned(epoch.stride)]
            stats = gather(searched, epoch.n_rows)
            weights = _updated(weights, stats, settings, epoch.sigma, (epoch.stride, next_stride))
            advance(1)
    if epochs and settings.sigma is None and settings.kernel == "gaussian":
        return _adaptive_smoothing(weights, stats, searched, settings, epochs[-1])
    return weights


def _updated(
    weights: Array, stats: NodeStats, settings: MapSettings, sigma: float, strides: tuple[float, float]
) -> Array:
    """New weights for the nodes that the next epoch searches. A node that no row reaches stays where it is."""
    lattice = settings.lattice
    totals = smooth(lattice, settings.kernel, sigma, np.concatenate([stats.counts[:, None], stats.sums], 1), strides)
    reached = totals[:, 0] > 0
    if not reached.all():
        totals = totals[reached]
    means = dense(measured_as(totals[:, 1:] / totals[:, :1], settings.metric))
    if len(means) == len(weights):
        return means
    weights = weights.copy()
    weights[lattice.thinned(strides[1])[reached]] = means
    return weights


def _adaptive_smoothing(sharp: Array, stats: NodeStats, searched: Array, settings: MapSettings, epoch: Epoch) -> Array:
    """Move each region toward the weights of a wider kernel, as far as its squared error barely rises.

    Where rows are mostly noise, a narrow kernel only wrinkles the map; where they have fine structure, it is needed.
    The error is convex along the way, so a share of the move costs at most that share of the rise.
    """
    lattice, sigma, strides = settings.lattice, _WIDER * epoch.sigma, (epoch.stride, 1.0)
    wide = _updated(sharp, stats, settings, sigma, strides)
    centroids, scatter, nodes = stats.means(searched), stats.scatter(searched), lattice.thinned(epoch.stride)
    before, after = (scatter + stats.counts * squared_norms(ends[nodes] - centroids) for ends in (sharp, wide))
    error, rise = smooth(lattice, "gaussian", sigma, np.column_stack([before, after - before]), strides).T
    allowed = _ERROR_ALLOWED * error
    share = np.divide(allowed, rise, out=np.ones(len(sharp)), where=rise > allowed)
    return dense(measured_as(sharp + share[:, None] * (wide - sharp), settings.metric))
