"""The compiled loops of clustering. Groups are numbered as in SciPy: merge number i makes group `n_leaves + i`."""

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Floats, Indices


@inline
def _find_partner(gaps: Floats, masses: Floats, point: int, partners: Indices, costs: Floats) -> None:
    """Note the point that is cheapest to merge with this one, and the cost."""
    best = point
    lowest = np.inf
    for other in range(masses.shape[0]):
        cost = gaps[point, other] * masses[other] / (masses[point] + masses[other])
        if cost < lowest:
            best = other
            lowest = cost
    partners[point] = best
    costs[point] = lowest * masses[point]


@kernel
def merge_cheapest(
    gaps: Floats, counts: Floats, mass_power: float, centroid: float, merges: Indices, paid: Floats
) -> None:
    """Merge the cheapest pair until one group is left. It fills `merges` and `paid`, and uses up `gaps` and `counts`.

    A merge costs the gap times m m' / (m + m'), where a group's mass m is its count to `mass_power`. Gaps are updated
    as by Lance and Williams: between centroids if `centroid` is 1, and as the mean over all pairs if it is 0.
    """
    n_points = counts.shape[0]
    masses = np.empty(n_points)
    costs = np.empty(n_points)
    partners = np.empty(n_points, np.int64)
    groups = np.empty(n_points, np.int64)
    for point in range(n_points):
        masses[point] = counts[point] ** mass_power
        groups[point] = point
        gaps[point, point] = np.inf
    for point in range(n_points):
        _find_partner(gaps, masses, point, partners, costs)
    for merge in range(n_points - 1):
        gone = 0
        for point in range(n_points):
            if costs[point] < costs[gone]:
                gone = point
        kept = partners[gone]
        merges[merge, 0] = groups[gone]
        merges[merge, 1] = groups[kept]
        paid[merge] = costs[gone]
        share = counts[gone] / (counts[gone] + counts[kept])
        inward = centroid * share * (1 - share) * gaps[gone, kept]
        counts[kept] += counts[gone]
        masses[kept] = counts[kept] ** mass_power
        groups[kept] = n_points + merge
        costs[gone] = np.inf
        gaps[kept, gone] = np.inf
        for other in range(n_points):
            if other == kept or costs[other] == np.inf:
                continue
            gap = max(share * gaps[gone, other] + (1 - share) * gaps[kept, other] - inward, 0.0)
            gaps[kept, other] = gap
            gaps[other, kept] = gap
            gaps[other, gone] = np.inf
            cost = gap * masses[kept] * masses[other] / (masses[kept] + masses[other])
            if cost <= costs[other]:
                partners[other] = kept
                costs[other] = cost
            elif partners[other] == gone or partners[other] == kept:
                _find_partner(gaps, masses, other, partners, costs)
        _find_partner(gaps, masses, kept, partners, costs)


@kernel
def shorten_routes(costs: Floats, waypoints: Indices) -> None:
    """Lower each cost to that of the cheapest route whose stops are all among the waypoints."""
    onward = np.empty(costs.shape[0], np.float32)
    for waypoint in waypoints:
        for end in range(costs.shape[0]):
            onward[end] = costs[waypoint, end]
        for start in range(costs.shape[0]):
            so_far = costs[start, waypoint]
            for end in range(costs.shape[0]):
                costs[start, end] = min(costs[start, end], so_far + onward[end])


@kernel
def add_upward(merges: Indices, values: Floats) -> None:
    """Give each merged group the sum of its parts' rows of `values`, which holds a row for every group."""
    n_leaves = merges.shape[0] + 1
    for merge in range(n_leaves - 1):
        first, second = merges[merge, 0], merges[merge, 1]
        for column in range(values.shape[1]):
            values[n_leaves + merge, column] = values[first, column] + values[second, column]


@kernel
def add_joining_values(steps: Floats, places: Indices, totals: Floats) -> None:
    """For each pair of items, add the greatest of the `steps` that lie between their places in a row.

    `steps[i]` lies between places i - 1 and i, and `steps[0]` is the value for two items in one place.
    """
    greatest = np.empty(steps.shape[0], np.float32)
    for item in range(places.shape[0]):
        own = places[item]
        greatest[own] = steps[0]
        for place in range(own + 1, steps.shape[0]):
            greatest[place] = max(greatest[place - 1], steps[place])
        for place in range(own - 1, -1, -1):
            greatest[place] = max(greatest[place + 1], steps[place + 1])
        for other in range(places.shape[0]):
            totals[item, other] += greatest[np.uint64(places[other])]
