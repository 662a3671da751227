"""A query's k best candidates inside a kernel. `arrays.Heaps` says how they are kept."""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline
from fedsom.base.matrices import Array

_SHIFT = np.uint64(32)


@inline
def farthest(heaps: Array, row: Any) -> Any:
    """The squared distance that a candidate must match or beat; infinite until there are k."""
    return np.uint32(heaps[row, 0] >> _SHIFT).view(np.float32)


@inline
def offer(heaps: Array, row: Any, squared: Any, position: Any) -> None:
    """Let a candidate take the place of the worst, if it is better."""
    key = np.uint64(np.float32(squared).view(np.uint32)) << _SHIFT | np.uint64(position)
    if key < heaps[row, 0]:
        one, last = np.uint64(1), np.uint64(heaps.shape[1] - 1)
        place, child = np.uint64(0), one
        while child <= last:
            child += np.uint64(heaps[row, min(child + one, last)] > heaps[row, child])
            if heaps[row, child] <= key:
                break
            heaps[row, place] = heaps[row, child]
            place, child = child, child + child + one
        heaps[row, place] = key
