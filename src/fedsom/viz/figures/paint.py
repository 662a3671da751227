"""The colours of a figure's nodes, and their legend."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from fedsom.base.display import printable
from fedsom.base.matrices import Floats, Indices
from fedsom.viz.cuts import Cut
from fedsom.viz.figures.mpl_utils import add_legend, ink, level_color
from fedsom.viz.palette import BLANK, COLORS, OTHER
from fedsom.viz.scene import Mix

_MAX_NAMED = 24  # entries of a legend that fit beside a map
_MAX_NAME_LENGTH = 30


@dataclass(frozen=True)
class Paint:
    """What share of each node takes which colour."""

    title: str
    names: tuple[str, ...]
    colors: tuple[str, ...]
    shares: Floats  # (nodes, colors)
    isolates: bool = False  # the first colour is drawn as discs of its own, sized by its own counts

    @classmethod
    def of_mix(cls, mix: Mix, only: int | None = None) -> "Paint":
        """The commonest levels, or `only` one, and the rest in grey."""
        own = list(range(min(len(mix.levels), len(COLORS)))) if only is None else [only]
        own_counts = mix.counts[:, own].toarray()
        n_filled = mix.counts.sum(axis=1)
        counts = np.column_stack([own_counts, n_filled - own_counts.sum(axis=1), mix.totals - n_filled])
        names = [printable(mix.levels[level], _MAX_NAME_LENGTH) for level in own]
        names += [f"{len(mix.levels) - len(own):,} more", mix.blank_name]
        colors = [COLORS[level] if level < len(COLORS) else ink() for level in own]
        colors += [OTHER if only is None else BLANK, BLANK]
        totals = counts.sum(axis=0)
        used = np.flatnonzero(totals.round() > 0)
        return cls(
            title=mix.name,
            names=tuple(f"{names[part]} ({totals[part]:,.0f})" for part in used),
            colors=tuple(colors[part] for part in used),
            shares=counts[:, used] / np.where(mix.totals > 0, mix.totals, 1)[:, None],
            isolates=only is not None,
        )

    @classmethod
    def of_cut(cls, cut: Cut, counts: Floats) -> "Paint":
        sizes = np.bincount(cut.clusters, counts, len(cut.colors))
        names = tuple(f"{cluster} ({size:,.0f})" for cluster, size in enumerate(sizes))
        is_in_cluster = cut.clusters[:, None] == np.arange(len(names))
        return cls("cluster", names, tuple(map(level_color, cut.colors)), is_in_cluster.astype(np.float32))

    def add_legend(self, ax: Axes) -> None:
        entries = list(zip(self.names, self.colors, strict=True))[:_MAX_NAMED]
        if len(self.names) > _MAX_NAMED:
            entries.append((f"and {len(self.names) - _MAX_NAMED:,} more", "none"))
        add_legend(ax, self.title, entries)

    def main_colors(self, nodes: Indices) -> list[str]:
        """The colour that has most of each of these nodes."""
        return [self.colors[part] for part in self.shares[nodes].argmax(axis=1)]
