"""The terms of the loss, as functions of a batch's squared distances.

Each returns its value and its slopes: the derivative by each squared distance. `Loss` turns slopes into a gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats
from fedsom.encoders.spml.batches import PointBatch, squared_distances

Term = Callable[[Floats, PointBatch], tuple[float, Floats]]

_TINY = 1e-30  # keeps the log of a sum of affinities finite, even in float32
_ROUNDING = 1e-14  # of the largest squared distance; a smaller one is what rounding leaves of zero


def distances_and_inverses(squared: Floats) -> tuple[Floats, Floats]:
    """D and 1 / D. Both are 0 for coincident rows, where a distance has no slope."""
    is_apart = squared > _ROUNDING * squared.max()
    distances = np.sqrt(np.where(is_apart, squared, 0))
    inverses = np.divide(1, distances, out=np.zeros_like(distances), where=is_apart)
    return distances, inverses


def _affinities(squared: Floats) -> tuple[Floats, Floats]:
    """a = (1 + D^2 / 4)^-4 between different rows, and r = 1 / (1 + D^2 / 4), which is -d log(a) / d D^2.

    Close by, a is NCA's exp(-D^2). Its heavier tail keeps far rows and far subgroups from ruling the gradient.
    """
    rates = squared + 4
    np.divide(4, rates, out=rates)
    affinities = np.square(rates)
    np.square(affinities, out=affinities)
    np.fill_diagonal(affinities, 0)
    return affinities, rates


def nca(squared: Floats, batch: PointBatch) -> tuple[float, Floats]:
    """Minus the log of the chance that a row, picking another by affinity, picks one of its own class."""
    n_rows = len(squared)
    affinities, rates = _affinities(squared)
    loss = 0.0
    slopes = np.zeros_like(squared)
    for group in batch.groups:
        to_all = affinities[group.span]
        to_class = affinities[group.span, group.span]
        all_totals = to_all.sum(axis=1, keepdims=True) + _TINY
        class_totals = to_class.sum(axis=1, keepdims=True) + _TINY
        loss += np.log(all_totals).sum() - np.log(class_totals).sum()
        np.multiply(to_all, -1 / (all_totals * n_rows), out=slopes[group.span])
        slopes[group.span, group.span] += to_class * (1 / (class_totals * n_rows))
    slopes *= rates
    return loss / n_rows, slopes


def neighbors(squared: Floats, batch: PointBatch) -> tuple[float, Floats]:
    """Minus the log of the chance that a row, picking within its class, picks a given one of its first neighbours."""
    n_rows = len(squared)
    loss = 0.0
    slopes = np.zeros_like(squared)
    for group in batch.groups:
        affinities, rates = _affinities(squared[group.span, group.span])
        totals = affinities.sum(axis=1, keepdims=True) + _TINY
        group_size, n_neighbors = group.neighbors.shape
        neighbor_cells = (np.arange(group_size)[:, None], group.neighbors)
        log_affinities = 4 * np.log(rates[neighbor_cells]).mean(axis=1)
        loss += np.log(totals).sum() - log_affinities.sum()
        pulls = affinities * (-1 / (totals * n_rows))
        pulls[neighbor_cells] += 1 / (n_neighbors * n_rows)
        np.multiply(pulls, rates, out=slopes[group.span, group.span])
    return loss / n_rows, slopes


def lmnn(squared: Floats, batch: PointBatch) -> tuple[float, Floats]:
    """The squared distance to each neighbour, plus a hinge for each row of another class within 1 of it."""
    loss = 0.0
    slopes = np.zeros_like(squared)
    for group in batch.groups:
        rows = np.arange(group.span.start, group.span.stop)
        pair_weight = 1 / (group.neighbors.shape[1] * len(squared))
        for targets in group.span.start + group.neighbors.T:
            to_target = squared[rows, targets]
            hinges = np.maximum(1 + to_target[:, None] - squared[group.span], 0)
            hinges[:, group.span] = 0
            impostors = np.sign(hinges)
            loss += pair_weight * (to_target.sum() + hinges.sum())
            slopes[group.span] -= pair_weight * impostors
            slopes[rows, targets] += pair_weight * (1 + impostors.sum(axis=1))
    return loss, slopes


def mmc(squared: Floats, batch: PointBatch) -> tuple[float, Floats]:
    """The mean squared distance within classes, minus the mean distance between them."""
    is_within = np.zeros(squared.shape, bool)
    for group in batch.groups:
        is_within[group.span, group.span] = True
    np.fill_diagonal(is_within, False)
    n_within = int(is_within.sum())
    n_between = squared.size - len(squared) - n_within
    pull = 1 / max(n_within, 1)
    push = 1 / max(n_between, 1)
    distances, inverses = distances_and_inverses(squared)
    loss = np.where(is_within, pull * squared, -push * distances).sum()
    slopes = np.where(is_within, pull, -push / 2 * inverses)
    return loss, slopes


BASES: dict[str, Term] = {"nca": nca, "lmnn": lmnn, "mmc": mmc}


@dataclass(frozen=True)
class Loss:
    """`base + weight * structure` of a batch under the linear map L."""

    base: Term
    structure: Term | None = None
    weight: float = 0.0

    def by_map(self, linear_map: Floats, batch: PointBatch) -> tuple[float, Floats]:
        """The loss, and its gradient by L."""
        mapped = batch.points @ linear_map.T.astype(batch.points.dtype)
        value, slopes = self._value_and_slopes(mapped, batch)
        return value, 2 * _laplacian_times(slopes, mapped).T @ batch.points

    def by_metric(self, linear_map: Floats, batch: PointBatch) -> tuple[float, Floats]:
        """The loss, and its gradient by A = L^T L."""
        value, slopes = self._value_and_slopes(batch.points @ linear_map.T, batch)
        return value, _laplacian_times(slopes, batch.points).T @ batch.points

    def _value_and_slopes(self, mapped: Floats, batch: PointBatch) -> tuple[float, Floats]:
        squared = squared_distances(mapped)
        value, slopes = self.base(squared, batch)
        if self.structure is not None:
            structure_value, structure_slopes = self.structure(squared, batch)
            structure_slopes *= self.weight
            slopes += structure_slopes
            value += self.weight * structure_value
        return float(value), slopes


def _laplacian_times(slopes: Floats, points: Floats) -> Floats:
    """For each i, the sum over j of (w_ij + w_ji) (x_i - x_j), without forming any difference."""
    with_ones = np.hstack([points, np.ones_like(points[:, :1])])
    sums = slopes @ with_ones + slopes.T @ with_ones
    total_slopes = sums[:, -1:]
    weighted_points = sums[:, :-1]
    return np.asarray(total_slopes * points - weighted_points)
