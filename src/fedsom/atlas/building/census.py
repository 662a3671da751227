"""Counting every row of a table onto a map, in one pass that never holds them all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

import numpy as np

from fedsom.analysis.tally import Tally
from fedsom.atlas.batches import Batch, rebatched
from fedsom.atlas.members import Members, Names
from fedsom.atlas.space import Space
from fedsom.base.matrices import Array, Matrix
from fedsom.base.progress import counted, progress
from fedsom.som.nodemap import NodeMap, gather, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.tables.table import Table

S = TypeVar("S", NodeStats, "Census")

_ROWS_PER_LABEL = 8


@dataclass(frozen=True)
class Census:
    stats: NodeStats
    labels: Tally
    sites: Tally
    members: Members

    @classmethod
    def of(cls, node_map: NodeMap, encoded: Matrix, rows: Matrix, row_of: Array, names: Names) -> "Census":
        """Put members on the map. `rows` are their distinct rows, and `encoded` the same in the map's space."""
        (nodes, gaps), size, copies = node_map.locate(encoded), node_map.lattice.size, np.bincount(row_of)
        members = Members(rows, nodes, gaps.astype(np.float32), row_of, names)
        stats = node_stats(measured_as(encoded, node_map.metric), members.nodes, members.gaps, size, copies)
        labels, sites = (
            Tally.of(text, members.member_nodes, size) for text in (members.names.labels, members.names.sites)
        )
        return cls(stats, labels, sites, members)

    def __add__(self, other: "Census") -> "Census":
        """Of the members, only enough are kept to cover every node and label."""
        members = _cover(self.members + other.members)
        return Census(self.stats + other.stats, self.labels + other.labels, self.sites + other.sites, members)

    def covering(self, sample: Members) -> "Census":
        """With a sample of the table among its members, in the table's order."""
        members = sample + self.members
        return replace(self, members=members.take(np.unique(members.names.positions, return_index=True)[1]))


@dataclass(frozen=True)
class StreamedRows:
    """A table too large for memory, as rows to train on: a sample is at hand, and a full pass reads it again."""

    kept: LocalRows
    space: Space
    table: Table
    starts: dict[int, int]  # the number of rows before each part

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Matrix, Array | None]:
        return self.kept.sample(size, rng)

    def gather(self, weights: Array, metric: str, rough: bool = False) -> NodeStats:
        return self._sum("Training on all rows", partial(_gather, weights, metric, rough))

    def census(self, node_map: NodeMap) -> Census:
        return self._sum("Counting all rows", partial(_census, node_map))

    def _sum(self, description: str, measure: Callable[[Space, Batch], S]) -> S:
        with progress(description, len(self.table.parts)) as advance:
            totals = self.table.over_parts(partial(_sum_part, measure, self.space, self.starts))
            return reduce(add, filter(None, counted(totals, advance)))


def _sum_part(
    measure: Callable[[Space, Batch], S], space: Space, starts: dict[int, int], table: Table, part: int
) -> S | None:
    def batches() -> Iterator[Batch]:
        start = starts[part]
        for chunk in table.part_chunks(part, start):
            positions, start = chunk.row_numbers(start)
            if len(chunk):
                chunk = space.schema.matched(chunk, table.name)
                yield Batch.of(space.schema, chunk, positions, table.options, table.name)

    totals = (measure(space, batch) for batch in rebatched(batches() if part in starts else ()))
    first = next(totals, None)
    return first and reduce(add, totals, first)


def _gather(weights: Array, metric: str, rough: bool, space: Space, batch: Batch) -> NodeStats:
    return gather(space.encode(batch.rows), weights, metric, rough=rough)


def _census(node_map: NodeMap, space: Space, batch: Batch) -> Census:
    census = Census.of(node_map, space.encode(batch.rows), batch.rows, np.arange(len(batch.names)), batch.names)
    return replace(census, members=_cover(census.members))


def _cover(members: Members) -> Members:
    """Each node's most central member, and the first few of each label."""
    labels = members.names.labels.codes
    order = np.argsort(labels, kind="stable")
    early = np.arange(len(order)) - np.searchsorted(labels[order], labels[order]) < _ROWS_PER_LABEL
    return members.take(np.union1d(members.representatives(), order[early]))
