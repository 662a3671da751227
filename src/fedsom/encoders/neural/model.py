"""A trained network as plain arrays. It answers with NumPy alone, so a saved atlas needs no torch."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix
from fedsom.base.threads import over_blocks, single_blas_thread
from fedsom.encoders.neural.inputs import Inputs
from fedsom.encoders.neural.settings import NeuralSettings

LEAK = 0.01
EPSILON = 1e-5
LEVEL_WIDTH = 8
_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class NeuralModel:
    """Each branch is `depth` times LayerNorm(W3 (W1 h * sigmoid(W2 h))); the encoding is LeakyReLU(W [branches])."""

    settings: NeuralSettings
    inputs: Inputs
    parameters: dict[str, Array]  # named as in `parameter_shapes`

    def __post_init__(self) -> None:
        shapes = {name: values.shape for name, values in self.parameters.items()}
        expect(shapes == parameter_shapes(self.settings, self.inputs), "the layers that the settings describe")
        expect(all(values.dtype == np.float32 for values in self.parameters.values()), "float32 layers")
        expect(np.all(self.parameters.get("batch_norm.variance", 0) >= 0), "variances of 0 or more")

    @property
    def holds_rows(self) -> bool:
        return False

    def transform(self, rows: Matrix) -> Array:
        """In float64, so that the float32 result does not depend on the other rows of the batch."""
        encoded = np.empty((rows.shape[0], self.settings.n_components), np.float32)
        parameters = {name: values.astype(np.float64) for name, values in self.parameters.items()}

        def encode(at: slice) -> None:
            numbers, levels = self.inputs.split(rows[at].astype(np.float64))
            encoded[at] = self._forward(parameters, self.inputs.reduce(numbers), levels)

        cells = max(2 * self.settings.width, rows.size // max(rows.shape[0], 1))
        with single_blas_thread():
            over_blocks(encode, rows.shape[0], sum(p.size for p in parameters.values()), _BLOCK_CELLS // cells + 1)
        return encoded

    def _forward(self, parameters: dict[str, Array], numbers: Matrix, levels: Array) -> Array:
        def linear(name: str, h: Matrix) -> Array:
            return np.asarray(h @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"])

        def standardised(name: str, h: Matrix, mean: Array, variance: Array) -> Array:
            standard = (h - mean) / np.sqrt(variance + EPSILON)
            return np.asarray(standard * parameters[f"{name}.gain"] + parameters[f"{name}.bias"])

        def branch(name: str, h: Matrix) -> Array:
            for block in (f"{name}.{number}" for number in range(self.settings.depth)):
                values, gates = np.split(linear(f"{block}.gate", h), 2, axis=1)
                h = linear(f"{block}.mix", values * (0.5 + 0.5 * np.tanh(gates / 2)))  # a sigmoid that cannot overflow
                h = standardised(f"{block}.norm", h, h.mean(axis=1, keepdims=True), h.var(axis=1, keepdims=True))
            return h

        branches = []
        if self.inputs.n_numbers:
            if self.settings.batch_norm:
                mean, variance = parameters["batch_norm.mean"], parameters["batch_norm.variance"]
                numbers = standardised("batch_norm", numbers, mean, variance)
            branches.append(branch("numeric", linear("reduce", numbers) if "reduce.weight" in parameters else numbers))
        if self.inputs.n_levels:
            branches.append(branch("categorical", parameters["levels.table"][levels].reshape(len(levels), -1)))
        joined = linear("join", np.hstack(branches))
        return np.maximum(joined, LEAK * joined)


def parameter_shapes(settings: NeuralSettings, inputs: Inputs) -> dict[str, tuple[int, ...]]:
    """Every array of the network. A weight is (inputs, outputs); "gate" holds W1 and W2 side by side."""
    shapes: dict[str, tuple[int, ...]] = {}
    narrow, n_numbers = settings.width // 2, inputs.n_numbers

    def linear(name: str, n_in: int, n_out: int) -> None:
        shapes.update({f"{name}.weight": (n_in, n_out), f"{name}.bias": (n_out,)})

    if n_numbers and settings.batch_norm:
        shapes.update({f"batch_norm.{part}": (n_numbers,) for part in ("gain", "bias", "mean", "variance")})
    if settings.n_reduced and n_numbers > settings.n_reduced:  # no PCA could be fitted, so the network learns one
        linear("reduce", n_numbers, settings.n_reduced)
        n_numbers = settings.n_reduced
    if inputs.n_levels:
        shapes["levels.table"] = (inputs.n_levels, LEVEL_WIDTH)
    widths = {"numeric": n_numbers, "categorical": len(inputs.groups) * LEVEL_WIDTH}
    branches = [name for name in widths if widths[name]]
    for name in branches:
        for number in range(settings.depth):
            linear(f"{name}.{number}.gate", narrow if number else widths[name], 2 * settings.width)
            linear(f"{name}.{number}.mix", settings.width, narrow)
            shapes.update({f"{name}.{number}.norm.{part}": (narrow,) for part in ("gain", "bias")})
    linear("join", narrow * len(branches), settings.n_components)
    if settings.has_head:
        linear("head", settings.n_components, settings.n_components)
    return shapes
