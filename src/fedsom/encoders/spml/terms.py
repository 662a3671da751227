"""The terms of the loss, as functions of a batch's squared distances.

Each returns its value and its slopes: the derivative by each squared distance. `Loss` turns slopes into a gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array
from fedsom.encoders.spml.batches import Batch, squared_distances

Term = Callable[[Array, Batch], tuple[float, Array]]

_TINY = 1e-30


def distances_and_inverses(squared: Array) -> tuple[Array, Array]:
    """D and 1 / D. Both are 0 for coincident rows, where a distance has no slope."""
    distances = np.sqrt(squared * (squared > 1e-14 * squared.max()))
    return distances, np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)


def _affinities(squared: Array) -> tuple[Array, Array]:
    """a = (1 + D^2 / 4)^-4 between different rows, and r = 1 / (1 + D^2 / 4), which is -d log(a) / d D^2.

    Close by, a is NCA's exp(-D^2). Its heavier tail keeps far rows and far subgroups from ruling the gradient.
    """
    rates = squared + 4
    np.divide(4, rates, out=rates)
    affinities = np.square(rates)
    np.square(affinities, out=affinities)
    np.fill_diagonal(affinities, 0)
    return affinities, rates


def nca(squared: Array, batch: Batch) -> tuple[float, Array]:
    """Minus the log of the chance that a row, picking another by affinity, picks one of its own class."""
    affinities, rates = _affinities(squared)
    loss, slopes = 0.0, np.zeros_like(squared)
    for group in batch.groups:
        to_all, to_own = affinities[group.at], affinities[group.at, group.at]
        total, own = to_all.sum(axis=1, keepdims=True) + _TINY, to_own.sum(axis=1, keepdims=True) + _TINY
        loss += np.log(total).sum() - np.log(own).sum()
        np.multiply(to_all, -1 / (total * len(squared)), out=slopes[group.at])
        slopes[group.at, group.at] += to_own * (1 / (own * len(squared)))
    slopes *= rates
    return loss / len(squared), slopes


def neighbors(squared: Array, batch: Batch) -> tuple[float, Array]:
    """Minus the log of the chance that a row, picking within its class, picks a given one of its first neighbours."""
    loss, slopes = 0.0, np.zeros_like(squared)
    for group in batch.groups:
        affinities, rates = _affinities(squared[group.at, group.at])
        own = affinities.sum(axis=1, keepdims=True) + _TINY
        pairs = np.arange(len(own))[:, None], group.neighbors
        loss += np.log(own).sum() - 4 * np.log(rates[pairs]).mean(axis=1).sum()
        affinities *= -1 / (own * len(squared))
        affinities[pairs] += 1 / (group.neighbors.shape[1] * len(squared))
        np.multiply(affinities, rates, out=slopes[group.at, group.at])
    return loss / len(squared), slopes


def lmnn(squared: Array, batch: Batch) -> tuple[float, Array]:
    """The squared distance to each neighbour, plus a hinge for each row of another class within 1 of it."""
    loss, slopes = 0.0, np.zeros_like(squared)
    for group in batch.groups:
        rows = np.arange(group.at.start, group.at.stop)
        share = 1 / (group.neighbors.shape[1] * len(squared))
        for targets in group.at.start + group.neighbors.T:
            reach = squared[rows, targets]
            intrusions = np.maximum(1 + reach[:, None] - squared[group.at], 0)
            intrusions[:, group.at] = 0
            impostors = np.sign(intrusions)
            loss += share * (reach.sum() + intrusions.sum())
            slopes[group.at] -= share * impostors
            slopes[rows, targets] += share * (1 + impostors.sum(axis=1))
    return loss, slopes


def mmc(squared: Array, batch: Batch) -> tuple[float, Array]:
    """The mean squared distance within classes, minus the mean distance between them."""
    same = np.zeros(squared.shape, bool)
    for group in batch.groups:
        same[group.at, group.at] = True
    np.fill_diagonal(same, False)
    n_same = int(same.sum())
    pull, push = 1 / max(n_same, 1), 1 / max(same.size - len(same) - n_same, 1)
    distances, inverses = distances_and_inverses(squared)
    return np.where(same, pull * squared, -push * distances).sum(), np.where(same, pull, -push / 2 * inverses)


BASES: dict[str, Term] = {"nca": nca, "lmnn": lmnn, "mmc": mmc}


@dataclass(frozen=True)
class Loss:
    """`base + weight * structure` of a batch under the linear map L."""

    base: Term
    structure: Term | None = None
    weight: float = 0.0

    def by_map(self, linear_map: Array, batch: Batch) -> tuple[float, Array]:
        """The loss, and its gradient by L."""
        mapped = batch.points @ linear_map.T.astype(batch.points.dtype)
        value, slopes = self._evaluate(mapped, batch)
        return value, 2 * _laplacian_times(slopes, mapped).T @ batch.points

    def by_metric(self, linear_map: Array, batch: Batch) -> tuple[float, Array]:
        """The loss, and its gradient by A = L^T L."""
        value, slopes = self._evaluate(batch.points @ linear_map.T, batch)
        return value, _laplacian_times(slopes, batch.points).T @ batch.points

    def _evaluate(self, mapped: Array, batch: Batch) -> tuple[float, Array]:
        squared = squared_distances(mapped)
        value, slopes = self.base(squared, batch)
        if self.structure is not None:
            extra, extra_slopes = self.structure(squared, batch)
            extra_slopes *= self.weight
            slopes += extra_slopes
            value += self.weight * extra
        return float(value), slopes


def _laplacian_times(slopes: Array, points: Array) -> Array:
    """For each i, the sum over j of (w_ij + w_ji) (x_i - x_j), without forming any difference."""
    extended = np.hstack([points, np.ones_like(points[:, :1])])
    sums = slopes @ extended + slopes.T @ extended
    return np.asarray(sums[:, -1:] * points - sums[:, :-1])
