"""Taking rows out of an atlas, so that nothing of them is left in it."""

from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Mask, Matrix, squared_norms
from fedsom.fitting.held_rows import add_up_rows
from fedsom.fitting.label import subtract_counts
from fedsom.fitting.node_means import means_around
from fedsom.fitting.verdict_stage import with_updated_verdicts
from fedsom.model.index_parts import BLOCK_ROWS, row_blocks
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.index import NeighborIndex
from fedsom.som.neighborhood import smooth
from fedsom.som.settings import MapSettings
from fedsom.som.stats import NodeStats
from fedsom.tables.schema import Schema

_TELLING_SHARE = 0.05  # of the rows around a node; a weight that loses more would still show where they lay


def remove_rows(before: AtlasState, members: Indices) -> AtlasState:
    """The state without these members. All other rows keep their nodes and clusters."""
    reference = before.need_reference("removing rows")
    kept = np.ones(len(reference), bool)
    kept[members] = False
    if not kept.any():
        if before.prototypes is None:
            raise FedsomError("That is every row of the map. To be rid of them all, delete its file.")
        return replace(before, reference=None, verdicts=None)

    remaining = reference.subset(kept)
    state = replace(before, reference=remaining)
    if before.prototypes is None:
        state = _with_counts_lowered(state, before, reference, members)
    rows = np.unique(reference.row_of[members])
    gone = rows[remaining.find_rows(reference.hashes[rows]) < 0]
    if before.pipeline.holds_rows and len(gone):
        state = replace(state, pipeline=state.pipeline.without_rows(reference.rows[gone]))
    if before.prototypes is None:  # the names in a schema from sites are everyone's
        schema = _without_own_names(state.pipeline.schema, reference, gone, remaining)
        state = replace(state, pipeline=replace(state.pipeline, schema=schema))
    return with_updated_verdicts(before, state)


def _without_own_names(schema: Schema, old: ReferenceRows, gone: Indices, remaining: ReferenceRows) -> Schema:
    """A category's level, or an item of a set, that only the removed rows had is one of their values."""
    is_unused = np.zeros(schema.width, bool)
    for start in range(0, len(gone), BLOCK_ROWS):
        is_unused |= _features_set(old.rows[gone[start : start + BLOCK_ROWS]])
    is_unused[: schema.categories_start] = False
    is_unused &= schema.is_named
    for _, rows in row_blocks(remaining.rows):
        if not is_unused.any():
            return schema
        is_unused &= ~_features_set(rows)
    return schema.without_names(np.flatnonzero(is_unused)) if is_unused.any() else schema


def _features_set(rows: Matrix) -> Mask:
    return np.asarray((rows != 0).sum(axis=0) > 0)


def _with_counts_lowered(
    state: AtlasState, before: AtlasState, old_reference: ReferenceRows, members: Indices
) -> AtlasState:
    """The nodes that lose rows are added up again: subtracting would leave a trace of each row in the rounding."""
    reference = state.need_reference("removing rows")
    nodes = old_reference.nodes[old_reference.row_of[members]]
    n_lost = np.bincount(nodes, minlength=state.node_map.lattice.size)
    touched = n_lost > 0
    recounted = add_up_rows(state, reference, np.flatnonzero(touched[reference.nodes]))
    # In a map of format 1 that kept a sample, the held rows stand for all that a node counted.
    counts = np.maximum(before.stats.counts - n_lost, 0)
    scale = counts / np.maximum(recounted.counts, 1)
    stats = NodeStats(
        counts=np.where(touched & (recounted.counts == 0), 0, counts),
        sums=np.where(touched[:, None], recounted.sums * scale[:, None], before.stats.sums),
        errors=np.where(touched, recounted.errors * scale, before.stats.errors),
    )
    state = replace(
        state,
        stats=stats,
        label_counts=subtract_counts(state.label_counts, old_reference.metadata.labels.take(members), nodes),
        site_counts=subtract_counts(state.site_counts, old_reference.metadata.sites.take(members), nodes),
    )
    return _with_weights_remade(state, n_lost)


def _with_weights_remade(state: AtlasState, n_lost: Indices) -> AtlasState:
    """The weights around a lone row are as good as copies of it, so they are made again from the rows that remain."""
    node_map = state.node_map
    stats = state.stats
    sigma = MapSettings(node_map.lattice).rates(1.0)[0]
    around = smooth(node_map.lattice, "gaussian", sigma, np.column_stack([n_lost, n_lost + stats.counts]))
    is_remade = around[:, 0] >= _TELLING_SHARE * around[:, 1]
    if not is_remade.any():
        return state
    weights = np.where(is_remade[:, None], means_around(node_map, stats, sigma), node_map.weights)
    moved_errors = stats.scatter(node_map.weights) + stats.counts * squared_norms(stats.means(weights) - weights)
    stats = replace(stats, errors=np.where(is_remade, moved_errors, stats.errors))

    # An empty node belongs to the cluster of the nearest occupied one.
    empty = np.flatnonzero(is_remade & (stats.counts == 0))
    nearest = NeighborIndex.build(weights[stats.occupied].astype(np.float32)).query(weights[empty].astype(np.float32))
    leaves = state.hierarchy.leaves.copy()
    leaves[empty] = leaves[stats.occupied[nearest.positions.ravel()]]
    hierarchy = replace(state.hierarchy, leaves=leaves)
    return replace(state, node_map=replace(node_map, weights=weights), stats=stats, hierarchy=hierarchy)
