"""Figures of the lattice. Sizes are in the map's own units, so they hold at any size of figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.ticker import FuncFormatter

from fedsom.base.display import shown
from fedsom.base.matrices import Floats, Indices
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.mpl_utils import SOFT, axes_or_new, ink, literal, paper
from fedsom.viz.figures.paint import Paint
from fedsom.viz.layout import MapLayout
from fedsom.viz.palette import BLANK, EMPTY
from fedsom.viz.scene import DrawnGraph

_INCHES = 6.0  # the map's height; it may be wider by `_LANDSCAPE`
_LANDSCAPE = 1.4
_MAX_CELL_INCHES = 0.6  # or a tiny map would be a poster
_LEGEND_INCHES = (2.0, 2.6)  # the room that it needs beside the map: across, and down
_RIM_POINTS = 40  # enough for a round disc
_EDGE_COLOR = "#aab1bb"
_FADED = 0.35  # the opacity of what lies behind a path or an isolated level
_ISOLATED_RADII = (0.12, 0.43)
_TRIMMED_SHARE = 0.01  # of nodes at each end of a colour scale: one wild node must not use it up
_HEAVY_TAIL = 30  # a range of this many times the smallest values gets a logarithmic scale


def draw_map(graph: DrawnGraph, cut: Cut, paint: Paint, ax: Axes | None = None) -> Axes:
    """The paper's moduli space: a disc for each occupied node, on the weighted graph."""
    ax = map_axes(graph.layout, ax)
    _add_graph(ax, graph, paint, alpha=1)
    add_outlines(ax, graph.layout, cut)
    add_cluster_numbers(ax, cut)
    paint.add_legend(ax)
    return ax


def draw_path(
    graph: DrawnGraph, cut: Cut, paint: Paint, nodes: Indices, colors: Sequence[str], ax: Axes | None = None
) -> Axes:
    """A path's steps, numbered and each in its own colour, over the faded map."""
    ax = map_axes(graph.layout, ax)
    _add_graph(ax, graph, paint, _FADED)
    add_outlines(ax, graph.layout, cut, SOFT, width=0.5)
    x, y = graph.layout.centres[nodes].T
    ax.plot(x, y, color=ink(), linewidth=1.8, path_effects=[patheffects.withStroke(linewidth=4, foreground=paper())])
    ax.scatter(x, y, s=230, c=colors, linewidths=0, zorder=3, clip_on=False)
    ax.scatter(x, y, s=120, color=ink(), edgecolors=paper(), linewidths=0.7, zorder=3, clip_on=False)
    _, first_visits = np.unique(nodes, return_index=True)
    for step in first_visits:
        ax.text(x[step], y[step], str(step), color=paper(), size=7, weight="bold", ha="center", va="center_baseline")
    paint.add_legend(ax)
    return ax


def draw_values(
    layout: MapLayout, cut: Cut, values: Floats, title: str, is_logged: bool, ax: Axes | None = None
) -> Axes:
    """One number for each node, as the colour of its cell. NaN is an empty cell."""
    ax = map_axes(layout, ax)
    rising = np.sort(values[np.isfinite(values)]) if np.isfinite(values).any() else np.zeros(1)
    norm = _color_scale(rising, is_logged)
    colors = colormaps["viridis"].with_extremes(bad=EMPTY)
    cells = PolyCollection(list(layout.cells()), array=values, cmap=colors, norm=norm, edgecolors="face", lw=0.2)
    ax.add_collection(cells)
    add_outlines(ax, layout, cut, "white", width=2)
    add_outlines(ax, layout, cut, "black")
    add_cluster_numbers(ax, cut)
    bar = ax.figure.colorbar(cells, ax.inset_axes((1.02, 0.15, 0.025, 0.7)), extend=_overrun_ends(rising, norm))
    bar.formatter = FuncFormatter(lambda value, _: shown(float(value)))
    bar.ax.tick_params(labelsize=8)
    bar.ax.spines[:].set_visible(False)
    literal(bar.ax.yaxis.label, title, 60).set_fontsize(9)
    return ax


def map_axes(layout: MapLayout, ax: Axes | None, inches: float = _INCHES) -> Axes:
    """Bare axes in the map's units, with the captions of its panels."""
    left, top, width, height = layout.box
    scale = min(_LANDSCAPE * inches / width, inches / height, _MAX_CELL_INCHES)
    legend_width, legend_height = _LEGEND_INCHES
    ax = axes_or_new(ax, width * scale + legend_width, max(height * scale, legend_height) + 0.2)
    ax.set(xlim=(left, left + width), ylim=(top + height, top), aspect="equal", anchor="NW")
    ax.set_axis_off()
    for caption in layout.captions:
        ax.text(caption.x, caption.y, caption.text, size=8, color=SOFT)
    return ax


def add_outlines(ax: Axes, layout: MapLayout, cut: Cut, color: Any = None, width: float = 0.8) -> None:
    """Draw the clusters' borders."""
    outlines = list(layout.outlines(cut.clusters))
    ax.add_collection(LineCollection(outlines, colors=color or ink(), linewidths=width, capstyle="round"))


def add_cluster_numbers(ax: Axes, cut: Cut) -> None:
    pill = {"boxstyle": "circle,pad=0.2", "facecolor": paper(), "edgecolor": ink(), "linewidth": 0.5}
    for cluster, (x, y) in zip(cut.tagged, cut.tag_places, strict=True):
        ax.text(x, y, str(cluster), size=6.5, weight="bold", ha="center", va="center_baseline", bbox=pill)


def _color_scale(rising: Floats, is_logged: bool) -> Normalize:
    n_trimmed = int(len(rising) * _TRIMMED_SHARE)
    low, high = rising[[n_trimmed, -1 - n_trimmed]]
    if low == high:
        low, high = rising[[0, -1]]
    magnitudes = np.sort(np.abs(rising[rising != 0]))
    if is_logged and len(magnitudes):
        small = magnitudes[int(len(magnitudes) * _TRIMMED_SHARE)]
        if high - low > _HEAVY_TAIL * small:
            return AsinhNorm(small, low, high)
    return Normalize(low, high)


def _overrun_ends(rising: Floats, norm: Normalize) -> str:
    """The ends of the colour bar beyond which there are values, as Matplotlib names them."""
    if rising[0] < norm.vmin:
        return "both" if rising[-1] > norm.vmax else "min"
    return "max" if rising[-1] > norm.vmax else "neither"


def _add_graph(ax: Axes, graph: DrawnGraph, paint: Paint, alpha: float) -> None:
    _add_edges(ax, graph, _FADED if paint.isolates else alpha)
    centres = graph.layout.centres
    whole = np.ones((len(centres), 1))
    if alpha < 1:  # or the edges would show through
        _add_discs(ax, centres, graph.radii, whole, [paper()], alpha=1)
    if not paint.isolates:
        _add_discs(ax, centres, graph.radii, paint.shares, paint.colors, alpha)
        return
    counts = graph.counts * paint.shares[:, 0]
    fullness = np.sqrt(counts / (counts.max() or 1))
    radii = np.where(counts > 0, np.interp(fullness, (0, 1), _ISOLATED_RADII), 0)
    _add_discs(ax, centres, graph.radii, whole, [BLANK], alpha)
    _add_discs(ax, centres, radii, whole, paint.colors, alpha)


def _add_edges(ax: Axes, graph: DrawnGraph, alpha: float) -> None:
    """As rectangles, since the width of a line is not in the map's units."""
    starts = graph.layout.centres[graph.edges[:, 0]]
    ends = graph.layout.centres[graph.edges[:, 1]]
    aside = (ends - starts)[:, ::-1] * [0.5, -0.5] * graph.widths[:, None]
    rectangles = np.stack([starts + aside, ends + aside, ends - aside, starts - aside], axis=1)
    ax.add_collection(PolyCollection(list(rectangles), facecolors=_EDGE_COLOR, linewidths=0, alpha=alpha, snap=False))


def _add_discs(ax: Axes, centres: Floats, radii: Floats, shares: Floats, colors: Sequence[str], alpha: float) -> None:
    """A pie on each node."""
    nodes, parts = np.nonzero(shares * radii[:, None])
    wedge_ends = shares.cumsum(axis=1)[nodes, parts]
    turns = 2 * np.pi * np.linspace(wedge_ends - shares[nodes, parts], wedge_ends, _RIM_POINTS, axis=1)
    rims = np.stack([np.sin(turns), -np.cos(turns)], axis=2) * radii[nodes, None, None]
    with_middle = np.pad(rims, ((0, 0), (0, 1), (0, 0)))
    wedges = list(with_middle + centres[nodes, None])
    ax.add_collection(
        PolyCollection(wedges, facecolors=[colors[part] for part in parts.tolist()], linewidths=0, alpha=alpha)
    )
