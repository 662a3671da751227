"""The paper's online rule, which moves the nodes after every row."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, check_finite, dense
from fedsom.base.progress import progress
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import pull
from fedsom.som.nodemap import measured_as
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.settings import MapSettings

_STAGES = 200  # how often sigma and alpha are lowered
_STAGE_CELLS = 2**21


def train_online(weights: Array, settings: MapSettings, rows: Rows, rng: np.random.Generator) -> Array:
    """Algorithm 2: each epoch draws a batch and goes over it `repeats` times, one row at a time."""
    from fedsom.neighbors.search import check_distances
    from fedsom.som.kernels import online_steps

    cosine, n_epochs = settings.metric == "cosine", settings.epoch_count
    offsets, squared = _offset_table(settings.lattice)
    centre = np.zeros(weights.shape[1]) if cosine else np.median(weights, axis=0)
    scale = 1.0 if cosine else 2.0 ** -np.frexp(np.abs(weights - centre).max())[1]  # float32 has a short range
    columns = np.ascontiguousarray(((weights - centre) * scale).T, np.float32)
    with progress("Training the map", n_epochs) as advance:
        for epoch in range(n_epochs):
            batch, order = _shuffled_batch(rows, settings, rng)
            n_stages = min(len(order), max(-(-_STAGES // n_epochs), len(order) * len(columns) // _STAGE_CELLS))
            for stage, at in enumerate(np.array_split(order, n_stages)):
                sigma, alpha = settings.rates((epoch * n_stages + stage) / max(n_epochs * n_stages - 1, 1))
                part = dense(batch[at])
                check_finite(part)
                part = np.ascontiguousarray((measured_as(part, settings.metric) - centre) * scale, np.float32)
                pulls = (alpha * pull(settings.kernel, squared, sigma)).astype(np.float32)
                online_steps(part, columns, offsets, pulls, cosine)
            check_distances(batch, columns.reshape(-1, 1))
            advance(1)
    return dense(measured_as(np.ascontiguousarray(columns.T, np.float64) / scale + centre, settings.metric))


def _shuffled_batch(rows: Rows, settings: MapSettings, rng: np.random.Generator) -> tuple[Matrix, Array]:
    """Rows, and the order to visit them in. A heavier row is visited more often."""
    batch, sample_weight = rows.sample(settings.batch_size or 2**62, rng)
    n_rows = batch.shape[0]
    order = np.arange(n_rows) if sample_weight is None else LocalRows(batch, sample_weight).draw(n_rows, rng)
    return batch, np.tile(rng.permutation(order), settings.repeats)


def _offset_table(lattice: Lattice) -> tuple[Array, Array]:
    """Each node's place in a table of all the offsets between two nodes, and each offset's squared length."""
    places = np.ravel_multi_index(tuple(lattice.ticks.T), [2 * side - 1 for side in lattice.grid])
    steps = np.ix_(*(np.arange(1 - side, side) for side in lattice.grid))
    return np.asarray(places), np.ravel(sum(lattice.squared_length(along, axis) for axis, along in enumerate(steps)))
