"""The network of `model.py` in torch, for training. It is a function of its arrays, so torch draws no random number."""

import torch
from torch import Tensor
from torch.nn import functional

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array
from fedsom.encoders.neural.model import EPSILON, LEAK, NeuralModel

_RUNNING = ("batch_norm.mean", "batch_norm.variance")


def choose_device(device: str) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise FedsomError('device="cuda" needs a GPU and a CUDA build of torch; found none. Use device="cpu".')
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


class Network:
    def __init__(self, model: NeuralModel, device: torch.device) -> None:
        self.settings, self.device = model.settings, device
        self.tensors = {
            name: torch.tensor(values, device=device, requires_grad=name not in _RUNNING)
            for name, values in model.parameters.items()
        }
        self.trained = [tensor for tensor in self.tensors.values() if tensor.requires_grad]

    def arrays(self) -> dict[str, Array]:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def represent(self, numbers: Tensor, levels: Tensor, *, training: bool, track: bool = False) -> Tensor:
        """Training normalises by the batch itself; with `track`, the stored statistics follow it."""
        branches = []
        if numbers.shape[1]:
            if self.settings.batch_norm:
                mean, variance = (self.tensors[name] if track or not training else None for name in _RUNNING)
                gain, bias = self.tensors["batch_norm.gain"], self.tensors["batch_norm.bias"]
                numbers = functional.batch_norm(numbers, mean, variance, gain, bias, training, eps=EPSILON)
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

    def _branch(self, name: str, h: Tensor) -> Tensor:
        for block in (f"{name}.{number}" for number in range(self.settings.depth)):
            h = self._linear(f"{block}.mix", functional.glu(self._linear(f"{block}.gate", h)))
            gain, bias = self.tensors[f"{block}.norm.gain"], self.tensors[f"{block}.norm.bias"]
            h = functional.layer_norm(h, gain.shape, gain, bias, EPSILON)
        return h

    def _linear(self, name: str, h: Tensor) -> Tensor:
        return torch.addmm(self.tensors[f"{name}.bias"], h, self.tensors[f"{name}.weight"])
