"""The known rows nearest to some row."""

from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array
from fedsom.model.state import AtlasState
from fedsom.query.select import select

_MAX_ANSWERS = 50_000_000


def find_neighbors(
    state: AtlasState, what: Any, k: int = 10, radius: float | None = None, other_label: bool = False
) -> dict[str, Array]:
    """Columns with up to `k` lines for each query. Equal rows make one line, which says how many `copies` there are."""
    check_count("k", k)
    if radius is not None and not radius >= 0:
        raise FedsomError(f"The radius is a distance on the map of 0 or more; got {radius}.")
    reference, chosen = state.need_reference("a search for neighbours"), select(state, what, "a search for neighbours")
    if other_label and not reference.metadata.labels.levels:
        raise FedsomError("This map has no labels, so there is no other family to look in. Fit it with --label COLUMN.")
    source, queries = chosen.source, chosen.at if chosen.kind == "new" else np.array([chosen.central()])
    if len(queries) * min(k, len(reference)) > _MAX_ANSWERS:
        raise FedsomError(f"That would be over {_MAX_ANSWERS:,} lines. Ask for fewer neighbours.")
    rows, nodes = source.rows[source.row_of[queries]], source.member_nodes[queries]
    labels = source.metadata.labels.codes_in(reference.metadata.labels.levels, -2)[queries]
    if other_label and (blank := np.flatnonzero(source.metadata.labels.codes[queries] < 0)).size:
        labels[blank] = reference.row_labels[
            reference.rows.query(rows[blank]).positions[:, 0]
        ]  # the label it would get
    standing, copies = reference.first_members.copy(), np.bincount(reference.row_of)
    if source is reference:  # a row is not its own neighbour, but its copy is
        own = reference.row_of[queries[0]]
        twins = np.flatnonzero((reference.row_of == own) & (np.arange(len(reference)) != queries[0]))
        standing[own], copies[own] = twins[0] if len(twins) else -1, len(twins)

    keys = np.column_stack([nodes * (radius is not None), labels * other_label])
    kinds, kind_of = np.unique(keys, axis=0, return_inverse=True)
    lines = []
    for kind, (node, label) in enumerate(kinds):
        allowed, asking = copies > 0, np.flatnonzero(kind_of.ravel() == kind)
        if radius is not None:
            lattice = state.node_map.lattice
            allowed &= (lattice.squared_distance(node, np.arange(lattice.size)) <= radius**2 + 1e-9)[reference.nodes]
        if other_label:
            allowed &= (reference.row_labels >= 0) & (reference.row_labels != label)
        found, squared = reference.rows.query(rows[asking], k, allowed=allowed)
        ranks = np.tile(np.arange(found.shape[1]), len(asking))
        lines.append((np.repeat(asking, found.shape[1]), ranks, found.ravel(), squared.ravel()))
    query, rank, row, squared = (np.concatenate(column) for column in zip(*lines, strict=True))
    order = np.argsort(query, kind="stable")
    row = row[order]
    return {
        "query": source.metadata.id_values(queries)[query[order]],
        "rank": rank[order] + 1,
        "id": reference.metadata.id_values(standing[row]),
        "label": reference.metadata.labels.typed_values(standing[row]),
        "node": reference.nodes[row],
        "cluster": state.clusters[reference.nodes[row]],
        "distance": np.sqrt(squared[order]),
        "copies": copies[row],
    }
