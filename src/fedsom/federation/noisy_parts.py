"""Parting private means by label, for naming. Noise allows only large groups, and a large group mixes its labels.

The map is still trained on the whole groups, so labels do not shape it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.base.pca import principal_axes
from fedsom.federation.mechanism import Account
from fedsom.federation.noisy_means import CLIP, OVERSHOOT, Centres, denoise, nearest_centres, offset_blocks

_COUNTS_SHARE = 0.15  # of what is spent here; the rest is for the offsets
WIDE = 128  # features; PCA would not even halve fewer
_AXES = 64  # of the centres, along which parts of wide rows may move; further axes would mostly add noise
_PROJECTED_LENGTH = 0.75  # about how much of an offset lies along those axes
_CLEAR_DEVIATIONS = 2.0


class Parts(NamedTuple):
    means: Centres
    centre_of: Indices  # (parts,)


def label_parts(
    rows: Matrix, centres: Centres, codes: Indices, n_codes: int, most: int, account: Account, share: float
) -> Parts:
    """At most `most` means: one for each of the `n_codes` labels that a centre has enough rows of, or else for all."""
    groups = nearest_centres(rows, centres)
    cell_of = groups.astype(np.int64) * n_codes + codes
    noisy = account.counts(cell_of, len(centres.points) * n_codes, _COUNTS_SHARE * share)
    cells = _large_cells(noisy.values.reshape(-1, n_codes), noisy.deviation, most)
    centre_of = cells // n_codes
    counts = np.maximum(noisy.values[cells], _CLEAR_DEVIATIONS * noisy.deviation)

    axes = None
    reach = CLIP * centres.radii
    if rows.shape[1] > WIDE:
        _, axes, _ = principal_axes(centres.points, _AXES, centres.counts)
        reach = _PROJECTED_LENGTH * reach
    part_of_cell = np.full(len(noisy.values), len(cells))  # one more part takes the rest, and is not used
    part_of_cell[cells] = np.arange(len(cells))
    blocks = _part_offsets(offset_blocks(rows, groups, centres.points, reach), part_of_cell[cell_of], axes)
    shape = (len(cells) + 1, rows.shape[1] if axes is None else len(axes))
    sums = account.sums(blocks, shape, (1 - _COUNTS_SHARE) * share)

    steps = denoise(sums.values[:-1] / sums.deviation) * sums.deviation
    steps *= (OVERSHOOT * reach[centre_of] / counts)[:, None]
    points = centres.points[centre_of] + (steps if axes is None else steps @ axes)
    return Parts(Centres(points, centres.radii[centre_of], counts), centre_of)


def _large_cells(counts: Floats, deviation: float, most: int) -> Indices:
    """Of (centres, labels): the flat positions of each centre's largest cell, and of others that are not just noise."""
    n_centres, n_codes = counts.shape
    ranks = counts.copy()
    ranks[np.arange(n_centres), counts.argmax(axis=1)] = np.inf
    least = deviation * max(_CLEAR_DEVIATIONS, np.sqrt(2 * np.log(n_codes)))
    n_large = min(np.count_nonzero(ranks > least), most)
    return np.sort(np.argsort(-ranks.ravel(), kind="stable")[:n_large])


def _part_offsets(
    blocks: Iterator[tuple[Indices, Floats]], part_of: Indices, axes: Floats | None
) -> Iterator[tuple[Indices, Floats]]:
    """The blocks of offsets by part rather than by centre, and along the axes if there are any."""
    start = 0
    for _, offsets in blocks:
        yield part_of[start : start + len(offsets)], offsets if axes is None else offsets @ axes.T
        start += len(offsets)
