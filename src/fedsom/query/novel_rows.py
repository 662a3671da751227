"""Making sense of unfamiliar rows: which belong together, and whether one column is to blame."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Array, Matrix
from fedsom.neighbors.distinct import distinct_rows
from fedsom.neighbors.search import nearest
from fedsom.tables.schema import Schema
from fedsom.verdicts.novelty import NEIGHBORS

_SMALLEST_GROUP, _CLOSER = 3, 0.8
_TRIAL_ROWS, _SUSPECTS = 200, 3


def group_novel_rows(rows: Matrix, to_known: Array) -> Array:
    """Each row's group, numbered from the largest, or -1. Rows join if they are nearer each other than any known row.

    False alarms lie scattered around the known rows, so they seldom do.
    """
    first, copy_of = distinct_rows(rows)
    rows, reach = rows[first], (_CLOSER * to_known[first]) ** 2
    near, squared = nearest(rows, rows, NEIGHBORS + 1)
    a, rank = np.nonzero(squared <= np.minimum(reach[:, None], reach[near]))
    links = sparse.csr_array((np.ones(len(a)), (a, near[a, rank])), (len(first), len(first)))
    islands = csgraph.connected_components(links, directed=False)[1][copy_of]
    sizes = np.bincount(islands)
    number = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[islands] >= _SMALLEST_GROUP, number[islands], -1)


def culprit(schema: Schema, rows: Matrix, known: Matrix, reach: float) -> str | None:
    """The column without which most of these rows would be within `reach` of a known row, as after a change of unit."""
    rows = rows[:: 1 + rows.shape[0] // _TRIAL_ROWS]
    gaps = rows - known[nearest(rows, known)[0][:, 0]]
    _, column_of = np.unique([feature.column for feature in schema.features], return_inverse=True)
    offsets = rows.mean(axis=0) - known.mean(axis=0)
    blames = (np.bincount(column_of, blame) for blame in ((gaps * gaps).sum(axis=0), offsets**2))
    best, name = 0.3, None
    for suspect in dict.fromkeys(at for blame in blames for at in np.argsort(-blame)[:_SUSPECTS]):
        if len(kept := np.flatnonzero(column_of != suspect)):
            still = (nearest(rows[:, kept], known[:, kept])[1] > reach**2).mean()
            if still < best:
                best, name = still, schema.features[int(np.argmax(column_of == suspect))].column
    return name
