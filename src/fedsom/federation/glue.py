"""Joining atlases of one space by a meta map over them all. Regions that they share land on the same nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from fedsom.base.archive import from_bytes, to_bytes
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Floats, Indices, Matrix, stack
from fedsom.base.progress import log
from fedsom.encoders.foreign import ForeignModel
from fedsom.federation.calibration import mixed_quantiles
from fedsom.federation.collection import repeated_sources, stacked_labels
from fedsom.fitting.map_stage import cluster_count, fit_hierarchy
from fedsom.fitting.options import FitOptions
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.index_parts import row_blocks
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.prototypes import Prototypes
from fedsom.model.provenance import Provenance
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.som.training import train_map
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.verdicts.novelty import Calibration


def glue_states(states: Sequence[AtlasState], names: Sequence[str], options: FitOptions) -> AtlasState:
    """One state from several of one space. A state without sites becomes the site of its name."""
    for name, state in zip(names[1:], states[1:], strict=True):
        reason = _difference(states[0], state)
        if reason is not None:
            raise FedsomError(
                f"{name!r} cannot be glued to {names[0]!r}: {reason}. Fit one of them in the other's space: "
                "fedsom fit DATA --like MAP"
            )
    contents = [state.node_map.weights.tobytes() + state.stats.counts.tobytes() for state in states]
    twins = repeated_sources(contents, names)
    if twins:
        raise FedsomError(f"{listing(twins)} are the same map, whose rows would count twice. Give it once.")

    parts = [_Part.of(state, name) for state, name in zip(states, names, strict=True)]
    rows = LocalRows(stack([part.points for part in parts]), np.concatenate([part.weights for part in parts]))
    settings = replace(options.settings(rows.matrix.shape[0]), metric=states[0].node_map.metric)
    node_map = train_map(rows, settings, seed=options.seed)
    return _join(states[0].pipeline, node_map, _move_all(parts, node_map), rows, options)


def _difference(first: AtlasState, other: AtlasState) -> str | None:
    """Why two states are not of one space. None if they are."""
    ours = first.pipeline
    theirs = other.pipeline
    our_features = [feature.name for feature in ours.schema.features]
    their_features = [feature.name for feature in theirs.schema.features]
    if our_features != their_features:
        odd = sorted(set(our_features) ^ set(their_features))
        return f"only one has the features {listing(odd)}" if odd else "their columns are in different orders"
    if _scaling(ours) != _scaling(theirs):
        return "their columns are scaled differently"
    if ours.name != theirs.name:
        return f"one uses {theirs.name}, the other {ours.name}"
    if not _same_encoder(ours, theirs):
        return f"each has its own {ours.name}"
    if first.node_map.metric != other.node_map.metric:
        return "they measure distance differently"
    return None


def _scaling(pipeline: FeaturePipeline) -> bytes:
    blocks = [replace(block, seen=None) for block in pipeline.schema.sets.values()]
    return to_bytes([pipeline.schema.scaler, *blocks])


def _same_encoder(ours: FeaturePipeline, theirs: FeaturePipeline) -> bool:
    if ours.encoder is theirs.encoder:
        return True
    if isinstance(ours.encoder, ForeignModel) or isinstance(theirs.encoder, ForeignModel):
        return False
    # They are compared as they are read back, since a setting of 1 is then 1.0.
    read_back = [from_bytes(FeaturePipeline, to_bytes(pipeline), "the space") for pipeline in (ours, theirs)]
    return to_bytes(read_back[0].encoder) == to_bytes(read_back[1].encoder)


@dataclass(frozen=True)
class _Moved:
    """What an atlas knows, on the nodes of the new map."""

    stats: NodeStats
    labels: CountTable
    sites: CountTable
    reference: ReferenceRows | None
    prototypes: Prototypes | None


@dataclass(frozen=True)
class _Part:
    """An atlas as weighted points: its prototypes, then its distinct rows. Those of a node weigh what it counted."""

    name: str
    state: AtlasState
    points: Matrix  # encoded
    old_nodes: Indices
    shares: Floats  # of the old node

    @classmethod
    def of(cls, state: AtlasState, name: str) -> "_Part":
        points = []
        nodes = []
        sizes = []
        if state.prototypes is not None:
            points.append(state.pipeline.encode(state.prototypes.rows))
            nodes.append(state.prototypes.nodes)
            sizes.append(state.prototypes.counts)
        if state.reference is not None:
            points += [state.pipeline.encode(block) for _, block in row_blocks(state.reference.rows)]
            nodes.append(state.reference.nodes)
            sizes.append(state.reference.copies.astype(float))
        old_nodes = np.concatenate(nodes)
        all_sizes = np.concatenate(sizes)
        shares = all_sizes / np.bincount(old_nodes, all_sizes)[old_nodes]
        return cls(name, state, stack(points), old_nodes, shares)

    @property
    def weights(self) -> Floats:
        return np.asarray(self.shares * self.state.stats.counts[self.old_nodes])

    def move(self, node_map: NodeMap, first_position: int, like: ReferenceRows | None) -> _Moved:
        """Its row numbers go on from `first_position`, and its rows get the annotations that `like` has."""
        state = self.state
        n_nodes = node_map.lattice.size
        nodes, squared_errors = node_map.locate(self.points)
        stats = node_stats(measured_as(self.points, node_map.metric), nodes, squared_errors, n_nodes, self.weights)
        flow = sparse.csr_array((self.shares, (nodes, self.old_nodes)), (n_nodes, len(state.stats.counts)))
        labels = replace(state.label_counts, counts=flow @ state.label_counts.counts)
        sites = replace(state.site_counts, counts=flow @ state.site_counts.counts)

        n_prototypes = 0 if state.prototypes is None else len(state.prototypes.nodes)
        prototypes = state.prototypes and replace(state.prototypes, nodes=nodes[:n_prototypes])
        reference = state.reference
        if reference is not None and like is not None:
            errors = squared_errors[n_prototypes:].astype(np.float32)
            reference = replace(reference, nodes=nodes[n_prototypes:], squared_errors=errors)
            reference = self._renumber(reference, first_position, like)
            if state.holds_all_rows:
                labels = CountTable.of(reference.metadata.labels, reference.member_nodes, n_nodes)
                sites = CountTable.of(reference.metadata.sites, reference.member_nodes, n_nodes)
        if not sites.levels:
            sites = CountTable((self.name,), sparse.csr_array(stats.counts[:, None]))
        return _Moved(stats, labels, sites, reference, prototypes)

    def _renumber(self, reference: ReferenceRows, first_position: int, like: ReferenceRows) -> ReferenceRows:
        metadata = reference.metadata
        blank = Categorical.blank(len(reference))
        annotations = {name: metadata.annotations.get(name, blank) for name in like.metadata.annotations}
        metadata = replace(metadata, positions=metadata.positions + first_position, annotations=annotations)
        if not metadata.sites.levels:
            metadata = replace(metadata, sites=Categorical(np.zeros(len(metadata), np.int32), (self.name,)))
        return replace(reference, metadata=metadata)


def _move_all(parts: Sequence[_Part], node_map: NodeMap) -> list[_Moved]:
    """Row numbers stand in for ids, so each atlas's go on from the last one's."""
    first_rows = next((part.state.reference for part in parts if part.state.reference is not None), None)
    moved = []
    position = 0
    for part in parts:
        moved.append(part.move(node_map, position, first_rows))
        if part.state.reference is not None:
            position += int(part.state.reference.metadata.positions.max()) + 1
    n_maps = np.count_nonzero([one.stats.counts for one in moved], axis=0)
    log.info(f"{np.sum(n_maps > 1):,} of the {np.sum(n_maps > 0):,} nodes in use hold rows of more than one map.")
    return moved


def _join(
    pipeline: FeaturePipeline, node_map: NodeMap, moved: Sequence[_Moved], rows: LocalRows, options: FitOptions
) -> AtlasState:
    stats = reduce(add, (one.stats for one in moved))
    references = [one.reference for one in moved if one.reference is not None]
    prototypes = [one.prototypes for one in moved if one.prototypes is not None]
    hierarchy = fit_hierarchy(node_map, stats, rows)
    state = AtlasState(
        pipeline=pipeline,
        node_map=node_map,
        stats=stats,
        hierarchy=hierarchy,
        n_clusters=cluster_count(hierarchy, options.n_clusters),
        label_counts=reduce(add, (one.labels for one in moved)),
        site_counts=reduce(add, (one.sites for one in moved)),
        reference=ReferenceRows.joined(references) if references else None,
        prototypes=_join_prototypes(prototypes, has_rows=bool(references)) if prototypes else None,
    )
    return with_verdicts(state)


def _join_prototypes(parts: Sequence[Prototypes], has_rows: bool) -> Prototypes:
    sizes = [float(part.counts.sum()) for part in parts]
    quantiles = mixed_quantiles([part.calibration.nn_distances for part in parts], sizes)
    tables = [part.labels for part in parts]
    return Prototypes(
        rows=stack([part.rows for part in parts]),
        nodes=np.concatenate([part.nodes for part in parts]),
        counts=np.concatenate([part.counts for part in parts]),
        calibration=Calibration(quantiles),
        labels=None if None in tables else stacked_labels(tables, [len(part.nodes) for part in parts]),
        provenance=_join_provenance([part.provenance for part in parts], has_rows),
    )


def _join_provenance(parts: Sequence[Provenance | None], has_rows: bool) -> Provenance | None:
    """The sites' terms still hold, but what each merge found was about its own nodes and sites."""
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    unprotected = [name for part in known for name in part.unprotected]
    if has_rows:
        unprotected.append("the nodes")
    return Provenance(tuple(site for part in known for site in part.sites), tuple(dict.fromkeys(unprotected)))
