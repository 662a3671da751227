"""Every loss is a sum over pairs of rows. It is taken on a few hundred rows at a time, so cost is not quadratic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array

_MIN_ROWS = 10  # of a class, where it has as many: a rare class must meet itself to be learnt
_ROWS_PER_NEIGHBOR = 5  # in a small class, more neighbours would reach into other subgroups


@dataclass(frozen=True)
class Group:
    """The rows of one class within a batch. There are at least two."""

    number: int  # of the class
    at: slice
    neighbors: Array  # (rows, k): each row's nearest in the group, counted from the group's start


@dataclass(frozen=True)
class Batch:
    """Points sorted by class. A class with one row has no group, and serves only as something to keep away from."""

    points: Array
    groups: tuple[Group, ...]


def squared_distances(points: Array) -> Array:
    """Between all pairs, (n, n). Rounding may leave coincident points slightly apart, but nothing is negative."""
    lengths = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(lengths)
    squared = np.hstack([points, lengths, ones]) @ np.hstack([-2 * points, ones, lengths]).T
    np.fill_diagonal(squared, 0)
    return np.asarray(np.abs(squared, out=squared))


def make_batch(points: Array, classes: Array, n_neighbors: int, axis_weights: Array | float = 1.0) -> Batch:
    """From points that are sorted by class. Neighbours are found with the axes scaled by `axis_weights`."""
    groups = []
    for number, start, size in zip(*np.unique(classes, return_index=True, return_counts=True), strict=True):
        if size > 1:
            at = slice(start, start + size)
            squared = squared_distances(points[at] * axis_weights)
            np.fill_diagonal(squared, np.inf)
            k = min(n_neighbors, max(1, size // _ROWS_PER_NEIGHBOR))
            groups.append(Group(number, at, np.argpartition(squared, k - 1)[:, :k]))
    return Batch(points, tuple(groups))


def draw_positions(classes: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Endless random choices of about `size` positions in `classes`, each sorted by class; all, if they fit."""
    order, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    members = np.split(order, np.cumsum(sizes)[:-1])
    n_classes = min(len(sizes), size // _MIN_ROWS)
    while len(classes) <= size:
        yield order
    while True:
        chosen = np.sort(rng.choice(len(sizes), n_classes, replace=False, p=sizes / len(classes)))
        quotas = np.clip(size * sizes[chosen] // sizes[chosen].sum(), _MIN_ROWS, sizes[chosen])
        yield np.concatenate([rng.choice(members[c], n, replace=False) for c, n in zip(chosen, quotas, strict=True)])
