"""The paper's online rule, which moves the nodes after every row."""

import math

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, check_finite, dense
from fedsom.base.progress import progress
from fedsom.neighbors.arrays import Frame, check_distances
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import pull
from fedsom.som.nodemap import measured_as
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.settings import MapSettings

_STAGES = 200  # how often sigma and alpha are lowered, so that they seem to fall smoothly
_STAGE_CELLS = 2**21  # a stage's rows are copied, so this bounds them
_ALL_ROWS = 2**62


def train_online(weights: Floats, settings: MapSettings, rows: Rows, rng: np.random.Generator) -> Floats:
    """The weights after Algorithm 2: each epoch draws a batch and goes over it `repeats` times, one row at a time."""
    frame = _frame(weights, settings.metric)
    columns = np.ascontiguousarray(((weights - frame.centre) * frame.scale).T, np.float32)
    with progress("Training the map", settings.epoch_count) as advance:
        for epoch in range(settings.epoch_count):
            batch, order = _shuffled_batch(rows, settings, rng)
            _run_epoch(columns, batch, order, frame, settings, epoch)
            check_distances(batch, columns.reshape(-1, 1))
            advance(1)
    weights = np.ascontiguousarray(columns.T, np.float64) / frame.scale + frame.centre
    return dense(measured_as(weights, settings.metric))


def _frame(weights: Floats, metric: str) -> Frame:
    """A centre and a scale that keep float32 within its digits and its range. Unit vectors need neither."""
    if metric == "cosine":
        return Frame(np.zeros(weights.shape[1]), 1.0)
    centre = np.median(weights, axis=0)
    _, exponent = np.frexp(np.abs(weights - centre).max())
    return Frame(centre, float(2.0**-exponent))


def _run_epoch(columns: Floats, batch: Matrix, order: Indices, frame: Frame, settings: MapSettings, epoch: int) -> None:
    """Move the weights, which `columns` holds as (d, nodes), in stages of constant sigma and alpha."""
    from fedsom.som.kernels import online_steps

    offsets, squared_lengths = _offset_table(settings.lattice)
    n_epochs = settings.epoch_count
    n_stages = max(math.ceil(_STAGES / n_epochs), len(order) * len(columns) // _STAGE_CELLS)
    n_stages = min(n_stages, len(order))
    for stage, visited in enumerate(np.array_split(order, n_stages)):
        sigma, alpha = settings.rates((epoch * n_stages + stage) / max(n_epochs * n_stages - 1, 1))
        part = dense(batch[visited])
        check_finite(part)
        part = np.ascontiguousarray((measured_as(part, settings.metric) - frame.centre) * frame.scale, np.float32)
        pulls = (alpha * pull(settings.kernel, squared_lengths, sigma)).astype(np.float32)
        online_steps(part, columns, offsets, pulls, settings.metric == "cosine")


def _shuffled_batch(rows: Rows, settings: MapSettings, rng: np.random.Generator) -> tuple[Matrix, Indices]:
    """Rows, and the order to visit them in. A heavier row is visited more often."""
    batch, sample_weight = rows.sample(settings.batch_size or _ALL_ROWS, rng)
    n_rows = batch.shape[0]
    order = np.arange(n_rows) if sample_weight is None else LocalRows(batch, sample_weight).draw(n_rows, rng)
    return batch, np.tile(rng.permutation(order), settings.repeats)


def _offset_table(lattice: Lattice) -> tuple[Indices, Floats]:
    """Each node's place in a table of all the offsets between two nodes, and each offset's squared length."""
    places = np.ravel_multi_index(tuple(lattice.ticks.T), [2 * side - 1 for side in lattice.grid])
    steps = np.ix_(*(np.arange(1 - side, side) for side in lattice.grid))
    squared_lengths = sum(lattice.squared_length(along, axis) for axis, along in enumerate(steps))
    return np.asarray(places), np.ravel(squared_lengths)
