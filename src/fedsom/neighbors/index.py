"""The neighbour index: rows that are prepared once, and then searched and read many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.errors import FedsomError
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array, Indices, Mask, Matrix, blocks, check_finite, dense, stack
from fedsom.neighbors.arrays import Frame, Neighbors, check_distances
from fedsom.neighbors.cell_search import Target, search_cells
from fedsom.neighbors.cells import cell_count
from fedsom.neighbors.dense_part import DensePart
from fedsom.neighbors.device import torch_device
from fedsom.neighbors.flat_part import FlatPart
from fedsom.neighbors.reach import graph_reach, reach_at
from fedsom.neighbors.sparse_part import SparsePart

if TYPE_CHECKING:
    from fedsom.neighbors.torch_search import DeviceBlocks

__all__ = ["FlatPart", "NeighborIndex", "Neighbors"]

Part: TypeAlias = FlatPart | DensePart | SparsePart

_MAX_ROWS = 2**31 - 1  # positions are int32
_MIN_CELL_ROWS = 1024  # fewer rows make too few cells to pass any by
# NumPy scans a table of up to this many rows and values sooner than Numba loads, so such a one is kept as it came.
_MAX_FLAT_ROWS = 2**15
_MAX_FLAT_VALUES = 2**23
_QUERY_VALUES = 2**24  # queries are taken this many values at a time, which bounds their copies
_QUERY_ROWS = 2**16  # and this many rows, as a sketch of few items is longer than they are
_MAX_EXACT_GRAPH = 8192  # rows; an exact graph of these takes a moment
_MAX_DENSE_VALUES = 2**27  # sparse rows up to this size are made dense for their graph


@dataclass(frozen=True)
class NeighborIndex:
    """The only copy of its rows. They are numbered through its parts, whose arrays may be mapped from a file."""

    parts: tuple[FlatPart | DensePart | SparsePart, ...]

    def __post_init__(self) -> None:
        expect(len({part.shape[1] for part in self.parts}) == 1, "parts of one width")
        expect(sum(part.shape[0] for part in self.parts) <= _MAX_ROWS, f"at most {_MAX_ROWS:,} rows")

    def __getstate__(self) -> dict[str, object]:
        """What lies on a device stays behind."""
        return {"parts": self.parts}

    @classmethod
    def build(cls, rows: Matrix) -> "NeighborIndex":
        """An index of one part over float32 rows, to be stored and searched many times."""
        rows = rows.astype(np.float32, copy=False)
        n_rows = rows.shape[0]
        is_small = n_rows <= _MAX_FLAT_ROWS and rows.size <= _MAX_FLAT_VALUES
        if is_small or n_rows < _MIN_CELL_ROWS or not rows.shape[1]:
            return cls.over(rows)
        if isinstance(rows, np.ndarray):
            return cls((DensePart.build(rows),))
        return cls((SparsePart.build(rows),))

    @classmethod
    def over(cls, rows: Matrix) -> "NeighborIndex":
        """An exact index over rows of any type, which are not copied and must not change. It prepares as it goes."""
        return cls((FlatPart(rows),))

    @classmethod
    def joined(cls, indexes: Sequence["NeighborIndex"]) -> "NeighborIndex":
        """The rows of one index after another. Nothing is copied or built again."""
        return cls(tuple(part for index in indexes for part in index.parts))

    @cached_property
    def starts(self) -> Indices:
        """The number of rows before each part, and last the number of all rows."""
        return np.cumsum([0, *(part.shape[0] for part in self.parts)])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.starts[-1]), self.parts[0].shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, at: Indices | Sequence[int] | slice) -> Matrix:
        """The rows at these positions, bit for bit, as a dense or sparse matrix."""
        positions = np.arange(*at.indices(len(self))) if isinstance(at, slice) else np.asarray(at, np.int64)
        if not len(positions):
            return self.parts[0].take(positions)
        if positions.min() < -len(self) or positions.max() >= len(self):
            raise IndexError(f"A position lies outside the {len(self):,} rows of the index.")
        positions = np.where(positions < 0, positions + len(self), positions)

        order = np.argsort(positions, kind="stable")
        groups = np.split(positions[order], np.searchsorted(positions[order], self.starts[1:-1]))
        pieces = []
        for part, start, group in zip(self.parts, self.starts, groups, strict=False):
            if len(group):
                pieces.append(part.take(group - start))
                release_pages()
        rows = stack(pieces)
        was_sorted = (positions[1:] >= positions[:-1]).all()
        return rows if was_sorted else rows[np.argsort(order)]

    def query(self, queries: Matrix, k: int = 1, *, allowed: Mask | None = None, exact: bool = True) -> Neighbors:
        """Each query's `k` nearest rows, or all of the `allowed` rows if they are fewer.

        Unless `exact`, a large index may miss one of a query's nearest rows once in a hundred times. It still finds
        a row that equals the query, at distance 0, and a query's answer does not depend on the queries beside it.
        """
        self._check_width(queries)
        if allowed is not None and (allowed.shape != (len(self),) or allowed.dtype != bool):
            raise FedsomError(f"allowed must hold True or False for each of the {len(self):,} rows.")
        k = min(k, len(self) if allowed is None else int(np.count_nonzero(allowed)))
        if not queries.shape[0] * k:
            return Neighbors.blank(queries.shape[0], k)
        if device := self._device_for(queries):
            return self._query_on(device, dense(queries), k, allowed)

        answers = self._query_flat_parts(queries, k, allowed, exact)
        if targets := self._cell_targets(k, allowed, exact):
            values_per_row = max(1, queries.size // queries.shape[0])
            block_values = min(_QUERY_VALUES, _QUERY_ROWS * values_per_row)
            found = [search_cells(targets, _rows_at(queries, at), k) for at in blocks(queries, block_values)]
            answers.append(Neighbors.stacked(found))
        nearest = _merge(answers, k)
        check_distances(queries, nearest.squared_distances)
        return nearest

    def best_match(self, queries: Matrix, *, rough: bool = False, in_parts: bool = False) -> Neighbors:
        """As `query(queries, 1)`, with the shortcuts that suit rows on a smooth sheet, as a map's nodes are.

        If `rough`, a large search may settle for a row that is nearly the best. If `in_parts`, few queries are
        searched as many would be, so that a near tie falls the same way however a table is divided.
        """
        part = self.parts[0]
        if len(self.parts) > 1 or not isinstance(part, FlatPart) or not queries.shape[0] * len(self):
            return self.query(queries, 1, exact=not rough)
        self._check_width(queries)
        if device := self._device_for(queries):
            return self._query_on(device, dense(queries), 1, None, rough)
        nearest = part.best_match(queries, rough, in_parts)
        check_distances(queries, nearest.squared_distances)
        return nearest

    @classmethod
    def query_among(cls, rows: Matrix, k: int, seed: int = 0) -> Neighbors:
        """Each row's `k` nearest of the same rows, itself included. A large table finds about 97% of them."""
        n_rows, width = rows.shape
        whole = cls.over(rows)
        if n_rows <= _MAX_EXACT_GRAPH or whole._device_for(rows):
            return whole.query(rows, k)
        check_finite(rows)
        if not isinstance(rows, np.ndarray) and n_rows * width > _MAX_DENSE_VALUES:
            return cls.build(rows).query(rows, k, exact=False)

        points = dense(rows)
        frame = Frame.of(points)
        points = frame.apply(points)
        part = DensePart.arrange(points, cell_count(n_rows), seed)
        reach = graph_reach(part, k - 1, seed)
        nearest = frame.unscale(search_cells([Target(part, reach=reach)], points, k))
        check_distances(rows, nearest.squared_distances)
        return nearest

    def _check_width(self, queries: Matrix) -> None:
        if queries.shape[1] != self.shape[1]:
            raise FedsomError(f"Expected rows of {self.shape[1]} columns; got {queries.shape[1]}.")

    def _device_for(self, queries: Matrix) -> str | None:
        """The torch device in use, if it suits this search. Sparse rows gain more by passing over their zeros."""
        device = torch_device()
        if device is None or not isinstance(queries, np.ndarray):
            return None
        no_rows = np.zeros(0, np.int64)
        return device if all(isinstance(part.take(no_rows), np.ndarray) for part in self.parts) else None

    @cached_property
    def _on_devices(self) -> "dict[str, DeviceBlocks]":
        return {}

    def _query_on(self, device: str, queries: Array, k: int, allowed: Mask | None, rough: bool = False) -> Neighbors:
        from fedsom.neighbors.torch_search import DeviceBlocks, search_blocks

        if device not in self._on_devices:
            same_rows = NeighborIndex(self.parts)  # not `self`, as a cycle would hold the device's memory for longer
            self._on_devices[device] = DeviceBlocks(lambda at: dense(same_rows[at]), self.shape, device)
        first = self.parts[0]
        frame = first.frame if isinstance(first, FlatPart) else Frame(np.zeros(self.shape[1]), 1.0)
        nearest = search_blocks(self._on_devices[device], frame, queries, k, allowed, rough)
        check_distances(queries, nearest.squared_distances)
        return nearest

    def _parts_with_masks(self, allowed: Mask | None) -> list[tuple[Part, int, Mask | None]]:
        """Each part that has an allowed row, the number of rows before it, and its share of the mask."""
        chosen = []
        for part, start in zip(self.parts, self.starts.tolist(), strict=False):
            mask = None if allowed is None else allowed[start : start + part.shape[0]]
            if part.shape[0] and (mask is None or mask.any()):
                chosen.append((part, start, mask))
        return chosen

    def _cell_targets(self, k: int, allowed: Mask | None, exact: bool) -> list[Target]:
        return [
            Target(part, start, mask, None if exact else reach_at(part, k, mask))
            for part, start, mask in self._parts_with_masks(allowed)
            if not isinstance(part, FlatPart)
        ]

    def _query_flat_parts(self, queries: Matrix, k: int, allowed: Mask | None, exact: bool) -> list[Neighbors]:
        answers = []
        for part, start, mask in self._parts_with_masks(allowed):
            if isinstance(part, FlatPart):
                own_k = min(k, part.shape[0] if mask is None else int(np.count_nonzero(mask)))
                found = part.query(queries, own_k, mask)
                answers.append(found._replace(positions=found.positions + start) if start else found)
        return answers


def _rows_at(rows: Matrix, at: slice) -> Matrix:
    """A slice of rows, without the copy that SciPy makes even of all."""
    return rows if at.stop - at.start == rows.shape[0] else rows[at]


def _merge(answers: list[Neighbors], k: int) -> Neighbors:
    """The best `k` of answers from different rows."""
    if len(answers) == 1:
        return answers[0]
    positions = np.hstack([answer.positions for answer in answers])
    squared = np.hstack([answer.squared_distances for answer in answers])
    order = np.lexsort((positions, squared), axis=1)[:, :k]
    return Neighbors(np.take_along_axis(positions, order, 1), np.take_along_axis(squared, order, 1))
