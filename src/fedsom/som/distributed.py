"""Rows in a Dask array. They stay on the workers: statistics, bounded samples and each row's answer come back."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, import_extra
from fedsom.base.matrices import Array, Floats, Indices, Matrix, check_finite, stack
from fedsom.neighbors.device import on_torch_device, torch_device
from fedsom.som.rows import LocalRows, Sample, checked_weights, draw_positions
from fedsom.som.stats import NodeStats

_FETCHED_CELLS = 2**25  # samples are fetched together up to this size
_FAN_IN = 16  # statistics that one task adds up: few tasks, and none that waits for many


def is_dask(rows: object) -> bool:
    return hasattr(rows, "__dask_graph__")


class Block(NamedTuple):
    at: slice  # its place among all rows
    rows: Any  # a delayed matrix


class DaskRows:
    """Draws the samples that `LocalRows` would, so a cluster trains the map that one machine does."""

    def __init__(self, array: Any, sample_weight: Any = None) -> None:
        self.dask = import_extra("dask", "dask")
        if hasattr(array, "to_dask_array"):
            array = array.to_dask_array(lengths=True)
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise FedsomError(f"Expected rows of numbers; got a Dask array of {array.dtype} and shape {array.shape}.")
        array = array.rechunk({1: -1})

        self.shape: tuple[int, int] = array.shape
        self.sample_weight = None if sample_weight is None else checked_weights(sample_weight, self.shape[0])
        self.blocks: list[Block] = []
        start = 0
        for size, rows in zip(array.chunks[0], array.to_delayed().ravel(), strict=True):
            if size:
                self.blocks.append(Block(slice(start, start + size), rows))
            start += size

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """No more rows than one fetch holds, whatever `size` is."""
        most_rows = max(1, _FETCHED_CELLS // self.shape[1])
        return next(self.samples([min(size, most_rows)], rng))

    def samples(self, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[Sample]:
        """A sample of each size, several to a fetch: a round trip and a pass cost more than a sampled epoch."""
        n_rows, width = self.shape
        cumulative = None if self.sample_weight is None else np.cumsum(self.sample_weight)
        waiting = [np.arange(n_rows) if n_rows <= n else draw_positions(n_rows, n, rng, cumulative) for n in sizes]
        while waiting:
            cells_so_far = np.cumsum([len(drawn) for drawn in waiting]) * width
            n_samples = max(1, int((cells_so_far <= _FETCHED_CELLS).sum()))
            group = waiting[:n_samples]
            waiting = waiting[n_samples:]

            positions = np.unique(np.concatenate(group))
            rows = stack(self.dask.compute(*self._parts(positions)))
            for drawn in group:
                is_whole = len(drawn) == n_rows
                yield rows[np.searchsorted(positions, drawn)], self.sample_weight if is_whole else None

    def gather(self, weights: Floats, metric: str, approximate: bool = False) -> NodeStats:
        delayed = self.dask.delayed
        shared_weights = delayed(weights)
        parts = []
        for at, rows in self.blocks:
            sample_weight = None if self.sample_weight is None else self.sample_weight[at]
            parts.append(delayed(_gather)(rows, sample_weight, shared_weights, metric, approximate, torch_device()))
        while len(parts) > 1:  # added in a fixed tree on the workers, so one result comes back, and always the same
            groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
            parts = [delayed(reduce)(add, group) for group in groups]
        stats: NodeStats = parts[0].compute()
        return stats

    def per_row(self, function: Callable[[Matrix], Array], metric: str) -> Array:
        """The results of `function` for each block, joined."""
        delayed = self.dask.delayed
        shared_function = delayed(function)
        parts = [delayed(_per_row)(block.rows, shared_function, metric, torch_device()) for block in self.blocks]
        try:
            return np.concatenate(self.dask.compute(*parts))
        except FedsomError:
            self.check_finite()
            raise

    def check_finite(self) -> None:
        """Name a bad cell by its place among all rows."""
        checks = [self.dask.delayed(check_finite)(block.rows, block.at.start) for block in self.blocks]
        self.dask.compute(*checks)

    def taken(self, positions: Indices) -> Any:
        """The rows at rising `positions`, as a delayed matrix that is put together on a worker."""
        return self.dask.delayed(stack)(self._parts(positions))

    def _parts(self, positions: Indices) -> list[Any]:
        """The rows at rising `positions`, as a delayed matrix from each block that has some."""
        later_starts = [block.at.start for block in self.blocks[1:]]
        groups = np.split(positions, np.searchsorted(positions, later_starts))
        return [
            block.rows[group - block.at.start] for group, block in zip(groups, self.blocks, strict=True) if len(group)
        ]


def _gather(
    rows: Matrix, sample_weight: Floats | None, weights: Floats, metric: str, approximate: bool, device: str | None
) -> NodeStats:
    with on_torch_device(device):
        return LocalRows(rows, sample_weight).gather(weights, metric, approximate)


def _per_row(rows: Matrix, function: Callable[[Matrix], Array], metric: str, device: str | None) -> Array:
    with on_torch_device(device):
        return LocalRows(rows).per_row(function, metric)
