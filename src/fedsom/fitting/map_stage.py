"""The stages of a fit that train the map and merge its nodes into clusters."""

from fedsom.base.progress import log
from fedsom.clustering.hierarchy import Hierarchy, build_hierarchy
from fedsom.fitting.options import FitOptions
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import Rows
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map


def fit_node_map(rows: Rows, n_distinct: int, width: int, options: FitOptions) -> NodeMap:
    """The map of encoded rows, which are `n_distinct` different ones of this `width`."""
    return train_map(rows, options.settings(n_distinct, width), options.init, options.seed)


def fit_hierarchy(node_map: NodeMap, stats: NodeStats, rows: Rows | None = None) -> Hierarchy:
    """The tree of clusters over the occupied nodes. `rows` are those of the map, where they are at hand."""
    return build_hierarchy(node_map, stats)


def cluster_count(hierarchy: Hierarchy, wanted: int | str) -> int:
    """Where the hierarchy is cut, given a count or "auto"."""
    if isinstance(wanted, str):
        return hierarchy.natural_count()
    n_leaves = len(hierarchy.sizes)
    if wanted > n_leaves:
        log.warning(f"Only {n_leaves:,} nodes hold rows, so that is the number of clusters, not {wanted:,}.")
    return min(int(wanted), n_leaves)
