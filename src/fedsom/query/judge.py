"""Judging a batch of new rows against what the atlas knows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.fitting.verdict_stage import corpus_of
from fedsom.model.batches import Batch
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import distinct_rows
from fedsom.query.judge_shared import join_opinions, shared_opinion
from fedsom.tables.categorical import Categorical
from fedsom.verdicts.decision import Evidence, Opinion, decide
from fedsom.verdicts.model import VerdictModel

_ROUNDING = 1e-6  # features that differ by no more are equal


@dataclass(frozen=True)
class VerdictBatch:
    """The answers for some rows."""

    metadata: RowMetadata
    nodes: Indices
    labels: Categorical
    second_labels: Categorical
    confidences: Floats
    verdicts: Indices  # positions in `VERDICTS`
    novelty: Floats  # a percentile
    closest: Indices  # the nearest of the reference rows or, if the map has none, of the prototypes
    distances: Floats  # to it
    unseen: Floats | None = None  # the share of each row's set items that the map has never met

    def __len__(self) -> int:
        return len(self.nodes)


class _Judged(NamedTuple):
    opinion: Opinion
    closest: Indices
    distances: Floats


def judge(state: AtlasState, batch: Batch, false_alarms: float, known_nodes: Indices | None = None) -> VerdictBatch:
    """Only the node comes from the encoder, which may put even an alien row among familiar ones."""
    first, row_of = distinct_rows(batch.rows)
    rows = batch.rows if len(first) == len(row_of) else batch.rows[first]
    nodes = state.locate(rows)[0] if known_nodes is None else known_nodes[first]
    labels = all_labels(state)
    opinion, closest, distances = _opinion(state, rows, nodes, labels.levels, false_alarms)
    verdicts = decide(opinion.evidence, opinion.limits, false_alarms)
    evidence = opinion.evidence.take(row_of)
    return VerdictBatch(
        metadata=batch.metadata,
        nodes=nodes[row_of],
        labels=replace(labels, codes=evidence.labels).take(slice(None)),
        second_labels=replace(labels, codes=evidence.second_labels).take(slice(None)),
        confidences=evidence.confidences,
        verdicts=verdicts[row_of],
        novelty=evidence.novelty,
        closest=closest[row_of],
        distances=distances[row_of],
        unseen=batch.unseen,
    )


def all_labels(state: AtlasState) -> Categorical:
    """A column of no rows, whose levels are the labels of the held rows and then those that only sites shared."""
    no_rows = np.zeros(0, np.int32)
    parts = []
    if state.reference is not None:
        parts.append(replace(state.reference.metadata.labels, codes=no_rows))
    if state.prototypes is not None:
        shared = state.prototypes.labels or state.label_counts
        parts.append(Categorical(no_rows, shared.levels, shared.value_type))
    return Categorical.joined(parts)


def _opinion(state: AtlasState, rows: Matrix, nodes: Indices, levels: tuple[str, ...], false_alarms: float) -> _Judged:
    """Of the held rows, of the prototypes from sites, or of both."""
    if state.reference is None or state.verdicts is None:
        only_shared = shared_opinion(state, rows, nodes, levels)
        return _Judged(only_shared.opinion, only_shared.closest, only_shared.distances)
    own = _own_opinion(state.reference, state.verdicts, rows)
    if state.prototypes is None:
        return own
    shared = shared_opinion(state, rows, nodes, levels)
    own_sizes = corpus_of(state.reference).label_sizes
    return own._replace(opinion=join_opinions(own.opinion, shared, own_sizes, false_alarms))


def _own_opinion(reference: ReferenceRows, verdicts: VerdictModel, rows: Matrix) -> _Judged:
    corpus = corpus_of(reference)
    around = corpus.surroundings(rows)
    evidence, limits = verdicts.weigh(rows, around, corpus.levels)
    is_copy = _are_equal(rows, reference, around.nearest, around.distances)
    evidence = _with_copies(evidence, is_copy, corpus.labels[around.nearest])
    return _Judged(Opinion(evidence, limits), around.nearest, around.distances)


def _are_equal(rows: Matrix, reference: ReferenceRows, nearest: Indices, distances: Floats) -> Mask:
    """Which rows equal their nearest reference row. A distance alone cannot say, as huge values swamp it."""
    is_equal = distances**2 < _ROUNDING
    close = np.flatnonzero(is_equal)
    if len(close):
        differences = abs(rows[close] - reference.rows[nearest[close]])
        is_equal[close] = np.asarray((differences > _ROUNDING).sum(axis=1)) == 0
    return is_equal


def _with_copies(evidence: Evidence, is_copy: Mask, nearest_labels: Indices) -> Evidence:
    """A copy of a labelled row has that row's label, and the vote's choice, if it is another, comes second."""
    inherits = is_copy & (nearest_labels >= 0)
    is_overruled = inherits & (nearest_labels != evidence.labels)
    return evidence._replace(
        labels=np.where(inherits, nearest_labels, evidence.labels),
        confidences=np.where(inherits, 1.0, evidence.confidences),
        second_labels=np.where(is_overruled, evidence.labels, evidence.second_labels),
        novelty=np.where(is_copy, 0.0, evidence.novelty),
        is_copy=is_copy,
    )
