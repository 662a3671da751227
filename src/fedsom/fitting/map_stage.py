"""The stages of a fit that train the map and merge its nodes into clusters."""

import math
from dataclasses import replace

from fedsom.base.progress import log
from fedsom.clustering.hierarchy import Hierarchy, build_hierarchy
from fedsom.clustering.pilot import Pilot, run_pilot
from fedsom.clustering.resolution import with_own_nodes
from fedsom.fitting.options import MAX_NODES, MAX_WEIGHTS, FitOptions
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import Rows
from fedsom.som.settings import MapSettings
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map

_NODES_PER_GROUP = 5  # large families take several, and empty nodes must be left between them


def fit_pilot(rows: Rows, n_distinct: int, width: int, options: FitOptions) -> Pilot:
    """A first look at encoded rows, which are `n_distinct` different ones of this `width`."""
    settings = options.settings(n_distinct, width)
    wanted = 1 if isinstance(options.n_clusters, str) else options.n_clusters
    is_tight = wanted * _NODES_PER_GROUP > settings.lattice.size  # any other count leaves the map as it would be
    return run_pilot(rows, width, settings.metric, options.seed, wanted if is_tight else 1)


def fit_node_map(rows: Rows, n_distinct: int, width: int, options: FitOptions, pilot: Pilot | None = None) -> NodeMap:
    """The map of the rows, with room for each group of their pilot. The pilot is made if it is not given."""
    pilot = pilot or fit_pilot(rows, n_distinct, width, options)
    settings = options.settings(n_distinct, width)
    if options.has_automatic_shape and isinstance(options.init, str):
        settings = _with_room(settings, pilot.n_groups, width)
    node_map = train_map(rows, settings, options.init, options.seed)
    if settings.rule == "online" or settings.epoch_count == 0:  # the published rule, or a start, is left as it is
        return node_map
    return with_own_nodes(node_map, pilot)


def fit_hierarchy(node_map: NodeMap, stats: NodeStats, rows: Pilot | Rows | None = None) -> Hierarchy:
    """The tree of clusters over the occupied nodes. Give the map's `rows`, or their pilot, where they are at hand."""
    if rows is not None and not isinstance(rows, Pilot):
        rows = run_pilot(rows, node_map.weights.shape[1], node_map.metric, seed=0)
    return build_hierarchy(node_map, stats, rows)


def cluster_count(hierarchy: Hierarchy, wanted: int | str) -> int:
    """Where the hierarchy is cut, given a count or "auto"."""
    if isinstance(wanted, str):
        return hierarchy.natural_count()
    n_leaves = len(hierarchy.sizes)
    if wanted > n_leaves:
        log.warning(f"Only {n_leaves:,} nodes hold rows, so that is the number of clusters, not {wanted:,}.")
    return min(int(wanted), n_leaves)


def _with_room(settings: MapSettings, n_groups: int, width: int) -> MapSettings:
    """The settings of a square map, enlarged if it is too small for this many groups."""
    lattice = settings.lattice
    wanted_side = math.ceil(math.sqrt(_NODES_PER_GROUP * n_groups))
    if lattice.size >= _NODES_PER_GROUP * n_groups or n_groups == 1:
        return settings
    longest_side = math.isqrt(min(MAX_NODES, MAX_WEIGHTS // width))
    if lattice.wrapped:  # a hexagonal lattice wraps only at an even size
        wanted_side += wanted_side % 2
        longest_side -= longest_side % 2
    side = min(wanted_side, longest_side)
    return replace(settings, lattice=replace(lattice, shape=(side, side)))
