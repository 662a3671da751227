"""Making sense of unfamiliar rows: which belong together, and whether one column is to blame."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fedsom.base.matrices import Floats, Indices, Matrix, sample_positions
from fedsom.neighbors.distinct import distinct_rows
from fedsom.neighbors.index import NeighborIndex
from fedsom.neighbors.search import nearest
from fedsom.tables.schema import Schema
from fedsom.verdicts.surroundings import NEIGHBORS

SMALLEST_GROUP = 3
_CLOSER = 0.8  # than to any known row, for two rows to join
_TRIAL_ROWS = 200
_KNOWN_ROWS = 30_000  # that are searched again for each suspect
_KNOWN_CELLS = 2**23
_SUSPECTS = 3  # by each of two measures
_MOST_STILL_FAR = 0.3  # of the rows, once the column is left out


def group_novel_rows(rows: Matrix, to_known: Floats) -> Indices:
    """Each row's group, numbered from the largest, or -1. Rows join if they are nearer each other than any known row.

    False alarms lie scattered around the known rows, so they seldom do.
    """
    first, copy_of = distinct_rows(rows)
    distinct = rows[first]
    squared_reach = (_CLOSER * to_known[first]) ** 2
    near, squared = NeighborIndex.query_among(distinct, NEIGHBORS + 1)
    sources, ranks = np.nonzero(squared <= np.minimum(squared_reach[:, None], squared_reach[near]))
    links = sparse.csr_array((np.ones(len(sources)), (sources, near[sources, ranks])), (len(first), len(first)))
    _, island_of_distinct = csgraph.connected_components(links, directed=False)
    islands = island_of_distinct[copy_of]
    sizes = np.bincount(islands)
    rank_by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[islands] >= SMALLEST_GROUP, rank_by_size[islands], -1)


def drifted_column(schema: Schema, rows: Matrix, known: NeighborIndex, reach: float, false_alarms: float) -> str | None:
    """The column without which most of these rows would be within `reach` of a known row, as after a change of unit."""
    rows = rows[:: 1 + rows.shape[0] // _TRIAL_ROWS]
    sample = _known_sample(known)
    if sample.shape[0] < len(known):  # a sample is thinner, so its rows lie farther apart
        to_others = nearest(sample[:: 1 + sample.shape[0] // _TRIAL_ROWS], sample, 2).squared_distances[:, -1]
        reach = max(reach, float(np.sqrt(np.quantile(to_others, 1 - false_alarms))))
    closest, squared = nearest(rows, sample)
    least_far = min(_MOST_STILL_FAR, (squared > reach**2).mean() / 2)  # rows can be unfamiliar without being far

    columns, column_of = np.unique([feature.column for feature in schema.features], return_inverse=True)
    drifted = None
    for suspect in _suspects(rows, sample, closest[:, 0], column_of):
        others = np.flatnonzero(column_of != suspect)
        if not len(others):
            continue
        still_far = (nearest(rows[:, others], sample[:, others]).squared_distances > reach**2).mean()
        if still_far < least_far:
            least_far = still_far
            drifted = str(columns[suspect])
    return drifted


def _known_sample(known: NeighborIndex) -> Matrix:
    rng = np.random.default_rng(0)
    few = known[sample_positions(len(known), _TRIAL_ROWS, rng)]
    affordable = _KNOWN_CELLS * few.shape[0] // max(few.size, 1)
    return known[sample_positions(len(known), int(np.clip(affordable, _TRIAL_ROWS, _KNOWN_ROWS)), rng)]


def _suspects(rows: Matrix, known: Matrix, closest: Indices, column_of: Indices) -> list[int]:
    """The columns in which rows differ most from their closest known rows, and those whose mean has moved most."""
    differences = rows - known[closest]
    from_closest = (differences * differences).sum(axis=0)
    from_mean = (rows.mean(axis=0) - known.mean(axis=0)) ** 2
    rankings = [np.argsort(-np.bincount(column_of, blame))[:_SUSPECTS] for blame in (from_closest, from_mean)]
    return list(dict.fromkeys(np.concatenate(rankings).tolist()))
