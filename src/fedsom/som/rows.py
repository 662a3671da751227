"""The rows that a map is trained on, wherever they are kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fedsom.base.matrices import Array, Matrix
from fedsom.som.nodemap import gather
from fedsom.som.stats import NodeStats


class Rows(Protocol):
    """Training needs only a sample and a full pass, so memory, files and a cluster can all supply it."""

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Matrix, Array | None]:
        """About `size` rows that stand for all of them, and their sample weights."""

    def gather(self, weights: Array, metric: str, rough: bool = False) -> NodeStats:
        """The statistics of all rows under these node weights; see `best_nodes` for `rough`."""


@dataclass(frozen=True)
class LocalRows:
    """Rows in memory or in a memory-mapped file."""

    matrix: Matrix
    sample_weight: Array | None = None

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Matrix, Array | None]:
        if self.matrix.shape[0] <= size:
            return self.matrix, self.sample_weight
        at = self.draw(size, rng)
        return (self.matrix.take(at, axis=0) if self._takes_fast else self.matrix[at]), None

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """One position from each of `size` equally heavy stretches, so that sorted rows are covered evenly."""
        shares, last = (np.arange(size) + rng.random(size)) / size, self.matrix.shape[0] - 1
        if self.sample_weight is None:
            return np.minimum((shares * (last + 1)).astype(np.intp), last)
        return np.minimum(np.searchsorted(self._cumulative, shares * self._cumulative[-1], side="right"), last)

    def gather(self, weights: Array, metric: str, rough: bool = False) -> NodeStats:
        return gather(self.matrix, weights, metric, self.sample_weight, rough)

    @property
    def _takes_fast(self) -> bool:
        """`take` beats indexing, but would copy the whole of an array that is in column order."""
        return isinstance(self.matrix, np.ndarray) and self.matrix.flags.c_contiguous

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumsum(np.asarray(self.sample_weight))
