"""Large arrays that stay in their file, of which the system reads only the pages that are used."""

import mmap
import weakref
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from fedsom.base.matrices import Array

_RESIDENT_BYTES = 2**30  # files that are no larger than this together may stay in memory once they are read
_open_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def map_file(file: BinaryIO, size: int) -> mmap.mmap:
    """The first `size` bytes, read-only. They stay readable after the file is closed, replaced or deleted."""
    mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    _open_maps.add(mapping)
    return mapping


def release_pages() -> None:
    """Between steps of a pass over mapped arrays: hand back what was read, so that it does not pile up as our memory.

    The system still caches those pages while it has room, so reading them again is cheap.
    """
    mappings = list(_open_maps)
    if sum(map(len, mappings)) > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
        for mapping in mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def concatenate(arrays: Sequence[Array]) -> Array:
    """One array from several that may be mapped, without holding both them and it."""
    if len(arrays) == 1:
        return arrays[0]
    joined = np.concatenate(arrays)
    release_pages()
    return joined
