"""The compiled loop of the layout. A tile holds one axis to a line, so that its points move side by side."""

from typing import Any

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Floats, Indices

TILE = 128  # points that move together; their scratch space stays in the first-level cache
_ONE = np.float32(127 << 23)  # the bits of 1.0


@inline
def _power(base: Any, exponent: Any) -> Any:
    """Within a few percent, and it vectorises: a float's bits are close to its logarithm."""
    bits = np.float32(np.float32(base).view(np.int32))
    return np.int32(exponent * (bits - _ONE) + _ONE).view(np.float32)


@kernel
def epoch_steps(
    before: Floats,
    partners: Indices,
    slots: Indices,
    pool: Floats,
    offsets: Indices,
    law: Floats,
    after: Floats,
    tiles: tuple[int, int],
) -> None:
    """Move a range of tiles: for each slot, a pull toward that partner and then pushes away from runs of the pool.

    With s the squared gap, the gradients are 2 a b s^(b-1) / (1 + a s^b) and 2 b / (s (1 + a s^b)) times the gap.
    """
    n_points, width = before.shape
    a, b, rate = law[0], law[1], law[2]
    one, pull, limit = np.float32(1), np.float32(2) * b * rate, np.float32(4) * rate
    push = pull * law[3]
    scratch = np.zeros((2 * width + 1, TILE), np.float32)
    points, gaps, force = scratch[:width], scratch[width : 2 * width], scratch[2 * width]
    for tile in range(tiles[0], tiles[1]):
        start, size = np.uint64(tile * TILE), np.uint64(min(TILE, n_points - tile * TILE))
        for lane in range(size):
            for axis in range(width):
                points[axis, lane] = before[start + lane, axis]
        for step in range(slots.shape[0]):
            slot = slots[step]
            for turn in range(-1, offsets.shape[2]):
                for lane in range(TILE):
                    force[lane] = 1e-6
                if turn < 0:
                    for lane in range(size):
                        partner = partners[slot, start + lane]
                        for axis in range(width):
                            gaps[axis, lane] = before[partner, axis]
                    for axis in range(width):
                        for lane in range(TILE):
                            gap = gaps[axis, lane] - points[axis, lane]
                            gaps[axis, lane] = gap
                            force[lane] += gap * gap
                    for lane in range(TILE):
                        far = a * _power(force[lane], b)
                        force[lane] = min(pull * far / (force[lane] * (one + far)), one)  # never past the partner
                else:
                    offset = np.uint64(offsets[tile, step, turn])
                    for axis in range(width):
                        for lane in range(TILE):
                            gap = points[axis, lane] - pool[axis, offset + np.uint64(lane)]
                            gaps[axis, lane] = gap
                            force[lane] += gap * gap
                    for lane in range(TILE):
                        force[lane] = push / ((force[lane] + np.float32(1e-3)) * (one + a * _power(force[lane], b)))
                for axis in range(width):
                    for lane in range(TILE):
                        points[axis, lane] += max(-limit, min(limit, force[lane] * gaps[axis, lane]))
        for lane in range(size):
            for axis in range(width):
                after[start + lane, axis] = points[axis, lane]
