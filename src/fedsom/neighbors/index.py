"""The neighbour index: rows that are prepared once, and then searched and read many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Mask, Matrix, blocks, squared_norms, stack

_CACHED_CELLS = 2**17  # a block of differences that stays in the processor's cache


class Neighbors(NamedTuple):
    """For each query its nearest rows, nearest first. Ties go to the earlier row."""

    positions: Indices  # (queries, k)
    squared_distances: Floats  # (queries, k)


@dataclass(frozen=True)
class FlatPart:
    """Rows as they came, searched in full."""

    rows: Matrix  # float32

    def __post_init__(self) -> None:
        expect(self.rows.ndim == 2 and self.rows.dtype == np.float32, "a float32 matrix of rows")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.rows.shape[1]

    def take(self, at: Indices) -> Matrix:
        return self.rows[at]

    def query(self, queries: Matrix, k: int, allowed: Mask | None) -> Neighbors:
        candidates = np.arange(self.shape[0]) if allowed is None else np.flatnonzero(allowed)
        if queries.shape[0] == 1 and isinstance(self.rows, np.ndarray):  # done sooner than a kernel can load
            pieces = [squared_norms(self.rows[block] - queries) for block in blocks(self.rows, _CACHED_CELLS)]
            squared = np.concatenate(pieces)[candidates]
            order = np.argsort(squared, kind="stable")[:k]
            return Neighbors(candidates[order][None], squared[order][None])
        from fedsom.neighbors.search import nearest

        found, squared = nearest(queries, self.rows if allowed is None else self.rows[candidates], k)
        return Neighbors(candidates[found], squared)


@dataclass(frozen=True)
class NeighborIndex:
    """The only copy of its rows. They are numbered through its parts, whose arrays may be mapped from a file."""

    parts: tuple[FlatPart, ...]

    def __post_init__(self) -> None:
        expect(len({part.shape[1] for part in self.parts}) == 1, "parts of one width")

    @classmethod
    def build(cls, rows: Matrix) -> "NeighborIndex":
        """An index of one part, over float32 rows."""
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
        """The rows at these positions, as a dense or sparse matrix."""
        positions = np.arange(*at.indices(len(self))) if isinstance(at, slice) else np.asarray(at, np.int64)
        if len(self.parts) == 1 or not len(positions):
            return self.parts[0].take(positions)
        part_of = np.searchsorted(self.starts, positions, side="right") - 1
        pieces = [
            self.parts[number].take(positions[part_of == number] - self.starts[number]) for number in np.unique(part_of)
        ]
        order_taken = np.argsort(part_of, kind="stable")
        return stack(pieces)[np.argsort(order_taken)]

    def query(self, queries: Matrix, k: int = 1, *, allowed: Mask | None = None, exact: bool = True) -> Neighbors:
        """Each query's `k` nearest rows, or all of the `allowed` rows if they are fewer.

        Unless `exact`, a large index may miss a query's nearest row once in a hundred times.
        """
        positions, distances = [], []
        for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False):
            found = part.query(queries, k, None if allowed is None else allowed[start:stop])
            positions.append(found.positions + start)
            distances.append(found.squared_distances)
        squared = np.hstack(distances)
        order = np.argsort(squared, axis=1, kind="stable")[:, :k]
        return Neighbors(np.take_along_axis(np.hstack(positions), order, 1), np.take_along_axis(squared, order, 1))
