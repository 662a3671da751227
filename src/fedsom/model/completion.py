"""Rows from an extractor that states less than the map's did, compared on what both state.

Such a row borrows the features that it lacks from the known row that is nearest on all the others. Every later step
then works as it does for any row, and the borrowed features add nothing to the distance between the two.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices, Mask, Matrix, stack
from fedsom.model.batches import Batch, read_batches
from fedsom.model.index_parts import row_blocks
from fedsom.model.state import AtlasState
from fedsom.neighbors.index import NeighborIndex
from fedsom.tables.table import Table


def read_completed(state: AtlasState, table: Table, description: str = "Placing rows") -> Iterator[Batch]:
    """As `read_batches`, for a fitted map."""
    for batch in read_batches(state.pipeline.schema, table, description):
        yield complete(batch, state)


def complete(batch: Batch, state: AtlasState) -> Batch:
    """The batch with nothing left unstated."""
    if not batch.unstated:
        return batch
    known = _known_rows(state)
    lacks_column = np.column_stack(list(batch.unstated.values()))
    patterns, pattern_of_row = np.unique(lacks_column, axis=0, return_inverse=True)  # one for each extractor
    groups = [np.flatnonzero(pattern_of_row.ravel() == number) for number in range(len(patterns))]

    parts = []
    for pattern, group in zip(patterns, groups, strict=True):
        rows = batch.rows[group]
        if pattern.any():
            is_stated = ~state.pipeline.schema.features_of(compress(batch.unstated, pattern))
            stated = _only(rows, is_stated)
            lenders = known[_nearest_on(known, stated, is_stated)]
            rows = stated + _only(lenders, ~is_stated)
        parts.append(rows)
    return replace(batch, rows=stack(parts)[np.argsort(np.concatenate(groups))], unstated={})


def _known_rows(state: AtlasState) -> NeighborIndex:
    if state.reference is not None:
        return state.reference.rows
    assert state.prototypes is not None
    return NeighborIndex.over(state.prototypes.rows)


def _nearest_on(known: NeighborIndex, rows: Matrix, features: Mask) -> Indices:
    """Each row's nearest known row on these features. The index was built for all features, so it is read through."""
    nearest = np.zeros(rows.shape[0], np.int64)
    least_distances = np.full(rows.shape[0], np.inf)
    for place, block in row_blocks(known):
        found = NeighborIndex.over(_only(block, features)).query(rows)
        distances = found.squared_distances[:, 0]
        is_nearer = distances < least_distances
        nearest[is_nearer] = place.start + found.positions[is_nearer, 0]
        least_distances[is_nearer] = distances[is_nearer]
    return nearest


def _only(rows: Matrix, features: Mask) -> Matrix:
    """With all other features 0."""
    if isinstance(rows, np.ndarray):
        return np.where(features, rows, np.float32(0))
    kept = sparse.csr_array(rows, copy=True)
    kept.data[~features[kept.indices]] = 0
    kept.eliminate_zeros()
    return kept
