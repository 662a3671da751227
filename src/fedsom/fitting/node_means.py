"""Weights for a map that follow from where its rows lie."""

import numpy as np

from fedsom.base.matrices import Floats, dense
from fedsom.som.neighborhood import smooth
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.stats import NodeStats

_TRACE = 1e-20  # of the whole map's mean, which reaches a node that has no rows anywhere near


def means_around(node_map: NodeMap, stats: NodeStats, sigma: float) -> Floats:
    """For each node, the mean of the rows on and around it, as one epoch of training with this `sigma` gives."""
    totals = np.column_stack([stats.counts, stats.sums])
    nearby = smooth(node_map.lattice, "gaussian", sigma, totals) + _TRACE * totals.mean(axis=0)
    return dense(measured_as(nearby[:, 1:] / nearby[:, :1], node_map.metric))
