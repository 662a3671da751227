"""The rows that the explorer knows by name: members, the stops of paths, and new rows. Each list has a cap."""

import math

import numpy as np

from fedsom.base.matrices import Array, stack
from fedsom.model.batches import read_batches
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.routes import ALL_PAIRS, smooth_graph, squared_distances
from fedsom.query.place import Placement
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table
from fedsom.viz.distributions import fair_share
from fedsom.viz.scene import Listing, Mix, NewRowsLayer, Pictures, Routes
from fedsom.viz.view_data import pixels_of

LISTED_BYTES, LISTED_NEW_BYTES, PICTURE_BYTES, NEW_PICTURE_BYTES = 4_000_000, 1_000_000, 3_000_000, 600_000
_LONGEST_SIDE = 48
_BY_URGENCY = ("unfamiliar", "ambiguous", "known", "duplicate")


def list_members(reference: ReferenceRows) -> tuple[Listing, Array]:
    """The most central members of each node, and their positions among all. Those on paths are always listed."""
    names, nodes = reference.metadata, reference.member_nodes
    needed = np.isin(np.arange(len(reference)), np.append(reference.representatives(), _path_ends(reference)))
    order = np.lexsort((reference.squared_errors[reference.row_of], ~needed, nodes))
    texts = names.annotations | {"label": names.labels, "site": names.sites}
    at = order[
        fair_share(nodes[order], _rows_within(LISTED_BYTES, names.ids.take(slice(1000)), len(texts))) | needed[order]
    ]
    ids = _ids(names.id_text(at) if names.has_ids else names.positions[at])
    return Listing(ids, nodes[at], {name: texts[name].take(at) for name in _label_first(texts)}), at


def member_pictures(schema: Schema, reference: ReferenceRows, listed: Array) -> Pictures:
    nodes = reference.member_nodes[listed]
    side = min(_LONGEST_SIDE, max(4, math.isqrt(PICTURE_BYTES // (len(set(nodes.tolist())) * _channels(schema)))))
    owners = np.flatnonzero(fair_share(nodes, _pictures_within(PICTURE_BYTES, schema, side)))
    return Pictures(pixels_of(schema, reference.rows[reference.row_of[listed[owners]]], side), owners)


def routes_of(reference: ReferenceRows, listed: Array) -> Routes:
    """What `find_path` gives between any two nodes. Where the nodes are too many for that, only the fullest."""
    stops, counts = reference.representatives(), np.bincount(reference.member_nodes)
    kept = np.sort(np.argsort(-counts[counts > 0], kind="stable")[:ALL_PAIRS])
    stops, ends = stops[kept], _path_ends(reference)[kept]
    points, place = reference.rows[reference.row_of[stops]], np.zeros(len(reference), int)
    place[listed] = np.arange(len(listed))
    before = smooth_graph(points, reference.path_power).predecessors(np.arange(len(stops))).clip(0)
    distances = np.sqrt(squared_distances(points)[np.tril_indices(len(stops), -1)]).round(2)
    return Routes(reference.member_nodes[stops], place[ends], place[stops], before, distances)


def arrivals_of(state: AtlasState, table: Table) -> NewRowsLayer:
    placement, schema = Placement(state, table), state.pipeline.schema
    triage, batches = placement.triage(), list(placement.batches())

    def text(name: str) -> Categorical:
        parts = (batch[name] for batch in batches)
        return Categorical.joined(
            [part if isinstance(part, Categorical) else Categorical.of_numbers(part) for part in parts]
        )

    nodes, novelty = (np.concatenate([np.asarray(batch[name]) for batch in batches]) for name in ("node", "novelty"))
    verdicts = Categorical(text("verdict").codes_in(_BY_URGENCY), _BY_URGENCY)
    groups, ids, size = text("group"), text("id"), state.node_map.lattice.size
    # Each group and each verdict gets its share of the list: a huge one must not push the next off.
    kinds = np.where(groups.codes < 0, len(groups.levels) + verdicts.codes, groups.codes)
    order = np.lexsort((-novelty, kinds))
    at = order[fair_share(kinds[order], _rows_within(LISTED_NEW_BYTES // 2, ids, 6))]  # each has two ids
    texts = {"label": text("label"), "verdict": verdicts, "group": groups, "nearest_id": text("nearest_id")}
    totals = np.bincount(nodes, minlength=size)
    return NewRowsLayer(
        triage=triage,
        summary=tuple(str(triage).splitlines()[1 : 2 + (triage.culprit is not None)]),
        verdicts=Mix("verdict", _BY_URGENCY, CountTable.of(verdicts, nodes, size).counts, totals),
        groups=Mix("group", groups.levels, CountTable.of(groups, nodes, size).counts, totals),
        listing=Listing(_ids(ids.take(at)), nodes[at], {name: texts[name].take(at) for name in _label_first(texts)}),
        novelty=novelty[at].round(1),
        pictures=_new_pictures(schema, table, at) if schema.image_shape else None,
    )


def _new_pictures(schema: Schema, table: Table, listed: Array) -> Pictures:
    wanted = listed[: _pictures_within(NEW_PICTURE_BYTES, schema, _LONGEST_SIDE)]
    parts, start = [], 0
    for batch in read_batches(schema, table, "Drawing"):  # not by row number, which a filter leaves gaps in
        parts.append(batch.rows[np.isin(start + np.arange(len(batch.metadata)), wanted)])
        start += len(batch.metadata)
    rows = stack(parts)[np.argsort(np.argsort(wanted))]
    return Pictures(pixels_of(schema, rows, _LONGEST_SIDE), np.arange(len(wanted)))


def _path_ends(reference: ReferenceRows) -> Array:
    """For each occupied node, the member that `node:…` stands for. It may be a twin of the node's representative."""
    order = np.lexsort((reference.squared_errors[reference.row_of], reference.member_nodes))
    return np.asarray(order[np.unique(reference.member_nodes[order], return_index=True)[1]])


def _ids(ids: Categorical | Array) -> tuple[str, ...] | Array:
    return tuple(ids.values().tolist()) if isinstance(ids, Categorical) else ids


def _label_first(texts: dict[str, Categorical]) -> list[str]:
    return sorted((name for name, text in texts.items() if text.levels), key=lambda name: name != "label")


def _rows_within(n_bytes: int, ids: Categorical, n_texts: int) -> int:
    return n_bytes // (4 + 2 * n_texts + sum(map(len, ids.levels)) // max(len(ids.levels), 1))


def _pictures_within(n_bytes: int, schema: Schema, side: int) -> int:
    return n_bytes // (_channels(schema) * math.prod(min(length, side) for length in schema.image_shape[:2]))


def _channels(schema: Schema) -> int:
    return 3 if math.prod(schema.image_shape[2:]) >= 3 else 1
