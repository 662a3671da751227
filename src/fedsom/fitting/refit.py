"""Training an atlas again on the rows that it holds, so that what was added shapes it too."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.display import Printable, several
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Indices, Matrix, sample_positions
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.clustering.pilot import Pilot
from fedsom.clustering.resolution import with_own_nodes
from fedsom.fitting.held_rows import HeldRows, add_up_rows
from fedsom.fitting.map_stage import cluster_count, fit_hierarchy, fit_pilot
from fedsom.fitting.node_means import means_around
from fedsom.fitting.options import FitOptions, remembered_parameters
from fedsom.fitting.renumbering import Merge, Split, match_clusters, overlaps, splits_and_merges
from fedsom.fitting.stages import TrainingRows, fit_encoder
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.index_parts import bytes_per_row, row_blocks
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.reference import DistinctRows, ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.stats import node_stats
from fedsom.som.training import train_map
from fedsom.tables.counts import CountTable

_SAMPLE_BYTES = 2**28  # of features, for the encoder and the early epochs; the last epoch sees every row
_SAMPLE_ROWS = 500_000
_START_SIGMA = 0.5  # in nodes: an empty node starts between its direct neighbours
_FIRST_SIGMA = 2.0  # times the last: wide enough to make room for a new family, too narrow to turn the map
_STEADY_SHARE = 0.92  # of the rows; a count of clusters that renumbers more gives way to a steadier one
_COUNT_RANGE = 0.5  # how far that steadier count may lie from the preferred one, as a share of it
_MAX_COUNTS_TRIED = 40


@dataclass(frozen=True, repr=False)
class RefitChanges(Printable):
    """What a refit did to the clusters."""

    n_clusters_before: int
    n_clusters: int
    kept_share: float  # of the rows, which have the cluster number that they had
    splits: tuple[Split, ...]
    merges: tuple[Merge, ...]

    def __str__(self) -> str:
        counts = f"{several(self.n_clusters, 'cluster')}, from {self.n_clusters_before:,}"
        lines = [f"{counts}; {self.kept_share:.1%} of the rows keep their cluster number."]
        return "\n".join([*lines, *map(str, self.splits), *map(str, self.merges)])


class Refit(NamedTuple):
    state: AtlasState
    changes: RefitChanges


def refit_state(before: AtlasState, encoder: Any = None, device: str = "cpu") -> Refit:
    """The encoder, the map and the clusters anew. The columns and their scaling stay, as do the rows.

    The options are the map's own. `encoder` counts only if it is a transformer object, which a map cannot remember.
    """
    reference = _all_rows(before)
    if not hasattr(encoder, "fit"):
        encoder = before.pipeline.name
    options = FitOptions.from_parameters(remembered_parameters(before) | {"encoder": encoder, "device": device})
    pipeline, node_map, pilot = _retrain(before, reference, options)
    state = _with_rows_counted(before, pipeline, node_map, _relocate(reference, pipeline, node_map))
    hierarchy = fit_hierarchy(node_map, state.stats, pilot)
    state, changes = _with_clusters_continued(before, state, hierarchy, options.n_clusters)
    return Refit(with_verdicts(state), changes)


def _retrain(
    before: AtlasState, reference: ReferenceRows, options: FitOptions
) -> tuple[FeaturePipeline, NodeMap, Pilot]:
    """A new encoder, the map of its space that grows out of the old layout, and the first look at the rows."""
    sampled, training = _sample(reference)
    pipeline, encoded = fit_encoder(before.pipeline.schema, training, options)
    sample = LocalRows(encoded, reference.copies[sampled].astype(float))
    is_whole = len(sampled) == len(reference.rows)
    rows: Rows = sample if is_whole else HeldRows(sample, pipeline, reference)
    start = _start_weights(before.node_map, encoded, reference.nodes[sampled])
    pilot = fit_pilot(sample, len(sampled), encoded.shape[1], replace(options, shape=before.node_map.lattice.shape))
    return pipeline, with_own_nodes(_train_from(start, before.node_map, rows, options), pilot), pilot


def _with_clusters_continued(before: AtlasState, state: AtlasState, hierarchy: Hierarchy, wanted: int | str) -> Refit:
    """The new state with this hierarchy, cut and numbered so that most rows keep the number that they had."""
    old = before.need_reference("a refit")
    new_nodes = state.need_reference("a refit").nodes
    old_clusters = before.clusters[old.nodes]
    n_nodes = state.node_map.lattice.size
    settled_overlaps = overlaps(old_clusters, new_nodes, _settled_copies(before, old), n_nodes)
    n_clusters = _steady_count(hierarchy, settled_overlaps, wanted)
    node_overlaps = overlaps(old_clusters, new_nodes, old.copies, n_nodes)
    matching = match_clusters(node_overlaps, hierarchy.cut(n_clusters))
    state = replace(state, hierarchy=hierarchy, n_clusters=n_clusters, cluster_numbers=matching.numbers)
    splits, merges = splits_and_merges(node_overlaps, state.clusters)
    return Refit(state, RefitChanges(before.n_clusters, n_clusters, matching.kept_share, splits, merges))


def _all_rows(state: AtlasState) -> ReferenceRows:
    if state.prototypes is not None:
        raise FedsomError("This map was made from what sites share, not from rows. Merge new summaries instead.")
    if not state.holds_all_rows:
        raise FedsomError("This map was saved with only a sample of its rows. Fit it again from its table.")
    return state.need_reference("a refit")


def _sample(reference: ReferenceRows) -> tuple[Indices, TrainingRows]:
    """The positions of a bounded sample of the distinct rows, and those rows with all their members."""
    size = min(_SAMPLE_ROWS, _SAMPLE_BYTES // bytes_per_row(reference.rows))
    sampled = sample_positions(len(reference.rows), size, np.random.default_rng(0))
    members = reference.members_of(sampled)
    row_of = np.searchsorted(sampled, reference.row_of[members])
    distinct = DistinctRows(reference.rows[sampled], reference.hashes[sampled], row_of)
    return sampled, TrainingRows(distinct, reference.metadata.take(members), sites=None)


def _start_weights(old: NodeMap, encoded: Matrix, old_nodes: Indices) -> Floats:
    """The old layout in the new encoder's space: each node starts amid the rows that lay on and around it."""
    stats = node_stats(measured_as(encoded, old.metric), old_nodes, np.zeros(len(old_nodes)), old.lattice.size)
    return means_around(old, stats, _START_SIGMA)


def _train_from(start: Floats, old: NodeMap, rows: Rows, options: FitOptions) -> NodeMap:
    settings = replace(options.settings(n_rows=1), lattice=old.lattice, metric=old.metric)
    last_sigma = settings.rates(1.0)[0]
    return train_map(rows, replace(settings, sigma=(_FIRST_SIGMA * last_sigma, last_sigma)), start, options.seed)


def _relocate(reference: ReferenceRows, pipeline: FeaturePipeline, node_map: NodeMap) -> ReferenceRows:
    nodes = np.empty(len(reference.rows), np.int32)
    squared_errors = np.empty(len(reference.rows), np.float32)
    for place, rows in row_blocks(reference.rows):
        nodes[place], squared_errors[place] = node_map.locate(pipeline.encode(rows))
    return replace(reference, nodes=nodes, squared_errors=squared_errors)


def _with_rows_counted(
    before: AtlasState, pipeline: FeaturePipeline, node_map: NodeMap, reference: ReferenceRows
) -> AtlasState:
    """The state of the new map, as yet with the old clusters and with no verdicts."""
    n_nodes = node_map.lattice.size
    blank = replace(before.stats, sums=np.zeros(node_map.weights.shape))
    state = replace(before, pipeline=pipeline, node_map=node_map, stats=blank, reference=reference, verdicts=None)
    return replace(
        state,
        stats=add_up_rows(state, reference, np.arange(len(reference.rows))),
        label_counts=CountTable.of(reference.metadata.labels, reference.member_nodes, n_nodes),
        site_counts=CountTable.of(reference.metadata.sites, reference.member_nodes, n_nodes),
    )


def _settled_copies(state: AtlasState, reference: ReferenceRows) -> Indices:
    """Each distinct row's members from before the last fit. Those added since may well need a cluster of their own."""
    n_fitted = round(float(state.hierarchy.sizes.sum()))
    return np.bincount(reference.row_of[:n_fitted], minlength=len(reference.rows))


def _steady_count(hierarchy: Hierarchy, node_overlaps: Floats, wanted: int | str) -> int:
    """A count that was asked for stands. An automatic one gives way to the nearest that keeps most rows' numbers."""
    preferred = cluster_count(hierarchy, wanted)
    if wanted != "auto":
        return preferred
    n_before = node_overlaps.shape[0]
    low = max(1, int(min(preferred, n_before) * (1 - _COUNT_RANGE)))
    high = min(len(hierarchy.sizes), int(max(preferred, n_before) * (1 + _COUNT_RANGE)))
    counts = {preferred, min(n_before, high), *np.linspace(low, high, _MAX_COUNTS_TRIED).astype(int).tolist()}
    kept_shares = {}
    for count in sorted(counts, key=lambda count: (abs(count - preferred), -count)):
        kept_shares[count] = match_clusters(node_overlaps, hierarchy.cut(count)).kept_share
        if kept_shares[count] >= _STEADY_SHARE:
            return count
    return max(kept_shares, key=kept_shares.__getitem__)
