"""Taking new rows into an atlas without moving the map."""

from dataclasses import replace

import numpy as np

from fedsom.analysis.novelty import Calibration
from fedsom.analysis.tally import Tally
from fedsom.analysis.trust import calibrate
from fedsom.atlas.batches import Batch, read_all
from fedsom.atlas.building.census import Census
from fedsom.atlas.members import Members
from fedsom.atlas.state import AtlasState
from fedsom.base.matrices import Array
from fedsom.base.progress import log
from fedsom.nearest.distinct import fingerprints, first_occurrences, without_repeats
from fedsom.tables.table import Table
from fedsom.tables.text import Text


def add_rows(state: AtlasState, table: Table) -> tuple[AtlasState, int, int]:
    """The new state, the number of rows added, and the number that it already had."""
    batch, old = read_all(state.space.schema, table), state.members
    twins = np.full(len(batch.names), -1) if old is None else _twins(old, batch)
    if old is not None:
        state = _with_late_labels(state, old, batch, twins)
    fresh = np.flatnonzero(twins < 0)
    if len(fresh):
        first = max(0 if state.landmarks else state.n_rows, 0 if old is None else int(old.names.positions.max()) + 1)
        names = replace(batch.names.take(fresh), positions=first + np.arange(len(fresh)))
        rows, row_of = without_repeats(batch.rows[fresh])
        state = _with_members(state, Census.of(state.node_map, state.space.encode(rows), rows, row_of, names))
    if state.members is not None and state.members is not old:
        calibration, trust = calibrate(state.members.rows, state.members.row_labels)
        state = replace(state, calibration=calibration, trust=trust)
    if old is None:
        log.warning("This map held no rows, and now holds yours. Share it only as you would share them.")
    return state, len(fresh), len(twins) - len(fresh)


def _twins(old: Members, batch: Batch) -> Array:
    """For each new row, the member with the same features and id (any id, if it has none), or -1."""
    features = first_occurrences(np.append(fingerprints(old.rows)[old.row_of], fingerprints(batch.rows)))[1]
    ids = Text.joined([old.names.ids, batch.names.ids]).codes.astype(np.int64)
    first, key = first_occurrences(features * (len(ids) + 1) + ids + 1)
    nameless = np.unique(features, return_index=True)[1][features]
    twins = np.where((ids < 0) | (ids[nameless] < 0), nameless, first[key])[len(old) :]
    return np.where(twins < len(old), twins, -1)


def _with_late_labels(state: AtlasState, old: Members, batch: Batch, twins: Array) -> AtlasState:
    """A row that was added before it had a label gets one now. A label that it has is never overwritten."""
    labels = Text.joined([old.names.labels, batch.names.labels])
    had, offered = labels.codes[: len(old)].copy(), labels.codes[len(old) :]
    matched = (twins >= 0) & (offered >= 0)
    if n_other := np.count_nonzero(
        matched & (batch.names.ids.codes >= 0) & (had[twins] >= 0) & (had[twins] != offered)
    ):
        log.warning(f"{n_other:,} rows that the map already has came with another label. They keep the old one.")
    late, first = np.unique(twins[(blank := matched & (had[twins] < 0))], return_index=True)
    if not len(late):
        return state
    had[late] = offered[blank][first]
    members = replace(old, names=replace(old.names, labels=replace(labels, codes=had).take(slice(None))))
    counts = state.label_counts
    if state.landmarks is None:
        counts += Tally.of(members.names.labels.take(late), old.member_nodes[late], state.node_map.lattice.size)
    log.info(f"{len(late):,} rows that had no label now have one.")
    return replace(state, members=members, label_counts=counts)


def _with_members(state: AtlasState, new: Census) -> AtlasState:
    """A map from sites has probably counted a site's own rows already, so its counts stay as they are."""
    members = new.members if state.members is None else state.members + new.members
    state = replace(state, members=members, calibration=state.calibration or Calibration(np.zeros(1)))
    if state.landmarks is not None:
        return state
    label_counts, site_counts = state.label_counts + new.labels, state.site_counts + new.sites
    return replace(state, stats=state.stats + new.stats, label_counts=label_counts, site_counts=site_counts)
