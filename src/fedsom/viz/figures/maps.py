"""Figures of the lattice. Sizes are in the map's own units, so they hold at any size of figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.ticker import FuncFormatter

from fedsom.base.display import printable, shown
from fedsom.base.matrices import Array
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.mpl_utils import SOFT, add_legend, axes_or_new, ink, level_color, literal, paper
from fedsom.viz.layout import Layout
from fedsom.viz.palette import BLANK, COLORS, EMPTY, OTHER
from fedsom.viz.scene import Ground, Mix

_INCHES, _RIM_POINTS = 6.0, 40
_EDGE = "#aab1bb"


@dataclass(frozen=True)
class Paint:
    """What share of each node takes which colour, and the legend for it."""

    title: str
    names: tuple[str, ...]
    colors: tuple[str, ...]
    shares: Array  # (nodes, colors)
    most_named: int = len(COLORS) + 2
    isolates: bool = False  # the first colour is drawn as discs of its own, sized by its own counts

    @classmethod
    def of_mix(cls, mix: Mix, only: int | None = None) -> "Paint":
        """The commonest levels, or `only` one, and the rest in grey."""
        own = list(range(min(len(mix.levels), len(COLORS)))) if only is None else [only]
        counts, counted = mix.counts[:, own].toarray(), mix.counts.sum(axis=1)
        counts = np.column_stack([counts, counted - counts.sum(axis=1), mix.totals - counted])
        names = [*(printable(mix.levels[at], 30) for at in own), f"{len(mix.levels) - len(own):,} more", "blank"]
        colors = [*(COLORS[at] if at < len(COLORS) else ink() for at in own), OTHER if only is None else BLANK, BLANK]
        used = np.flatnonzero((totals := counts.sum(axis=0)) >= 0.5)
        shares = counts[:, used] / np.maximum(mix.totals, 1e-30)[:, None]
        named = tuple(f"{names[at]} ({totals[at]:,.0f})" for at in used)
        return cls(mix.name, named, tuple(colors[at] for at in used), shares, isolates=only is not None)

    @classmethod
    def of_cut(cls, cut: Cut, counts: Array) -> "Paint":
        names = tuple(f"{cluster} ({rows:,.0f})" for cluster, rows in enumerate(np.bincount(cut.clusters, counts)))
        shares = cut.clusters[:, None] == np.arange(len(names))
        return cls("cluster", names, tuple(map(level_color, cut.colors)), shares, most_named=24)

    def add_legend(self, ax: Axes) -> None:
        entries = list(zip(self.names, self.colors, strict=True))
        unnamed = [(f"and {len(entries) - self.most_named:,} more", "none")] * (len(entries) > self.most_named)
        add_legend(ax, self.title, entries[: self.most_named] + unnamed)

    def main_colors(self, nodes: Array) -> list[str]:
        return [self.colors[at] for at in self.shares[nodes].argmax(axis=1)]


def draw_map(ground: Ground, cut: Cut, paint: Paint, ax: Axes | None = None) -> Axes:
    """The paper's moduli space: a disc for each occupied node, on the weighted graph."""
    ax = map_axes(ground.layout, ax)
    _add_graph(ax, ground, paint, 1)
    add_clusters(ax, ground.layout, cut)
    paint.add_legend(ax)
    return ax


def draw_path(
    ground: Ground, cut: Cut, paint: Paint, nodes: Array, colors: Sequence[str], ax: Axes | None = None
) -> Axes:
    """A path's steps, numbered and each in its own colour, over the faded map."""
    ax = map_axes(ground.layout, ax)
    _add_graph(ax, ground, paint, 0.35)
    ax.add_collection(LineCollection(list(ground.layout.outlines(cut.clusters)), colors=SOFT, linewidths=0.5))
    x, y = ground.layout.centres[nodes].T
    ax.plot(x, y, color=ink(), linewidth=1.8, path_effects=[patheffects.withStroke(linewidth=4, foreground=paper())])
    ax.scatter(x, y, s=230, c=colors, linewidths=0, zorder=3, clip_on=False)
    ax.scatter(x, y, s=120, color=ink(), edgecolors=paper(), linewidths=0.7, zorder=3, clip_on=False)
    for step in np.unique(nodes, return_index=True)[1]:
        ax.text(x[step], y[step], str(step), color=paper(), size=7, weight="bold", ha="center", va="center_baseline")
    paint.add_legend(ax)
    return ax


def draw_values(layout: Layout, cut: Cut, values: Array, title: str, logged: bool, ax: Axes | None = None) -> Axes:
    """One number for each node, as the colour of its cell. NaN is an empty cell."""
    ax = map_axes(layout, ax)
    known = np.sort(values[np.isfinite(values)]) if np.isfinite(values).any() else np.zeros(1)
    trim = len(known) // 100  # one wild node must not use up the scale
    low, high = known[[trim, -1 - trim]] if known[trim] < known[-1 - trim] else known[[0, -1]]
    sizes = np.sort(np.abs(known[known != 0]))
    unit = sizes[len(sizes) // 100] if logged and len(sizes) else np.inf
    is_bent = high - low > 30 * unit
    norm = AsinhNorm(unit, low, high) if is_bent else Normalize(low, high)
    colors = colormaps["viridis"].with_extremes(bad=EMPTY)
    cells = PolyCollection(
        list(layout.cells()), array=values, cmap=colors, norm=norm, edgecolors="face", linewidths=0.2
    )
    ax.add_collection(cells)
    outlines = list(layout.outlines(cut.clusters))
    ax.add_collection(LineCollection(outlines, colors="white", linewidths=2, capstyle="projecting"))
    add_clusters(ax, layout, cut, "black")
    extend = (("neither", "max"), ("min", "both"))[int(known[0] < low)][int(known[-1] > high)]
    bar = ax.figure.colorbar(cells, ax.inset_axes((1.02, 0.15, 0.025, 0.7)), extend=extend)
    bar.formatter = FuncFormatter(lambda value, _: shown(float(value)))
    bar.ax.tick_params(labelsize=8)
    bar.ax.spines[:].set_visible(False)
    literal(bar.ax.yaxis.label, title, 60).set_fontsize(9)
    return ax


def map_axes(layout: Layout, ax: Axes | None, inches: float = _INCHES) -> Axes:
    left, top, width, height = layout.box
    scale = min(1.4 * inches / width, inches / height, 0.6)
    ax = axes_or_new(ax, width * scale + 2, max(height * scale, 2.6) + 0.2)
    ax.set(xlim=(left, left + width), ylim=(top + height, top), aspect="equal", anchor="NW")
    ax.set_axis_off()
    for caption in layout.captions:
        ax.text(caption.x, caption.y, caption.text, size=8, color=SOFT)
    return ax


def add_clusters(ax: Axes, layout: Layout, cut: Cut, color: Any = None, numbered: bool = True) -> None:
    """Their outlines and numbers."""
    outlines = list(layout.outlines(cut.clusters))
    ax.add_collection(LineCollection(outlines, colors=color or ink(), linewidths=0.8, capstyle="round"))
    pill = {"boxstyle": "circle,pad=0.2", "facecolor": paper(), "edgecolor": ink(), "linewidth": 0.5}
    for cluster, (x, y) in zip(cut.tagged, cut.tag_places, strict=True) if numbered else ():
        ax.text(x, y, str(cluster), size=6.5, weight="bold", ha="center", va="center_baseline", bbox=pill)


def _add_graph(ax: Axes, ground: Ground, paint: Paint, alpha: float) -> None:
    centres = ground.layout.centres
    starts, ends = centres[ground.edges[:, 0]], centres[ground.edges[:, 1]]
    aside = (ends - starts)[:, ::-1] * [0.5, -0.5] * ground.widths[:, None]
    faint = 0.35 if paint.isolates else alpha
    bars = np.stack([starts + aside, ends + aside, ends - aside, starts - aside], axis=1)
    ax.add_collection(PolyCollection(list(bars), facecolors=_EDGE, linewidths=0, alpha=faint, snap=False))

    everywhere = np.ones((len(centres), 1))
    if alpha < 1:  # or the edges would show through
        _add_discs(ax, centres, ground.radii, everywhere, [paper()], 1)
    if paint.isolates:
        counts = ground.counts * paint.shares[:, 0]
        radii = (counts > 0) * (0.12 + 0.31 * np.sqrt(counts / (counts.max() or 1)))
        _add_discs(ax, centres, ground.radii, everywhere, [BLANK], alpha)
        _add_discs(ax, centres, radii, everywhere, paint.colors, alpha)
    else:
        _add_discs(ax, centres, ground.radii, paint.shares, paint.colors, alpha)


def _add_discs(ax: Axes, centres: Array, radii: Array, shares: Array, colors: Sequence[str], alpha: float) -> None:
    """A pie on each node."""
    nodes, parts = np.nonzero(shares * radii[:, None])
    last = shares.cumsum(axis=1)[nodes, parts]
    turns = 2 * np.pi * np.linspace(last - shares[nodes, parts], last, _RIM_POINTS, axis=1)
    rims = np.stack([np.sin(turns), -np.cos(turns)], axis=2) * radii[nodes, None, None]
    wedges = list(np.pad(rims, ((0, 0), (0, 1), (0, 0))) + centres[nodes, None])
    ax.add_collection(
        PolyCollection(wedges, facecolors=[colors[at] for at in parts.tolist()], linewidths=0, alpha=alpha)
    )
