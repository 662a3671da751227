"""Where the summaries overlap: for each mean, what the other summaries have near it."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices
from fedsom.federation.collection import Collected
from fedsom.neighbors.search import nearest

# Squared distances, as a share of two groups' scatters together.
_PARTNER_REACH = 0.75  # sites that were dealt one table at random have most of their means this close
_LOOSE_REACH = 2.0  # and nearly all this close, which counts only where their own means are as far apart
_RIVAL_REACH = 1.0
# Squared distances, as a share of that to the next mean of the same summary.
_LOOSE_SPACING = 2.0
_RIVAL_SPACING = 1.2


@dataclass(frozen=True)
class Overlap:
    """A mean's *rivals* are the nearest means of those other summaries that cover its place as well as its own does."""

    partner: Indices  # (means,) the nearest mean of another site, or -1 if the two groups are apart
    closest_rival: Floats  # (means,) the least squared distance to a rival; 0 if there is none
    usual_rival: Floats  # (means,) the average squared distance to them

    @classmethod
    def of(cls, shared: Collected) -> "Overlap":
        n_means = len(shared.counts)
        partner = np.full(n_means, -1)
        if len(shared.summaries) == 1:
            return cls(partner, np.zeros(n_means), np.zeros(n_means))
        # Groups of near copies have next to no scatter, and would otherwise overlap nothing.
        least_scatter = np.quantile(shared.scatter, 0.5, weights=shared.counts, method="inverted_cdf")
        scatter = np.maximum(shared.scatter, least_scatter)
        spacing = _own_spacing(shared)
        to_partner = np.full(n_means, np.inf)
        closest = np.full(n_means, np.inf)
        totals = np.zeros(n_means)
        n_rivals = np.zeros(n_means)
        for number, summary in enumerate(shared.summaries):
            own = np.flatnonzero(shared.summary_of == number)
            found, squared = nearest(shared.means, summary.means)
            near = own[found[:, 0]]
            distances = np.where(shared.summary_of == number, np.inf, squared[:, 0])
            scatters = scatter + scatter[near]

            is_rival = (distances <= _RIVAL_REACH * scatters) & (distances <= _RIVAL_SPACING * spacing)
            n_rivals += is_rival
            totals[is_rival] += distances[is_rival]
            closest[is_rival] = np.minimum(closest, distances)[is_rival]

            is_other_site = shared.sites.codes != shared.sites.codes[own[0]]
            loose_reach = np.minimum(_LOOSE_REACH * scatters, _LOOSE_SPACING * spacing)
            is_near = distances <= np.maximum(_PARTNER_REACH * scatters, loose_reach)
            is_partner = is_other_site & is_near & (distances < to_partner)
            partner[is_partner] = near[is_partner]
            to_partner[is_partner] = distances[is_partner]
        return cls(partner, np.where(n_rivals > 0, closest, 0), totals / np.maximum(n_rivals, 1))


def _own_spacing(shared: Collected) -> Floats:
    """Each mean's squared distance to the next of its own summary, or infinity if it is the only one."""
    parts = []
    for summary in shared.summaries:
        _, squared = nearest(summary.means, summary.means, 2)
        parts.append(squared[:, 1] if squared.shape[1] > 1 else np.full(1, np.inf))
    return np.concatenate(parts)
