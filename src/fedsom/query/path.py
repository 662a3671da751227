"""A path through real rows, and what changes on the way."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.display import Printable, aligned, printable, shown
from fedsom.base.errors import FedsomError, check_choice
from fedsom.base.matrices import Matrix, squared_norms, stack
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import fingerprints, unique_rows
from fedsom.neighbors.routes import Graph, smooth_graph
from fedsom.query.lattice_graph import edge_costs
from fedsom.query.select import Selection, select
from fedsom.query.shifts import Shift, feature_shifts
from fedsom.tables.categorical import Name

if TYPE_CHECKING:
    import pandas as pd

COSTS = ("smooth", "dispersion")
_ROWS_PER_NODE = 300


@dataclass(frozen=True)
class Step:
    id: Name
    node: int
    cluster: int
    label: Name | None
    distance: float  # from the step before, in scaled features
    shifts: tuple[Shift, ...]  # between the rows of that step's node and of this one


@dataclass(frozen=True, repr=False)
class Path(Printable):
    steps: tuple[Step, ...]
    cost: str
    direct_distance: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        rows: list[tuple[object, ...]] = []
        for step in self.steps:
            first, *others = [*map(str, step.shifts[:3])] or [""]
            rows.append(
                (shown(step.id, 19), shown(step.label, 24), step.node, step.cluster, f"{step.distance:.2f}", first)
            )
            rows += [("", "", "", "", "", other) for other in others]
        largest = max(step.distance for step in self.steps)
        return "\n".join(
            [
                aligned(("id", "label", "node", "cluster", "hop", "what shifts"), rows),
                f"Hops: {len(self.steps) - 1}. Largest: {largest:.2f}. Direct distance: {self.direct_distance:.2f}.",
                *map(printable, self.notes),
            ]
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([asdict(step) | {"shifts": "; ".join(map(str, step.shifts))} for step in self.steps])


@dataclass(frozen=True)
class Stop:
    """One member on a path."""

    source: ReferenceRows
    member: int

    @property
    def row(self) -> Matrix:
        return self.source.rows[[self.source.row_of[self.member]]]

    @property
    def node(self) -> int:
        return int(self.source.member_nodes[self.member])


def find_path(
    state: AtlasState, start: Any, end: Any, cost: str = "smooth", power: float | None = None, sparse_cost: float = 1.0
) -> Path:
    stops, notes = find_stops(state, start, end, cost, power, sparse_cost)
    return describe_path(state, stops, cost, notes)


def find_stops(
    state: AtlasState, start: Any, end: Any, cost: str = "smooth", power: float | None = None, sparse_cost: float = 1.0
) -> tuple[list[Stop], tuple[str, ...]]:
    """The members on the path, and notes on its ends."""
    check_choice("cost", cost, COSTS)
    if not ((power is None or 1 <= power <= 16) and 0 <= sparse_cost <= 1e9):
        raise FedsomError(f"power must be from 1 to 16 and sparse_cost 0 or more; got {power} and {sparse_cost}.")
    reference, ends = state.need_reference("a path"), [select(state, what, "a path") for what in (start, end)]
    for chosen in ends:
        if chosen.kind == "new" and len(chosen.at) > 1:
            raise FedsomError(
                f"A path ends at one row, but {chosen.title} has {len(chosen.at):,}. Pick one, as in FILE#ID."
            )
    first, last = (Stop(chosen.source, chosen.central()) for chosen in ends)
    notes = tuple(note for chosen in ends for note in _other_patches(state, chosen))
    end_rows = stack([first.row, last.row])
    if len(set(fingerprints(end_rows))) == 1:
        return [first, last][: 1 if first.source is last.source and first.member == last.member else 2], notes
    between = reference.representatives()
    # An end that is a representative keeps its place among them, so that ties fall as in the explorer's table.
    points, place = unique_rows(stack([reference.rows[reference.row_of[between]], end_rows]))
    a, b = place[-2:].tolist()
    if cost == "smooth":
        passed = between[
            np.array(smooth_graph(points, power or reference.path_power, hubs=(a, b)).route(a, b)[1:-1], int)
        ]
    else:
        between = between[~np.isin(place[:-2], (a, b))]
        lattice = Graph.of(*edge_costs(state.node_map, state.stats, sparse_cost), state.node_map.lattice.size)
        stands_for = dict(zip(reference.member_nodes[between].tolist(), between.tolist(), strict=True))
        passed = np.array([stands_for[n] for n in lattice.route(first.node, last.node)[1:-1] if n in stands_for], int)
    return [first, *(Stop(reference, int(member)) for member in passed), last], notes


def describe_path(state: AtlasState, stops: list[Stop], cost: str, notes: tuple[str, ...] = ()) -> Path:
    def step(stop: Stop, before: Stop | None) -> Step:
        names, at = stop.source.metadata, np.array([stop.member])
        place = (
            names.id_values(at).tolist()[0],
            stop.node,
            int(state.clusters[stop.node]),
            names.labels.typed_values(at)[0],
        )
        if before is None:
            return Step(*place, 0.0, ())
        sides = (s.row if before.node == stop.node else rows_around(state, s) for s in (before, stop))
        return Step(*place, _distance(before, stop), feature_shifts(state.pipeline.schema, next(sides), next(sides)))

    steps = step(stops[0], None), *(step(stop, before) for before, stop in pairwise(stops))
    return Path(steps, cost, _distance(stops[0], stops[-1]), notes)


def rows_around(state: AtlasState, stop: Stop) -> Matrix:
    """The rows of a stop's node. A new row stands alone, since it may be nothing like them."""
    if stop.source is not state.reference:
        return stop.row
    at = np.flatnonzero(stop.source.nodes == stop.node)
    return stop.source.rows[at[:: 1 + len(at) // _ROWS_PER_NODE]]


def _distance(a: Stop, b: Stop) -> float:
    return float(np.sqrt(squared_norms(a.row.astype(np.float64) - b.row)[0]))


def _other_patches(state: AtlasState, chosen: Selection) -> list[str]:
    """Most families lie in several places, and a path starts from only one."""
    if chosen.kind != "label":
        return []
    lattice = state.node_map.lattice
    counts = np.bincount(chosen.source.member_nodes[chosen.at], minlength=lattice.size)
    held = (counts > 0) & (2 * counts >= np.bincount(chosen.source.member_nodes, minlength=lattice.size))
    edges = lattice.edges()[held[lattice.edges()].all(axis=1)]
    links = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (lattice.size, lattice.size))
    patch = csgraph.connected_components(links, directed=False)[1]
    shares = np.bincount(patch, counts) / counts.sum()
    own = patch[counts.argmax()]
    others = [other for other in np.argsort(-shares)[:4] if other != own and shares[other] >= 0.05]
    places = ", ".join(f"node:{(counts * (patch == other)).argmax()} ({shares[other]:.0%})" for other in others)
    return [f"{chosen.title} has {shares[own]:.0%} of its rows around this end, and other patches at {places}."] * bool(
        others
    )
