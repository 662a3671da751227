"""Passes over the rows that an atlas holds, in bounded memory."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array, Indices
from fedsom.model.index_parts import BLOCK_ROWS, row_blocks
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import gather, measured_as
from fedsom.som.rows import LocalRows, Sample
from fedsom.som.stats import NodeStats, node_stats


@dataclass(frozen=True)
class HeldRows:
    """The reference rows as rows to train on: a sample is at hand, and a full pass reads them all."""

    sampled: LocalRows
    pipeline: FeaturePipeline
    reference: ReferenceRows

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.sampled.sample(size, rng)

    def gather(self, weights: Array, metric: str, approximate: bool = False) -> NodeStats:
        copies = self.reference.copies
        totals = (
            gather(self.pipeline.encode(rows), weights, metric, copies[place].astype(float), approximate)
            for place, rows in row_blocks(self.reference.rows)
        )
        return reduce(add, totals)


def add_up_rows(state: AtlasState, reference: ReferenceRows, rows: Indices) -> NodeStats:
    """What these distinct rows, with all their members, add up to on the nodes where they lie."""
    n_nodes = state.node_map.lattice.size
    total = NodeStats(np.zeros(n_nodes), np.zeros(state.node_map.weights.shape), np.zeros(n_nodes))
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS]
        encoded = measured_as(state.pipeline.encode(reference.rows[block]), state.node_map.metric)
        errors = reference.squared_errors[block]
        total += node_stats(encoded, reference.nodes[block], errors, n_nodes, reference.copies[block])
        release_pages()
    return total
