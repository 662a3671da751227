"""The rows that an atlas keeps, and where on the map they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Floats, Indices, Matrix, stack
from fedsom.model.metadata import RowMetadata
from fedsom.neighbors.distinct import unique_rows
from fedsom.neighbors.index import NeighborIndex
from fedsom.neighbors.routes import natural_power
from fedsom.tables.counts import CountTable


@dataclass(frozen=True)
class ReferenceRows:
    """A *member* is a row of the table. Members with equal features share one *distinct row* in `rows`."""

    rows: NeighborIndex  # (distinct, features) scaled; it may lie on disk, so read only the rows that are needed
    nodes: Indices  # (distinct,)
    squared_errors: Floats  # (distinct,) of the encoded row against its node's weight
    row_of: Indices  # (members,)
    metadata: RowMetadata

    def __post_init__(self) -> None:
        expect(self.nodes.shape == self.squared_errors.shape == (len(self.rows),), "a node for each row")
        expect(self.row_of.shape == (len(self.metadata),) and len(self.row_of) > 0, "a row for each member")
        expect_indices(self.row_of, len(self.rows), "rows")
        expect(self.copies.all(), "a member for each row")

    def __len__(self) -> int:
        return len(self.row_of)

    @classmethod
    def of(
        cls, rows: Matrix, metadata: RowMetadata, locate: Callable[[Matrix], tuple[Array, Array]]
    ) -> "ReferenceRows":
        """From each member's features. `locate` gives each row's node and squared error."""
        distinct, row_of = unique_rows(rows)
        nodes, squared_errors = locate(distinct)
        return cls(NeighborIndex.build(distinct), nodes, squared_errors.astype(np.float32), row_of, metadata)

    def __add__(self, other: "ReferenceRows") -> "ReferenceRows":
        distinct, merged = unique_rows(stack([self.rows[:], other.rows[:]]))
        _, first = np.unique(merged, return_index=True)
        return ReferenceRows(
            rows=NeighborIndex.build(distinct),
            nodes=np.append(self.nodes, other.nodes)[first],
            squared_errors=np.append(self.squared_errors, other.squared_errors)[first],
            row_of=merged[np.append(self.row_of, other.row_of + len(self.nodes))],
            metadata=RowMetadata.joined([self.metadata, other.metadata]),
        )

    def take(self, members: Indices) -> "ReferenceRows":
        used, row_of = np.unique(self.row_of[members], return_inverse=True)
        return ReferenceRows(
            rows=NeighborIndex.build(self.rows[used]),
            nodes=self.nodes[used],
            squared_errors=self.squared_errors[used],
            row_of=row_of.astype(np.int32),
            metadata=self.metadata.take(members),
        )

    def features(self, members: Indices) -> Matrix:
        return self.rows[self.row_of[members]]

    @cached_property
    def copies(self) -> Indices:
        """How many members each distinct row has."""
        return np.bincount(self.row_of, minlength=len(self.nodes))

    @cached_property
    def member_nodes(self) -> Indices:
        return np.asarray(self.nodes[self.row_of])

    @cached_property
    def row_labels(self) -> Indices:
        """Each distinct row's commonest label, or -1."""
        labels = self.metadata.labels
        if len(self) > len(self.nodes):
            return CountTable.of(labels, self.row_of, len(self.nodes)).majority()[0]
        codes = np.empty_like(labels.codes)
        codes[self.row_of] = labels.codes
        return codes

    @cached_property
    def first_members(self) -> Indices:
        """For each distinct row, the first member that has it, with its commonest label."""
        agrees = self.metadata.labels.codes == self.row_labels[self.row_of]
        latest_first = np.flatnonzero(agrees)[::-1]  # of repeated assignments, the last one stays
        first = np.zeros(len(self.nodes), np.intp)
        first[self.row_of[latest_first]] = latest_first
        return first

    def representatives(self) -> Indices:
        """For each occupied node in order, the member nearest its weight."""
        least = np.full(self.nodes.max() + 1, np.inf, self.squared_errors.dtype)
        np.minimum.at(least, self.nodes, self.squared_errors)
        nearest = np.flatnonzero(self.squared_errors == least[self.nodes])
        _, first_of_node = np.unique(self.nodes[nearest], return_index=True)
        return np.asarray(self.first_members[nearest[first_of_node]])

    @cached_property
    def path_power(self) -> float:
        """The power of a hop's length that gives small steps between these rows."""
        return natural_power(self.features(self.representatives()))
