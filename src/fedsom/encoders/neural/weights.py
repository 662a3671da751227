"""What goes to and from the sites, and the coordinator's steps. None of it needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.archive import expect, to_bytes
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Matrix
from fedsom.encoders.neural.inputs import Inputs
from fedsom.encoders.neural.model import NeuralModel, Shapes, parameter_shapes
from fedsom.encoders.neural.settings import NeuralSettings
from fedsom.encoders.neural.tandem import TandemMap

_LANDMARKS_PER_AXIS = 2  # with fewer, the principal axes would be little more than the landmarks themselves


@dataclass(frozen=True)
class NeuralWeights:
    """A network and, in tandem, its map. They hold no rows, minima or maxima."""

    model: NeuralModel
    map: TandemMap | None

    def __post_init__(self) -> None:
        settings = self.model.settings
        lattice = None if self.map is None else self.map.lattice
        expect(settings.tandem == lattice, "the map that the settings describe")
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
    n_axes = min(settings.n_reduced or 1, len(inputs.numeric))
    if landmarks is not None and landmarks.shape[0] >= _LANDMARKS_PER_AXIS * n_axes:
        sample = landmarks
    if sample is not None and settings.n_reduced:
        inputs = inputs.with_projection(sample, settings.n_reduced)
    rng = np.random.default_rng(settings.seed)
    shapes = parameter_shapes(settings, inputs)
    parameters = {name: _initial_values(name, shapes, rng).astype(np.float32) for name in shapes}
    model = NeuralModel(settings, inputs, parameters)
    if settings.tandem is None:
        return NeuralWeights(model, None)
    n_nodes = settings.tandem.size
    node_weights = rng.standard_normal((n_nodes, settings.n_components))
    return NeuralWeights(model, TandemMap(settings.tandem, node_weights, support=np.zeros(n_nodes)))


def _initial_values(name: str, shapes: Shapes, rng: np.random.Generator) -> Floats:
    """One array of the network, drawn as torch starts its own layers."""
    shape = shapes[name]
    layer, _, part = name.rpartition(".")
    if part == "table":
        return rng.standard_normal(shape)
    if f"{layer}.weight" in shapes:
        n_inputs, _ = shapes[f"{layer}.weight"]
        return np.asarray(rng.uniform(-1, 1, shape) / n_inputs**0.5)
    return np.ones(shape) if part in ("gain", "variance") else np.zeros(shape)


def average(weights: Sequence[NeuralWeights], counts: Sequence[float]) -> NeuralWeights:
    """The mean of the sites' weights, each in proportion to its count of rows."""
    shares = np.asarray(counts, float)
    if shares.shape != (len(weights),) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise FedsomError(f"Expected a count of rows for each of {len(weights)} sites; got {str(counts)[:200]}.")
    models = [site.model for site in weights]
    architectures = {(model.settings, to_bytes(model.inputs)) for model in models}
    if len(architectures) > 1:
        raise FedsomError("These weights come from different settings or columns. Start all sites from the same ones.")
    parameters = {}
    for name in models[0].parameters:
        at_each_site = [model.parameters[name] for model in models]
        parameters[name] = np.average(at_each_site, axis=0, weights=shares).astype(np.float32)
    maps = [site.map for site in weights if site.map is not None]
    mean_map = TandemMap.average(maps) if maps else None
    return NeuralWeights(replace(models[0], parameters=parameters), mean_map)
