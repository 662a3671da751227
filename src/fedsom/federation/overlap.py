"""Where the summaries overlap: for each mean, what the other summaries have near it."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices
from fedsom.federation.collection import Collected
from fedsom.neighbors.search import nearest

_REACH = 2.0  # two groups overlap if their squared distance is within this many times their scatters


@dataclass(frozen=True)
class Overlap:
    partner: Indices  # (means,) the nearest mean of another site that overlaps it, or -1
    n_overlapping: Floats  # (means,) the other summaries that have a mean which overlaps it
    closest: Floats  # (means,) the least squared distance to those means; 0 if there are none
    usual: Floats  # (means,) the average squared distance to them

    @classmethod
    def of(cls, shared: Collected) -> "Overlap":
        n_means = len(shared.counts)
        # Groups of near copies have next to no scatter, and would otherwise overlap nothing.
        least_scatter = np.quantile(shared.scatter, 0.5, weights=shared.counts, method="inverted_cdf")
        scatter = np.maximum(shared.scatter, least_scatter)
        partner = np.full(n_means, -1)
        to_partner = np.full(n_means, np.inf)
        closest = np.full(n_means, np.inf)
        totals = np.zeros(n_means)
        n_overlapping = np.zeros(n_means)
        for number in range(len(shared.summaries) if len(shared.summaries) > 1 else 0):
            own = np.flatnonzero(shared.summary_of == number)
            found, squared = nearest(shared.means, shared.means[own])
            near = own[found[:, 0]]
            overlaps = (shared.summary_of != number) & (squared[:, 0] <= _REACH * (scatter + scatter[near]))
            distances = np.where(overlaps, squared[:, 0], np.inf)
            n_overlapping += overlaps
            totals[overlaps] += distances[overlaps]
            closest = np.minimum(closest, distances)
            is_partner = (distances < to_partner) & (shared.sites.codes != shared.sites.codes[own[0]])
            partner[is_partner] = near[is_partner]
            to_partner[is_partner] = distances[is_partner]
        closest[n_overlapping == 0] = 0
        return cls(partner, n_overlapping, closest, totals / np.maximum(n_overlapping, 1))
