"""Joining atlases of one space by a meta map over them all. Regions that they share land on the same nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.analysis.hierarchy import build_hierarchy
from fedsom.analysis.tally import Tally
from fedsom.analysis.trust import calibrate
from fedsom.atlas.building.fitting import cluster_count
from fedsom.atlas.front import Atlas, load
from fedsom.atlas.members import Members
from fedsom.atlas.recipe import Recipe
from fedsom.atlas.space import ForeignModel, Space
from fedsom.atlas.state import AtlasState, Landmarks
from fedsom.base.archive import from_bytes, to_bytes
from fedsom.base.errors import FedsomError, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.collecting import mixed
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.som.training import train_map
from fedsom.tables.text import Text


def glue(
    *atlases: Atlas | PathLike | Sequence[Atlas | PathLike],
    names: Sequence[str] | None = None,
    shape: Any = "auto",
    n_clusters: int | str = "auto",
    random_state: int = 0,
) -> Atlas:
    """One atlas from two or more that were fitted in one space (see `like` in `Atlas`), or from their files.

    It holds whatever rows they hold. An atlas without sites becomes a site, called by its entry in `names`.
    """
    given: list[Any] = [one for item in atlases for one in (item if isinstance(item, list | tuple) else [item])]
    names = list(_default_names(given) if names is None else map(str, names))
    if len(given) < 2 or len(set(names)) != len(given) or len(names) != len(given):
        raise FedsomError("Gluing needs two or more different maps, each with a name of its own.")
    states = [(one if isinstance(one, Atlas) else load(one)).state_ for one in given]
    for name, state in zip(names[1:], states[1:], strict=True):
        if reason := _difference(states[0], state):
            raise FedsomError(
                f"{name!r} cannot be glued to {names[0]!r}: {reason}. Fit one of them in the other's space: "
                "fedsom fit DATA --like MAP"
            )
    maps = [(state.node_map.weights.tobytes(), state.stats.counts.tobytes()) for state in states]
    if twins := [name for name, own in zip(names, maps, strict=True) if maps.count(own) > 1]:
        raise FedsomError(f"{listing(twins)} are the same map, whose rows would count twice. Give it once.")
    recipe = Recipe(shape=shape, n_clusters=n_clusters, seed=random_state)
    return Atlas.of(_glued([_Part.of(state, name) for state, name in zip(states, names, strict=True)], recipe))


def _default_names(given: Sequence[Any]) -> list[str]:
    full = [f"map {at + 1}" if isinstance(one, Atlas) else str(one) for at, one in enumerate(given)]
    short = [Path(name).stem for name in full]
    return short if len(set(short)) == len(short) else full


def _difference(a: AtlasState, b: AtlasState) -> str | None:
    ours, theirs = ([feature.name for feature in state.space.schema.features] for state in (a, b))
    if ours != theirs:
        odd = sorted(set(ours) ^ set(theirs))
        return f"only one has the features {listing(odd)}" if odd else "their columns are in different orders"
    if to_bytes(a.space.schema.scaler) != to_bytes(b.space.schema.scaler):
        return "their columns are scaled differently"
    if a.space.encoder is not b.space.encoder and not _same_encoder(a.space, b.space):
        same_kind = a.space.name == b.space.name
        return f"each has its own {a.space.name}" if same_kind else f"one uses {b.space.name}, the other {a.space.name}"
    return None if a.node_map.metric == b.node_map.metric else "they measure distance differently"


def _same_encoder(*spaces: Space) -> bool:
    if any(isinstance(space.encoder, ForeignModel) for space in spaces):
        return False
    # Compared as they are read back, since a setting of 1 is then 1.0.
    return len({to_bytes(from_bytes(Space, to_bytes(space), "the space").encoder) for space in spaces}) == 1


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
        known = [one for one in (state.landmarks, state.members) if one is not None]
        sizes = np.concatenate([one.counts if isinstance(one, Landmarks) else np.bincount(one.row_of) for one in known])
        points, nodes = stack([one.rows for one in known]), np.concatenate([one.nodes for one in known])
        return cls(name, state, state.space.encode(points), nodes, sizes / np.bincount(nodes, sizes)[nodes])

    @property
    def weights(self) -> Array:
        return np.asarray(self.shares * self.state.stats.counts[self.old_nodes])

    def moved(self, node_map: NodeMap, first_position: int, annotations: Sequence[str]) -> "_Moved":
        state, size = self.state, node_map.lattice.size
        nodes, gaps = node_map.locate(self.points)
        stats = node_stats(measured_as(self.points, node_map.metric), nodes, gaps, size, self.weights)
        flow = sparse.csr_array((self.shares, (nodes, self.old_nodes)), (size, len(state.stats.counts)))
        labels, sites = (replace(t, counts=flow @ t.counts) for t in (state.label_counts, state.site_counts))
        n_landmarks = len(state.landmarks.nodes) if state.landmarks else 0
        landmarks = state.landmarks and replace(state.landmarks, nodes=nodes[:n_landmarks])
        if members := state.members:
            texts = {name: members.names.annotations.get(name, Text.blank(len(members))) for name in annotations}
            names = replace(members.names, positions=members.names.positions + first_position, annotations=texts)
            if not names.sites.levels:
                names = replace(names, sites=Text(np.zeros(len(names), np.int32), (self.name,)))
            members = replace(
                members, nodes=nodes[n_landmarks:], gaps=gaps[n_landmarks:].astype(np.float32), names=names
            )
            if state.holds_all_rows:
                labels, sites = (Tally.of(text, members.member_nodes, size) for text in (names.labels, names.sites))
        if not sites.levels:
            sites = Tally((self.name,), sparse.csr_array(stats.counts[:, None]))
        return _Moved(stats, labels, sites, members, landmarks)


@dataclass(frozen=True)
class _Moved:
    """What an atlas knows, on the nodes of the new map."""

    stats: NodeStats
    labels: Tally
    sites: Tally
    members: Members | None
    landmarks: Landmarks | None


def _glued(parts: Sequence[_Part], recipe: Recipe) -> AtlasState:
    first = parts[0].state
    points, weights = stack([part.points for part in parts]), np.concatenate([part.weights for part in parts])
    settings = replace(recipe.settings(points.shape[0]), metric=first.node_map.metric)
    node_map = train_map(LocalRows(points, weights), settings, seed=recipe.seed)
    moved, position = [], 0
    for part in parts:  # row numbers stand in for ids, so each atlas's go on from the last one's
        moved.append(part.moved(node_map, position, first.space.schema.annotations))
        position += int(part.state.members.names.positions.max()) + 1 if part.state.members else 0
    n_maps = np.count_nonzero([one.stats.counts for one in moved], axis=0)
    log.info(f"{np.sum(n_maps > 1):,} of the {np.sum(n_maps > 0):,} nodes in use hold rows of more than one map.")

    stats, labels, sites = (reduce(add, (getattr(one, name) for one in moved)) for name in ("stats", "labels", "sites"))
    kept = [one.members for one in moved if one.members]
    members = reduce(add, kept) if kept else None
    calibration, trust = calibrate(members.rows, members.row_labels) if members else (None, None)
    hierarchy, landmarks = build_hierarchy(node_map, stats), _joined([one.landmarks for one in moved if one.landmarks])
    n_clusters = cluster_count(hierarchy, recipe.n_clusters)
    return AtlasState(
        first.space, node_map, stats, hierarchy, n_clusters, labels, sites, members, calibration, trust, landmarks
    )


def _joined(parts: Sequence[Landmarks]) -> Landmarks | None:
    if not parts:
        return None
    calibration = mixed([part.calibration.remoteness for part in parts], [part.counts.sum() for part in parts])
    nodes, counts = (np.concatenate([getattr(part, name) for part in parts]) for name in ("nodes", "counts"))
    return Landmarks(stack([part.rows for part in parts]), nodes, counts, calibration)
