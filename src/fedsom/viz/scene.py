"""What there is to draw: plain values, which the figures take as they are and the explorer takes as JSON."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.som.lattice import Lattice
from fedsom.tables.counts import CountTable
from fedsom.viz.layout import MapLayout, lay_out
from fedsom.viz.palette import COLORS

N_BARS = 24  # of a histogram: as many as can be told apart in a narrow panel

_FULL_DISC_QUANTILE = 0.97  # not the maximum, or one crowded node would shrink all the others to dots
_MIN_RADIUS = 0.1  # neighbours are 1 apart
_MAX_RADIUS = 0.43  # which leaves a gap for the edge between two full discs
_MIN_EDGE_WIDTH = 0.02
_MAX_EDGE_WIDTH = 0.22
_EDGE_CONTRAST = 2.5  # a power that leaves most edges thin, so that the cheap ones stand out


@dataclass(frozen=True)
class DrawnGraph:
    """The lattice and its weighted graph, on which all else is drawn."""

    shape: tuple[int, ...]
    layout: MapLayout
    counts: Floats  # (nodes,) all rows, held or not
    radii: Floats  # (nodes,) of each node's disc, whose area grows with its count
    edges: Indices  # (edges, 2) those between occupied nodes that are drawn side by side
    widths: Floats  # (edges,) greater for a lower cost

    @classmethod
    def of(cls, lattice: Lattice, counts: Floats, edges: Indices, costs: Floats) -> "DrawnGraph":
        layout = lay_out(lattice)
        is_drawn = layout.touching(edges) & (counts[edges] > 0).all(axis=1)
        return cls(lattice.shape, layout, counts, _disc_radii(counts), edges[is_drawn], _edge_widths(costs[is_drawn]))


@dataclass(frozen=True)
class Mix:
    """How the rows of each node divide among the levels of a label, a site or a text column."""

    name: str
    levels: tuple[str, ...]  # the commonest first; the first few have a colour each
    counts: sparse.csr_array  # (nodes, levels)
    totals: Floats  # (nodes,) the rows that were counted, blanks included
    cell: str | None = None  # the column of a `Listing` that gives each row's level, if one does
    blank_name: str = "(blank)"  # for the rows without a level

    @classmethod
    def of(cls, name: str, table: CountTable, totals: Floats, cell: str | None = None) -> "Mix":
        """Without the unused levels. A few that are all numbers go in their own order."""
        sizes = table.counts.sum(axis=0)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        if len(order) <= len(COLORS) and all(table.levels[code].isdecimal() for code in order):
            order.sort(key=lambda code: (len(table.levels[code]), table.levels[code]))
        counts = sparse.csr_array(table.counts[:, order])
        levels = tuple(table.levels[code] for code in order)
        return cls(name, levels, counts, np.maximum(totals, counts.sum(axis=1)), cell)


@dataclass(frozen=True)
class CategoryDistribution:
    """A text column, a flag or an item of a set across the nodes, counted over the rows that were summarised."""

    name: str
    is_flag: bool  # its levels are then "no" and "yes"
    levels: tuple[str, ...]
    counts: Floats  # (nodes, levels)


@dataclass(frozen=True)
class NumberDistribution:
    """A numeric column across the nodes. Values are in its own units; NaN is a blank."""

    name: str
    is_logged: bool
    counts: Floats  # (nodes, bins) the bins rise, and are much finer than the bars of a histogram
    lows: Floats  # (bins,) each bin's least value
    highs: Floats  # (bins,) and its greatest
    bars: Indices  # (bins,) which of `N_BARS` bars it belongs to; -1 for blanks
    ends: Floats  # (2,) the values at the first and the last bar
    medians: Floats  # (nodes,)
    means: Floats  # (nodes,)
    scaled_means: Floats  # (nodes,)
    ranks: Floats  # (nodes,) the mean rank of the node's rows among all rows, from -0.5 to 0.5

    def histograms(self) -> Floats:
        """The height of each bar on each node, (nodes, N_BARS)."""
        is_in_bar: Mask = self.bars[:, None] == np.arange(N_BARS)
        return np.asarray(self.counts @ is_in_bar.astype(float))


Distribution = NumberDistribution | CategoryDistribution


@dataclass(frozen=True)
class Distributions:
    columns: tuple[Distribution, ...]
    alike: tuple[Indices, ...]  # for each, the others that say nearly the same
    sizes: Floats  # (nodes,) the distinct rows that each node's counts stand for


def _disc_radii(counts: Floats) -> Floats:
    is_occupied = counts > 0
    full_count = np.quantile(counts[is_occupied], _FULL_DISC_QUANTILE)
    fullness = np.minimum(counts / full_count, 1)
    return np.where(is_occupied, _MIN_RADIUS + (_MAX_RADIUS - _MIN_RADIUS) * np.sqrt(fullness), 0)


def _edge_widths(costs: Floats) -> Floats:
    """Costs span many orders of magnitude, so an edge's width goes by the share of edges that cost more."""
    dearer_share = 1 - np.searchsorted(np.sort(costs), costs, "right") / max(len(costs), 1)
    return np.asarray(_MIN_EDGE_WIDTH + (_MAX_EDGE_WIDTH - _MIN_EDGE_WIDTH) * dearer_share**_EDGE_CONTRAST)
