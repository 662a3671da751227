"""What goes to and from the sites, and the coordinator's steps. None of it needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.archive import expect, to_bytes
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix
from fedsom.encoders.neural.inputs import Inputs
from fedsom.encoders.neural.model import NeuralModel, parameter_shapes
from fedsom.encoders.neural.settings import NeuralSettings
from fedsom.encoders.neural.tandem import TandemMap


@dataclass(frozen=True)
class NeuralWeights:
    """A network and, in tandem, its map. They hold no rows, minima or maxima."""

    model: NeuralModel
    map: TandemMap | None

    def __post_init__(self) -> None:
        settings = self.model.settings
        expect(settings.tandem == (self.map and self.map.lattice), "the map that the settings describe")
        expect(self.map is None or self.map.weights.shape[1] == settings.n_components, "a map of the encodings")


def initial_weights(
    settings: NeuralSettings,
    n_columns: int,
    categorical: Sequence[Sequence[int]] = (),
    sample: Matrix | None = None,
    landmarks: Matrix | None = None,
) -> NeuralWeights:
    """Untrained weights. PCA is fitted on `sample` or, across sites, on `landmarks` if they are enough to span it.

    With neither, the network learns its own reduction.
    """
    inputs = Inputs.of(n_columns, categorical, settings.metric)
    if landmarks is not None and landmarks.shape[0] >= 2 * min(settings.n_reduced or 1, len(inputs.numeric)):
        sample = landmarks
    if sample is not None and settings.n_reduced:
        inputs = inputs.projected(sample, settings.n_reduced)
    rng = np.random.default_rng(settings.seed)
    shapes = parameter_shapes(settings, inputs)
    model = NeuralModel(settings, inputs, {name: _initial(name, shapes, rng).astype(np.float32) for name in shapes})
    if settings.tandem is None:
        return NeuralWeights(model, None)
    size = settings.tandem.size
    return NeuralWeights(
        model, TandemMap(settings.tandem, rng.standard_normal((size, settings.n_components)), np.zeros(size))
    )


def _initial(name: str, shapes: dict[str, tuple[int, ...]], rng: np.random.Generator) -> Array:
    """As torch starts its own layers."""
    layer, _, part = name.rpartition(".")
    if part == "table":
        return rng.standard_normal(shapes[name])
    if f"{layer}.weight" in shapes:
        return np.asarray(rng.uniform(-1, 1, shapes[name]) / shapes[f"{layer}.weight"][0] ** 0.5)
    return np.full(shapes[name], float(part in ("gain", "variance")))


def average(weights: Sequence[NeuralWeights], counts: Sequence[float]) -> NeuralWeights:
    """The sites' weights, each in proportion to its count of rows."""
    shares = np.asarray(counts, float)
    if shares.shape != (len(weights),) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise FedsomError(f"Expected a count of rows for each of {len(weights)} sites; got {str(counts)[:200]}.")
    models = [site.model for site in weights]
    if len({(model.settings, to_bytes(model.inputs)) for model in models}) > 1:
        raise FedsomError("These weights come from different settings or columns. Start all sites from the same ones.")
    parameters = {
        name: np.average([model.parameters[name] for model in models], axis=0, weights=shares).astype(np.float32)
        for name in models[0].parameters
    }
    maps = [site.map for site in weights if site.map is not None]
    return NeuralWeights(replace(models[0], parameters=parameters), TandemMap.average(maps) if maps else None)
