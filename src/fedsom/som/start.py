"""The weights that training starts from."""

import numpy as np

from fedsom.base.errors import FedsomError, check_choice
from fedsom.base.matrices import Floats, check_finite, dense
from fedsom.base.pca import principal_axes
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import measured_as
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.settings import MapSettings

_PCA_ROWS = 1000  # enough for the first few axes, which training soon bends anyway


def start_size(settings: MapSettings) -> int:
    """How many rows the start looks at."""
    return max(_PCA_ROWS, settings.lattice.size)


def start_weights(rows: Rows, settings: MapSettings, init: str | Floats, rng: np.random.Generator) -> Floats:
    """The (nodes, d) weights. `init` is "pca", "sample", or the weights themselves as (nodes, d) or (*shape, d)."""
    lattice = settings.lattice
    sample, sample_weight = rows.sample(start_size(settings), rng)
    check_finite(sample)
    sample = measured_as(sample, settings.metric)
    if not isinstance(init, str):
        weights = _checked_weights(init, lattice, sample.shape[1])
    elif init == "sample":
        drawn = LocalRows(sample, sample_weight).draw(lattice.size, rng)
        weights = dense(sample[rng.permutation(drawn)])
    else:
        check_choice("init", init, ("pca", "sample"))
        mean, axes, deviations = principal_axes(sample, len(lattice.shape), sample_weight, iterations=2)
        weights = _flat_weights(lattice, mean, axes, deviations)
    return dense(measured_as(weights.astype(np.float64), settings.metric))


def _checked_weights(init: Floats, lattice: Lattice, width: int) -> Floats:
    weights = np.array(init, dtype=np.float64)
    if weights.shape not in ((lattice.size, width), (*lattice.shape, width)) or not np.isfinite(weights).all():
        raise FedsomError(f"init must be finite weights of shape {(lattice.size, width)}; got shape {weights.shape}.")
    return weights.reshape(lattice.size, width)


def _flat_weights(lattice: Lattice, mean: Floats, axes: Floats, deviations: Floats) -> Floats:
    """The lattice laid flat over the data, its longest side along the first principal axis."""
    longest_first = np.argsort(np.negative(lattice.shape), kind="stable")
    positions = lattice.positions[:, longest_first[: len(axes)]]
    spreads = np.maximum(positions.std(axis=0), 1e-9)  # a side of one node has none
    standard = (positions - positions.mean(axis=0)) / spreads
    return np.asarray(mean + (standard * deviations) @ axes)
