"""The compiled loop behind the histograms of gradients.

Images lie side by side along the last axis, so that every inner loop is long and vectorises whatever their shape.
"""

import numpy as np

from fedsom.base.compiled import kernel
from fedsom.base.matrices import Floats


@kernel
def add_gradients(pixels: Floats, directions: Floats, down: Floats, across: Floats, histograms: Floats) -> None:
    """Add up the gradients of framed images (height + 2, width + 2, channels, n) in (cells, cells, directions, n).

    `down` and `across` give each pixel's share in each cell. A gradient is that of the steepest channel, split between
    the two nearest `directions` (cosine, sine) as the sides of a parallelogram, which needs no arctangent.
    """
    n_channels, n_images = pixels.shape[2:]
    cotangent = directions[1, 0] / directions[1, 1]
    dx, dy, part = np.empty(n_images, np.float32), np.empty(n_images, np.float32), np.empty(n_images, np.float32)
    for y in range(down.shape[0]):
        line = np.zeros((across.shape[1], directions.shape[0], n_images), np.float32)
        for x in range(across.shape[0]):
            for channel in range(n_channels):
                for i in range(n_images):
                    u = pixels[y + 1, x + 2, channel, i] - pixels[y + 1, x, channel, i]
                    v = pixels[y + 2, x + 1, channel, i] - pixels[y, x + 1, channel, i]
                    steeper = (channel == 0) | (u * u + v * v > dx[i] * dx[i] + dy[i] * dy[i])
                    dx[i], dy[i] = (u if steeper else dx[i]), (v if steeper else dy[i])
            for turn in range(directions.shape[0]):
                cos, sin = directions[turn, 0], directions[turn, 1]
                for i in range(n_images):
                    part[i] = max(dx[i] * cos + dy[i] * sin - abs(dy[i] * cos - dx[i] * sin) * cotangent, np.float32(0))
                for cell in range(across.shape[1]):
                    share = across[x, cell]
                    if share:
                        for i in range(n_images):
                            line[cell, turn, i] += share * part[i]
        for row in range(down.shape[1]):
            share = down[y, row]
            if share:
                for cell in range(across.shape[1]):
                    for turn in range(directions.shape[0]):
                        for i in range(n_images):
                            histograms[row, cell, turn, i] += share * line[cell, turn, i]
