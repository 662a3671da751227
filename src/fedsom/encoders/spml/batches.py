"""Every loss is a sum over pairs of rows. It is taken on a few hundred rows at a time, so cost is not quadratic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices

_MIN_ROWS = 10  # of a class, where it has as many: a rare class must meet itself to be learnt
_ROWS_PER_NEIGHBOR = 5  # in a small class, more neighbours would reach into other subgroups


@dataclass(frozen=True)
class ClassGroup:
    """The rows of one class within a batch. There are at least two."""

    number: int  # of the class
    span: slice  # of the batch
    neighbors: Indices  # (rows, k): each row's nearest in the group, counted from the group's start


@dataclass(frozen=True)
class PointBatch:
    """Points sorted by class. A class with one row has no group, and serves only as something to keep away from."""

    points: Floats  # (rows, working axes)
    groups: tuple[ClassGroup, ...]


def squared_distances(points: Floats) -> Floats:
    """Between all pairs, (n, n). Rounding may leave coincident points slightly apart, but nothing is negative."""
    squared_lengths = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(squared_lengths)
    # One product gives -2 x.y + |x|^2 + |y|^2, with no further pass over the n x n result.
    left = np.hstack([points, squared_lengths, ones])
    right = np.hstack([-2 * points, ones, squared_lengths])
    squared = left @ right.T
    np.fill_diagonal(squared, 0)
    return np.asarray(np.abs(squared, out=squared))


def make_batch(points: Floats, classes: Indices, n_neighbors: int, axis_weights: Floats | float = 1.0) -> PointBatch:
    """Group points that are sorted by class. Neighbours are found with the axes scaled by `axis_weights`."""
    numbers, starts, sizes = np.unique(classes, return_index=True, return_counts=True)
    groups = []
    for number, start, size in zip(numbers, starts, sizes, strict=True):
        if size == 1:
            continue
        span = slice(start, start + size)
        squared = squared_distances(points[span] * axis_weights)
        np.fill_diagonal(squared, np.inf)
        n_kept = min(n_neighbors, max(1, size // _ROWS_PER_NEIGHBOR))
        nearest = np.argpartition(squared, n_kept - 1)[:, :n_kept]
        groups.append(ClassGroup(number, span, nearest))
    return PointBatch(points, tuple(groups))


def draw_positions(classes: Indices, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Endless random choices of about `size` positions in `classes`, each sorted by class; all, if they fit."""
    by_class = np.argsort(classes, kind="stable")
    while len(classes) <= size:
        yield by_class
    class_sizes = np.bincount(classes)
    class_shares = class_sizes / len(classes)
    members = np.split(by_class, np.cumsum(class_sizes)[:-1])
    classes_per_batch = min(len(class_sizes), size // _MIN_ROWS)
    while True:
        chosen = np.sort(rng.choice(len(class_sizes), classes_per_batch, replace=False, p=class_shares))
        chosen_sizes = class_sizes[chosen]
        quotas = np.clip(size * chosen_sizes // chosen_sizes.sum(), _MIN_ROWS, chosen_sizes)
        drawn = []
        for number, quota in zip(chosen, quotas, strict=True):
            drawn.append(rng.choice(members[number], quota, replace=False))
        yield np.concatenate(drawn)
