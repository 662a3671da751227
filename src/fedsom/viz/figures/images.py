"""Figures of rows that are images."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from fedsom.base.matrices import Indices
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.maps import add_cluster_numbers, add_outlines, map_axes
from fedsom.viz.figures.mpl_utils import SOFT, axes_or_new, ink, literal, paper
from fedsom.viz.figures.paint import Paint
from fedsom.viz.layout import MapLayout
from fedsom.viz.pixels import Pixels

_MOSAIC_INCHES = 7.5
_MIN_TILE_PIXELS = 32  # smaller images are enlarged, so that tiles can be placed finely enough
_SQUARE_FILL = 0.84  # of a cell's width that a tile takes
_HEXAGON_FILL = 0.72
_MAX_PER_LINE = 12  # of a strip, whose units are the width of one image
_STRIP_STEP = 1.1
_CAPTION_HEIGHT = 0.7
_MAX_TALLNESS = 2
_INCHES_PER_IMAGE = 0.85


def draw_mosaic(
    layout: MapLayout, cut: Cut, paint: Paint, nodes: Indices, pixels: Pixels, ax: Axes | None = None
) -> Axes:
    """An image on each of these nodes, on a wash of its main colour."""
    ax = map_axes(layout, ax, _MOSAIC_INCHES)
    cells = list(layout.cells()[nodes])
    ax.add_collection(PolyCollection(cells, facecolors=paint.main_colors(nodes), edgecolors=paper(), alpha=0.4))
    left, top, width, height = layout.box
    ax.imshow(_sheet_of_tiles(layout, nodes, pixels), extent=(left, left + width, top + height, top), zorder=1.5)
    add_outlines(ax, layout, cut)
    if paint.title == "cluster":  # otherwise numbers would mislead, among images of digits
        add_cluster_numbers(ax, cut)
    paint.add_legend(ax)
    return ax


def draw_strip(
    pixels: Pixels, labels: Sequence[str], places: Sequence[str], colors: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Images in reading order, each over a bar of its colour, its label and its place on the map."""
    n_lines = math.ceil(len(pixels) / _MAX_PER_LINE)
    per_line = math.ceil(len(pixels) / n_lines)
    image_height = min(_MAX_TALLNESS, pixels.shape[1] / pixels.shape[2])
    line_height = image_height + _CAPTION_HEIGHT
    width = _STRIP_STEP * per_line
    height = line_height * n_lines
    ax = axes_or_new(ax, _INCHES_PER_IMAGE * width + 0.1, _INCHES_PER_IMAGE * height + 0.1)
    for step, image in enumerate(pixels):
        line, place = divmod(step, per_line)
        left = _STRIP_STEP * place
        bottom = line_height * line + image_height
        rgb = np.broadcast_to(image, (*image.shape[:2], 3))
        ax.imshow(rgb, extent=(left, left + 1, bottom, bottom - image_height), interpolation="nearest")
        ax.add_patch(Rectangle((left, bottom + 0.03), 1, 0.07, facecolor=colors[step], linewidth=0))
        literal(ax.text(left + 0.5, bottom + 0.3, "", size=9, weight="bold", ha="center"), labels[step], 11)
        ax.text(left + 0.5, bottom + 0.5, places[step], size=8, color=SOFT, ha="center")
    ax.set(xlim=(0, width - 0.1), ylim=(height - 0.1, 0), aspect="equal")
    ax.set_axis_off()
    return ax


def _sheet_of_tiles(layout: MapLayout, nodes: Indices, pixels: Pixels) -> Pixels:
    """One RGBA image of the whole map. Grey images become stencils for the ink."""
    repeats = math.ceil(_MIN_TILE_PIXELS / max(pixels.shape[1:3]))
    tiles = pixels.repeat(repeats, axis=1).repeat(repeats, axis=2)
    _, tile_height, tile_width, n_channels = tiles.shape
    fill = _SQUARE_FILL if len(layout.corners) == 4 else _HEXAGON_FILL
    scale = max(tile_height, tile_width) / fill
    left, top, width, height = layout.box
    sheet = np.zeros((round(height * scale), round(width * scale), 4), np.uint8)
    sheet[..., :3] = 255 * np.array(to_rgb(ink()))
    corners = (layout.centres[nodes] - [left, top]) * scale - [tile_width / 2, tile_height / 2]
    for (x, y), tile in zip(corners.round().astype(int), tiles, strict=True):
        place = sheet[y : y + tile_height, x : x + tile_width]
        if n_channels == 1:
            place[..., 3:] = tile
        else:
            place[..., :3] = tile
            place[..., 3] = 255
    return sheet
