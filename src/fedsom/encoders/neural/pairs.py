"""Batches of positive pairs: a row, and a near neighbour or a perturbed copy of it."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix, dense, stack
from fedsom.encoders.neural.model import NeuralModel
from fedsom.encoders.neural.perturbation import Perturbation
from fedsom.encoders.projection import fit_pca
from fedsom.neighbors.graph import neighbor_graph

_SEARCH_AXES = 64
_LANDMARK_SHARE = 1 / 3


class Pairs:
    """Drawn from two or more distinct rows. Landmarks take a fixed share of a batch, however many the rows are."""

    def __init__(self, rows: Matrix, landmarks: Matrix, model: NeuralModel) -> None:
        settings, self.inputs = model.settings, model.inputs
        self.numbers, self.levels = self.inputs.split(stack([rows, landmarks]) if landmarks.shape[0] else rows)
        self.reduced = self.inputs.reduce(self.numbers)
        self.n_rows, self.n_landmarks = rows.shape[0], landmarks.shape[0]
        self.landmarks_per_batch = min(int(settings.batch_size * _LANDMARK_SHARE), self.n_landmarks)
        self.size = min(settings.batch_size, self.n_rows + self.landmarks_per_batch)
        self.neighbors = np.arange(len(self))[:, None]
        if settings.n_neighbors:
            self.neighbors = neighbor_graph(self._search_space(), settings.n_neighbors, settings.seed)[0]
        self.perturbations = None
        if settings.perturb_columns:
            self.perturbations = Perturbation(self.numbers, settings), Perturbation(self.levels, settings, levels=True)

    def __len__(self) -> int:
        return len(self.levels)

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Numbers and levels as the network reads them: `size` first views, then their `size` second views."""
        own = rng.choice(self.n_rows, self.size - self.landmarks_per_batch, replace=False)
        shared = self.n_rows + rng.choice(self.n_landmarks, self.landmarks_per_batch, replace=False)
        first = np.concatenate([own, shared])
        second = self.neighbors[first, rng.integers(self.neighbors.shape[1], size=self.size)]
        if self.perturbations is None:
            numbers, levels = self.reduced[second], self.levels[second]
        else:
            numbers = self.inputs.reduce(self.perturbations[0](dense(self.numbers[second]), rng))
            levels = self.perturbations[1](self.levels[second], rng)
        numbers = np.concatenate([dense(self.reduced[first]), dense(numbers)], dtype=np.float32)
        return numbers, np.concatenate([self.levels[first], levels])

    def _search_space(self) -> Matrix:
        """The numbers beside the one-hot levels, on few enough axes for a quick search."""
        space = self.reduced
        if self.inputs.n_levels:
            starts = np.arange(len(self) + 1) * self.levels.shape[1]
            cells = (np.ones(self.levels.size, np.float32), self.levels.ravel(), starts)
            one_hot = sparse.csr_array(cells, shape=(len(self), self.inputs.n_levels))
            space = sparse.hstack([sparse.csr_array(space), one_hot], format="csr")
        return dense(space) if space.shape[1] <= _SEARCH_AXES else fit_pca(space, _SEARCH_AXES).transform(space)
