"""What a row's nearest reference rows say of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, blocks
from fedsom.neighbors.index import NeighborIndex, Neighbors

NEIGHBORS = 8
_FAVOUR = 4  # the power of closeness at which the one or two rows of a small family outvote the other neighbours
_TINY = 1e-30


class Bursts(NamedTuple):
    """For each of some reference rows, what to hide when it is judged: itself and its near copies."""

    squared_radii: Floats  # a row as near as this is hidden
    sizes: Indices  # the number of such rows, the row itself included

    def take(self, at: Indices) -> "Bursts":
        return Bursts(self.squared_radii[at], self.sizes[at])


class Surroundings(NamedTuple):
    """Where there are fewer than `NEIGHBORS` rows, the rest have the position -1, the label -1 and no weight."""

    nearest: Indices  # (rows,) the position of the nearest reference row
    distances: Floats  # (rows,) to it
    unlabelled_shares: Floats  # (rows,) of the nearest rows, weighted by closeness
    labelled: Indices  # (rows, NEIGHBORS) the positions of the nearest rows that have a label
    labels: Indices  # (rows, NEIGHBORS) of those
    weights: Floats  # (rows, NEIGHBORS) of those, by closeness
    label_distances: Floats  # (rows,) to the first of those


@dataclass(frozen=True)
class Corpus:
    """The distinct reference rows and their labels."""

    rows: NeighborIndex
    labels: Indices  # (rows,) positions in `levels`, or -1
    levels: tuple[str, ...]

    @cached_property
    def is_labelled(self) -> Mask:
        return self.labels >= 0

    @cached_property
    def label_sizes(self) -> Indices:
        return count_labels(self.labels, len(self.levels))

    def surroundings(self, queries: Matrix, allowed: Mask | None = None, hidden: Bursts | None = None) -> Surroundings:
        """Look around each query, among the `allowed` rows that are not `hidden` from it."""
        around = self._nearest(queries, allowed, hidden)
        is_unlabelled = (self._labels_of(around.positions) < 0) & (around.positions >= 0)
        labelled = Neighbors(around.positions.copy(), around.squared_distances.copy())
        lacking = np.flatnonzero(is_unlabelled.any(axis=1))
        if len(lacking) and self.levels:
            candidates = self.is_labelled if allowed is None else self.is_labelled & allowed
            farther = self._nearest(queries[lacking], candidates, hidden.take(lacking) if hidden else None)
            labelled.positions[lacking] = farther.positions
            labelled.squared_distances[lacking] = farther.squared_distances
        return Surroundings(
            nearest=around.positions[:, 0],
            distances=np.sqrt(around.squared_distances[:, 0]),
            unlabelled_shares=1 - (closeness(around.squared_distances) * ~is_unlabelled).sum(axis=1),
            labelled=labelled.positions,
            labels=self._labels_of(labelled.positions),
            weights=closeness(labelled.squared_distances),
            label_distances=np.sqrt(labelled.squared_distances[:, 0]),
        )

    def _labels_of(self, positions: Indices) -> Indices:
        return np.where(positions >= 0, self.labels[positions], -1)

    def _nearest(self, queries: Matrix, allowed: Mask | None, hidden: Bursts | None) -> Neighbors:
        """Exactly `NEIGHBORS` columns, padded with -1 and infinity."""
        n_hidden = 0 if hidden is None else int(hidden.sizes.max(initial=0))
        found = self.rows.query(queries, NEIGHBORS + n_hidden, allowed=allowed, exact=False)
        padding = ((0, 0), (0, NEIGHBORS))
        positions = np.pad(found.positions.astype(np.int64), padding, constant_values=-1)
        squared = np.pad(found.squared_distances.astype(np.float64), padding, constant_values=np.inf)
        if hidden is None:
            return Neighbors(positions[:, :NEIGHBORS], squared[:, :NEIGHBORS])
        n_skipped = (squared <= hidden.squared_radii[:, None]).sum(axis=1)
        ranks = n_skipped[:, None] + np.arange(NEIGHBORS)
        return Neighbors(np.take_along_axis(positions, ranks, 1), np.take_along_axis(squared, ranks, 1))


def count_labels(labels: Indices, n_labels: int) -> Indices:
    """The number of rows that have each label, counted in blocks, as `bincount` makes a wide copy."""
    counts = np.zeros(n_labels + 1, np.int64)
    for block in blocks(labels):
        counts += np.bincount(labels[block] + 1, minlength=n_labels + 1)
    return counts[1:]


def closeness(squared_distances: Floats) -> Floats:
    """Weights that fall with the fourth power of distance. Each row's add up to 1, unless it has no neighbour."""
    nearest = np.where(np.isfinite(squared_distances[:, :1]), squared_distances[:, :1], 0)
    return _as_shares(((nearest + _TINY) / (squared_distances + _TINY)) ** 2)


def favour_nearest(weights: Floats) -> Floats:
    """From weights by `closeness`, others that fall far faster with distance."""
    return _as_shares(weights**_FAVOUR)


def _as_shares(weights: Floats) -> Floats:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY))
