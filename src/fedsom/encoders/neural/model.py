"""A trained network as plain arrays. It answers with NumPy alone, so a saved atlas needs no torch."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.base.threads import over_blocks, single_blas_thread
from fedsom.encoders.neural.inputs import Inputs
from fedsom.encoders.neural.settings import NeuralSettings

LEAK = 0.01  # LeakyReLU's slope below 0, as in torch
EPSILON = 1e-5  # added to a variance when normalising, as in torch
LEVEL_WIDTH = 8  # of the embedding of one categorical column
_BLOCK_CELLS = 2**18  # a block's widest layer then stays in the processor's cache

Shapes: TypeAlias = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class NeuralModel:
    """Each branch is `depth` times LayerNorm(W3 (W1 h * sigmoid(W2 h))); the encoding is LeakyReLU(W [branches])."""

    settings: NeuralSettings
    inputs: Inputs
    parameters: dict[str, Floats]  # named as in `parameter_shapes`

    def __post_init__(self) -> None:
        shapes = {name: values.shape for name, values in self.parameters.items()}
        expect(shapes == parameter_shapes(self.settings, self.inputs), "the layers that the settings describe")
        expect(all(values.dtype == np.float32 for values in self.parameters.values()), "float32 layers")
        expect(np.all(self.parameters.get("batch_norm.variance", 0) >= 0), "variances of 0 or more")

    @property
    def holds_rows(self) -> bool:
        return False

    def transform(self, rows: Matrix) -> Floats:
        """Encode rows. It works in float64, so that the float32 result does not depend on the rest of the batch."""
        n_rows = rows.shape[0]
        encoded = np.empty((n_rows, self.settings.n_components), np.float32)
        parameters: dict[str, Floats] = {name: values.astype(np.float64) for name, values in self.parameters.items()}
        layers = _Layers(parameters, self.settings, self.inputs)

        def encode(block: slice) -> None:
            numbers, levels = self.inputs.split(rows[block].astype(np.float64))
            encoded[block] = layers.represent(self.inputs.reduce(numbers), levels)

        cells_per_row = max(2 * self.settings.width, rows.size // max(n_rows, 1))
        work_per_row = sum(values.size for values in parameters.values())
        with single_blas_thread():
            over_blocks(encode, n_rows, work_per_row, _BLOCK_CELLS // cells_per_row + 1)
        return encoded


@dataclass(frozen=True)
class _Layers:
    """The forward pass in NumPy. `network.Network` is the same in torch."""

    parameters: dict[str, Floats]
    settings: NeuralSettings
    inputs: Inputs

    def represent(self, numbers: Matrix, levels: Indices) -> Floats:
        branches = []
        if self.inputs.n_numbers:
            if self.settings.batch_norm:
                mean = self.parameters["batch_norm.mean"]
                variance = self.parameters["batch_norm.variance"]
                numbers = self._normalize("batch_norm", numbers, mean, variance)
            if "reduce.weight" in self.parameters:
                numbers = self._linear("reduce", numbers)
            branches.append(self._branch("numeric", numbers))
        if self.inputs.n_levels:
            embedded = self.parameters["levels.table"][levels]
            branches.append(self._branch("categorical", embedded.reshape(len(levels), -1)))
        joined = self._linear("join", np.hstack(branches))
        return np.asarray(np.maximum(joined, LEAK * joined))

    def _branch(self, name: str, hidden: Matrix) -> Floats:
        for number in range(self.settings.depth):
            block = f"{name}.{number}"
            values, gates = np.split(self._linear(f"{block}.gate", hidden), 2, axis=1)
            openings = 0.5 + 0.5 * np.tanh(gates / 2)  # a sigmoid that cannot overflow
            mixed = self._linear(f"{block}.mix", values * openings)
            mean = mixed.mean(axis=1, keepdims=True)
            variance = mixed.var(axis=1, keepdims=True)
            hidden = self._normalize(f"{block}.norm", mixed, mean, variance)
        return np.asarray(hidden)

    def _linear(self, name: str, hidden: Matrix) -> Floats:
        return np.asarray(hidden @ self.parameters[f"{name}.weight"] + self.parameters[f"{name}.bias"])

    def _normalize(self, name: str, hidden: Matrix, mean: Floats, variance: Floats) -> Floats:
        standard = (hidden - mean) / np.sqrt(variance + EPSILON)
        return np.asarray(standard * self.parameters[f"{name}.gain"] + self.parameters[f"{name}.bias"])


def parameter_shapes(settings: NeuralSettings, inputs: Inputs) -> Shapes:
    """Every array of the network. A weight is (inputs, outputs); "gate" holds W1 and W2 side by side."""
    shapes: Shapes = {}
    n_numbers = inputs.n_numbers
    if n_numbers and settings.batch_norm:
        for part in ("gain", "bias", "mean", "variance"):
            shapes[f"batch_norm.{part}"] = (n_numbers,)
    if settings.n_reduced and n_numbers > settings.n_reduced:  # no PCA could be fitted, so the network learns one
        shapes |= _linear_shapes("reduce", n_numbers, settings.n_reduced)
        n_numbers = settings.n_reduced
    if inputs.n_levels:
        shapes["levels.table"] = (inputs.n_levels, LEVEL_WIDTH)
    branch_width = settings.width // 2
    joined_width = 0
    for name, n_inputs in (("numeric", n_numbers), ("categorical", len(inputs.groups) * LEVEL_WIDTH)):
        if n_inputs:
            shapes |= _branch_shapes(name, n_inputs, branch_width, settings)
            joined_width += branch_width
    shapes |= _linear_shapes("join", joined_width, settings.n_components)
    if settings.has_head:
        shapes |= _linear_shapes("head", settings.n_components, settings.n_components)
    return shapes


def _branch_shapes(name: str, n_inputs: int, n_outputs: int, settings: NeuralSettings) -> Shapes:
    shapes: Shapes = {}
    for number in range(settings.depth):
        block = f"{name}.{number}"
        block_inputs = n_inputs if number == 0 else n_outputs
        shapes |= _linear_shapes(f"{block}.gate", block_inputs, 2 * settings.width)
        shapes |= _linear_shapes(f"{block}.mix", settings.width, n_outputs)
        shapes[f"{block}.norm.gain"] = (n_outputs,)
        shapes[f"{block}.norm.bias"] = (n_outputs,)
    return shapes


def _linear_shapes(name: str, n_inputs: int, n_outputs: int) -> Shapes:
    return {f"{name}.weight": (n_inputs, n_outputs), f"{name}.bias": (n_outputs,)}
