"""The known rows nearest to some row."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.query.annotations import annotation_values, annotations_to_show
from fedsom.query.select import NEW, select
from fedsom.tables.counts import CountTable

_MAX_LINES = 50_000_000  # about 4 GB as a frame
_NOT_A_LABEL = -2  # the code of a new row's label that the map lacks; -1 is a blank
_RADIUS_SLACK = 1e-9  # squared distances on a hexagonal lattice are not exact


class _Lines(NamedTuple):
    """One line for each neighbour of each query."""

    queries: Indices
    rows: Indices  # distinct rows of the map
    squared_distances: Floats


class _Spokesmen(NamedTuple):
    """For some distinct rows: the member that stands for each, and how many members it has."""

    members: Indices
    copies: Indices


def find_neighbors(
    state: AtlasState,
    what: Any,
    k: int = 10,
    radius: float | None = None,
    other_label: bool = False,
    show: str | Iterable[str] = (),
) -> dict[str, Array]:
    """Columns with up to `k` lines for each query. Equal rows make one line, which says how many `copies` there are."""
    check_count("k", k)
    if radius is not None and not radius >= 0:
        raise FedsomError(f"The radius is a distance on the map of 0 or more; got {radius}.")
    reference = state.need_reference("a search for neighbours")
    shown = annotations_to_show(state, show)
    chosen = select(state, what, "a search for neighbours")
    state.warn_if_sampled()
    queries = chosen.members if chosen.kind == NEW else np.array([chosen.central()])
    if len(queries) * min(k, len(reference)) > _MAX_LINES:
        raise FedsomError(f"That would be over {_MAX_LINES:,} lines. Ask for fewer neighbours.")

    itself = None if chosen.kind == NEW else int(queries[0])  # a row is not its own neighbour, but its copy is
    lines = _search(state, chosen.source, queries, k + (itself is not None), radius, other_label)
    spokesmen = _spokesmen(reference, lines.rows, itself)
    order = np.lexsort((spokesmen.members, lines.squared_distances, lines.queries))
    order = order[spokesmen.copies[order] > 0]
    ranks = np.arange(len(order)) - np.searchsorted(lines.queries[order], lines.queries[order])
    order = order[ranks < k]

    members = spokesmen.members[order]
    nodes = reference.nodes[lines.rows[order]]
    columns = {
        "query": chosen.source.metadata.id_values(queries)[lines.queries[order]],
        "rank": ranks[ranks < k] + 1,
        "id": reference.metadata.id_values(members),
        "label": reference.metadata.labels.typed_values(members),
        "node": nodes,
        "cluster": state.clusters[nodes],
        "distance": np.sqrt(lines.squared_distances[order]),
        "copies": spokesmen.copies[order],
    }
    for name in shown:
        columns[f"{name}_" if name in columns else name] = annotation_values(reference.metadata, name, members)
    return columns


def _search(
    state: AtlasState, source: ReferenceRows, queries: Indices, k: int, radius: float | None, other_label: bool
) -> _Lines:
    reference = state.need_reference("a search for neighbours")
    rows = source.features(queries)
    nodes = source.nodes[source.row_of[queries]]
    labels = _labels_of_queries(reference, source, queries, rows) if other_label else None
    parts = []
    for asking, allowed in _searches(state, reference, nodes, radius, labels):
        found = reference.rows.query(rows[asking], k, allowed=allowed)
        n_found = found.positions.shape[1]
        parts.append(_Lines(np.repeat(asking, n_found), found.positions.ravel(), found.squared_distances.ravel()))
    return _Lines(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _searches(
    state: AtlasState, reference: ReferenceRows, nodes: Indices, radius: float | None, labels: Indices | None
) -> Iterator[tuple[Indices, Mask | None]]:
    """The queries that may look among the same rows, with those rows; None for all."""
    lattice = state.node_map.lattice
    unused = np.zeros_like(nodes)
    conditions = np.column_stack([unused if radius is None else nodes, unused if labels is None else labels])
    distinct_conditions, condition_of = np.unique(conditions, axis=0, return_inverse=True)
    for number, (node, label) in enumerate(distinct_conditions):
        allowed = None
        if radius is not None:
            is_near = lattice.squared_distance(node, np.arange(lattice.size)) <= radius**2 + _RADIUS_SLACK
            allowed = is_near[reference.nodes]
        if labels is not None:
            is_other = (reference.row_labels >= 0) & (reference.row_labels != label)
            allowed = is_other if allowed is None else allowed & is_other
        yield np.flatnonzero(condition_of.ravel() == number), allowed


def _labels_of_queries(reference: ReferenceRows, source: ReferenceRows, queries: Indices, rows: Matrix) -> Indices:
    """As the map's codes. A query that has no label goes by that of its nearest labelled row."""
    levels = reference.metadata.labels.levels
    if not levels:
        raise FedsomError("This map has no labels, so there is no other family to look in. Fit it with --label COLUMN.")
    own = source.metadata.labels.take(queries)
    labels = own.codes_in(levels, _NOT_A_LABEL)
    blank = np.flatnonzero(own.codes < 0)
    if len(blank):
        nearest = reference.rows.query(rows[blank], allowed=reference.row_labels >= 0)
        labels[blank] = reference.row_labels[nearest.positions[:, 0]]
    return labels


def _spokesmen(reference: ReferenceRows, rows: Indices, left_out: int | None) -> _Spokesmen:
    """A row's first member with its commonest label stands for it. Only these rows' members are looked at."""
    distinct, row_at = np.unique(rows, return_inverse=True)
    members = reference.members_of(distinct)
    members = members[members != left_out]
    row_of = np.searchsorted(distinct, reference.row_of[members])
    labels = reference.metadata.labels.take(members)
    commonest = CountTable.of(labels, row_of, len(distinct)).majority().codes
    latest_first = np.flatnonzero(labels.codes == commonest[row_of])[::-1]  # the last one assigned stays
    first = np.full(len(distinct), -1)
    first[row_of[latest_first]] = members[latest_first]
    return _Spokesmen(first[row_at], np.bincount(row_of, minlength=len(distinct))[row_at])
