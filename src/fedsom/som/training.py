"""The two training rules."""

from collections.abc import Callable

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, check_finite, dense, generator
from fedsom.base.progress import progress
from fedsom.base.threads import single_blas_thread
from fedsom.som.neighborhood import pull, smooth
from fedsom.som.nodemap import NodeMap, gather, measured_as
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.settings import MapSettings
from fedsom.som.start import start_weights
from fedsom.som.stats import NodeStats

# Node weights and a sample size (None for all rows) to the statistics of the rows under those weights.
Gather = Callable[[Array, int | None], NodeStats]

_ONLINE_STAGES = 200  # how often the online rule lowers sigma and alpha


def train_map(
    rows: Rows | Matrix, settings: MapSettings, init: str | Array = "pca", seed: int | np.random.Generator | None = None
) -> NodeMap:
    """Train a map on rows that can be sampled."""
    source = rows if hasattr(rows, "gather") else LocalRows(rows)
    rng = generator(seed)

    def gather_sampled(weights: Array, size: int | None) -> NodeStats:
        if size is None:
            return source.gather(weights, settings.metric, rough=not settings.full_passes)
        sample, sample_weight = source.sample(size, rng)
        return gather(sample, weights, settings.metric, sample_weight, rough=True)

    try:
        with single_blas_thread():
            weights = start_weights(source, settings, init, rng)
            if settings.rule == "batch":
                weights = train_batch(weights, settings, gather_sampled)
            else:
                weights = train_online(weights, settings, source, rng)
    except FedsomError:
        if isinstance(source, LocalRows):  # name a bad cell by its place in the input, not in some sample
            check_finite(source.matrix)
        raise
    return NodeMap(settings.lattice, weights, settings.metric)


def train_batch(weights: Array, settings: MapSettings, gather: Gather) -> Array:
    """Each epoch, w_i = sum_b h(b, i) sums_b / sum_b h(b, i) counts_b, for the kernel h."""
    epochs, weights = settings.schedule(), weights.copy()
    next_strides = [*(epoch.stride for epoch in epochs[1:]), 1.0]
    with progress("Training the map", len(epochs)) as advance:
        for epoch, next_stride in zip(epochs, next_strides, strict=False):
            searched = weights if epoch.stride == 1 else weights[settings.lattice.thinned(epoch.stride)]
            stats, targets = gather(searched, epoch.n_rows), settings.lattice.thinned(next_stride)
            totals = np.column_stack([stats.counts, stats.sums])
            totals = smooth(settings.lattice, settings.kernel, epoch.sigma, totals, (epoch.stride, next_stride))
            reached = totals[:, 0] > 0  # a node that no row reaches stays where it is
            if not reached.all():
                totals, targets = totals[reached], targets[reached]
            weights[targets] = measured_as(totals[:, 1:] / totals[:, :1], settings.metric)
            advance(1)
    return weights


def train_online(weights: Array, settings: MapSettings, rows: Rows, rng: np.random.Generator) -> Array:
    """The paper's Algorithm 2: each epoch draws a batch and goes over it `repeats` times, one row at a time."""
    from fedsom.som.kernels import online_steps

    lattice, cosine, n_epochs = settings.lattice, settings.metric == "cosine", len(settings.schedule())
    span = [2 * side - 1 for side in lattice.grid]
    offsets = np.ravel_multi_index(tuple(lattice.ticks.T), span)
    steps = np.ix_(*(np.arange(1 - side, side) for side in lattice.grid))
    squared = np.ravel(sum(lattice.squared_length(along, axis) for axis, along in enumerate(steps)))
    centre = np.zeros(weights.shape[1]) if cosine else np.median(weights, axis=0)
    columns = np.ascontiguousarray((weights - centre).T, np.float32)
    with progress("Training the map", n_epochs) as advance:
        for epoch in range(n_epochs):
            batch, sample_weight = rows.sample(settings.batch_size or 2**62, rng)
            order = np.arange(batch.shape[0])
            if sample_weight is not None:
                order = LocalRows(batch, sample_weight).draw(len(order), rng)
            order = np.tile(rng.permutation(order), settings.repeats)
            n_stages = min(len(order), max(-(-_ONLINE_STAGES // n_epochs), len(order) * len(columns) // 2**21))
            for stage, at in enumerate(np.array_split(order, n_stages)):
                sigma, alpha = settings.rates((epoch * n_stages + stage) / max(n_epochs * n_stages - 1, 1))
                part = dense(batch[at])
                check_finite(part)
                part = np.ascontiguousarray(measured_as(part, settings.metric) - centre, np.float32)
                pulls = (alpha * pull(settings.kernel, squared, sigma)).astype(np.float32)
                online_steps(part, columns, offsets, pulls, cosine)
            advance(1)
    return dense(measured_as(np.ascontiguousarray(columns.T + centre), settings.metric))
