"""A site's own map. It is fine, and serves only to put the site's rows in small groups of like ones."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array, Matrix, dense, squared_norms
from fedsom.encoders.projection import fit_pca
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.neighbors.distinct import members_of
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import best_nodes
from fedsom.som.settings import MapSettings
from fedsom.som.stats import node_stats
from fedsom.som.training import train_map

_ROWS_PER_NODE = 1.6  # times min_count
_GROUPS_PER_NODE, _MIN_ALLOWED, _MAX_ALLOWED = 4, 1000, 20_000
_LAST_SIGMA, _EPOCHS = 0.3, 8
_BLOCKS = ((1, 1), (2, 1), (2, 2), (4, 2), (4, 4), (8, 4))
_WIDTH = 64


@dataclass(frozen=True)
class Groups:
    of_row: Array
    pools: tuple[Array, ...]  # each group's block of neighbours on the site's map, for ever larger blocks


def most_groups(lattice: Lattice, site_lattice: Lattice | None) -> int:
    """How many means one site may send for a map of `lattice`. By default, more would not make that map better."""
    wanted = max(_GROUPS_PER_NODE * lattice.size, _MIN_ALLOWED) if site_lattice is None else site_lattice.size
    return min(wanted, _MAX_ALLOWED)


def narrowed(rows: Matrix) -> Array:
    """Wide rows on their principal axes, in which like rows are found faster. The axes never leave the site."""
    return fit_pca(rows, _WIDTH).transform(rows) if rows.shape[1] > 2 * _WIDTH else dense(rows)


def microaggregate(points: Array, most: int, rule: DisclosurePolicy, rng: np.random.Generator) -> Groups:
    """At most `most` groups of distinct rows, each large enough for `rule`."""
    n_nodes = max(1, min(most, int(len(points) / (_ROWS_PER_NODE * rule.min_count))))
    short = math.isqrt(n_nodes)
    shape = n_nodes // short, short
    settings = MapSettings.from_options(shape, sigma=(max(1.0, shape[0] / 4.5), _LAST_SIGMA), n_epochs=_EPOCHS)
    weights = train_map(points, settings, seed=rng).weights if n_nodes > 1 else points[:1].astype(np.float64)
    used, nodes = np.unique(_folded(points, weights, rule), return_inverse=True)
    of_row = _split(points, nodes, most, rule.min_count)
    node_of = nodes[np.unique(of_row, return_index=True)[1]]
    places = settings.lattice.coordinates[used[node_of]]
    pools = (np.unique(places // block @ (n_nodes, 1), return_inverse=True)[1] for block in _BLOCKS)
    return Groups(of_row, tuple(pools))


def _folded(points: Array, centres: Array, rule: DisclosurePolicy) -> Array:
    """Each row's node, once the rows of nodes with too few have gone to the nearest node that remains."""
    nodes = best_nodes(points, centres, "euclidean")[0][:, 0]
    while True:
        stats = node_stats(points, nodes, np.zeros(len(nodes)), len(centres))
        centres, small = stats.means(centres), np.flatnonzero((stats.counts > 0) & ~rule.allows(stats.counts))
        if not len(small):
            return nodes
        # The smallest go first, so that small neighbours can grow into a group of their own.
        folded = small[np.argsort(stats.counts[small], kind="stable")[: 1 + len(small) // 3]]
        kept, moved = np.setdiff1d(stats.occupied, folded), np.isin(nodes, folded)
        nodes[moved] = kept[best_nodes(points[moved], centres[kept], "euclidean")[0][:, 0]]


def _split(points: Array, groups: Array, most: int, least: int) -> Array:
    """Halve the groups that have rows to spare, the widest first, until there are `most`."""
    groups, waiting = groups.copy(), list[tuple[float, int, Array]]()

    def offer(at: Array) -> None:
        if len(at) >= 2 * least:
            heapq.heappush(waiting, (-float(points[at].var(axis=0).sum()) * len(at), int(at[0]), at))

    for at in members_of(groups):
        offer(at)
    for number in range(groups.max() + 1, most):
        if not waiting:
            break
        at = heapq.heappop(waiting)[2]
        kept, moved = (at[half] for half in _halves(points[at] - points[at].mean(axis=0, dtype=np.float64), least))
        groups[moved] = number
        offer(kept)
        offer(moved)
    return groups


def _halves(centred: Array, least: int) -> tuple[Array, Array]:
    """The cut along one direction that leaves the least scatter, with at least `least` rows on each side."""
    n_rows, direction = len(centred), centred[squared_norms(centred).argmax()]
    sizes = np.arange(least, n_rows - least + 1)
    for _ in range(2):
        order = np.argsort(centred @ direction, kind="stable")
        sums = np.cumsum(centred[order], axis=0)[sizes - 1]
        best = np.argmax(squared_norms(sums) / (sizes * (n_rows - sizes)))
        direction = sums[best]
    return order[: sizes[best]], order[sizes[best] :]
