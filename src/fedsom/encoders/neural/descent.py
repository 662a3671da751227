"""Gradient descent on one holder's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array
from fedsom.base.progress import Advance
from fedsom.base.threads import in_threads, single_blas_thread
from fedsom.encoders.neural import losses
from fedsom.encoders.neural.network import Network, choose_device
from fedsom.encoders.neural.pairs import Pairs
from fedsom.encoders.neural.weights import NeuralWeights

_BATCHES_PER_STEP = 2
_WARM_UP = 0.05
_WEIGHT_DECAY = 0.01
_MAP_UPDATES, _MAX_STEPS_PER_UPDATE = 100, 40


class Descent:
    """The steps of one round. Each takes two batches side by side, on one thread each.

    Torch's own threads would split sums by their number, and one seed would then give a result per machine.
    """

    def __init__(self, weights: NeuralWeights, pairs: Pairs, device: str, rng: np.random.Generator) -> None:
        self.model, self.map, self.settings, self.pairs = weights.model, weights.map, weights.model.settings, pairs
        self.device, self.generators = choose_device(device), rng.spawn(_BATCHES_PER_STEP)
        self.done = 0.0
        self.centres = np.zeros(0)

    def run(self, steps: range, n_steps: int, advance: Advance) -> NeuralWeights:
        """Take `steps`, which are a part of the `n_steps` of all rounds together."""
        with _torch_settings(), single_blas_thread():
            self.network = Network(self.model, self.device)
            optimizer = torch.optim.AdamW(self.network.trained, weight_decay=_WEIGHT_DECAY, fused=True)
            stage_length = min(_MAX_STEPS_PER_UPDATE, 1 + n_steps // _MAP_UPDATES)
            for start in range(0, len(steps), stage_length):
                stage = steps[start : start + stage_length]
                if self.map is not None:
                    self.centres = self.map.centres(stage.start / n_steps)
                seen = [self._step(optimizer, step, n_steps) for step in stage]
                if self.map is not None:
                    self.map = self.map.updated(_finite(torch.cat(seen).cpu().numpy()), stage.stop / n_steps)
                advance(len(stage))
        parameters = {name: _finite(values) for name, values in self.network.arrays().items()}
        return NeuralWeights(replace(self.model, parameters=parameters), self.map)

    def _step(self, optimizer: torch.optim.Optimizer, step: int, n_steps: int) -> Tensor:
        """Returns the representations that it saw."""
        self.done = (step + 0.5) / n_steps
        optimizer.param_groups[0]["lr"] = self.settings.learning_rate * min(self.done / _WARM_UP, 1 - self.done)
        numbers = range(_BATCHES_PER_STEP)
        results = in_threads(self._gradients, numbers) if self.device.type == "cpu" else map(self._gradients, numbers)
        gradients, seen = zip(*results, strict=True)
        for tensor, first, *others in zip(self.network.trained, *gradients, strict=True):
            tensor.grad = sum(others, first)
        optimizer.step()
        return torch.cat(seen)

    def _gradients(self, number: int) -> tuple[tuple[Tensor, ...], Tensor]:
        if torch.get_num_threads() > 1:  # each thread has a count of its own
            torch.set_num_threads(1)
        batch = (torch.from_numpy(part).to(self.device) for part in self.pairs.draw(self.generators[number]))
        representations = self.network.represent(*batch, training=True, track=number == 0)
        first_views = representations[: self.pairs.size]
        loss = self._loss(representations, first_views)
        if self.map is not None:
            targets = self.centres[self.map.locate(_finite(first_views.detach().cpu().numpy()))]
            pull = losses.pull_to_map(first_views, torch.from_numpy(targets).to(self.device))
            loss = loss + self.settings.tandem_weight * self.done * pull  # an untrained map has nothing to teach
        return torch.autograd.grad(loss, self.network.trained), first_views.detach()

    def _loss(self, representations: Tensor, first_views: Tensor) -> Tensor:
        settings, (a, b) = self.settings, self.network.head(representations).chunk(2)
        match settings.loss:
            case "simclr":
                return losses.simclr(a, b, settings.temperature)
            case "vicreg":
                return losses.vicreg(a, b)
            case "c3":
                return losses.c3(a, b, settings.zeta, settings.gamma)
            case "contvicreg":
                return losses.contvicreg(a, b, first_views, settings.temperature)
        return losses.cauchy(a, b, settings.attraction)


@contextmanager
def _torch_settings() -> Iterator[None]:
    """One thread, with gradients on, whatever the caller has set; the caller's settings return afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise FedsomError("Training overflowed. Scale the columns, or lower learning_rate.")
    return values
