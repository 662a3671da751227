"""The batch rule. It sees the rows only through their per-node statistics."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fedsom.base.matrices import Floats, dense, squared_norms
from fedsom.base.progress import progress
from fedsom.som.neighborhood import Strides, smooth
from fedsom.som.nodemap import measured_as
from fedsom.som.settings import Epoch, MapSettings
from fedsom.som.stats import NodeStats

# Node weights and a sample size (None for all rows) to the statistics of the rows under those weights.
Gather: TypeAlias = Callable[[Floats, int | None], NodeStats]

_WIDENING = 1.5  # of the last sigma, for the smoother map that regions may move toward
_ERROR_ALLOWED = 0.016  # the rise in a region's squared error; it costs under 1% of quantization error


def train_batch(weights: Floats, settings: MapSettings, gather: Gather) -> Floats:
    """The trained weights. Each epoch, w_i = sum_b h(b, i) sums_b / sum_b h(b, i) counts_b, for the kernel h."""
    epochs = settings.schedule(weights.shape[1])
    weights = weights.astype(np.float64)
    next_strides = [*(epoch.stride for epoch in epochs[1:]), 1.0]
    with progress("Training the map", len(epochs)) as advance:
        for epoch, next_stride in zip(epochs, next_strides, strict=False):
            searched = weights if epoch.stride == 1 else weights[settings.lattice.thinned(epoch.stride)]
            stats = gather(searched, epoch.n_rows)
            weights = _update(weights, stats, settings, epoch.sigma, (epoch.stride, next_stride))
            advance(1)
    if epochs and settings.sigma is None and settings.kernel == "gaussian":
        return _adaptive_smoothing(weights, stats, searched, settings, epochs[-1])
    return weights


def _update(weights: Floats, stats: NodeStats, settings: MapSettings, sigma: float, strides: Strides) -> Floats:
    """The weights, with new ones for the nodes that the next epoch searches. A node that no row reaches stays."""
    counts_and_sums = np.concatenate([stats.counts[:, None], stats.sums], axis=1)
    totals = smooth(settings.lattice, settings.kernel, sigma, counts_and_sums, strides)
    is_reached = totals[:, 0] > 0
    if not is_reached.all():
        totals = totals[is_reached]
    means = dense(measured_as(totals[:, 1:] / totals[:, :1], settings.metric))
    if len(means) == len(weights):
        return means
    _, next_stride = strides
    weights = weights.copy()
    weights[settings.lattice.thinned(next_stride)[is_reached]] = means
    return weights


def _adaptive_smoothing(
    sharp: Floats, stats: NodeStats, searched: Floats, settings: MapSettings, epoch: Epoch
) -> Floats:
    """Move each region toward the weights of a wider kernel, as far as its squared error barely rises.

    Where rows are mostly noise, a narrow kernel only wrinkles the map; where they have fine structure, it is needed.
    The error is convex along the way, so a share of the move costs at most that share of the rise.
    """
    sigma = _WIDENING * epoch.sigma
    strides = (epoch.stride, 1.0)
    wide = _update(sharp, stats, settings, sigma, strides)

    nodes = settings.lattice.thinned(epoch.stride)
    centroids = stats.means(searched)
    scatter = stats.scatter(searched)
    sharp_errors = scatter + stats.counts * squared_norms(sharp[nodes] - centroids)
    wide_errors = scatter + stats.counts * squared_norms(wide[nodes] - centroids)
    by_node = np.column_stack([sharp_errors, wide_errors - sharp_errors])
    region_errors, region_rises = smooth(settings.lattice, "gaussian", sigma, by_node, strides).T

    allowed = _ERROR_ALLOWED * region_errors
    shares = np.divide(allowed, region_rises, out=np.ones(len(sharp)), where=region_rises > allowed)
    return dense(measured_as(sharp + shares[:, None] * (wide - sharp), settings.metric))
