"""Joining atlases of one space by a meta map over them all. Regions that they share land on the same nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from fedsom.base.archive import from_bytes, to_bytes
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.clustering.hierarchy import build_hierarchy
from fedsom.federation.collecting import mixed
from fedsom.fitting.map_stage import cluster_count
from fedsom.fitting.options import FitOptions
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.pipeline import FeaturePipeline, ForeignModel
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.som.training import train_map
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable


def glue_states(states: Sequence[AtlasState], names: Sequence[str], recipe: FitOptions) -> AtlasState:
    """One state from several of one space. A state without sites becomes the site of its name."""
    for name, state in zip(names[1:], states[1:], strict=True):
        if reason := _difference(states[0], state):
            raise FedsomError(
                f"{name!r} cannot be glued to {names[0]!r}: {reason}. Fit one of them in the other's space: "
                "fedsom fit DATA --like MAP"
            )
    maps = [(state.node_map.weights.tobytes(), state.stats.counts.tobytes()) for state in states]
    if twins := [name for name, own in zip(names, maps, strict=True) if maps.count(own) > 1]:
        raise FedsomError(f"{listing(twins)} are the same map, whose rows would count twice. Give it once.")
    return _glued([_Part.of(state, name) for state, name in zip(states, names, strict=True)], recipe)


def _difference(a: AtlasState, b: AtlasState) -> str | None:
    ours, theirs = ([feature.name for feature in state.pipeline.schema.features] for state in (a, b))
    if ours != theirs:
        odd = sorted(set(ours) ^ set(theirs))
        return f"only one has the features {listing(odd)}" if odd else "their columns are in different orders"
    if to_bytes(a.pipeline.schema.scaler) != to_bytes(b.pipeline.schema.scaler):
        return "their columns are scaled differently"
    if a.pipeline.encoder is not b.pipeline.encoder and not _same_encoder(a.pipeline, b.pipeline):
        same_kind = a.pipeline.name == b.pipeline.name
        return (
            f"each has its own {a.pipeline.name}"
            if same_kind
            else f"one uses {b.pipeline.name}, the other {a.pipeline.name}"
        )
    return None if a.node_map.metric == b.node_map.metric else "they measure distance differently"


def _same_encoder(*spaces: FeaturePipeline) -> bool:
    if any(isinstance(pipeline.encoder, ForeignModel) for pipeline in spaces):
        return False
    # Compared as they are read back, since a setting of 1 is then 1.0.
    return (
        len({to_bytes(from_bytes(FeaturePipeline, to_bytes(pipeline), "the space").encoder) for pipeline in spaces})
        == 1
    )


@dataclass(frozen=True)
class _Part:
    """An atlas as weighted points: its landmarks, then its distinct rows. Those of a node weigh what it counted."""

    name: str
    state: AtlasState
    points: Matrix
    old_nodes: Array
    shares: Array  # of the old node

    @classmethod
    def of(cls, state: AtlasState, name: str) -> "_Part":
        known = [one for one in (state.prototypes, state.reference) if one is not None]
        sizes = np.concatenate(
            [one.counts if isinstance(one, Prototypes) else np.bincount(one.row_of) for one in known]
        )
        points, nodes = stack([one.rows[:] for one in known]), np.concatenate([one.nodes for one in known])
        return cls(name, state, state.pipeline.encode(points), nodes, sizes / np.bincount(nodes, sizes)[nodes])

    @property
    def weights(self) -> Array:
        return np.asarray(self.shares * self.state.stats.counts[self.old_nodes])

    def moved(self, node_map: NodeMap, first_position: int, annotations: Sequence[str]) -> "_Moved":
        state, size = self.state, node_map.lattice.size
        nodes, squared_errors = node_map.locate(self.points)
        stats = node_stats(measured_as(self.points, node_map.metric), nodes, squared_errors, size, self.weights)
        flow = sparse.csr_array((self.shares, (nodes, self.old_nodes)), (size, len(state.stats.counts)))
        labels, sites = (replace(t, counts=flow @ t.counts) for t in (state.label_counts, state.site_counts))
        n_prototypes = len(state.prototypes.nodes) if state.prototypes else 0
        prototypes = state.prototypes and replace(state.prototypes, nodes=nodes[:n_prototypes])
        if reference := state.reference:
            texts = {
                name: reference.metadata.annotations.get(name, Categorical.blank(len(reference)))
                for name in annotations
            }
            names = replace(
                reference.metadata, positions=reference.metadata.positions + first_position, annotations=texts
            )
            if not names.sites.levels:
                names = replace(names, sites=Categorical(np.zeros(len(names), np.int32), (self.name,)))
            reference = replace(
                reference,
                nodes=nodes[n_prototypes:],
                squared_errors=squared_errors[n_prototypes:].astype(np.float32),
                metadata=names,
            )
            if state.holds_all_rows:
                labels, sites = (
                    CountTable.of(text, reference.member_nodes, size) for text in (names.labels, names.sites)
                )
        if not sites.levels:
            sites = CountTable((self.name,), sparse.csr_array(stats.counts[:, None]))
        return _Moved(stats, labels, sites, reference, prototypes)


@dataclass(frozen=True)
class _Moved:
    """What an atlas knows, on the nodes of the new map."""

    stats: NodeStats
    labels: CountTable
    sites: CountTable
    reference: ReferenceRows | None
    prototypes: Prototypes | None


def _glued(parts: Sequence[_Part], recipe: FitOptions) -> AtlasState:
    first = parts[0].state
    points, weights = stack([part.points for part in parts]), np.concatenate([part.weights for part in parts])
    settings = replace(recipe.settings(points.shape[0]), metric=first.node_map.metric)
    node_map = train_map(LocalRows(points, weights), settings, seed=recipe.seed)
    moved, position = [], 0
    for part in parts:  # row numbers stand in for ids, so each atlas's go on from the last one's
        moved.append(part.moved(node_map, position, first.pipeline.schema.annotations))
        position += int(part.state.reference.metadata.positions.max()) + 1 if part.state.reference else 0
    n_maps = np.count_nonzero([one.stats.counts for one in moved], axis=0)
    log.info(f"{np.sum(n_maps > 1):,} of the {np.sum(n_maps > 0):,} nodes in use hold rows of more than one map.")

    stats, labels, sites = (reduce(add, (getattr(one, name) for one in moved)) for name in ("stats", "labels", "sites"))
    kept = [one.reference for one in moved if one.reference]
    reference = reduce(add, kept) if kept else None
    hierarchy, prototypes = (
        build_hierarchy(node_map, stats),
        _joined([one.prototypes for one in moved if one.prototypes]),
    )
    n_clusters = cluster_count(hierarchy, recipe.n_clusters)
    state = AtlasState(
        first.pipeline, node_map, stats, hierarchy, n_clusters, labels, sites, reference, None, prototypes
    )
    return with_verdicts(state)


def _joined(parts: Sequence[Prototypes]) -> Prototypes | None:
    if not parts:
        return None
    calibration = mixed([part.calibration.nn_distances for part in parts], [part.counts.sum() for part in parts])
    nodes, counts = (np.concatenate([getattr(part, name) for part in parts]) for name in ("nodes", "counts"))
    return Prototypes(stack([part.rows for part in parts]), nodes, counts, calibration)
