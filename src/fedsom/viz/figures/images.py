"""Figures of rows that are images. Pixels come as (images, height, width, 1 or 3) uint8."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from fedsom.base.matrices import Array
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.maps import Paint, add_clusters, map_axes
from fedsom.viz.figures.mpl_utils import SOFT, axes_or_new, ink, literal, paper
from fedsom.viz.layout import Layout

_MIN_PIXELS, _PER_LINE = 32, 12


def draw_mosaic(layout: Layout, cut: Cut, paint: Paint, nodes: Array, pixels: Array, ax: Axes | None = None) -> Axes:
    """An image on each of these nodes, on a wash of its main colour."""
    ax = map_axes(layout, ax, inches=7.5)
    cells = list(layout.cells()[nodes])
    ax.add_collection(PolyCollection(cells, facecolors=paint.main_colors(nodes), edgecolors=paper(), alpha=0.4))
    repeats = math.ceil(_MIN_PIXELS / max(pixels.shape[1:3]))
    pixels = pixels.repeat(repeats, axis=1).repeat(repeats, axis=2)
    left, top, width, height = layout.box
    (_, rows, columns, channels), scale = (
        pixels.shape,
        max(pixels.shape[1:3]) / (0.84 if len(layout.corners) == 4 else 0.72),
    )
    sheet = np.zeros((round(height * scale), round(width * scale), 4), np.uint8)
    sheet[..., :3] = 255 * np.array(to_rgb(ink()))
    corners = ((layout.centres[nodes] - [left, top]) * scale - [columns / 2, rows / 2]).round().astype(int)
    for (x, y), image in zip(corners, pixels, strict=True):
        tile = sheet[y : y + rows, x : x + columns]
        if channels == 1:  # a stencil for the ink
            tile[..., 3:] = image
        else:
            tile[..., :3], tile[..., 3] = image, 255
    ax.imshow(sheet, extent=(left, left + width, top + height, top), zorder=1.5)
    add_clusters(ax, layout, cut, numbered=paint.title == "cluster")  # among digits, numbers would mislead
    paint.add_legend(ax)
    return ax


def draw_strip(
    pixels: Array, labels: Sequence[str], places: Sequence[str], colors: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Images in reading order, each over a bar of its colour, its label and its place on the map."""
    n_lines = math.ceil(len(pixels) / _PER_LINE)
    per_line, tall = math.ceil(len(pixels) / n_lines), min(2, pixels.shape[1] / pixels.shape[2])
    pitch = tall + 0.7
    ax = axes_or_new(ax, 0.85 * 1.1 * per_line + 0.1, 0.85 * pitch * n_lines + 0.1)
    for step, image in enumerate(pixels):
        x, y = 1.1 * (step % per_line), pitch * (step // per_line)
        rgb = np.broadcast_to(image, (*image.shape[:2], 3))
        ax.imshow(rgb, extent=(x, x + 1, y + tall, y), interpolation="nearest")
        ax.add_patch(Rectangle((x, y + tall + 0.03), 1, 0.07, facecolor=colors[step], linewidth=0))
        literal(ax.text(x + 0.5, y + tall + 0.3, "", size=9, weight="bold", ha="center"), labels[step], 11)
        ax.text(x + 0.5, y + tall + 0.5, places[step], size=8, color=SOFT, ha="center")
    ax.set(xlim=(0, 1.1 * per_line - 0.1), ylim=(pitch * n_lines - 0.1, 0), aspect="equal")
    ax.set_axis_off()
    return ax
