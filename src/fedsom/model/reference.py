"""The rows that an atlas keeps, and where on the map they lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedsom.base.archive import expect, expect_indices
from fedsom.base.mapped import concatenate, release_pages
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix
from fedsom.base.scratch import spill_array
from fedsom.model.index_parts import keep_rows, merge_small_parts, row_blocks
from fedsom.model.metadata import RowMetadata
from fedsom.neighbors.distinct import fingerprints
from fedsom.neighbors.index import NeighborIndex
from fedsom.neighbors.routes import natural_power
from fedsom.tables.counts import CountTable

Hashes: TypeAlias = NDArray[np.uint64]

_SIEVE_SIZE = 2**24  # a table of hashes' last bits, which passes few of millions of rows on to an exact search


class DistinctRows(NamedTuple):
    """A matrix without its repeats. The rows are in the order of their hashes, so the table's order leaves no mark."""

    rows: Matrix  # (distinct, features)
    hashes: Hashes  # (distinct,) rising
    row_of: Indices  # (members,)

    @classmethod
    def of(cls, rows: Matrix) -> "DistinctRows":
        hashes, first, row_of = np.unique(fingerprints(rows), return_index=True, return_inverse=True)
        return cls(rows[first], hashes, row_of.astype(np.int32))


@dataclass(frozen=True)
class ReferenceRows:
    """A *member* is a row of the table. Members with equal features share one *distinct row* in `rows`."""

    rows: NeighborIndex  # (distinct, features) scaled; it may lie on disk, so read only the rows that are needed
    nodes: Indices  # (distinct,)
    squared_errors: Floats  # (distinct,) of the encoded row against its node's weight
    row_of: Indices  # (members,)
    metadata: RowMetadata
    stored_hashes: Hashes | None = None  # see `hashes`; format 1 has none

    def __post_init__(self) -> None:
        n_distinct = len(self.rows)
        expect(self.nodes.shape == self.squared_errors.shape == (n_distinct,), "a node for each row")
        expect(self.squared_errors.dtype.kind == "f", "an error for each row")
        expect(self.row_of.shape == (len(self.metadata),) and len(self) >= n_distinct > 0, "a row for each member")
        expect_indices(self.row_of, n_distinct, "rows")
        hashes = self.stored_hashes
        expect(hashes is None or (hashes.shape == (n_distinct,) and hashes.dtype == np.uint64), "a hash for each row")

    def __len__(self) -> int:
        return len(self.row_of)

    @classmethod
    def of(
        cls, rows: Matrix, metadata: RowMetadata, locate: Callable[[Matrix], tuple[Array, Array]]
    ) -> "ReferenceRows":
        """From each member's features. `locate` gives each row's node and squared error."""
        distinct = DistinctRows.of(rows)
        nodes, squared_errors = locate(distinct.rows)
        return cls.of_distinct(distinct, nodes, squared_errors, metadata)

    @classmethod
    def of_distinct(
        cls, distinct: DistinctRows, nodes: Indices, squared_errors: Floats, metadata: RowMetadata
    ) -> "ReferenceRows":
        return cls(
            rows=NeighborIndex.build(distinct.rows),
            nodes=nodes,
            squared_errors=squared_errors.astype(np.float32),
            row_of=distinct.row_of,
            metadata=metadata.with_packed_ids(),
            stored_hashes=distinct.hashes,
        )

    @classmethod
    def joined(cls, parts: Sequence["ReferenceRows"]) -> "ReferenceRows":
        """The members of one part after another. A distinct row keeps the place that it has in its earliest part."""
        if len(parts) == 1:
            return parts[0]
        rows = NeighborIndex.joined([part.rows for part in parts])
        hashes = concatenate([part.hashes for part in parts])
        repeats, originals = _find_repeats(hashes)
        nodes = concatenate([part.nodes for part in parts])
        squared_errors = concatenate([part.squared_errors for part in parts])
        starts = np.cumsum([0, *(len(part.rows) for part in parts)]).tolist()
        row_of = concatenate([part.row_of + start for part, start in zip(parts, starts, strict=False)])
        if len(repeats):
            kept = np.ones(len(hashes), bool)
            kept[repeats] = False
            new_position = np.cumsum(kept, dtype=np.int32) - 1
            new_position[repeats] = new_position[originals]
            rows = keep_rows(rows, kept)
            hashes = hashes[kept]
            nodes = nodes[kept]
            squared_errors = squared_errors[kept]
            row_of = new_position[row_of]
        metadata = RowMetadata.joined([part.metadata.with_packed_ids() for part in parts])
        return cls(merge_small_parts(rows), nodes, squared_errors, row_of, metadata, hashes)

    def __add__(self, other: "ReferenceRows") -> "ReferenceRows":
        return ReferenceRows.joined([self, other])

    def on_disk(self) -> "ReferenceRows":
        """The same, with its long arrays mapped from scratch files, as they will be from the saved one."""
        reference = replace(
            self,
            nodes=spill_array(self.nodes),
            squared_errors=spill_array(self.squared_errors),
            row_of=spill_array(self.row_of),
            metadata=replace(self.metadata, positions=spill_array(self.metadata.positions)),
            stored_hashes=spill_array(self.hashes),
        )
        release_pages()
        return reference

    def subset(self, kept_members: Mask) -> "ReferenceRows":
        """These members alone, in their order, and only the distinct rows that they have."""
        row_of = self.row_of[kept_members]
        kept = np.zeros(len(self.rows), bool)
        kept[row_of] = True
        new_position = np.cumsum(kept, dtype=np.int32) - 1
        return ReferenceRows(
            rows=keep_rows(self.rows, kept),
            nodes=self.nodes[kept],
            squared_errors=self.squared_errors[kept],
            row_of=new_position[row_of],
            metadata=self.metadata.subset(kept_members),
            stored_hashes=self.hashes[kept],
        )

    def features(self, members: Indices) -> Matrix:
        return self.rows[self.row_of[members]]

    def members_of(self, rows: Indices) -> Indices:
        """The members that have any of these distinct rows, in rising order."""
        is_wanted = np.zeros(len(self.rows), bool)
        is_wanted[rows] = True
        return np.flatnonzero(is_wanted[self.row_of])

    def find_rows(self, hashes: Hashes) -> Indices:
        """For each hash of a row's features, the position of that distinct row, or -1."""
        candidates = _positions_among(self.hashes, hashes)
        if not len(candidates):
            return np.full(len(hashes), -1)
        by_hash = candidates[np.argsort(self.hashes[candidates])]
        found = by_hash.take(np.searchsorted(self.hashes[by_hash], hashes), mode="clip")
        return np.where(self.hashes[found] == hashes, found, -1)

    @cached_property
    def hashes(self) -> Hashes:
        """Of each distinct row's features."""
        if self.stored_hashes is not None:
            return self.stored_hashes
        return np.concatenate([fingerprints(block) for _, block in row_blocks(self.rows)])

    @cached_property
    def copies(self) -> Indices:
        """How many members each distinct row has."""
        if len(self) == len(self.rows):
            return np.broadcast_to(np.int64(1), len(self))
        return np.bincount(self.row_of, minlength=len(self.rows))

    @cached_property
    def member_nodes(self) -> Indices:
        return np.asarray(self.nodes[self.row_of])

    @cached_property
    def row_labels(self) -> Indices:
        """Each distinct row's commonest label, or -1."""
        labels = self.metadata.labels
        codes = np.full(len(self.rows), -1, labels.codes.dtype)
        codes[self.row_of] = labels.codes
        if len(self) == len(self.rows):
            return codes
        disputed = np.unique(self.row_of[codes[self.row_of] != labels.codes])  # few, so only they are voted on
        if len(disputed):
            voters = self.members_of(disputed)
            votes = replace(labels, codes=labels.codes[voters])
            ballots = CountTable.of(votes, np.searchsorted(disputed, self.row_of[voters]), len(disputed))
            codes[disputed] = ballots.majority().codes
        return codes

    @cached_property
    def first_members(self) -> Indices:
        """For each distinct row, the first member that has it, with its commonest label."""
        latest_first = np.arange(len(self), dtype=np.int32)[::-1]  # of repeated assignments, the last one stays
        if len(self) > len(self.rows):
            agrees = self.metadata.labels.codes == self.row_labels[self.row_of]
            latest_first = latest_first[agrees[::-1]]
        first = np.zeros(len(self.rows), np.int32)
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


def _find_repeats(hashes: Hashes) -> tuple[Indices, Indices]:
    """The positions at which a hash occurs again, and for each the position where it first did."""
    rising = np.sort(hashes)
    repeated = rising[1:][rising[1:] == rising[:-1]]
    del rising
    involved = _positions_among(hashes, repeated)
    _, first, group = np.unique(hashes[involved], return_index=True, return_inverse=True)
    originals = involved[first][group]
    is_repeat = involved != originals
    return involved[is_repeat], originals[is_repeat]


def _positions_among(hashes: Hashes, wanted: Hashes) -> Indices:
    """The positions of all `hashes` that are `wanted`, and of a few others, without sorting them."""
    if not len(wanted):
        return np.zeros(0, np.intp)
    last_bits = np.uint64(_SIEVE_SIZE - 1)
    sieve = np.zeros(_SIEVE_SIZE, bool)
    sieve[wanted & last_bits] = True
    return np.flatnonzero(sieve[(hashes & last_bits).view(np.int64)])
