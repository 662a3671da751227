"""Counting every row of a table onto a map, in one pass that never holds them all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

import numpy as np

from fedsom.base.matrices import Array, Matrix
from fedsom.base.progress import counted, progress
from fedsom.model.batches import Batch, rebatched
from fedsom.model.metadata import RowMetadata
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.reference import ReferenceRows
from fedsom.neighbors.index import NeighborIndex
from fedsom.som.nodemap import NodeMap, gather, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table

S = TypeVar("S", NodeStats, "NodeAssignment")

_ROWS_PER_LABEL = 8


@dataclass(frozen=True)
class NodeAssignment:
    stats: NodeStats
    labels: CountTable
    sites: CountTable
    reference: ReferenceRows

    @classmethod
    def of(
        cls, node_map: NodeMap, encoded: Matrix, rows: Matrix, row_of: Array, metadata: RowMetadata
    ) -> "NodeAssignment":
        """Put members on the map. `rows` are their distinct rows, and `encoded` the same in the map's space."""
        (nodes, squared_errors), size, copies = node_map.locate(encoded), node_map.lattice.size, np.bincount(row_of)
        reference = ReferenceRows(NeighborIndex.build(rows), nodes, squared_errors.astype(np.float32), row_of, metadata)
        stats = node_stats(
            measured_as(encoded, node_map.metric), reference.nodes, reference.squared_errors, size, copies
        )
        labels, sites = (
            CountTable.of(text, reference.member_nodes, size)
            for text in (reference.metadata.labels, reference.metadata.sites)
        )
        return cls(stats, labels, sites, reference)

    def __add__(self, other: "NodeAssignment") -> "NodeAssignment":
        """Of the members, only enough are kept to cover every node and label."""
        reference = _cover(self.reference + other.reference)
        return NodeAssignment(self.stats + other.stats, self.labels + other.labels, self.sites + other.sites, reference)

    def covering(self, sample: ReferenceRows) -> "NodeAssignment":
        """With a sample of the table among its members, in the table's order."""
        reference = sample + self.reference
        return replace(self, reference=reference.take(np.unique(reference.metadata.positions, return_index=True)[1]))


@dataclass(frozen=True)
class StreamedRows:
    """A table too large for memory, as rows to train on: a sample is at hand, and a full pass reads it again."""

    kept: LocalRows
    pipeline: FeaturePipeline
    table: Table
    starts: dict[int, int]  # the number of rows before each part

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Matrix, Array | None]:
        return self.kept.sample(size, rng)

    def gather(self, weights: Array, metric: str, approximate: bool = False) -> NodeStats:
        return self._sum("Training on all rows", partial(_gather, weights, metric, approximate))

    def census(self, node_map: NodeMap) -> NodeAssignment:
        return self._sum("Counting all rows", partial(_census, node_map))

    def _sum(self, description: str, measure: Callable[[FeaturePipeline, Batch], S]) -> S:
        with progress(description, len(self.table.parts)) as advance:
            totals = self.table.over_parts(partial(_sum_part, measure, self.pipeline, self.starts))
            return reduce(add, filter(None, counted(totals, advance)))


def _sum_part(
    measure: Callable[[FeaturePipeline, Batch], S],
    pipeline: FeaturePipeline,
    starts: dict[int, int],
    table: Table,
    part: int,
) -> S | None:
    def batches() -> Iterator[Batch]:
        start = starts[part]
        for chunk in table.part_chunks(part, start):
            positions, start = chunk.row_numbers(start)
            if len(chunk):
                chunk = pipeline.schema.matched(chunk, table.name)
                yield Batch.of(pipeline.schema, chunk, positions, table.options, table.name)

    totals = (measure(pipeline, batch) for batch in rebatched(batches() if part in starts else ()))
    first = next(totals, None)
    return first and reduce(add, totals, first)


def _gather(weights: Array, metric: str, approximate: bool, pipeline: FeaturePipeline, batch: Batch) -> NodeStats:
    return gather(pipeline.encode(batch.rows), weights, metric, approximate=approximate)


def _census(node_map: NodeMap, pipeline: FeaturePipeline, batch: Batch) -> NodeAssignment:
    census = NodeAssignment.of(
        node_map, pipeline.encode(batch.rows), batch.rows, np.arange(len(batch.metadata)), batch.metadata
    )
    return replace(census, reference=_cover(census.reference))


def _cover(reference: ReferenceRows) -> ReferenceRows:
    """Each node's most central member, and the first few of each label."""
    labels = reference.metadata.labels.codes
    order = np.argsort(labels, kind="stable")
    early = np.arange(len(order)) - np.searchsorted(labels[order], labels[order]) < _ROWS_PER_LABEL
    return reference.take(np.union1d(reference.representatives(), order[early]))
