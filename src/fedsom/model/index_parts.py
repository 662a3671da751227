"""Changing which rows an index holds, a part at a time, so that the work follows the size of the change."""

from collections.abc import Iterator

import numpy as np

from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Mask, Matrix
from fedsom.base.scratch import spill
from fedsom.neighbors.index import NeighborIndex

_MERGED_ROWS = 2**16  # an index of this many is built again in about a second
_MERGED_BYTES = 2**26  # merging holds the rows about three times over
_PROBED_ROWS = 200
BLOCK_ROWS = 2**15  # read at once in a pass over all rows


def matrix_bytes(rows: Matrix) -> int:
    return int(rows.nbytes if isinstance(rows, np.ndarray) else rows.data.nbytes + rows.indices.nbytes)


def bytes_per_row(index: NeighborIndex) -> int:
    """About as much as one of its rows takes in memory."""
    probe = index[:_PROBED_ROWS]
    return max(1, matrix_bytes(probe) // int(probe.shape[0]))


def row_blocks(index: NeighborIndex) -> Iterator[tuple[slice, Matrix]]:
    """All rows in order, a bounded number at a time, each block with its place."""
    for start in range(0, len(index), BLOCK_ROWS):
        place = slice(start, min(start + BLOCK_ROWS, len(index)))
        yield place, index[place]
        release_pages()


def keep_rows(index: NeighborIndex, kept: Mask) -> NeighborIndex:
    """An index of the kept rows, in their order. Only the parts that lose a row are built again."""
    indexes = []
    for part, start, stop in zip(index.parts, index.starts, index.starts[1:], strict=False):
        own = NeighborIndex((part,))
        if kept[start:stop].all():
            indexes.append(own)
        elif kept[start:stop].any():
            rows = own[np.flatnonzero(kept[start:stop])]
            indexes.append(spill(NeighborIndex.build(rows), matrix_bytes(rows)))
            release_pages()
    return NeighborIndex.joined(indexes)


def merge_small_parts(index: NeighborIndex) -> NeighborIndex:
    """Each `add` leaves a part. The last ones are merged while they are of like size, so that they stay few."""
    sizes = np.diff(index.starts)
    max_rows = min(_MERGED_ROWS, _MERGED_BYTES // bytes_per_row(index))
    first = len(sizes) - 1
    while first > 0 and sizes[first - 1] <= 2 * sizes[first:].sum() and sizes[first - 1 :].sum() <= max_rows:
        first -= 1
    if first == len(sizes) - 1:
        return index
    merged = NeighborIndex.build(index[int(index.starts[first]) :])
    return NeighborIndex((*index.parts[:first], *merged.parts))
