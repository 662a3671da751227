"""The clusters at each count: their colours, and where to write their numbers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.viz.layout import MapLayout
from fedsom.viz.palette import COLORS
from fedsom.viz.scene import DrawnGraph

EVERY_CUT_UP_TO = 60  # beyond it, one more cluster is hardly seen
_N_FINER_CUTS = 12
_MAX_TAGS = 60  # more would hide the map
_MIN_TAGGED_PATCH = 4  # occupied nodes, for a patch that is not its cluster's fullest
_OUTER_CORNER_INSET = 0.6  # a tag on a border is drawn in, so that it lies within its own cluster
_OUTER_CORNER_COST = 100  # in cells from the patch's middle: any inner corner is better
_BORDER_SIDE_COST = 2


@dataclass(frozen=True)
class Cut:
    clusters: Indices  # (nodes,)
    colors: Indices  # (clusters,) positions in the palette
    stabilities: Floats | None  # (clusters,) a map of format 1 has none
    tagged: Indices  # (tags,) the cluster that each tag names
    tag_places: Floats  # (tags, 2)


def make_cuts(
    hierarchy: Hierarchy, own_count: int, own_clusters: Indices, edges: Indices, graph: DrawnGraph
) -> dict[int, Cut]:
    """The cuts that a slider offers, by their count. The map's own cut has the map's own numbers."""
    cuts = {}
    both_ways = np.vstack([edges, edges[:, ::-1]])
    coarser = np.zeros(len(own_clusters), int)
    node_colors = np.zeros(len(own_clusters), int)
    for count in _offered_counts(hierarchy, own_count):
        by_size = hierarchy.cut(count)
        node_colors = _inherit_colors(by_size, coarser, node_colors, both_ways)
        coarser = by_size
        clusters = own_clusters if count == own_count else by_size
        colors = np.zeros(count, int)  # `remove` can leave a cluster without a node
        colors[clusters] = node_colors
        cuts[count] = Cut(clusters, colors, hierarchy.stability(clusters, count), *_place_tags(graph, clusters))
    return cuts


def _offered_counts(hierarchy: Hierarchy, own_count: int) -> list[int]:
    """Every coarse cut, ever fewer of the fine ones, the map's own, and those that the data support."""
    n_leaves = len(hierarchy.sizes)
    finer = np.geomspace(EVERY_CUT_UP_TO, max(n_leaves, EVERY_CUT_UP_TO), _N_FINER_CUTS).round().astype(int).tolist()
    counts = {*range(1, EVERY_CUT_UP_TO), *finer, own_count}
    if (choice := hierarchy.choice) is not None:
        counts |= {choice.count, choice.rival or choice.count}
    return sorted({min(count, n_leaves) for count in counts})


def _inherit_colors(by_size: Indices, coarser: Indices, coarser_colors: Indices, directed_edges: Indices) -> Indices:
    """Each node's position in `COLORS` at a cut, from its cluster and its colour at a coarser one.

    When a cluster splits, its largest part keeps the colour. The others take the rarest that no neighbour has.
    """
    _, first_nodes, clusters = np.unique(by_size, return_index=True, return_inverse=True)
    _, heirs = np.unique(coarser[first_nodes], return_index=True)
    colors = np.full(len(first_nodes), -1)
    colors[heirs] = coarser_colors[first_nodes[heirs]]
    touching = clusters[directed_edges]
    for cluster in np.flatnonzero(colors < 0):
        neighbours = touching[touching[:, 0] == cluster, 1]
        colors[cluster] = np.lexsort((_color_counts(colors), _color_counts(colors[neighbours])))[0]
    return np.asarray(colors[clusters])


def _color_counts(colors: Indices) -> Indices:
    return np.bincount(colors[colors >= 0], minlength=len(COLORS))


def _place_tags(graph: DrawnGraph, clusters: Indices) -> tuple[Indices, Floats]:
    """A tag in each cluster's fullest patch, and in its other sizeable ones. Gives their clusters and places."""
    if clusters.max() >= _MAX_TAGS:
        return np.zeros(0, int), np.zeros((0, 2))
    across = graph.layout.across
    faces_own = (across >= 0) & (clusters[across] == clusters[:, None])
    nodes, sides = faces_own.nonzero()
    links = sparse.csr_array((np.ones(len(nodes)), (nodes, across[nodes, sides])), (len(clusters), len(clusters)))
    _, patch_of = csgraph.connected_components(links, directed=False)
    patch_nodes, places = _best_corners(graph.layout, patch_of, faces_own)
    patch_clusters = clusters[patch_nodes]

    by_rows = np.argsort(-np.bincount(patch_of, graph.counts), kind="stable")
    _, first_of_cluster = np.unique(patch_clusters[by_rows], return_index=True)
    fullest = by_rows[first_of_cluster]
    n_occupied = np.bincount(patch_of, graph.counts > 0)
    sizeable = by_rows[(n_occupied[by_rows] >= _MIN_TAGGED_PATCH) & ~np.isin(by_rows, fullest)]
    tagged = np.append(fullest, sizeable)[:_MAX_TAGS]
    return patch_clusters[tagged], places[tagged]


def _best_corners(layout: MapLayout, patch_of: Indices, faces_own: Mask) -> tuple[Indices, Floats]:
    """For each patch, a node and the place of one of its corners: near the middle, where a tag hides no node."""
    sums = np.column_stack([np.bincount(patch_of, along) for along in layout.centres.T])
    middles = sums / np.bincount(patch_of)[:, None]
    is_inner = faces_own & np.roll(faces_own, 1, axis=1)  # corners between two sides that face the node's own cluster
    reach = np.where(is_inner, 1, _OUTER_CORNER_INSET)
    places = layout.centres[:, None] + layout.corners * reach[..., None]
    costs = np.linalg.norm(places - middles[patch_of, None], axis=2)
    costs += np.where(is_inner, 0, _OUTER_CORNER_COST)
    costs += _BORDER_SIDE_COST * np.count_nonzero(~faces_own, axis=1)[:, None]
    order = np.lexsort((costs.min(axis=1), patch_of))
    _, first_of_patch = np.unique(patch_of[order], return_index=True)
    nodes = order[first_of_patch]
    return nodes, places[nodes, costs[nodes].argmin(axis=1)]
