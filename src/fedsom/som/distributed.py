"""Rows in a Dask array. They stay on the workers: statistics, bounded samples and each row's answer come back."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, import_extra
from fedsom.base.matrices import Array, Matrix, check_finite, stack
from fedsom.som.nodemap import gather
from fedsom.som.rows import LocalRows, Sample, checked_weights, draw_positions
from fedsom.som.stats import NodeStats

_FETCHED_CELLS = 2**25  # samples are fetched together up to this size
_FAN_IN = 16


def is_dask(rows: object) -> bool:
    return hasattr(rows, "__dask_graph__")


class DaskRows:
    """Draws the samples that `LocalRows` would, so a cluster trains the map that one machine does."""

    def __init__(self, array: Any, sample_weight: Any = None) -> None:
        self.dask = import_extra("dask", "dask")
        array = array.to_dask_array(lengths=True) if hasattr(array, "to_dask_array") else array
        array = array.compute_chunk_sizes() if np.isnan(array.shape).any() else array
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise FedsomError(f"Expected rows of numbers; got a Dask array of {array.dtype} and shape {array.shape}.")
        array = array.rechunk({1: -1})
        self.shape: tuple[int, int] = array.shape
        self.sample_weight = None if sample_weight is None else checked_weights(sample_weight, self.shape[0])
        ends = np.cumsum(array.chunks[0]).tolist()
        self.blocks = [
            (slice(end - size, end), block)
            for size, end, block in zip(array.chunks[0], ends, array.to_delayed().ravel(), strict=True)
            if size
        ]

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """No more rows than one fetch holds, whatever `size` is."""
        return next(self.samples([min(size, max(1, _FETCHED_CELLS // self.shape[1]))], rng))

    def samples(self, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[Sample]:
        """A sample of each size, several to a fetch: a round trip and a pass cost more than a sampled epoch."""
        n_rows, width = self.shape
        cumulative = None if self.sample_weight is None else np.cumsum(self.sample_weight)
        waiting = [np.arange(n_rows) if n_rows <= n else draw_positions(n_rows, n, rng, cumulative) for n in sizes]
        while waiting:
            count = max(1, int((np.cumsum([len(at) for at in waiting]) * width <= _FETCHED_CELLS).sum()))
            group, waiting = waiting[:count], waiting[count:]
            positions = np.unique(np.concatenate(group))
            rows = self._fetch(positions)
            for at in group:
                yield rows[np.searchsorted(positions, at)], self.sample_weight if len(at) == n_rows else None

    def gather(self, weights: Array, metric: str, approximate: bool = False) -> NodeStats:
        delayed, own = self.dask.delayed, self.sample_weight
        shared = delayed(weights)
        parts = [
            delayed(gather)(block, shared, metric, None if own is None else own[at], approximate)
            for at, block in self.blocks
        ]
        while len(parts) > 1:  # added in a fixed tree on the workers, so one result comes back, and always the same
            parts = [delayed(reduce)(add, parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        stats: NodeStats = parts[0].compute()
        return stats

    def per_row(self, function: Callable[[Matrix], Array], metric: str) -> Array:
        shared = self.dask.delayed(function)
        parts = [self.dask.delayed(_per_row)(block, shared, metric) for _, block in self.blocks]
        try:
            return np.concatenate(self.dask.compute(*parts))
        except FedsomError:
            self.check_finite()
            raise

    def check_finite(self) -> None:
        self.dask.compute(*(self.dask.delayed(check_finite)(block, at.start) for at, block in self.blocks))

    def taken(self, positions: Array) -> Any:
        """The rows at rising `positions`, as a delayed matrix that is put together on a worker."""
        return self.dask.delayed(stack)(self._parts(positions))

    def _fetch(self, positions: Array) -> Matrix:
        return stack(self.dask.compute(*self._parts(positions)))

    def _parts(self, positions: Array) -> list[Any]:
        groups = np.split(positions, np.searchsorted(positions, [at.start for at, _ in self.blocks[1:]]))
        return [block[own - at.start] for own, (at, block) in zip(groups, self.blocks, strict=True) if len(own)]


def _per_row(rows: Matrix, function: Callable[[Matrix], Array], metric: str) -> Array:
    return LocalRows(rows).per_row(function, metric)
