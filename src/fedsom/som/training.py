"""From rows to a map: a start, then one of the two rules."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Matrix, generator
from fedsom.base.threads import single_blas_thread
from fedsom.som.batch import train_batch
from fedsom.som.distributed import DaskRows
from fedsom.som.nodemap import NodeMap, gather
from fedsom.som.online import train_online
from fedsom.som.rows import LocalRows, Rows, Sample
from fedsom.som.settings import MapSettings
from fedsom.som.start import start_size, start_weights
from fedsom.som.stats import NodeStats


def train_map(
    rows: Rows | Matrix,
    settings: MapSettings,
    init: str | Floats = "pca",
    seed: int | np.random.Generator | None = None,
) -> NodeMap:
    """The map of a matrix, or of any rows that can be sampled and gathered."""
    source = cast(Rows, rows if hasattr(rows, "gather") else LocalRows(rows))
    rng = generator(seed)
    planned = _planned_samples(source, settings, generator(int(rng.integers(2**63))))

    def gather_sampled(weights: Floats, size: int | None) -> NodeStats:
        if size is None:
            return source.gather(weights, settings.metric, approximate=not settings.full_passes)
        sample, sample_weight = next(planned)
        return gather(sample, weights, settings.metric, sample_weight, approximate=True)

    try:
        with single_blas_thread():
            weights = start_weights(LocalRows(*next(planned)), settings, init, rng)
            if settings.rule == "batch":
                weights = train_batch(weights, settings, gather_sampled)
            else:
                weights = train_online(weights, settings, source, rng)
    except FedsomError:
        if isinstance(source, LocalRows | DaskRows):  # name a bad cell by its place in the input, not in a sample
            source.check_finite()
        raise
    return NodeMap(settings.lattice, weights, settings.metric)


def _planned_samples(source: Rows, settings: MapSettings, rng: np.random.Generator) -> Iterator[Sample]:
    """The sample for the start, then one for each sampled epoch. A cluster fetches them together."""

    def epoch_sizes(width: int) -> list[int]:
        if settings.rule != "batch":
            return []
        return [epoch.n_rows for epoch in settings.schedule(width) if epoch.n_rows]

    if isinstance(source, DaskRows):
        yield from source.samples([start_size(settings), *epoch_sizes(source.shape[1])], rng)
    else:
        start_rows, start_weight = source.sample(start_size(settings), rng)
        yield start_rows, start_weight
        yield from (source.sample(size, rng) for size in epoch_sizes(start_rows.shape[1]))
