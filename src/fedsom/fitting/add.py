"""Taking new rows into an atlas without moving the map."""

from dataclasses import replace

import numpy as np

from fedsom.base.matrices import Array
from fedsom.base.progress import log
from fedsom.fitting.assignment import NodeAssignment
from fedsom.fitting.verdict_stage import with_updated_verdicts
from fedsom.model.batches import Batch, read_all
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import fingerprints, first_occurrences, unique_rows
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table


def add_rows(state: AtlasState, table: Table) -> tuple[AtlasState, int, int]:
    """The new state, the number of rows added, and the number that it already had."""
    batch, old = read_all(state.pipeline.schema, table), state.reference
    before = state
    twins = np.full(len(batch.metadata), -1) if old is None else _twins(old, batch)
    if old is not None:
        state = _with_late_labels(state, old, batch, twins)
    fresh = np.flatnonzero(twins < 0)
    if len(fresh):
        first = max(
            0 if state.prototypes else state.n_rows, 0 if old is None else int(old.metadata.positions.max()) + 1
        )
        metadata = replace(batch.metadata.take(fresh), positions=first + np.arange(len(fresh)))
        rows, row_of = unique_rows(batch.rows[fresh])
        state = _with_members(
            state, NodeAssignment.of(state.node_map, state.pipeline.encode(rows), rows, row_of, metadata)
        )
    if old is None:
        log.warning("This map held no rows, and now holds yours. Share it only as you would share them.")
    return with_updated_verdicts(before, state), len(fresh), len(twins) - len(fresh)


def _twins(old: ReferenceRows, batch: Batch) -> Array:
    """For each new row, the member with the same features and id (any id, if it has none), or -1."""
    features = first_occurrences(np.append(fingerprints(old.rows[:])[old.row_of], fingerprints(batch.rows)))[1]
    ids = Categorical.joined([old.metadata.ids, batch.metadata.ids]).codes.astype(np.int64)
    first, key = first_occurrences(features * (len(ids) + 1) + ids + 1)
    nameless = np.unique(features, return_index=True)[1][features]
    twins = np.where((ids < 0) | (ids[nameless] < 0), nameless, first[key])[len(old) :]
    return np.where(twins < len(old), twins, -1)


def _with_late_labels(state: AtlasState, old: ReferenceRows, batch: Batch, twins: Array) -> AtlasState:
    """A row that was added before it had a label gets one now. A label that it has is never overwritten."""
    labels = Categorical.joined([old.metadata.labels, batch.metadata.labels])
    had, offered = labels.codes[: len(old)].copy(), labels.codes[len(old) :]
    matched = (twins >= 0) & (offered >= 0)
    if n_other := np.count_nonzero(
        matched & (batch.metadata.ids.codes >= 0) & (had[twins] >= 0) & (had[twins] != offered)
    ):
        log.warning(f"{n_other:,} rows that the map already has came with another label. They keep the old one.")
    late, first = np.unique(twins[(blank := matched & (had[twins] < 0))], return_index=True)
    if not len(late):
        return state
    had[late] = offered[blank][first]
    reference = replace(old, metadata=replace(old.metadata, labels=replace(labels, codes=had).take(slice(None))))
    counts = state.label_counts
    if state.prototypes is None:
        counts += CountTable.of(
            reference.metadata.labels.take(late), old.member_nodes[late], state.node_map.lattice.size
        )
    log.info(f"{len(late):,} rows that had no label now have one.")
    return replace(state, reference=reference, label_counts=counts)


def _with_members(state: AtlasState, new: NodeAssignment) -> AtlasState:
    """A map from sites has probably counted a site's own rows already, so its counts stay as they are."""
    reference = new.reference if state.reference is None else state.reference + new.reference
    state = replace(state, reference=reference)
    if state.prototypes is not None:
        return state
    label_counts, site_counts = state.label_counts + new.labels, state.site_counts + new.sites
    return replace(state, stats=state.stats + new.stats, label_counts=label_counts, site_counts=site_counts)
