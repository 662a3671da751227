"""Finding the rows that a path passes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.errors import FedsomError, check_choice
from fedsom.base.matrices import Indices, Matrix, sample_positions, stack
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import fingerprints, unique_rows
from fedsom.neighbors.routes import ALL_PAIRS, Graph, natural_power, smooth_graph
from fedsom.query.lattice_graph import edge_costs
from fedsom.query.select import NEW, Selection, select

COSTS = ("smooth", "dispersion")
_MAX_POWER = 16  # beyond it, short hops' costs vanish beside long ones in float64
_MAX_SPARSE_COST = 1e9
_NAMED_PATCHES = 4
_NOTABLE_PATCH = 0.05  # of a label's rows


@dataclass(frozen=True)
class Stop:
    """One member on a path."""

    source: ReferenceRows
    member: int

    @property
    def row(self) -> Matrix:
        return self.source.features(np.array([self.member]))

    @property
    def node(self) -> int:
        return int(self.source.nodes[self.source.row_of[self.member]])


def find_stops(
    state: AtlasState,
    start: Any,
    end: Any,
    cost: str = "smooth",
    power: float | None = None,
    sparse_cost: float = 1.0,
    within: str | None = None,
) -> tuple[list[Stop], tuple[str, ...]]:
    """The members on the path, and notes on its ends."""
    _check_options(cost, power, sparse_cost, within)
    reference = state.need_reference("a path")
    ends = [_select_end(state, what) for what in (start, end)]
    state.warn_if_sampled()
    first, last = (Stop(chosen.source, chosen.central()) for chosen in ends)
    notes = tuple(note for chosen in ends for note in _other_patches(state, chosen))
    if first.source is last.source and first.member == last.member:
        return [first], notes
    end_rows = stack([first.row, last.row])
    if len(set(fingerprints(end_rows))) == 1:
        return [first, last], notes

    if within is not None:
        candidates = _members_within(state, within)
        power = power or natural_power(reference.features(candidates))
        passed = _smooth_route(reference, candidates, end_rows, power)
    elif cost == "smooth":
        passed = _smooth_route(reference, reference.representatives(), end_rows, power or reference.path_power)
    else:
        passed = _lattice_route(state, reference, first, last, sparse_cost)
    return [first, *(Stop(reference, int(member)) for member in passed), last], notes


def _check_options(cost: str, power: float | None, sparse_cost: float, within: str | None) -> None:
    check_choice("cost", cost, COSTS)
    if not ((power is None or 1 <= power <= _MAX_POWER) and 0 <= sparse_cost <= _MAX_SPARSE_COST):
        raise FedsomError(
            f"power must be from 1 to {_MAX_POWER} and sparse_cost 0 or more; got {power} and {sparse_cost}."
        )
    if within is not None and cost != "smooth":
        raise FedsomError("A path --within some rows goes from row to row, so its cost is smooth. Leave --cost out.")


def _select_end(state: AtlasState, what: Any) -> Selection:
    chosen = select(state, what, "a path")
    if chosen.kind == NEW and len(chosen.members) > 1:
        raise FedsomError(
            f"A path ends at one row, but {chosen.title} has {len(chosen.members):,}. Pick one, as in FILE#ID."
        )
    return chosen


def _members_within(state: AtlasState, within: str) -> Indices:
    """A member for each distinct row of the selection or, of a large one, for a sample of them."""
    chosen = select(state, within, "a path")
    if chosen.kind == NEW:
        raise FedsomError("A path stays within rows of the map: write label:NAME, cluster:NUMBER or site:NAME.")
    _, first = np.unique(chosen.source.row_of[chosen.members], return_index=True)
    room = ALL_PAIRS - 2  # beside the two ends
    return np.asarray(chosen.members[first[sample_positions(len(first), room, np.random.default_rng(0))]])


def _smooth_route(reference: ReferenceRows, candidates: Indices, end_rows: Matrix, power: float) -> Indices:
    """The candidates that lie on the cheapest route between the two end rows."""
    # An end that is a candidate keeps its place among them, so that ties fall as in the explorer's table.
    points, point_of = unique_rows(stack([reference.features(candidates), end_rows]))
    start, end = point_of[-2:].tolist()
    route = smooth_graph(points, power, hubs=(start, end)).route(start, end)
    return np.asarray(candidates[np.array(route[1:-1], int)])


def _lattice_route(state: AtlasState, reference: ReferenceRows, first: Stop, last: Stop, sparse_cost: float) -> Indices:
    """The representatives of the occupied nodes on the cheapest route over the paper's graph."""
    representatives = reference.representatives()
    rows = reference.row_of[representatives]
    is_end = np.isin(reference.hashes[rows], fingerprints(stack([first.row, last.row])))
    stands_for = dict(zip(reference.nodes[rows[~is_end]].tolist(), representatives[~is_end].tolist(), strict=True))
    edges, costs = edge_costs(state.node_map, state.stats, sparse_cost)
    nodes = Graph.of(edges, costs, state.node_map.lattice.size).route(first.node, last.node)
    return np.array([stands_for[node] for node in nodes[1:-1] if node in stands_for], int)


def _other_patches(state: AtlasState, chosen: Selection) -> list[str]:
    """Most families lie in several places, and a path starts from only one. Gives a note on that, or none."""
    if chosen.kind != "label":
        return []
    lattice = state.node_map.lattice
    member_nodes = chosen.source.member_nodes
    counts = np.bincount(member_nodes[chosen.members], minlength=lattice.size)
    is_held = (counts > 0) & (2 * counts >= np.bincount(member_nodes, minlength=lattice.size))
    edges = lattice.edges()[is_held[lattice.edges()].all(axis=1)]
    links = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (lattice.size, lattice.size))
    _, patch_of = csgraph.connected_components(links, directed=False)
    shares = np.bincount(patch_of, counts) / counts.sum()
    own = patch_of[counts.argmax()]
    others = [patch for patch in np.argsort(-shares)[:_NAMED_PATCHES] if patch != own]
    places = [
        f"node:{(counts * (patch_of == patch)).argmax()} ({shares[patch]:.0%})"
        for patch in others
        if shares[patch] >= _NOTABLE_PATCH
    ]
    if not places:
        return []
    return [
        f"{chosen.title} has {shares[own]:.0%} of its rows around this end, and other patches at {', '.join(places)}."
    ]
