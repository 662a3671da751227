"""Batches of positive pairs: a row, and a near neighbour or a perturbed copy of it."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Matrix, dense, stack
from fedsom.encoders.neural.model import NeuralModel
from fedsom.encoders.neural.perturbation import Perturbation
from fedsom.encoders.projection import fit_compact_pca
from fedsom.neighbors.graph import neighbor_graph

_SEARCH_AXES = 64  # neighbours are searched on at most so many, which keeps the search quick
_LANDMARK_SHARE = 1 / 3  # of a batch: enough to hold the sites to one space, while most is a site's own rows


class Pairs:
    """Drawn from two or more distinct rows. Landmarks take a fixed share of a batch, however many the rows are."""

    def __init__(self, rows: Matrix, landmarks: Matrix, model: NeuralModel) -> None:
        settings = model.settings
        self.inputs = model.inputs
        self.n_rows = rows.shape[0]
        self.n_landmarks = landmarks.shape[0]
        self.landmarks_per_batch = min(int(settings.batch_size * _LANDMARK_SHARE), self.n_landmarks)
        self.size = min(settings.batch_size, self.n_rows + self.landmarks_per_batch)  # pairs in a batch

        all_rows = stack([rows, landmarks]) if self.n_landmarks else rows
        self.numbers, self.levels = self.inputs.split(all_rows)
        self.reduced = self.inputs.reduce(self.numbers)
        if settings.n_neighbors:
            self.neighbors, _ = neighbor_graph(self._search_points(), settings.n_neighbors, settings.seed)
        else:
            self.neighbors = np.arange(len(self))[:, None]
        self.is_perturbed = settings.perturb_columns > 0
        if self.is_perturbed:
            self.perturb_numbers = Perturbation(self.numbers, settings)
            self.perturb_levels = Perturbation(self.levels, settings, levels=True)

    def __len__(self) -> int:
        return len(self.levels)

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Indices]:
        """Numbers and levels as the network reads them: `size` first views, then their `size` second views."""
        own = rng.choice(self.n_rows, self.size - self.landmarks_per_batch, replace=False)
        shared = self.n_rows + rng.choice(self.n_landmarks, self.landmarks_per_batch, replace=False)
        first = np.concatenate([own, shared])
        neighbor_ranks = rng.integers(self.neighbors.shape[1], size=self.size)
        second = self.neighbors[first, neighbor_ranks]
        if self.is_perturbed:
            second_numbers = self.inputs.reduce(self.perturb_numbers(dense(self.numbers[second]), rng))
            second_levels = self.perturb_levels(self.levels[second], rng)
        else:
            second_numbers = self.reduced[second]
            second_levels = self.levels[second]
        numbers = np.concatenate([dense(self.reduced[first]), dense(second_numbers)], dtype=np.float32)
        levels = np.concatenate([self.levels[first], second_levels])
        return numbers, levels

    def _search_points(self) -> Matrix:
        """The numbers beside the one-hot levels, on few enough axes for a quick search."""
        points = self.reduced
        if self.inputs.n_levels:
            ones = np.ones(self.levels.size, np.float32)
            row_starts = np.arange(len(self) + 1) * self.levels.shape[1]
            one_hot = sparse.csr_array((ones, self.levels.ravel(), row_starts), shape=(len(self), self.inputs.n_levels))
            points = sparse.hstack([sparse.csr_array(points), one_hot], format="csr")
        if points.shape[1] <= _SEARCH_AXES:
            return dense(points)
        return fit_compact_pca(points, _SEARCH_AXES).transform(points)
