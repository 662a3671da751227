"""The hops between the nodes' rows, from which an offline page finds the path that `find_path` would."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.model.reference import ReferenceRows
from fedsom.neighbors.routes import useful_hops
from fedsom.viz.scene import Distributions

MAX_ROUTED_NODES = 10_000  # the work grows with their square
MAX_HOPS = 1_500_000  # about 15 MB of a page; only rows that are all about equally far apart come near it


@dataclass(frozen=True)
class RouteGraph:
    """A point is the row that stands for an occupied node."""

    nodes: Indices  # (points,)
    ends: Indices  # (points,) the listed row at which a path from that node starts
    stops: Indices  # (points,) the one through which a path passes; it has the same features
    first_hops: Indices  # (points + 1,) where each point's hops begin
    targets: Indices  # (hops,)
    cost_bytes: Indices  # (hops * 8,) float64 as its bytes, since ties are decided by the last digits
    lengths: Floats  # (hops,)
    is_open: Mask  # (hops,) see `Hops`
    columns: Distributions | None  # of the held rows alone, if the page's own columns include sites' prototypes


def route_graph(reference: ReferenceRows, listed: Indices, columns: Distributions | None) -> RouteGraph | None:
    """None if it would be too large. `listed` holds at least the members that `path_members` gives."""
    stops = reference.representatives()
    if len(stops) > MAX_ROUTED_NODES:
        return None
    hops = useful_hops(reference.features(stops), reference.path_power)
    if len(hops.edges) > MAX_HOPS:
        return None
    by_member = np.argsort(listed)
    ends, stops_in_list = by_member[np.searchsorted(listed[by_member], path_members(reference))]
    return RouteGraph(
        nodes=reference.member_nodes[stops],
        ends=ends,
        stops=stops_in_list,
        first_hops=np.searchsorted(hops.edges[:, 0], np.arange(len(stops) + 1)),
        targets=hops.edges[:, 1],
        cost_bytes=hops.costs.astype("<f8").view(np.uint8),
        lengths=hops.lengths.round(2),
        is_open=hops.is_open,
        columns=columns,
    )


def path_members(reference: ReferenceRows) -> Indices:
    """For each occupied node, the member that `node:…` stands for and the one that a path passes, (2, nodes)."""
    stops = reference.representatives()
    twins = reference.members_of(reference.row_of[stops])
    _, first_of_node = np.unique(reference.member_nodes[twins], return_index=True)
    return np.stack([twins[first_of_node], stops])
