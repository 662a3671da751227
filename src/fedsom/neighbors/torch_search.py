"""The exact search for dense rows on a device of torch's. Rows that it has no room for are streamed to it.

As in the kernels, dot products only screen. The candidates are measured again by differences, and a query for which
rounding could have hidden a nearer row is measured against all rows.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedsom.base.matrices import Array, Mask
from fedsom.neighbors.arrays import EMPTY_KEY, Frame, Neighbors, empty_heaps, floats

BLOCK_VALUES = 2**24  # of rows that are sent at once: 64 MB keeps the bus busy
_GPU_SCORES = 2**27  # of queries times rows, measured at once: 512 MB keeps a card busy
_CPU_SCORES = 2**22
_KEPT_SHARE = 0.5  # of a card's memory that stays free, for the search itself and for other programs
_CPU_ROOM = 2**28  # bytes
_SPARE_CANDIDATES = 4  # beyond k, so that near ties seldom need the full measurement


def send(array: Array, device: str) -> Tensor:
    """A copy of an array on a device."""
    return torch.tensor(array, device=device)


def has_room(device: str, kept_bytes: int) -> bool:
    """Whether another block may stay on the device, beside these bytes of the same rows."""
    if device == "cpu":
        return kept_bytes < _CPU_ROOM
    free, total = torch.cuda.mem_get_info(device)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return bool(free + reusable > _KEPT_SHARE * total)


class DeviceBlocks:
    """Rows on a device, block by block. Blocks stay there while it has room; the others are sent for each pass."""

    def __init__(self, rows_at: Callable[[slice], Array], shape: tuple[int, ...], device: str) -> None:
        n_rows, width = shape
        step = max(1, BLOCK_VALUES // max(width, 1))
        self.slices = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
        self.rows_at = rows_at
        self.device = device
        self.kept: dict[int, Tensor] = {}

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        for at in self.slices:
            block = self.kept.get(at.start)
            if block is None:
                block = send(floats(self.rows_at(at)), self.device)
                if has_room(self.device, sum(kept.nbytes for kept in list(self.kept.values()))):
                    self.kept[at.start] = block
            yield at, block


def in_frame(rows: Tensor, frame: Frame) -> Tensor:
    """As `Frame.apply`."""
    if frame.is_identity:
        return rows.float()
    centre = send(frame.centre, str(rows.device))
    return ((rows - centre) * frame.scale).float()


class Screened(NamedTuple):
    """Float32 rows on a device, and their part of the screen's bound."""

    rows: Tensor  # (n, d)
    mean: Tensor  # (d,) dot products are taken from here, where they cancel least
    centred: Tensor  # (n, d)
    lengths: Tensor  # (n,) squared, less the margin

    @classmethod
    def of(cls, rows: Tensor) -> "Screened":
        mean = rows.mean(dim=0)
        centred = rows - mean
        return cls(rows, mean, centred, _lengths_less_margin(centred))

    def nearest(self, queries: Tensor, k: int, rough: bool = False) -> tuple[Tensor, Tensor]:
        """Positions and squared distances, as (queries, k), nearest first. If `rough`, the screen is trusted."""
        n_rows, width = self.rows.shape
        n_candidates = min(k if rough else k + _SPARE_CANDIDATES, n_rows)
        most_scores = _GPU_SCORES if self.rows.is_cuda else _CPU_SCORES
        step = max(1, most_scores // max(n_rows, n_candidates * width))
        keys = torch.cat([self._nearest_keys(part, k, n_candidates, rough) for part in torch.split(queries, step)])
        return _unpack(keys)

    def _nearest_keys(self, queries: Tensor, k: int, n_candidates: int, rough: bool) -> Tensor:
        centred = queries - self.mean
        scores = torch.addmm(self.lengths, centred, self.centred.T, alpha=-2)
        if n_candidates == 1:
            lowest, candidates = scores.min(dim=1, keepdim=True)
        else:
            lowest, candidates = scores.topk(n_candidates, largest=False)
        keys = self._measure(queries, candidates)[:, :k]
        if rough or n_candidates == len(self.rows):
            return keys

        bound_on_others = lowest[:, -1] + _lengths_less_margin(centred)
        _, farthest = _unpack(keys[:, -1])
        unsettled = torch.nonzero(~(bound_on_others > farthest))[:, 0]
        if len(unsettled):
            distances = torch.cdist(queries[unsettled], self.rows, compute_mode="donot_use_mm_for_euclid_dist")
            all_keys = _pack(torch.arange(len(self.rows), device=self.rows.device), distances)
            candidates, _ = _unpack(all_keys.topk(n_candidates, largest=False).values)
            keys[unsettled] = self._measure(queries[unsettled], candidates)[:, :k]
        return keys

    def _measure(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """The sorted keys of each query's candidates."""
        differences = self.rows[candidates] - queries[:, None]
        return _pack(candidates, differences.square().sum(dim=2)).sort(dim=1).values


def _lengths_less_margin(centred: Tensor) -> Tensor:
    margin = 4e-7 * (2 + centred.shape[1] ** 0.5)  # more than rounding moves a sum of that many products
    lengths: Tensor = centred.square().sum(dim=1) * (1 - margin)
    return lengths


def _pack(positions: Tensor, distances: Tensor) -> Tensor:
    """Keys as in `arrays.Heaps`, but signed. NaN counts as infinity."""
    bits = distances.nan_to_num(nan=torch.inf, posinf=torch.inf).view(torch.int32)
    return bits.long() << 32 | positions


def _unpack(keys: Tensor) -> tuple[Tensor, Tensor]:
    return keys & 0xFFFFFFFF, (keys >> 32).int().view(torch.float32)


def search_blocks(
    references: DeviceBlocks, frame: Frame, queries: Array, k: int, allowed: Mask | None, rough: bool = False
) -> Neighbors:
    """Each query's `k` nearest of the allowed references. Each block of references is visited once."""
    device = references.device
    query_blocks = DeviceBlocks(lambda at: queries[at], queries.shape, device)
    best = empty_heaps(len(queries), k)
    for at, rows in references:
        names = torch.arange(at.start, at.stop, device=device)
        if allowed is not None:
            is_allowed = send(allowed[at], device)
            names = names[is_allowed]
            rows = rows[is_allowed]
        if not len(names):
            continue
        screened = Screened.of(in_frame(rows, frame))
        for query_at, block in query_blocks:
            positions, squared = screened.nearest(in_frame(block, frame), min(k, len(names)), rough)
            keys = _pack(names[positions], squared).cpu().numpy().view(np.uint64)
            if len(references.slices) > 1:
                keys = np.partition(np.hstack([best[query_at], keys]), k - 1, axis=1)[:, :k]
            best[query_at] = np.minimum(keys, EMPTY_KEY)
    return frame.unscale(Neighbors.from_heaps(best))
