"""Putting rows on a map: each one's node, and what the rows of each node add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fedsom.base.matrices import Matrix
from fedsom.base.scratch import spill
from fedsom.model.index_parts import bytes_per_row
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import DistinctRows, ReferenceRows
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.stats import NodeStats, node_stats
from fedsom.tables.counts import CountTable


@dataclass(frozen=True)
class NodeAssignment:
    stats: NodeStats
    labels: CountTable
    sites: CountTable
    reference: ReferenceRows

    @classmethod
    def of(cls, node_map: NodeMap, distinct: DistinctRows, encoded: Matrix, metadata: RowMetadata) -> "NodeAssignment":
        """Of some members, given their distinct rows and the same rows in the map's space."""
        n_nodes = node_map.lattice.size
        nodes, squared_errors = node_map.locate(encoded)
        copies = np.bincount(distinct.row_of)
        member_nodes = nodes[distinct.row_of]
        return cls(
            stats=node_stats(measured_as(encoded, node_map.metric), nodes, squared_errors, n_nodes, copies),
            labels=CountTable.of(metadata.labels, member_nodes, n_nodes),
            sites=CountTable.of(metadata.sites, member_nodes, n_nodes),
            reference=ReferenceRows.of_distinct(distinct, nodes, squared_errors, metadata),
        )

    @classmethod
    def joined(cls, parts: Sequence["NodeAssignment"]) -> "NodeAssignment":
        """The members of one part after another."""
        return cls(
            stats=reduce(add, (part.stats for part in parts)),
            labels=reduce(add, (part.labels for part in parts)),
            sites=reduce(add, (part.sites for part in parts)),
            reference=ReferenceRows.joined([part.reference for part in parts]),
        )

    def spilled(self) -> "NodeAssignment":
        """The same, on disk if it is large."""
        rows = self.reference.rows
        return spill(self, len(rows) * bytes_per_row(rows))
