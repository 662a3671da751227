"""Figures beside the map: the hierarchy, and the distributions along a path."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from fedsom.base.display import printable, shown
from fedsom.base.matrices import Floats, Mask
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.mpl_utils import SOFT, axes_or_new, ink
from fedsom.viz.figures.paint import Paint
from fedsom.viz.palette import OTHER
from fedsom.viz.scene import Distribution, NumberDistribution

_MIN_BRANCHES = 24  # so that even a few clusters show what lies inside them
_MAX_BRANCHES = 60  # as many as fit a page
_MAX_LEVEL_BARS = 6
_TITLE_WIDTH = 18  # letters that fit above a panel

# The tree spans x from -1 to 0. Its columns of text and its bars stand to the right.
_CLUSTER_X = 0.1
_ROWS_X = 0.32
_BAR_X = 0.35
_BAR_LENGTH = 0.4

Point = tuple[float, float]


class _Tree(NamedTuple):
    branches: list[Mask]  # the nodes of each, from the top down
    lines: list[list[Point]]


def draw_hierarchy(hierarchy: Hierarchy, cut: Cut, counts: Floats, paint: Paint, ax: Axes | None = None) -> Axes:
    """The top of the tree. Each branch ends in its cluster, its rows, and a bar of their labels or their number."""
    n_leaves = len(hierarchy.sizes)
    n_clusters = len(cut.colors)
    n_branches = min(n_leaves, int(np.clip(2 * n_clusters, _MIN_BRANCHES, _MAX_BRANCHES)))
    heights = np.concatenate([np.zeros(n_leaves), hierarchy.heights]) / (hierarchy.heights.max(initial=0) or 1)
    tree = _lay_out_tree(hierarchy, heights, n_branches)

    ax = axes_or_new(ax, 8.5, max(3, 0.9 + 0.19 * n_branches))
    ax.add_collection(LineCollection(tree.lines, colors=ink(), linewidths=0.9))
    if 1 < n_clusters < n_leaves:
        cut_x = -heights[-n_clusters:][:2].mean()
        ax.axvline(cut_x, color=SOFT, linewidth=0.8, linestyle="--")
        ax.text(cut_x - 0.01, -1, f"{n_clusters} clusters", size=8, color=SOFT, ha="right", va="center")
    _describe_branches(ax, tree.branches, cut, counts, paint)
    ax.set(xlim=(-1.02, _BAR_X + _BAR_LENGTH + 0.01), ylim=(n_branches - 0.2, -1.6), yticks=[])
    ax.set_xticks([-1, -0.5, 0], ["1", "0.5", "0"], size=8)
    ax.set_xlabel("height of the merge, as a share of the last", size=9, x=0.29)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.spines["bottom"].set_bounds(-1, 0)
    paint.add_legend(ax)
    return ax


def draw_shifts(
    columns: Sequence[Distribution], names: Sequence[str], colors: Sequence[str], sizes: Floats, ax: Axes | None = None
) -> Axes:
    """A panel for each column, with a histogram for each step, whose counts are those of "node" number `step`.

    `sizes` (columns, steps) is the shift on arriving at each step, where the column is among that hop's largest.
    The histograms on both sides of such a hop are drawn in full colour.
    """
    n_steps = len(names)
    step_inches = float(np.clip(6 / n_steps, 0.15, 0.4))
    ax = axes_or_new(ax, 2 + 1.9 * len(columns), 0.9 + n_steps * step_inches)
    ax.set(ylim=(n_steps - 0.5, -0.5), xticks=[])
    _name_ticks(ax.yaxis, names, 44, size=8)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for place, (column, shifts) in enumerate(zip(columns, sizes, strict=True)):
        panel = ax.inset_axes(((place + 0.08) / len(columns), 0, 0.84 / len(columns), 1))
        _draw_histograms(panel, column, colors, shifts)
    return ax


def _lay_out_tree(hierarchy: Hierarchy, heights: Floats, n_branches: int) -> _Tree:
    n_leaves = len(hierarchy.sizes)
    first_fork = 2 * n_leaves - n_branches
    tree = _Tree([], [])

    def add_group(group: int) -> Point:
        if group < first_fork:
            tree.branches.append(np.isin(hierarchy.leaves, _leaves_under(hierarchy, group)))
            return 0.0, len(tree.branches) - 1
        upper, lower = map(add_group, hierarchy.merges[group - n_leaves])
        x = -float(heights[group])
        tree.lines.append([upper, (x, upper[1]), (x, lower[1]), lower])
        return x, (upper[1] + lower[1]) / 2

    add_group(2 * n_leaves - 2)
    return tree


def _leaves_under(hierarchy: Hierarchy, top_group: int) -> list[int]:
    n_leaves = len(hierarchy.sizes)
    leaves = []
    waiting = [top_group]
    while waiting:
        group = waiting.pop()
        if group < n_leaves:
            leaves.append(group)
        else:
            waiting += hierarchy.merges[group - n_leaves].tolist()
    return leaves


def _describe_branches(ax: Axes, branches: list[Mask], cut: Cut, counts: Floats, paint: Paint) -> None:
    """A bar shows a branch's mix or, where the colours are the clusters, its size."""
    ax.text(_CLUSTER_X, -1, "cluster", size=8, color=SOFT, ha="right", va="center")
    ax.text(_ROWS_X, -1, "rows", size=8, color=SOFT, ha="right", va="center")
    largest = max(counts[nodes].sum() for nodes in branches)
    for y, nodes in enumerate(branches):
        clusters = np.unique(cut.clusters[nodes])
        name = f"{clusters[0]}+" if len(clusters) > 1 else str(clusters[0])
        ax.text(_CLUSTER_X, y, name, size=8, weight="bold", ha="right", va="center")
        ax.text(_ROWS_X, y, f"{counts[nodes].sum():,.0f}", size=8, ha="right", va="center")
        sizes = counts[nodes] @ paint.shares[nodes]
        used = np.flatnonzero(sizes)
        widths = _BAR_LENGTH * sizes[used] / (largest if paint.title == "cluster" else sizes.sum())
        ax.barh(y, widths, 0.72, _BAR_X + widths.cumsum() - widths, color=[paint.colors[part] for part in used])


def _draw_histograms(panel: Axes, column: Distribution, colors: Sequence[str], shifts: Floats) -> None:
    bars = _name_bars(panel, column)
    tallest = bars.max(axis=1, keepdims=True)
    for step, heights in enumerate(0.8 * bars / np.where(tallest > 0, tallest, 1)):
        is_beside_shift = shifts[step : step + 2].any()
        color = to_rgba(colors[step], 1 if is_beside_shift else 0.4)
        panel.bar(range(len(heights)), -heights, 0.88, step + 0.4, color=color)
        panel.axhline(step + 0.4, color=OTHER, linewidth=0.5, zorder=0)
    panel.set(xlim=(-0.6, bars.shape[1] - 0.4), ylim=(len(bars) - 0.5, -0.5), yticks=[], facecolor="none")
    panel.spines[:].set_visible(False)
    panel.set_title(_fold(printable(column.name, 3 * _TITLE_WIDTH)), size=9, parse_math=False, usetex=False)


def _fold(name: str) -> str:
    """The name in short lines, broken after a space, dot, colon or underscore where there is one."""
    return "\n".join(re.findall(rf".{{1,{_TITLE_WIDTH}}}(?:$|(?<=[ .:_]))|.{{{_TITLE_WIDTH}}}", name))


def _name_bars(panel: Axes, column: Distribution) -> Floats:
    """Name the bars along the bottom, and give their heights at each step."""
    if isinstance(column, NumberDistribution):
        bars = column.histograms()
        panel.set_xticks([0, bars.shape[1] - 1], [shown(end) for end in column.ends.tolist()], size=8)
        for label, side in zip(panel.get_xticklabels(), ("left", "right"), strict=True):
            label.set(ha=side)
        panel.set_xlabel("log" if column.is_logged else "", size=7, color=SOFT, labelpad=-8)
        return bars
    bars = column.counts
    names = column.levels
    if len(names) > _MAX_LEVEL_BARS:
        bars = np.add.reduceat(bars, range(_MAX_LEVEL_BARS), axis=1)
        names = (*names[: _MAX_LEVEL_BARS - 1], "others")
    _name_ticks(panel.xaxis, names, 14, size=8, rotation=40, ha="right", rotation_mode="anchor")
    return bars


def _name_ticks(axis: Axis, names: Sequence[str], max_length: int, **style: Any) -> None:
    labels = [printable(name, max_length) for name in names]
    axis.set_ticks(range(len(names)), labels, parse_math=False, usetex=False, **style)
