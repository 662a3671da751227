"""The rows that a map is trained on, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Indices, Matrix, check_finite
from fedsom.neighbors.device import torch_device
from fedsom.som.nodemap import gather, passes
from fedsom.som.stats import NodeStats

if TYPE_CHECKING:
    from fedsom.som.device_rows import DeviceRows

Sample: TypeAlias = tuple[Matrix, Array | None]  # rows and their sample weights


class Rows(Protocol):
    """Training needs only a sample and a full pass, so memory, files, a GPU and a cluster can all supply it."""

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """About `size` rows that stand for all of them."""

    def gather(self, weights: Floats, metric: str, approximate: bool = False) -> NodeStats:
        """The statistics of all rows under these node weights; see `best_nodes` for `approximate`."""


@dataclass(frozen=True)
class LocalRows:
    """Rows in memory or in a memory-mapped file."""

    matrix: Matrix
    sample_weight: Floats | None = None

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        if self.matrix.shape[0] <= size:
            return self.matrix, self.sample_weight
        positions = self.draw(size, rng)
        # `take` beats indexing, but would copy the whole of an array that is in column order.
        if isinstance(self.matrix, np.ndarray) and self.matrix.flags.c_contiguous:
            return self.matrix.take(positions, axis=0), None
        return self.matrix[positions], None

    def draw(self, size: int, rng: np.random.Generator) -> Indices:
        """The positions of a sample in which each row's chance follows its weight."""
        return draw_positions(self.matrix.shape[0], size, rng, self._cumulative_weight)

    def gather(self, weights: Floats, metric: str, approximate: bool = False) -> NodeStats:
        device = torch_device()
        if device and isinstance(self.matrix, np.ndarray) and self.matrix.shape[1] == weights.shape[1]:
            from fedsom.som.device_rows import DeviceRows

            if device not in self._on_devices:
                self._on_devices[device] = DeviceRows(self.matrix, self.sample_weight, device)
            return self._on_devices[device].gather(weights, metric, approximate)
        return gather(self.matrix, weights, metric, self.sample_weight, approximate)

    def per_row(self, function: Callable[[Matrix], Array], metric: str) -> Array:
        """The results of `function` for one bounded part of the rows after another, joined."""
        try:
            results = [function(self.matrix[at]) for at in passes(self.matrix, metric)]
        except FedsomError:
            self.check_finite()
            raise
        return results[0] if len(results) == 1 else np.concatenate(results)

    def check_finite(self) -> None:
        """Name a bad cell by its place in the input, not in some sample or part."""
        check_finite(self.matrix)

    @cached_property
    def _cumulative_weight(self) -> Floats | None:
        return None if self.sample_weight is None else np.cumsum(self.sample_weight)

    @cached_property
    def _on_devices(self) -> "dict[str, DeviceRows]":
        return {}


def draw_positions(
    n_rows: int, size: int, rng: np.random.Generator, cumulative_weight: Floats | None = None
) -> Indices:
    """One position from each of `size` equally heavy stretches, so that sorted rows are covered evenly."""
    shares = (np.arange(size) + rng.random(size)) / size
    if cumulative_weight is None:
        positions = (shares * n_rows).astype(np.intp)
    else:
        positions = np.searchsorted(cumulative_weight, shares * cumulative_weight[-1], side="right")
    return np.asarray(np.minimum(positions, n_rows - 1))


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    """A user's sample weights as float64, or an error that says what is wrong with them."""
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise FedsomError(f"sample_weight needs one number for each of {n_rows} rows; got shape {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise FedsomError("Sample weights must be finite and not negative, and not all zero.")
    return weights
