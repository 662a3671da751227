"""The clusters at each count: their colours, and where to write their numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Array
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.som.lattice import Lattice
from fedsom.viz.palette import COLORS
from fedsom.viz.scene import Ground

_EVERY_CUT_UP_TO, _MAX_TAGS, _SMALLEST_PATCH = 60, 60, 4


@dataclass(frozen=True)
class Cut:
    clusters: Array  # (nodes,)
    colors: Array  # (clusters,) positions in the palette
    tagged: Array  # (tags,) the cluster that each tag names
    tag_places: Array  # (tags, 2)


def cuts_of(hierarchy: Hierarchy, n_clusters: int, lattice: Lattice, ground: Ground) -> dict[int, Cut]:
    """Every coarse cut, ever fewer of the fine ones, and the one asked for."""
    n_leaves = len(hierarchy.sizes)
    sparser = np.geomspace(_EVERY_CUT_UP_TO, max(n_leaves, _EVERY_CUT_UP_TO), 12).round().astype(int).tolist()
    counts = sorted({min(count, n_leaves) for count in (*range(1, _EVERY_CUT_UP_TO), *sparser, n_clusters)})
    cuts = [hierarchy.cut(count) for count in counts]
    return {
        count: Cut(clusters, colors, *_tags(ground, clusters))
        for count, clusters, colors in zip(counts, cuts, _colors(cuts, lattice.edges()), strict=True)
    }


def _colors(cuts: Iterable[Array], edges: Array) -> list[Array]:
    """For ever finer cuts, each cluster's position in `COLORS`. Clusters must be numbered from the largest.

    When a cluster splits, its largest part keeps the colour. The others take the rarest that no neighbour has.
    """
    colors, inherited = [], None
    for clusters in cuts:
        first_nodes = np.unique(clusters, return_index=True)[1]
        own = np.full(len(first_nodes), -1)
        if inherited is not None:
            coarser, its_colors = inherited
            parents, heirs = np.unique(coarser[first_nodes], return_index=True)
            own[heirs] = its_colors[parents]
        pairs = clusters[np.vstack([edges, edges[:, ::-1]])]
        for cluster in np.flatnonzero(own < 0):
            beside = np.bincount(own[pairs[pairs[:, 0] == cluster, 1]] + 1, minlength=len(COLORS) + 1)[1:]
            own[cluster] = np.lexsort((np.bincount(own + 1, minlength=len(COLORS) + 1)[1:], beside))[0]
        colors.append(own)
        inherited = clusters, own
    return colors


def _tags(ground: Ground, clusters: Array) -> tuple[Array, Array]:
    """A tag in each cluster's fullest patch, and in its other sizeable ones: on a corner, where it hides no node."""
    layout = ground.layout
    if clusters.max() >= _MAX_TAGS:
        return np.zeros(0, int), np.zeros((0, 2))
    is_own = (layout.across >= 0) & (clusters[layout.across] == clusters[:, None])
    links = sparse.csr_array(
        (np.ones(is_own.sum()), (is_own.nonzero()[0], layout.across[is_own])), (len(clusters),) * 2
    )
    patch = csgraph.connected_components(links, directed=False)[1]
    middles = np.column_stack([np.bincount(patch, along) for along in layout.centres.T]) / np.bincount(patch)[:, None]

    inner = is_own & np.roll(is_own, 1, axis=1)  # corners between two sides that face the node's own cluster
    places = layout.centres[:, None] + layout.corners * np.where(inner, 1, 0.6)[..., None]
    costs = np.linalg.norm(places - middles[patch, None], axis=2) + 100 * ~inner + 2 * (~is_own).sum(axis=1)[:, None]
    order = np.lexsort((costs.min(axis=1), patch))
    nodes = order[np.unique(patch[order], return_index=True)[1]]

    by_rows = np.argsort(-np.bincount(patch, ground.counts), kind="stable")
    fullest = by_rows[np.unique(clusters[nodes[by_rows]], return_index=True)[1]]
    sizeable = by_rows[np.bincount(patch, ground.counts > 0)[by_rows] >= _SMALLEST_PATCH]
    nodes = nodes[np.append(fullest, sizeable[~np.isin(sizeable, fullest)])[:_MAX_TAGS]]
    return clusters[nodes], places[nodes, costs[nodes].argmin(axis=1)]
