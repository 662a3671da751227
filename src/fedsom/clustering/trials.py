"""One trial: a tree grown on rows that are weighted, scaled and divided into cells at random."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices
from fedsom.clustering.cells import draw_cells, group_means, squared_gaps, without_gaps
from fedsom.clustering.space import bound_columns, damp_far_points, shrink_noise
from fedsom.clustering.tree import Tree, centroid_tree
from fedsom.som.nodemap import best_nodes

# Ward's method has 1, and would rather halve a large family than part two small ones. At 0, single rows peel off first.
MASS_POWER = 0.55
_CELL_COUNT_SPREAD = 0.3  # trials differ this much in their number of cells, so that no one scale decides
_COLUMN_JITTER = 0.2  # the deviation of the log of a column's scale
_CROWDING_POWER = 0.1  # a step between full cells is a little cheaper than one between sparse ones
_ROUTE_WORK = 30_000_000  # waypoints x pairs of cells; all cells are waypoints in a trial of up to 310
_ROUTE_SHARE = 0.65  # in the geometric mean of route and straight line
_LEVELLING = 4  # gaps level off toward this many times their mean


@dataclass(frozen=True)
class Trial:
    cell_of: Indices  # (points,) each point's leaf in the tree
    tree: Tree


def run_trial(points: Floats, weights: Floats, n_cells: int, rng: np.random.Generator) -> Trial:
    """A tree over about `n_cells` cells of the `standard_points`."""
    n_cells = round(n_cells * rng.uniform(1 - _CELL_COUNT_SPREAD, 1 + _CELL_COUNT_SPREAD))
    cell_of = draw_cells(points, weights, n_cells, rng)
    centres, _ = group_means(points, weights, cell_of)
    nearest, _ = best_nodes(points, centres.astype(np.float32), "euclidean")
    cell_of = without_gaps(nearest[:, 0])

    column_scales = np.exp(_COLUMN_JITTER * rng.standard_normal(points.shape[1], np.float32))
    denoised = shrink_noise(bound_columns(points) * column_scales, weights, cell_of)
    damped = damp_far_points(denoised, weights)
    means, counts = group_means(damped, weights, cell_of)
    gaps = travel_gaps(squared_gaps(means), counts, rng)
    return Trial(cell_of, centroid_tree(gaps, counts, MASS_POWER))


def travel_gaps(squared: Floats, counts: Floats, rng: np.random.Generator) -> Floats:
    """How far apart cells are: a geometric mean of their squared distance and the cost of the cheapest route.

    A step costs its squared length. Many short steps are therefore cheaper than one across a gap, and a long thin group
    holds together. The result is in units of the mean over pairs of rows.
    """
    from fedsom.clustering.kernels import shorten_routes

    shares = counts / counts.sum()
    ease = (shares**-_CROWDING_POWER).astype(np.float32)
    squared = squared.astype(np.float32)
    routes = squared * ease * ease[:, None]
    n_waypoints = _ROUTE_WORK // len(counts) ** 2
    shorten_routes(routes, rng.permutation(len(counts))[:n_waypoints])
    gaps = routes**_ROUTE_SHARE * squared ** (1 - _ROUTE_SHARE)
    gaps /= float(shares @ gaps @ shares) or 1.0
    return np.asarray(gaps / (1 + gaps / _LEVELLING))
