"""A site's own map under the count rule. It is fine, and serves only to put rows in small groups of like ones."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, dense, squared_norms
from fedsom.encoders.projection import fit_compact_pca
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.neighbors.distinct import members_of
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import best_nodes
from fedsom.som.settings import MapSettings
from fedsom.som.stats import node_stats
from fedsom.som.training import train_map

_ROWS_PER_NODE = 1.6  # times min_count, so that most nodes have enough rows without being folded
_GROUPS_PER_NODE = 4  # of the final map; more do not make it better
_MIN_ALLOWED = 1000  # groups; verdicts need them even where the map is small
_MAX_ALLOWED = 20_000  # bounds the size of a message
_FIRST_SIGMA_SIDES = 4.5  # the map's longer side, in first sigmas: just wide enough to order it
_LAST_SIGMA = 0.3  # nearly k-means
_EPOCHS = 8  # groups need only be rough
_BLOCKS = ((1, 1), (2, 1), (2, 2), (4, 2), (4, 4), (8, 4))  # of nodes, each twice the one before
_WIDTH = 64  # principal axes; more do not change which rows are alike


@dataclass(frozen=True)
class Groups:
    of_row: Indices
    pools: tuple[Indices, ...]  # each group's block of neighbours on the site's map, for ever larger blocks


def most_groups(lattice: Lattice, site_lattice: Lattice | None) -> int:
    """How many means one site may send for a map of `lattice`."""
    wanted = max(_GROUPS_PER_NODE * lattice.size, _MIN_ALLOWED) if site_lattice is None else site_lattice.size
    return min(wanted, _MAX_ALLOWED)


def principal_rows(rows: Matrix) -> Floats:
    """Wide rows on their principal axes, in which like rows are found faster. The axes never leave the site."""
    return fit_compact_pca(rows, _WIDTH).transform(rows) if rows.shape[1] > 2 * _WIDTH else dense(rows)


def microaggregate(points: Floats, most: int, policy: DisclosurePolicy, rng: np.random.Generator) -> Groups:
    """At most `most` groups of distinct rows, each large enough for the policy."""
    n_nodes = max(1, min(most, int(len(points) / (_ROWS_PER_NODE * policy.min_count))))
    short_side = math.isqrt(n_nodes)
    long_side = n_nodes // short_side
    sigma = (max(1.0, long_side / _FIRST_SIGMA_SIDES), _LAST_SIGMA)
    settings = MapSettings.from_options((long_side, short_side), sigma=sigma, n_epochs=_EPOCHS)
    weights = train_map(points, settings, seed=rng).weights if n_nodes > 1 else points[:1].astype(np.float64)

    used_nodes, unsplit = np.unique(_fold_small_nodes(points, weights, policy), return_inverse=True)
    of_row = _split_large_groups(points, unsplit, most, policy.min_count)
    _, first_rows = np.unique(of_row, return_index=True)
    places = settings.lattice.coordinates[used_nodes[unsplit[first_rows]]]
    pools = []
    for block in _BLOCKS:
        _, block_of = np.unique(places // block @ (n_nodes, 1), return_inverse=True)
        pools.append(block_of)
    return Groups(of_row, tuple(pools))


def _nearest_centres(points: Floats, centres: Floats) -> Indices:
    found, _ = best_nodes(points, centres, "euclidean")
    return found[:, 0]


def _fold_small_nodes(points: Floats, centres: Floats, policy: DisclosurePolicy) -> Indices:
    """Each row's node, once the rows of nodes with too few have gone to the nearest node that remains."""
    nodes = _nearest_centres(points, centres)
    while True:
        stats = node_stats(points, nodes, np.zeros(len(nodes)), len(centres))
        centres = stats.means(centres)
        small = np.flatnonzero((stats.counts > 0) & ~policy.allows(stats.counts))
        if not len(small):
            return nodes
        # The smallest third go first, so that small neighbours can grow into a group of their own.
        folded = small[np.argsort(stats.counts[small], kind="stable")[: 1 + len(small) // 3]]
        kept = np.setdiff1d(stats.occupied, folded)
        is_moved = np.isin(nodes, folded)
        nodes[is_moved] = kept[_nearest_centres(points[is_moved], centres[kept])]


def _split_large_groups(points: Floats, groups: Indices, most: int, least: int) -> Indices:
    """Halve the groups that have rows to spare, the widest first, until there are `most`."""
    groups = groups.copy()
    waiting: list[tuple[float, int, Indices]] = []  # a heap by falling scatter; the first row breaks ties

    def offer(members: Indices) -> None:
        if len(members) >= 2 * least:
            scatter = float(points[members].var(axis=0).sum()) * len(members)
            heapq.heappush(waiting, (-scatter, int(members[0]), members))

    for members in members_of(groups):
        offer(members)
    for new_group in range(groups.max() + 1, most):
        if not waiting:
            break
        _, _, members = heapq.heappop(waiting)
        centred = points[members] - points[members].mean(axis=0, dtype=np.float64)
        kept, moved = _halves(centred, least)
        groups[members[moved]] = new_group
        offer(members[kept])
        offer(members[moved])
    return groups


def _halves(centred: Floats, least: int) -> tuple[Indices, Indices]:
    """The cut along one direction that leaves the least scatter, with at least `least` rows on each side."""
    n_rows = len(centred)
    sizes = np.arange(least, n_rows - least + 1)
    direction = centred[squared_norms(centred).argmax()]
    for _ in range(2):  # the second pass cuts along the line between the first one's halves
        order = np.argsort(centred @ direction, kind="stable")
        sums = np.cumsum(centred[order], axis=0)[sizes - 1]
        best = np.argmax(squared_norms(sums) / (sizes * (n_rows - sizes)))
        direction = sums[best]
    return order[: sizes[best]], order[sizes[best] :]
