"""Colours, shared by the figures and the explorer."""

from collections.abc import Iterable

import numpy as np

from fedsom.base.matrices import Array

# Okabe and Ito's seven, and three more that stay apart from them under each kind of colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#961e2d", "#9678f0", "#784b69")
OTHER, BLANK, EMPTY = "#c4c8ce", "#e3e5e9", "#f3f4f6"
RAMP = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")  # viridis


def cluster_colors(cuts: Iterable[Array], edges: Array) -> list[Array]:
    """For ever finer cuts, each cluster's position in `COLORS`. Clusters must be numbered from the largest.

    When a cluster splits, its largest part keeps the colour. The others take the rarest that no neighbour has.
    """
    colors, inherited = [], None
    for clusters in cuts:
        first_nodes = np.unique(clusters, return_index=True)[1]
        own = np.full(len(first_nodes), -1)
        if inherited is not None:
            coarser, its_colors = inherited
            parents, heirs = np.unique(coarser[first_nodes], return_index=True)
            own[heirs] = its_colors[parents]
        pairs = clusters[np.vstack([edges, edges[:, ::-1]])]
        for cluster in np.flatnonzero(own < 0):
            beside = np.bincount(own[pairs[pairs[:, 0] == cluster, 1]] + 1, minlength=len(COLORS) + 1)[1:]
            own[cluster] = np.lexsort((np.bincount(own + 1, minlength=len(COLORS) + 1)[1:], beside))[0]
        colors.append(own)
        inherited = clusters, own
    return colors
