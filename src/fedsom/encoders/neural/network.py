"""The network of `model.py` in torch, for training. It is a function of its arrays, so torch draws no random number."""

import torch
from torch import Tensor
from torch.nn import functional

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats
from fedsom.encoders.neural.model import EPSILON, LEAK, NeuralModel

_RUNNING = ("batch_norm.mean", "batch_norm.variance")  # they follow the batches, and have no gradient


def choose_device(device: str) -> torch.device:
    """From "cpu", "cuda", or "auto" for a GPU if there is one."""
    if device == "cuda" and not torch.cuda.is_available():
        raise FedsomError('device="cuda" needs a GPU and a CUDA build of torch; found none. Use device="cpu".')
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


class Network:
    """A model's arrays as tensors on one device, and the forward pass through them."""

    def __init__(self, model: NeuralModel, device: torch.device) -> None:
        self.settings = model.settings
        self.device = device
        self.tensors = {
            name: torch.tensor(values, device=device, requires_grad=name not in _RUNNING)
            for name, values in model.parameters.items()
        }
        self.trained = [tensor for tensor in self.tensors.values() if tensor.requires_grad]

    def arrays(self) -> dict[str, Floats]:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def represent(self, numbers: Tensor, levels: Tensor, *, training: bool, track: bool = False) -> Tensor:
        """Encode a batch. Training normalises by the batch itself; with `track`, the stored statistics follow it."""
        branches = []
        if numbers.shape[1]:
            if self.settings.batch_norm:
                numbers = self._batch_norm(numbers, training, track)
            if "reduce.weight" in self.tensors:
                numbers = self._linear("reduce", numbers)
            branches.append(self._branch("numeric", numbers))
        if levels.shape[1]:
            embedded = functional.embedding(levels, self.tensors["levels.table"])
            branches.append(self._branch("categorical", embedded.flatten(1)))
        return functional.leaky_relu(self._linear("join", torch.cat(branches, dim=1)), LEAK)

    def head(self, representations: Tensor) -> Tensor:
        """What the loss reads."""
        if not self.settings.has_head:
            return representations
        return functional.leaky_relu(self._linear("head", representations), LEAK)

    def _batch_norm(self, numbers: Tensor, training: bool, track: bool) -> Tensor:
        uses_stored = track or not training
        mean = self.tensors["batch_norm.mean"] if uses_stored else None
        variance = self.tensors["batch_norm.variance"] if uses_stored else None
        gain = self.tensors["batch_norm.gain"]
        bias = self.tensors["batch_norm.bias"]
        return functional.batch_norm(numbers, mean, variance, gain, bias, training, eps=EPSILON)

    def _branch(self, name: str, hidden: Tensor) -> Tensor:
        for number in range(self.settings.depth):
            block = f"{name}.{number}"
            gated = functional.glu(self._linear(f"{block}.gate", hidden))
            mixed = self._linear(f"{block}.mix", gated)
            gain = self.tensors[f"{block}.norm.gain"]
            bias = self.tensors[f"{block}.norm.bias"]
            hidden = functional.layer_norm(mixed, gain.shape, gain, bias, EPSILON)
        return hidden

    def _linear(self, name: str, hidden: Tensor) -> Tensor:
        return torch.addmm(self.tensors[f"{name}.bias"], hidden, self.tensors[f"{name}.weight"])
