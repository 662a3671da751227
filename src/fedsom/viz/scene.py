"""What there is to draw: plain values, which the figures take as they are and the explorer takes as JSON."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array
from fedsom.query.triage import Triage
from fedsom.som.lattice import Lattice
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.viz.layout import Layout, lay_out
from fedsom.viz.palette import COLORS

N_BARS = 24


@dataclass(frozen=True)
class Ground:
    """The lattice and its weighted graph, on which all else is drawn."""

    shape: tuple[int, ...]
    layout: Layout
    counts: Array  # (nodes,) all rows, kept or not
    radii: Array  # (nodes,) of each node's disc, whose area grows with its count
    edges: Array  # (edges, 2) those between occupied nodes that are drawn side by side
    widths: Array  # (edges,) greater for a lower cost

    @classmethod
    def of(cls, lattice: Lattice, counts: Array, edges: Array, costs: Array) -> "Ground":
        layout = lay_out(lattice)
        drawn = layout.touching(edges) & (counts[edges] > 0).all(axis=1)
        # Costs span many orders of magnitude, so an edge's width goes by the share of edges that cost more.
        costs = costs[drawn]
        dearer = 1 - np.searchsorted(np.sort(costs), costs, "right") / max(len(costs), 1)
        full = np.quantile(counts[counts > 0], 0.97)  # or one crowded node would shrink all the others to dots
        radii = np.where(counts > 0, 0.1 + 0.33 * np.sqrt(np.minimum(counts / full, 1)), 0)
        return cls(lattice.shape, layout, counts, radii, edges[drawn], 0.02 + 0.2 * dearer**2.5)


@dataclass(frozen=True)
class Mix:
    """How the rows of each node divide among the levels of a label, a site or a text column."""

    name: str
    levels: tuple[str, ...]  # the commonest first; the first few have a colour each
    counts: sparse.csr_array  # (nodes, levels)
    totals: Array  # (nodes,) the rows that were counted, blanks included

    @classmethod
    def of(cls, name: str, tally: CountTable, totals: Array) -> "Mix":
        sizes = tally.counts.sum(axis=0)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        if len(order) <= len(COLORS) and all(tally.levels[at].isdecimal() for at in order):
            order.sort(key=lambda at: tally.levels[at].zfill(20))
        counts = sparse.csr_array(tally.counts[:, order])
        return cls(name, tuple(tally.levels[at] for at in order), counts, np.maximum(totals, counts.sum(axis=1)))


@dataclass(frozen=True)
class Levels:
    """A text column or a flag across the nodes, counted over the rows that were summarised."""

    name: str
    is_flag: bool
    levels: tuple[str, ...]
    counts: Array  # (nodes, levels)


@dataclass(frozen=True)
class Numbers:
    """A numeric column across the nodes. Values are in its own units; NaN is a blank."""

    name: str
    is_logged: bool
    counts: Array  # (nodes, bins) the bins rise, and are much finer than the bars of a histogram
    values: Array  # (bins,) each bin's median
    exact: Array  # (bins,) whether it holds that value alone
    bars: Array  # (bins,) which of `N_BARS` bars it belongs to; -1 for blanks
    ends: Array  # (2,) the values at the first and the last bar
    medians: Array  # (nodes,)
    means: Array  # (nodes,)
    scaled_means: Array  # (nodes,)
    ranks: Array  # (nodes,) the mean rank of the node's rows among all rows, from -0.5 to 0.5

    def histograms(self) -> Array:
        """(nodes, N_BARS)"""
        return np.asarray(self.counts @ (self.bars[:, None] == np.arange(N_BARS)).astype(float))


@dataclass(frozen=True)
class Columns:
    columns: tuple[Numbers | Levels, ...]
    alike: tuple[Array, ...]  # for each, the others that say nearly the same
    sizes: Array  # (nodes,) the distinct rows that each node's counts stand for


@dataclass(frozen=True)
class Listing:
    """Some rows by name."""

    ids: tuple[str, ...] | Array  # text, or row numbers
    nodes: Array
    texts: dict[str, Categorical]  # "label", and whatever else is known of them


@dataclass(frozen=True)
class Pictures:
    pixels: Array  # (pictures, height, width, 1 or 3 channels) uint8
    owners: Array  # (pictures,) rising positions in a listing, or node numbers


@dataclass(frozen=True)
class Routes:
    """The path between any two of some nodes."""

    nodes: Array  # (n,)
    ends: Array  # (n,) the listed row at which a path from that node starts
    stops: Array  # (n,) and the one through which a path passes
    before: Array  # (n, n) for each start, the stop before each other one
    distances: Array  # (n (n - 1) / 2,) the lower triangle, line by line


@dataclass(frozen=True)
class NewRowsLayer:
    """New rows, placed on the map."""

    triage: Triage
    summary: tuple[str, ...]
    verdicts: Mix
    groups: Mix  # of the unfamiliar rows
    listing: Listing  # the unfamiliar groups first
    novelty: Array  # (listed,)
    pictures: Pictures | None
