"""New rows as a layer of the explorer: where they land, their verdicts, and why."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.display import shares_text
from fedsom.base.matrices import Array, Indices, Matrix, stack
from fedsom.model.completion import read_completed
from fedsom.model.state import AtlasState
from fedsom.neighbors.index import NeighborIndex
from fedsom.query.place import Placement
from fedsom.query.shifts import feature_shifts
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table
from fedsom.viz.explanations import ShownShift, Wording
from fedsom.viz.note_taking import collecting_notes
from fedsom.viz.pixels import THUMBNAIL_SIDE, Pictures, pixels_of, thumbnails_within
from fedsom.viz.row_lists import PICTURE_BYTES, Listing, rows_within_limit
from fedsom.viz.sampling import fair_share
from fedsom.viz.scene import Mix

_BY_URGENCY = ("unfamiliar", "ambiguous", "unlabelled", "known", "duplicate")
_MAX_DESCRIBED_GROUPS = 300  # each takes some milliseconds; the others are listed without their shifts
_MAX_REASONS = 300  # likewise
_N_NEIGHBORS = 5


@dataclass(frozen=True)
class ShownNeighbor:
    id: str
    node: int
    label: str | None
    distance: float


@dataclass(frozen=True)
class Reason:
    """Why a row has its verdict."""

    neighbors: tuple[ShownNeighbor, ...]  # none on a map without rows
    shifts: tuple[ShownShift, ...]  # from the nearest known row, or prototype, to it


@dataclass(frozen=True)
class GroupDetails:
    closest: str  # the labels of its rows' nearest known rows
    shifts: tuple[ShownShift, ...]  # from those rows to its own


@dataclass(frozen=True)
class NewRowsLayer:
    n_rows: int
    findings: tuple[str, ...]
    verdicts: Mix  # the most urgent first
    groups: Mix  # of the unfamiliar rows, by their number
    group_details: tuple[GroupDetails, ...]  # of the first groups
    listing: Listing  # by group, then by verdict, and the most novel first
    reasons: dict[int, Reason]  # for some positions in the listing


def new_rows_layer(state: AtlasState, table: Table) -> NewRowsLayer:
    """Place the table. The layer lists every row that there is room for, and the unfamiliar ones before any other."""
    placement = Placement(state, table)
    triage = placement.triage(_MAX_DESCRIBED_GROUPS)
    columns = _joined_columns(placement)
    ids = _as_text(columns.pop("id"))
    nodes = np.asarray(columns.pop("node"))
    del columns["cluster"]  # the page knows it at every cut
    verdicts = Categorical(_as_text(columns["verdict"]).codes_in(_BY_URGENCY), _BY_URGENCY)
    group_names = tuple(map(str, range(triage.n_groups)))
    groups = Categorical(_as_text(columns["group"]).codes_in(group_names), group_names)

    kinds = np.where(groups.codes >= 0, groups.codes, len(group_names) + verdicts.codes)
    room = rows_within_limit(sum(map(len, ids.levels)), len(ids.levels) or len(ids))
    listed = _rows_to_list(kinds, np.asarray(columns["novelty"]), verdicts.codes == 0, room)
    listing = Listing.of(ids.take(listed), nodes[listed], {name: cell.take(listed) for name, cell in columns.items()})

    wording = Wording(state.pipeline.schema)
    pictures, reasons = _look_closer(state, table, listed, kinds[listed], wording)
    totals = np.bincount(nodes, minlength=state.node_map.lattice.size).astype(float)
    return NewRowsLayer(
        n_rows=triage.n_rows,
        findings=tuple(triage.findings()),
        verdicts=Mix("verdict", _BY_URGENCY, CountTable.of(verdicts, nodes, len(totals)).counts, totals, "verdict"),
        groups=Mix("group", group_names, CountTable.of(groups, nodes, len(totals)).counts, totals, "group"),
        group_details=tuple(
            GroupDetails(shares_text(group.nearest_labels), wording.shifts(group.shifts)) for group in triage.groups
        ),
        listing=replace(listing, pictures=pictures),
        reasons=reasons,
    )


def _joined_columns(placement: Placement) -> dict[str, Array | Categorical]:
    batches = list(placement.batches())
    columns: dict[str, Array | Categorical] = {}
    for name in batches[0]:
        parts = [batch[name] for batch in batches]
        numbers = [part for part in parts if isinstance(part, np.ndarray)]
        is_numeric = len(numbers) == len(parts)
        columns[name] = np.concatenate(numbers) if is_numeric else Categorical.joined(list(map(_as_text, parts)))
    return columns


def _as_text(column: Array | Categorical) -> Categorical:
    return column if isinstance(column, Categorical) else Categorical.of_numbers(column)


def _rows_to_list(kinds: Indices, novelty: Array, is_unfamiliar: Array, room: int) -> Indices:
    """By kind, and the most novel first. Where not all fit, each kind gets its share, however huge another is."""
    order = np.lexsort((-novelty, kinds))
    unfamiliar = order[is_unfamiliar[order]]
    others = order[~is_unfamiliar[order]]
    unfamiliar = unfamiliar[fair_share(kinds[unfamiliar], room)]
    return np.append(unfamiliar, others[fair_share(kinds[others], room - len(unfamiliar))])


def _look_closer(
    state: AtlasState, table: Table, listed: Indices, sorted_kinds: Indices, wording: Wording
) -> tuple[Pictures | None, dict[int, Reason]]:
    """The images and the reasons of the first few listed rows of each kind, from a second pass over the table."""
    schema = state.pipeline.schema
    explained = np.flatnonzero(fair_share(sorted_kinds, _MAX_REASONS))[:_MAX_REASONS]
    pictured = np.zeros(0, int)
    if schema.image_shape:
        pictured = np.flatnonzero(fair_share(sorted_kinds, thumbnails_within(schema, PICTURE_BYTES)))
    rows = _read_rows(state, table, listed[np.append(explained, pictured)])
    reasons = dict(zip(explained.tolist(), _reasons(state, rows[: len(explained)], wording), strict=True))
    if not len(pictured):
        return None, reasons
    return Pictures(pixels_of(schema, rows[len(explained) :], THUMBNAIL_SIDE), pictured), reasons


def _read_rows(state: AtlasState, table: Table, wanted: Indices) -> Matrix:
    """The features of the rows that the table yields at these places, which a filter makes differ from row numbers."""
    rising, place_in_rising = np.unique(wanted, return_inverse=True)
    parts = []
    start = 0
    with collecting_notes():  # placing has made the same ones
        for batch in read_completed(state, table, "Drawing"):
            stop = start + len(batch.metadata)
            parts.append(batch.rows[rising[(rising >= start) & (rising < stop)] - start])
            start = stop
    return stack(parts)[place_in_rising]


def _reasons(state: AtlasState, rows: Matrix, wording: Wording) -> list[Reason]:
    if state.reference is not None:
        known = state.reference.rows
    else:
        assert state.prototypes is not None
        known = NeighborIndex.over(state.prototypes.rows)
    found = known.query(rows, _N_NEIGHBORS)
    reasons = []
    for at, (positions, squared) in enumerate(zip(found.positions, found.squared_distances, strict=True)):
        shifts = feature_shifts(state.pipeline.schema, known[positions[:1]], rows[at : at + 1])
        reasons.append(Reason(_shown_neighbors(state, positions, np.sqrt(squared)), wording.shifts(shifts)))
    return reasons


def _shown_neighbors(state: AtlasState, rows: Indices, distances: Array) -> tuple[ShownNeighbor, ...]:
    if (reference := state.reference) is None:
        return ()
    members = reference.first_members[rows]
    ids = reference.metadata.id_text(members).values().tolist()
    labels = reference.metadata.labels.values(members).tolist()
    return tuple(map(ShownNeighbor, ids, reference.nodes[rows].tolist(), labels, distances.tolist()))
