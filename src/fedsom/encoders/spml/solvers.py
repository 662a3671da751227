"""Three ways down a loss. Each takes a starting map L, and returns the learnt one and the steps that it took."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import optimize

from fedsom.base.matrices import Array
from fedsom.base.progress import progress
from fedsom.encoders.spml.batches import Batch
from fedsom.encoders.spml.terms import Loss

_ADAM_RATE, _MEAN_DECAY, _SQUARE_DECAY = 0.4, 0.9, 0.99
_PROJECTED_RATE = 0.1


def _schedule(n_steps: int) -> Iterator[tuple[int, float]]:
    """Each step's number from 1, and a share of the learning rate that falls from 1 toward 0."""
    with progress("Learning the metric", n_steps) as advance:
        for done in range(n_steps):
            yield done + 1, 1 - done / n_steps
            advance(1)


def adam(loss: Loss, start: Array, batches: Iterator[Batch], n_steps: int) -> tuple[Array, int]:
    """Adam on L, with a fresh batch for each step."""
    linear_map, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for step, share in _schedule(n_steps):
        gradient = loss.by_map(linear_map, next(batches))[1].astype(np.float64)
        mean += (1 - _MEAN_DECAY) * (gradient - mean)
        square += (1 - _SQUARE_DECAY) * (gradient**2 - square)
        rate = _ADAM_RATE * share / (1 - _MEAN_DECAY**step)
        linear_map -= rate * mean / (np.sqrt(square / (1 - _SQUARE_DECAY**step)) + 1e-6)
    return linear_map, n_steps


def lbfgs(loss: Loss, start: Array, batches: Sequence[Batch], n_steps: int) -> tuple[Array, int]:
    """L-BFGS on L, over the same batches throughout."""

    def evaluate(flat: Array) -> tuple[float, Array]:
        values, gradients = zip(*(loss.by_map(flat.reshape(start.shape), batch) for batch in batches), strict=True)
        return float(np.mean(values)), np.mean(gradients, axis=0).ravel()

    with progress("Learning the metric", n_steps) as advance:
        result = optimize.minimize(
            evaluate, start.ravel(), jac=True, method="L-BFGS-B", callback=lambda _: advance(1),
            options={"maxiter": n_steps},
        )  # fmt: skip
    return result.x.reshape(start.shape), result.nit


def projected_descent(loss: Loss, start: Array, batches: Iterator[Batch], n_steps: int) -> tuple[Array, int]:
    """The report's solver: stochastic descent on A = L^T L, put back on the positive semi-definite cone each step.

    A step's length is a share of A's own size, because the score's gradient spans many orders of magnitude.
    """
    linear_map = start
    for _, share in _schedule(n_steps):
        metric, gradient = linear_map.T @ linear_map, loss.by_metric(linear_map, next(batches))[1]
        length = _PROJECTED_RATE * share * np.linalg.norm(metric)
        values, vectors = np.linalg.eigh(metric - length * gradient / (np.linalg.norm(gradient) or 1.0))
        linear_map = (vectors * np.sqrt(np.maximum(values, 0))).T
    return linear_map, n_steps
