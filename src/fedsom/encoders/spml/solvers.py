"""Three ways down a loss, each from a starting map L."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from fedsom.base.matrices import Floats
from fedsom.base.progress import progress
from fedsom.encoders.spml.batches import PointBatch
from fedsom.encoders.spml.terms import Loss

_ADAM_RATE = 0.4  # large, because the map starts at size 3 and has only a few hundred steps
_MEAN_DECAY = 0.9  # Adam's usual beta_1
_SQUARE_DECAY = 0.99  # beta_2, with a memory as short as the run
_ADAM_EPSILON = 1e-6  # an entry with no gradient must not divide by zero
_PROJECTED_RATE = 0.1  # the first step's length, as a share of the metric's size


class Solution(NamedTuple):
    linear_map: Floats  # (components, working axes)
    n_steps: int


def adam(loss: Loss, start: Floats, batches: Iterator[PointBatch], n_steps: int) -> Solution:
    """Adam on L, with a fresh batch for each step."""
    linear_map = start.copy()
    mean_gradient = np.zeros_like(start)
    mean_square = np.zeros_like(start)
    for step, rate_share in _schedule(n_steps):
        _, gradient = loss.by_map(linear_map, next(batches))
        gradient = gradient.astype(np.float64)
        mean_gradient += (1 - _MEAN_DECAY) * (gradient - mean_gradient)
        mean_square += (1 - _SQUARE_DECAY) * (gradient**2 - mean_square)
        rate = _ADAM_RATE * rate_share / (1 - _MEAN_DECAY**step)
        gradient_size = np.sqrt(mean_square / (1 - _SQUARE_DECAY**step))
        linear_map -= rate * mean_gradient / (gradient_size + _ADAM_EPSILON)
    return Solution(linear_map, n_steps)


def lbfgs(loss: Loss, start: Floats, batches: Sequence[PointBatch], n_steps: int) -> Solution:
    """L-BFGS on L, over the same batches throughout."""

    def mean_loss_and_gradient(flat_map: Floats) -> tuple[float, Floats]:
        linear_map = flat_map.reshape(start.shape)
        results = [loss.by_map(linear_map, batch) for batch in batches]
        values, gradients = zip(*results, strict=True)
        return float(np.mean(values)), np.mean(gradients, axis=0).ravel()

    with progress("Learning the metric", n_steps) as advance:
        result = optimize.minimize(
            mean_loss_and_gradient,
            start.ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: advance(1),
            options={"maxiter": n_steps},
        )
    return Solution(result.x.reshape(start.shape), result.nit)


def projected_descent(loss: Loss, start: Floats, batches: Iterator[PointBatch], n_steps: int) -> Solution:
    """The report's solver: stochastic descent on A = L^T L, put back on the positive semi-definite cone each step.

    A step's length is a share of A's own size, because the score's gradient spans many orders of magnitude.
    """
    linear_map = start
    for _, rate_share in _schedule(n_steps):
        metric = linear_map.T @ linear_map
        _, gradient = loss.by_metric(linear_map, next(batches))
        step_length = _PROJECTED_RATE * rate_share * np.linalg.norm(metric)
        gradient_length = np.linalg.norm(gradient) or 1.0
        eigenvalues, eigenvectors = np.linalg.eigh(metric - step_length * gradient / gradient_length)
        linear_map = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    return Solution(linear_map, n_steps)


def _schedule(n_steps: int) -> Iterator[tuple[int, float]]:
    """Each step's number from 1, and a share of the learning rate that falls from 1 toward 0."""
    with progress("Learning the metric", n_steps) as advance:
        for done in range(n_steps):
            yield done + 1, 1 - done / n_steps
            advance(1)
