"""The known rows nearest to some row."""

from typing import Any

import numpy as np

from fedsom.atlas.questions.selecting import select
from fedsom.atlas.state import AtlasState
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array, Matrix, blocks, squared_norms

_MOST_ANSWERS = 50_000_000


def find_neighbors(
    state: AtlasState, what: Any, k: int = 10, radius: float | None = None, other_label: bool = False
) -> dict[str, Array]:
    """Columns with up to `k` lines for each query. Equal rows make one line, which says how many `copies` there are."""
    check_count("k", k)
    if radius is not None and not radius >= 0:
        raise FedsomError(f"The radius is a distance on the map of 0 or more; got {radius}.")
    members, chosen = state.need_members("a search for neighbours"), select(state, what, "a search for neighbours")
    if other_label and not members.names.labels.levels:
        raise FedsomError("This map has no labels, so there is no other family to look in. Fit it with --label COLUMN.")
    source, queries = chosen.source, chosen.at if chosen.kind == "new" else np.array([chosen.central()])
    if len(queries) * min(k, len(members)) > _MOST_ANSWERS:
        raise FedsomError(f"That would be over {_MOST_ANSWERS:,} lines. Ask for fewer neighbours.")
    rows, nodes = source.rows[source.row_of[queries]], source.member_nodes[queries]
    labels = source.names.labels.codes_in(members.names.labels.levels, -2)[queries]
    if other_label and (blank := np.flatnonzero(source.names.labels.codes[queries] < 0)).size:
        labels[blank] = members.row_labels[_search(rows[blank], members.rows, 1)[0][:, 0]]  # the label it would get
    standing, copies = members.first_members.copy(), np.bincount(members.row_of)
    if source is members:  # a row is not its own neighbour, but its copy is
        own = members.row_of[queries[0]]
        twins = np.flatnonzero((members.row_of == own) & (np.arange(len(members)) != queries[0]))
        standing[own], copies[own] = twins[0] if len(twins) else -1, len(twins)

    keys = np.column_stack([nodes * (radius is not None), labels * other_label])
    kinds, kind_of = np.unique(keys, axis=0, return_inverse=True)
    lines = []
    for kind, (node, label) in enumerate(kinds):
        allowed, asking = copies > 0, np.flatnonzero(kind_of.ravel() == kind)
        if radius is not None:
            lattice = state.node_map.lattice
            allowed &= (lattice.squared_distance(node, np.arange(lattice.size)) <= radius**2 + 1e-9)[members.nodes]
        if other_label:
            allowed &= (members.row_labels >= 0) & (members.row_labels != label)
        found, squared = _search(rows[asking], members.rows, k, allowed)
        ranks = np.tile(np.arange(found.shape[1]), len(asking))
        lines.append((np.repeat(asking, found.shape[1]), ranks, found.ravel(), squared.ravel()))
    query, rank, row, squared = (np.concatenate(column) for column in zip(*lines, strict=True))
    order = np.argsort(query, kind="stable")
    row = row[order]
    return {
        "query": source.names.id_values(queries)[query[order]],
        "rank": rank[order] + 1,
        "id": members.names.id_values(standing[row]),
        "label": members.names.labels.typed_values(standing[row]),
        "node": members.nodes[row],
        "cluster": state.clusters[members.nodes[row]],
        "distance": np.sqrt(squared[order]),
        "copies": copies[row],
    }


def _search(queries: Matrix, rows: Matrix, k: int, allowed: Array | None = None) -> tuple[Array, Array]:
    at = np.arange(rows.shape[0]) if allowed is None else np.flatnonzero(allowed)
    if queries.shape[0] == 1 and isinstance(rows, np.ndarray):  # done sooner than the compiled search can load
        squared = np.concatenate([squared_norms(rows[block] - queries) for block in blocks(rows, 2**17)])[at]
        order = np.argsort(squared, kind="stable")[:k]
        return at[order][None], squared[order][None]
    from fedsom.nearest.search import nearest

    found, squared = nearest(queries, rows if len(at) == rows.shape[0] else rows[at], k)
    return at[found], squared
