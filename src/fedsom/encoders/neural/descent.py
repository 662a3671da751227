"""Gradient descent on one holder's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats
from fedsom.base.progress import Advance
from fedsom.base.threads import in_threads, single_blas_thread
from fedsom.encoders.neural import losses
from fedsom.encoders.neural.network import Network, choose_device
from fedsom.encoders.neural.pairs import Pairs
from fedsom.encoders.neural.weights import NeuralWeights

_BATCHES_PER_STEP = 2  # one for each of two threads; a fixed number, so that the result is the same on any machine
_WARM_UP = 0.05  # the share of training over which the rate rises, while AdamW's averages are still noisy
_WEIGHT_DECAY = 0.01  # AdamW's usual value
_MAP_UPDATES = 100  # of a tandem map, in all: often enough for it to follow the encoding
_MAX_STEPS_PER_UPDATE = 40  # bounds the representations that are held for one update


class _BatchResult(NamedTuple):
    gradients: tuple[Tensor, ...]  # one for each trained tensor
    representations: Tensor  # (pairs, n_components) of the first views


class Descent:
    """The steps of one round. Each takes two batches side by side, on one thread each.

    Torch's own threads would split sums by their number, and one seed would then give a result per machine.
    """

    def __init__(self, weights: NeuralWeights, pairs: Pairs, device: str, rng: np.random.Generator) -> None:
        self.model = weights.model
        self.settings = weights.model.settings
        self.map = weights.map
        self.pairs = pairs
        self.device = choose_device(device)
        self.generators = rng.spawn(_BATCHES_PER_STEP)
        self.done = 0.0  # the share of all training that has passed
        self.centres: Floats = np.zeros(0)  # (nodes, n_components) where the map pulls the rows of each node

    def run(self, steps: range, n_steps: int, advance: Advance) -> NeuralWeights:
        """Take `steps`, which are a part of the `n_steps` of all rounds together, and return the new weights."""
        with _torch_settings(), single_blas_thread():
            self.network = Network(self.model, self.device)
            optimizer = torch.optim.AdamW(self.network.trained, weight_decay=_WEIGHT_DECAY, fused=True)
            stage_length = min(_MAX_STEPS_PER_UPDATE, 1 + n_steps // _MAP_UPDATES)
            for start in range(0, len(steps), stage_length):
                stage = steps[start : start + stage_length]
                self._run_stage(optimizer, stage, n_steps)
                advance(len(stage))
        parameters = self.network.arrays()
        for values in parameters.values():
            _check_finite(values)
        return NeuralWeights(replace(self.model, parameters=parameters), self.map)

    def _run_stage(self, optimizer: torch.optim.Optimizer, stage: range, n_steps: int) -> None:
        """Take some steps while the map stands still, and then move the map toward what they saw."""
        if self.map is not None:
            self.centres = self.map.centres(stage.start / n_steps)
        seen = [self._step(optimizer, step, n_steps) for step in stage]
        if self.map is not None:
            self.map = self.map.update(_finite_array(torch.cat(seen)), stage.stop / n_steps)

    def _step(self, optimizer: torch.optim.Optimizer, step: int, n_steps: int) -> Tensor:
        """Take one step, and return the representations that it saw."""
        self.done = (step + 0.5) / n_steps
        rate_share = min(self.done / _WARM_UP, 1 - self.done)
        optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate_share
        if self.device.type == "cpu":
            results = list(in_threads(self._run_batch, range(_BATCHES_PER_STEP)))
        else:
            results = [self._run_batch(number) for number in range(_BATCHES_PER_STEP)]
        for position, tensor in enumerate(self.network.trained):
            gradients = [result.gradients[position] for result in results]
            tensor.grad = sum(gradients[1:], gradients[0])
        optimizer.step()
        return torch.cat([result.representations for result in results])

    def _run_batch(self, number: int) -> _BatchResult:
        """Draw a batch and find its gradients. Only the first of a step moves the batch norm's statistics."""
        if torch.get_num_threads() > 1:  # each thread has a count of its own
            torch.set_num_threads(1)
        numbers, levels = self.pairs.draw(self.generators[number])
        representations = self.network.represent(
            self._tensor(numbers), self._tensor(levels), training=True, track=number == 0
        )
        first_views = representations[: self.pairs.size]
        loss = self._loss(representations, first_views)
        if self.map is not None:
            nodes = self.map.locate(_finite_array(first_views))
            pull = losses.pull_to_map(first_views, self._tensor(self.centres[nodes]))
            loss = loss + self.settings.tandem_weight * self.done * pull  # an untrained map has nothing to teach
        return _BatchResult(torch.autograd.grad(loss, self.network.trained), first_views.detach())

    def _loss(self, representations: Tensor, first_views: Tensor) -> Tensor:
        settings = self.settings
        a, b = self.network.head(representations).chunk(2)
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

    def _tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.device)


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


def _finite_array(tensor: Tensor) -> Floats:
    values = tensor.detach().cpu().numpy()
    _check_finite(values)
    return values


def _check_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise FedsomError("Training overflowed. Scale the columns, or lower learning_rate.")
