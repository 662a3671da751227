"""A rough search, for training epochs: a node that is nearly the best pulls the map in nearly the same way."""

import numpy as np

from fedsom.base.matrices import Array
from fedsom.base.threads import in_threads
from fedsom.neighbors.search import nearest

_LISTS = 5  # each reference is on the lists of this many landmarks
_COPIED_CELLS = 2**20


def worth_trying(rows: Array, references: Array) -> bool:
    return len(references) >= 256 and references.size >= 8_000 and len(rows) * references.size >= 1e9


def nearest_by_shortlist(rows: Array, references: Array) -> tuple[Array, Array]:
    """Send each row to the nearest of a few landmarks, then search only the references around that landmark."""
    n_landmarks = int(1.5 * np.sqrt(len(references)))
    chosen = np.random.default_rng(0).choice(len(references), n_landmarks, replace=False)
    landmarks, listed = references[chosen], chosen[:, None] == np.arange(len(references))
    listed[nearest(references, landmarks, _LISTS)[0], np.arange(len(references))[:, None]] = True
    index, squared = nearest(rows, landmarks)
    order = np.argsort(index[:, 0].astype(np.int16), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(index[:, 0], minlength=n_landmarks))[:-1])

    def search(landmark: int) -> None:
        group, shortlist = groups[landmark], np.flatnonzero(listed[landmark])
        for at in np.array_split(group, 1 + len(group) * rows.shape[1] // _COPIED_CELLS):
            found, squared[at] = nearest(rows.take(at, axis=0), references[shortlist])
            index[at] = shortlist[found]

    in_threads(search, range(n_landmarks))
    return index, squared
