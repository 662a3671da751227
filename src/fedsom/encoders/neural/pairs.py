"""Batches of positive pairs: a row, and a near neighbour or a perturbed copy of it."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix, dense
from fedsom.encoders.neural.model import NeuralModel
from fedsom.encoders.neural.perturbation import Perturbation
from fedsom.encoders.projection import fit_pca
from fedsom.nearest.graph import neighbor_graph

_SEARCH_AXES = 64


class Pairs:
    """Drawn from two or more distinct rows."""

    def __init__(self, rows: Matrix, model: NeuralModel) -> None:
        settings, self.inputs = model.settings, model.inputs
        self.numbers, self.levels = self.inputs.split(rows)
        self.reduced = self.inputs.reduce(self.numbers)
        self.size = min(settings.batch_size, len(self))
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
        first = rng.choice(len(self), self.size, replace=False)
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
