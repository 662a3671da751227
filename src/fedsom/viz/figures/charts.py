"""Figures beside the map: the hierarchy, and the distributions along a path."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from fedsom.base.display import printable, shown
from fedsom.base.matrices import Array
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.maps import Paint
from fedsom.viz.figures.mpl_utils import SOFT, axes_or_new, ink
from fedsom.viz.palette import OTHER
from fedsom.viz.scene import Levels, Numbers

_MIN_BRANCHES, _MAX_BRANCHES, _MAX_LEVEL_BARS, _TITLE_WIDTH = 24, 60, 6, 18


def draw_hierarchy(hierarchy: Hierarchy, cut: Cut, counts: Array, paint: Paint, ax: Axes | None = None) -> Axes:
    """The top of the tree. Each branch ends in its cluster, its rows, and a bar of their labels or their number."""
    n_leaves, n_clusters = len(hierarchy.sizes), len(cut.colors)
    n_branches = min(n_leaves, int(np.clip(2 * n_clusters, _MIN_BRANCHES, _MAX_BRANCHES)))
    heights = np.concatenate([np.zeros(n_leaves), hierarchy.heights]) / (hierarchy.heights.max(initial=0) or 1)
    first_fork = 2 * n_leaves - n_branches
    branches: list[Array] = []
    lines: list[list[tuple[float, float]]] = []

    def place(group: int) -> tuple[float, float]:
        if group < first_fork:
            branches.append(np.isin(hierarchy.leaves, _leaves_under(hierarchy, group)))
            return 0.0, len(branches) - 1
        (xa, ya), (xb, yb) = map(place, hierarchy.merges[group - n_leaves])
        x = -float(heights[group])
        lines.append([(xa, ya), (x, ya), (x, yb), (xb, yb)])
        return x, (ya + yb) / 2

    place(2 * n_leaves - 2)
    ax = axes_or_new(ax, 8.5, max(3, 0.9 + 0.19 * n_branches))
    ax.add_collection(LineCollection(lines, colors=ink(), linewidths=0.9))
    if 1 < n_clusters < n_leaves:
        level = -heights[-n_clusters:][:2].mean()
        ax.axvline(level, color=SOFT, linewidth=0.8, linestyle="--")
        ax.text(level - 0.01, -1, f"{n_clusters} clusters", size=8, color=SOFT, ha="right", va="center")
    for x, name in ((0.1, "cluster"), (0.32, "rows")):
        ax.text(x, -1, name, size=8, color=SOFT, ha="right", va="center")
    largest = max(counts[nodes].sum() for nodes in branches)
    for y, nodes in enumerate(branches):
        clusters, sizes = np.unique(cut.clusters[nodes]), counts[nodes] @ paint.shares[nodes]
        ax.text(0.1, y, str(clusters[0]) + "+" * (len(clusters) > 1), size=8, weight="bold", ha="right", va="center")
        ax.text(0.32, y, f"{counts[nodes].sum():,.0f}", size=8, ha="right", va="center")
        used = np.flatnonzero(sizes)
        widths = 0.4 * sizes[used] / (largest if paint.title == "cluster" else sizes.sum())
        ax.barh(y, widths, 0.72, 0.35 + widths.cumsum() - widths, color=[paint.colors[at] for at in used])
    ax.set(xlim=(-1.02, 0.76), ylim=(n_branches - 0.2, -1.6), yticks=[])
    ax.set_xticks([-1, -0.5, 0], ["1", "0.5", "0"], size=8)
    ax.set_xlabel("height of the merge, as a share of the last", size=9, x=0.29)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.spines["bottom"].set_bounds(-1, 0)
    paint.add_legend(ax)
    return ax


def _leaves_under(hierarchy: Hierarchy, group: int) -> list[int]:
    groups, n_leaves = [group], len(hierarchy.sizes)
    for each in groups:
        groups += hierarchy.merges[each - n_leaves].tolist() if each >= n_leaves else []
    return [each for each in groups if each < n_leaves]


def draw_shifts(
    columns: Sequence[Numbers | Levels],
    names: Sequence[str],
    colors: Sequence[str],
    sizes: Array,
    ax: Axes | None = None,
) -> Axes:
    """A panel for each column, with a histogram for each step, whose counts are those of "node" number `step`.

    `sizes` (columns, steps) is the shift on arriving at each step,
    where the column is among that hop's largest. Those histograms are drawn in full colour.
    """
    n_steps = len(names)
    ax = axes_or_new(ax, 2 + 1.9 * len(columns), 0.9 + n_steps * min(0.4, max(0.15, 6 / n_steps)))
    ax.set(ylim=(n_steps - 0.5, -0.5), xticks=[])
    _name_ticks(ax.yaxis, names, 44, size=8)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for place, (column, shifts) in enumerate(zip(columns, sizes, strict=True)):
        panel = ax.inset_axes(((place + 0.08) / len(columns), 0, 0.84 / len(columns), 1))
        bars = _label_bars(panel, column)
        for step, heights in enumerate(0.8 * bars / np.maximum(bars.max(axis=1, keepdims=True), 1e-30)):
            strong = shifts[step : step + 2].any()
            panel.bar(
                range(len(heights)), -heights, 0.88, step + 0.4, color=to_rgba(colors[step], 1 if strong else 0.4)
            )
            panel.axhline(step + 0.4, color=OTHER, linewidth=0.5, zorder=0)
        panel.set(xlim=(-0.6, bars.shape[1] - 0.4), ylim=(n_steps - 0.5, -0.5), yticks=[], facecolor="none")
        panel.spines[:].set_visible(False)
        panel.set_title(_folded(printable(column.name, 3 * _TITLE_WIDTH)), size=9, parse_math=False, usetex=False)
    return ax


def _folded(name: str) -> str:
    """In short lines, broken after a space, dot, colon or underscore where there is one."""
    return "\n".join(re.findall(rf".{{1,{_TITLE_WIDTH}}}(?:$|(?<=[ .:_]))|.{{{_TITLE_WIDTH}}}", name))


def _label_bars(panel: Axes, column: Numbers | Levels) -> Array:
    """Name the bars along the bottom, and give their heights at each step."""
    if isinstance(column, Numbers):
        bars = column.histograms()
        panel.set_xticks([0, bars.shape[1] - 1], [shown(end) for end in column.ends.tolist()], size=8)
        for label, side in zip(panel.get_xticklabels(), ("left", "right"), strict=True):
            label.set(ha=side)
        panel.set_xlabel("log" * column.is_logged, size=7, color=SOFT, labelpad=-8)
        return bars
    bars, names = column.counts, column.levels
    if len(names) > _MAX_LEVEL_BARS:
        bars = np.add.reduceat(bars, range(_MAX_LEVEL_BARS), axis=1)
        names = (*names[: _MAX_LEVEL_BARS - 1], "others")
    _name_ticks(panel.xaxis, names, 14, size=8, rotation=40, ha="right", rotation_mode="anchor")
    return bars


def _name_ticks(axis: Axis, names: Sequence[str], most: int, **style: Any) -> None:
    labels = [printable(name, most) for name in names]
    axis.set_ticks(range(len(names)), labels, parse_math=False, usetex=False, **style)
