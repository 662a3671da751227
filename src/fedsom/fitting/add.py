"""Taking new rows into an atlas without moving the map."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Indices
from fedsom.base.progress import log
from fedsom.base.scratch import spill
from fedsom.fitting.assignment import NodeAssignment
from fedsom.fitting.label import set_labels
from fedsom.fitting.streaming import large_batches
from fedsom.fitting.verdict_stage import with_updated_verdicts
from fedsom.model.batches import Batch
from fedsom.model.completion import read_completed
from fedsom.model.index_parts import matrix_bytes
from fedsom.model.reference import DistinctRows, ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import fingerprints
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.table import Table


class Addition(NamedTuple):
    state: AtlasState
    n_added: int
    n_already_there: int


def read_new_rows(state: AtlasState, table: Table) -> list[Batch]:
    """A table as `add_rows` takes it, on disk if it is large."""
    batches = large_batches(read_completed(state, table, "Reading rows"))
    held = [spill(batch, matrix_bytes(batch.rows)) for batch in batches]
    if state.pipeline.schema.label is not None or table.options.unlabelled:
        return held
    # The map had no labels, so these decide for themselves whether -1 is one.
    marks = unlabelled_marks({level for batch in held for level in batch.metadata.labels.levels})
    return [
        replace(batch, metadata=replace(batch.metadata, labels=batch.metadata.labels.without(marks))) for batch in held
    ]


def add_rows(before: AtlasState, batches: Sequence[Batch]) -> Addition:
    """Rows that the map already has are not doubled, but one that had no label gets the label that it comes with."""
    before.warn_if_sampled()
    if before.reference is None:
        log.warning("This map held no rows, and now holds yours. Share it only as you would share them.")
    state = before
    first_number = _next_row_number(before)
    additions = []
    n_added = 0
    for batch in batches:
        fresh = np.arange(len(batch.metadata))
        if state.reference is not None:
            twins = _find_twins(state.reference, batch)
            state = _with_late_labels(state, state.reference, batch, twins)
            fresh = fresh[twins < 0]
        if len(fresh):
            additions.append(_assign(state, batch, fresh, first_number + n_added))
            n_added += len(fresh)
    if additions:
        state = _with_rows(state, NodeAssignment.joined(additions))
    n_read = sum(len(batch.metadata) for batch in batches)
    return Addition(with_updated_verdicts(before, state), n_added, n_read - n_added)


def _find_twins(reference: ReferenceRows, batch: Batch) -> Indices:
    """For each new row, the member with the same features and id, or -1. A blank id on either side is no difference."""
    rows = reference.find_rows(fingerprints(batch.rows))
    repeats = np.flatnonzero(rows >= 0)
    twins = np.full(len(rows), -1)
    if not len(repeats):
        return twins
    members = reference.members_of(rows[repeats])[::-1]  # the earliest is entered last, and stays
    member_rows = reference.row_of[members].tolist()
    member_ids = reference.metadata.ids.take(members).values().tolist()
    by_row = dict(zip(member_rows, members.tolist(), strict=True))
    by_row_and_id = dict(zip(zip(member_rows, member_ids, strict=True), members.tolist(), strict=True))
    new_ids = batch.metadata.ids.take(repeats).values().tolist()
    for position, row, row_id in zip(repeats.tolist(), rows[repeats].tolist(), new_ids, strict=True):
        without_id = by_row.get(row, -1) if row_id is None else by_row_and_id.get((row, None), -1)
        twins[position] = by_row_and_id.get((row, row_id), without_id)
    return twins


def _with_late_labels(state: AtlasState, reference: ReferenceRows, batch: Batch, twins: Indices) -> AtlasState:
    """A label that a row has is never overwritten here: that is what `label` is for."""
    labels = reference.metadata.labels
    offered = batch.metadata.labels
    matched = np.flatnonzero((twins >= 0) & (offered.codes >= 0))
    held_codes = labels.codes[twins[matched]]
    differs = (held_codes >= 0) & (held_codes != offered.codes_in(labels.levels)[matched])
    n_disputed = np.count_nonzero(differs & (batch.metadata.ids.take(matched).codes >= 0))
    if n_disputed:
        log.warning(
            f"{n_disputed:,} rows that the map already has came with another label. They keep the old one; "
            "to change it, use: fedsom label"
        )
    unlabelled = matched[held_codes < 0]
    if not len(unlabelled):
        return state
    members, first = np.unique(twins[unlabelled], return_index=True)
    log.info(f"{len(members):,} rows that had no label now have one.")
    return set_labels(state, members, offered.take(unlabelled[first]))


def _assign(state: AtlasState, batch: Batch, fresh: Indices, first_number: int) -> NodeAssignment:
    metadata = replace(batch.metadata.take(fresh), positions=first_number + np.arange(len(fresh)))
    distinct = DistinctRows.of(batch.rows[fresh])
    return NodeAssignment.of(state.node_map, distinct, state.pipeline.encode(distinct.rows), metadata).spilled()


def _with_rows(state: AtlasState, new: NodeAssignment) -> AtlasState:
    """A map from sites has probably counted a site's own rows already, so its counts stay as they are."""
    reference = new.reference if state.reference is None else state.reference + new.reference
    if state.prototypes is not None:
        return replace(state, reference=reference)
    return replace(
        state,
        reference=reference,
        stats=state.stats + new.stats,
        label_counts=state.label_counts + new.labels,
        site_counts=state.site_counts + new.sites,
    )


def _next_row_number(state: AtlasState) -> int:
    """Row numbers stand in for ids, so the new ones go on from all that are in use."""
    after_counted = 0 if state.prototypes is not None else state.n_rows
    after_held = 0 if state.reference is None else int(state.reference.metadata.positions.max()) + 1
    return max(after_counted, after_held)
