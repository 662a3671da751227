"""Where the summaries overlap: for each mean, what the other summaries have near it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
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
        to_partner = np.full(n_means, np.inf)
        closest = np.full(n_means, np.inf)
        totals = np.zeros(n_means)
        n_rivals = np.zeros(n_means)
        for other in _nearest_in_each_summary(shared):
            n_rivals += other.is_rival
            totals[other.is_rival] += other.distances[other.is_rival]
            closest[other.is_rival] = np.minimum(closest, other.distances)[other.is_rival]
            is_partner = other.may_be_partner & (other.distances < to_partner)
            partner[is_partner] = other.means[is_partner]
            to_partner[is_partner] = other.distances[is_partner]
        return cls(partner, np.where(n_rivals > 0, closest, 0), totals / np.maximum(n_rivals, 1))


class _Nearest(NamedTuple):
    """For every mean, the nearest one of some summary."""

    means: Indices
    distances: Floats  # squared; infinite for that summary's own means
    is_rival: Mask
    may_be_partner: Mask


def _nearest_in_each_summary(shared: Collected) -> Iterator[_Nearest]:
    # Groups of near copies have next to no scatter, and would otherwise overlap nothing.
    least_scatter = np.quantile(shared.scatter, 0.5, weights=shared.counts, method="inverted_cdf")
    scatter = np.maximum(shared.scatter, least_scatter)
    spacing = _own_spacing(shared)
    for number, summary in enumerate(shared.summaries):
        own = np.flatnonzero(shared.summary_of == number)
        found, squared = nearest(shared.means, summary.means)
        near = own[found[:, 0]]
        distances = np.where(shared.summary_of == number, np.inf, squared[:, 0])
        scatters = scatter + scatter[near]
        is_rival = distances <= np.minimum(_RIVAL_REACH * scatters, _RIVAL_SPACING * spacing)
        loose_reach = np.minimum(_LOOSE_REACH * scatters, _LOOSE_SPACING * spacing)
        is_near = distances <= np.maximum(_PARTNER_REACH * scatters, loose_reach)
        is_other_site = shared.sites.codes != shared.sites.codes[own[0]]
        yield _Nearest(near, distances, is_rival, is_near & is_other_site)


def _own_spacing(shared: Collected) -> Floats:
    """Each mean's squared distance to the next of its own summary, or infinity if it is the only one."""
    parts = []
    for summary in shared.summaries:
        _, squared = nearest(summary.means, summary.means, 2)
        parts.append(squared[:, 1] if squared.shape[1] > 1 else np.full(1, np.inf))
    return np.concatenate(parts)
