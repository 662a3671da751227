"""Judging a batch of new rows against what the atlas knows."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.matrices import Array, Matrix
from fedsom.model.batches import Batch
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import unique_rows
from fedsom.neighbors.index import NeighborIndex
from fedsom.neighbors.search import nearest
from fedsom.tables.categorical import Categorical
from fedsom.verdicts.novelty import NEIGHBORS, Calibration, confidence

VERDICTS = ("known", "ambiguous", "unfamiliar", "duplicate")
KNOWN, AMBIGUOUS, UNFAMILIAR, DUPLICATE = range(4)
_PURE_NODE = 0.95


@dataclass(frozen=True)
class VerdictBatch:
    metadata: RowMetadata
    nodes: Array
    labels: Categorical
    verdicts: Array  # positions in `VERDICTS`
    novelty: Array  # a percentile
    closest: Array  # the nearest of `known_rows`
    distances: Array  # to it


def known_rows(state: AtlasState) -> Matrix:
    known = state.reference or state.prototypes
    assert known is not None
    return known.rows[:]


def judge(state: AtlasState, batch: Batch, false_alarms: float) -> VerdictBatch:
    """Only the node comes from the encoder, which may put even an alien row among familiar ones."""
    rows, row_of = unique_rows(batch.rows)
    nodes, tally, limit = state.locate(rows)[0], state.labels_by_node, 100 * (1 - false_alarms)
    votes, shares = tally.majority()
    labels = Categorical(votes[nodes], tally.levels, tally.value_type)
    sure, novelty = (shares[nodes] >= _PURE_NODE) | (not tally.levels), np.full(len(nodes), 100.0)
    if state.prototypes is not None:
        found, squared = nearest(rows, state.prototypes.rows)
        novelty = state.prototypes.calibration.percentile(np.sqrt(squared[:, 0]))
        # Means are few, so many nodes have none. A row there takes the label of its nearest mean's node.
        voting = np.where(votes[nodes] < 0, state.prototypes.nodes[found[:, 0]], nodes)
        labels = Categorical(votes[voting], tally.levels, tally.value_type)
    is_copy = np.zeros(len(nodes), bool)
    if state.reference is not None and state.verdicts is not None:
        found, squared = state.reference.rows.query(rows, NEIGHBORS)
        is_copy = _are_equal(rows, state.reference.rows, found[:, 0], squared[:, 0])
        own = np.where(is_copy, 0.0, state.verdicts.calibration.percentile(np.sqrt(squared[:, 0])))
        if (state.reference.row_labels >= 0).any():
            # A row that only other sites have met keeps the label that they shared for its node.
            by_rows = (own <= limit) | (labels.codes < 0) | (state.prototypes is None) | (not state.label_counts.levels)
            codes, confident = _nearest_labels(state.reference, state.verdicts.calibration, rows, found, squared)
            labels = Categorical.where(by_rows, replace(state.reference.metadata.labels, codes=codes), labels)
            sure = np.where(by_rows, confident & (own <= limit), sure)
        novelty = np.minimum(novelty, own)
    verdicts = np.select([is_copy, novelty > limit, sure], [DUPLICATE, UNFAMILIAR, KNOWN], AMBIGUOUS).astype(np.int8)
    closest, distances = found[row_of, 0], np.sqrt(squared[row_of, 0], dtype=np.float32)
    return VerdictBatch(
        batch.metadata, nodes[row_of], labels.take(row_of), verdicts[row_of], novelty[row_of], closest, distances
    )


def _are_equal(rows: Matrix, known: NeighborIndex, found: Array, squared: Array) -> Array:
    """A sparse search leaves a trace of rounding in the distance between equal rows."""
    equal = squared < 1e-6
    at = np.flatnonzero(equal)
    equal[at] = np.asarray((abs(rows[at] - known[found[at]]) > 1e-6).sum(axis=1)) == 0
    return equal


def _nearest_labels(
    reference: ReferenceRows, calibration: Calibration, rows: Matrix, found: Array, squared: Array
) -> tuple[Array, Array]:
    """The label of each row's nearest labelled row, and whether it is sure."""
    labels = reference.row_labels[found]
    if len(gaps := np.flatnonzero((labels < 0).any(axis=1))):
        labelled = np.flatnonzero(reference.row_labels >= 0)
        others, apart = nearest(rows[gaps], reference.rows[labelled], NEIGHBORS)
        labels, squared = labels[:, : others.shape[1]], squared[:, : others.shape[1]].copy()
        labels[gaps], squared[gaps] = reference.row_labels[labelled[others]], apart
    return labels[:, 0], confidence(squared, labels) >= calibration.least_confidence
