"""Rows in a Dask array. They stay on the workers: only statistics and a bounded sample come back."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, import_extra
from fedsom.base.matrices import Array, Matrix
from fedsom.som.nodemap import gather
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**24, 200_000


def is_dask(rows: object) -> bool:
    return hasattr(rows, "__dask_graph__")


class DaskRows:
    """Sampled epochs run here, on one sample fetched once; a round trip costs more than they do."""

    def __init__(self, array: Any, sample_weight: Any, rng: np.random.Generator) -> None:
        self.dask, arrays = import_extra("dask", "dask"), import_extra("dask.array", "dask")
        array = array.to_dask_array(lengths=True) if hasattr(array, "to_dask_array") else array
        if array.ndim != 2 or not array.size:
            raise FedsomError(f"Expected rows and columns; got a Dask array of shape {array.shape}.")
        array = (array.compute_chunk_sizes() if np.isnan(array.shape).any() else array).rechunk({1: -1})
        self.shape, self.rng = array.shape, rng
        self.blocks = array.to_delayed().ravel().tolist()
        self.weights = [None] * len(self.blocks)
        if sample_weight is not None:
            self.weights = arrays.asarray(sample_weight).rechunk(array.chunks[:1]).to_delayed().tolist()
        self._sample: LocalRows | None = None

    def each(self, function: Callable[[Matrix, Array | None], Any]) -> list[Any]:
        """Lazy results of `function(rows, sample_weight)` for each block."""
        return [self.dask.delayed(function)(*block) for block in zip(self.blocks, self.weights, strict=True)]

    def per_row(self, function: Callable[[Matrix], Array]) -> Array:
        return np.concatenate(self.dask.compute(*self.each(lambda rows, _: function(rows))))

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Matrix, Array | None]:
        if self._sample is None:
            share = min(_SAMPLE_ROWS, max(10_000, _SAMPLE_CELLS // self.shape[1])) / self.shape[0]
            parts = self.dask.compute(*self.each(partial(_thin, share=share, seed=self.rng.integers(2**31))))
            rows, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
            self._sample = LocalRows(rows, None if self.weights[0] is None else weights)
        return self._sample.sample(size, rng)

    def gather(self, weights: Array, metric: str, rough: bool = False) -> NodeStats:
        shared = self.dask.delayed(weights)
        pairs = zip(self.blocks, self.weights, strict=True)
        parts = [self.dask.delayed(gather)(rows, shared, metric, weight, rough) for rows, weight in pairs]
        while len(parts) > 1:  # added in a fixed tree on the workers, so one result comes back
            parts = [self.dask.delayed(reduce)(add, parts[at : at + 16]) for at in range(0, len(parts), 16)]
        stats: NodeStats = parts[0].compute()
        return stats


def _thin(rows: Array, sample_weight: Array | None, share: float, seed: int) -> tuple[Array, Array]:
    size = min(len(rows), int(np.ceil(share * len(rows))))
    at = LocalRows(rows).draw(size, np.random.default_rng(seed))
    return rows[at], np.ones(size) if sample_weight is None else sample_weight[at]
