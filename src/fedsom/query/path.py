"""A path through real rows, and what changes on the way."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsom.base.display import Printable, aligned, printable, shown
from fedsom.base.matrices import Matrix, squared_norms
from fedsom.model.state import AtlasState
from fedsom.query.annotations import annotation_values, annotations_to_show
from fedsom.query.shifts import Shift, feature_shifts
from fedsom.query.stops import Stop, find_stops
from fedsom.tables.categorical import Name

if TYPE_CHECKING:
    import pandas as pd

_ROWS_PER_NODE = 300  # enough to compare two nodes' distributions
_PRINTED_SHIFTS = 3


@dataclass(frozen=True)
class Step:
    id: Name
    node: int
    cluster: int
    label: Name | None
    distance: float  # from the step before, in scaled features
    shifts: tuple[Shift, ...]  # from the step before
    shifts_of: str = "rows"  # "rows" if they are the two rows' own values, "nodes" if typical of their nodes' rows
    annotations: dict[str, str | None] = field(default_factory=dict)  # those that were asked for


@dataclass(frozen=True, repr=False)
class Path(Printable):
    steps: tuple[Step, ...]
    cost: str
    direct_distance: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        annotations = [shown(name, 24) for name in self.steps[0].annotations]
        header = ("id", "label", *annotations, "node", "cluster", "hop", "what shifts")
        table = aligned(header, [line for step in self.steps for line in _table_lines(step)])
        largest = max(step.distance for step in self.steps)
        lines = [
            table,
            f"Hops: {len(self.steps) - 1}. Largest: {largest:.2f}. Direct distance: {self.direct_distance:.2f}.",
        ]
        if any(step.shifts_of == "nodes" for step in self.steps):
            lines.append(
                "Between two nodes, the shifts are those of the nodes' typical rows, not of the rows named. "
                "For the rows' own, stay --within a label or cluster."
            )
        return "\n".join([*lines, *map(printable, self.notes)])

    def to_frame(self) -> "pd.DataFrame":
        """A line for each step, with its shifts as text."""
        import pandas as pd

        lines = []
        for step in self.steps:
            line = asdict(step)
            line["shifts"] = "; ".join(map(str, step.shifts))
            annotations = line.pop("annotations")
            lines.append(line | {f"{name}_" if name in line else name: value for name, value in annotations.items()})
        return pd.DataFrame(lines)


def find_path(
    state: AtlasState,
    start: Any,
    end: Any,
    cost: str = "smooth",
    power: float | None = None,
    sparse_cost: float = 1.0,
    within: str | None = None,
    show: str | Iterable[str] = (),
) -> Path:
    """See `Atlas.path`."""
    state.need_reference("a path")
    annotations = annotations_to_show(state, show)
    stops, notes = find_stops(state, start, end, cost, power, sparse_cost, within)
    return describe_path(state, stops, cost, notes, own_shifts=within is not None, annotations=annotations)


def describe_path(
    state: AtlasState,
    stops: list[Stop],
    cost: str,
    notes: tuple[str, ...] = (),
    *,
    own_shifts: bool = False,
    annotations: tuple[str, ...] = (),
) -> Path:
    """The steps at these stops. Unless `own_shifts`, a hop between two nodes compares all their rows."""
    schema = state.pipeline.schema
    steps = [_step(state, stops[0], 0.0, (), "rows", annotations)]
    for before, stop in pairwise(stops):
        if own_shifts or before.node == stop.node:
            shifts = feature_shifts(schema, before.row, stop.row)
            shifts_of = "rows"
        else:
            shifts = feature_shifts(schema, rows_around(state, before), rows_around(state, stop))
            shifts_of = "nodes"
        steps.append(_step(state, stop, _distance(before, stop), shifts, shifts_of, annotations))
    return Path(tuple(steps), cost, _distance(stops[0], stops[-1]), notes)


def rows_around(state: AtlasState, stop: Stop) -> Matrix:
    """The rows of a stop's node. A new row stands alone, since it may be nothing like them."""
    if stop.source is not state.reference:
        return stop.row
    rows = np.flatnonzero(stop.source.nodes == stop.node)
    return stop.source.rows[rows[:: 1 + len(rows) // _ROWS_PER_NODE]]


def _step(
    state: AtlasState,
    stop: Stop,
    distance: float,
    shifts: tuple[Shift, ...],
    shifts_of: str,
    annotations: tuple[str, ...],
) -> Step:
    metadata = stop.source.metadata
    member = np.array([stop.member])
    return Step(
        id=metadata.id_values(member).tolist()[0],
        node=stop.node,
        cluster=int(state.clusters[stop.node]),
        label=metadata.labels.typed_values(member)[0],
        distance=distance,
        shifts=shifts,
        shifts_of=shifts_of,
        annotations={name: annotation_values(metadata, name, member)[0] for name in annotations},
    )


def _distance(a: Stop, b: Stop) -> float:
    return float(np.sqrt(squared_norms(a.row.astype(np.float64) - b.row)[0]))


def _table_lines(step: Step) -> Iterator[tuple[object, ...]]:
    """The step beside its first shift, and its further shifts below that."""
    annotations = [shown(value, 60) for value in step.annotations.values()]
    cells = (shown(step.id, 19), shown(step.label, 24), *annotations, step.node, step.cluster, f"{step.distance:.2f}")
    first, *others = [str(shift) for shift in step.shifts[:_PRINTED_SHIFTS]] or [""]
    yield (*cells, first)
    for other in others:
        yield (*[""] * len(cells), other)
