"""A site's own map. It is fine, and serves only to put the site's rows in small groups of like ones."""

import math
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Array, Matrix, dense
from fedsom.encoders.projection import fit_pca
from fedsom.federation.disclosure import Rule
from fedsom.som.nodemap import best_nodes
from fedsom.som.settings import MapSettings
from fedsom.som.stats import node_stats
from fedsom.som.training import train_map

_ROWS_PER_NODE = 1.2  # times min_count; folding the smaller nodes leaves about 8 rows in a group
_GROUPS_PER_NODE, _LEAST_ALLOWED, _MOST_ALLOWED = 4, 1000, 20_000
_LAST_SIGMA, _EPOCHS = 0.3, 8
_BLOCKS = ((2, 1), (2, 2), (4, 2), (4, 4), (8, 4))
_WIDTH = 64


@dataclass(frozen=True)
class Groups:
    of_row: Array
    centres: Array
    blocks: tuple[Array, ...]  # each group's block of neighbours on the site's map, for ever larger blocks


def most_groups(n_nodes: int) -> int:
    """How many means one site may send for a map of `n_nodes`. More would not make that map better."""
    return min(max(_GROUPS_PER_NODE * n_nodes, _LEAST_ALLOWED), _MOST_ALLOWED)


def narrowed(rows: Matrix) -> Array:
    """Wide rows on their principal axes, in which like rows are found faster. The axes never leave the site."""
    return fit_pca(rows, _WIDTH).transform(rows) if rows.shape[1] > 2 * _WIDTH else dense(rows)


def find_groups(points: Array, most: int, rule: Rule, rng: np.random.Generator) -> Groups:
    """At most `most` groups of distinct rows, each large enough for `rule`."""
    n_nodes = max(1, min(most, int(len(points) / (_ROWS_PER_NODE * rule.min_count))))
    short = math.isqrt(n_nodes)
    shape = n_nodes // short, short
    settings = MapSettings.from_options(shape, sigma=(max(1.0, shape[0] / 4.5), _LAST_SIGMA), n_epochs=_EPOCHS)
    centres = train_map(points, settings, seed=rng).weights if n_nodes > 1 else points[:1].astype(np.float64)
    nodes = best_nodes(points, centres, "euclidean")[0][:, 0]
    while True:
        stats = node_stats(points, nodes, np.zeros(len(nodes)), len(centres))
        centres, small = stats.means(centres), np.flatnonzero((stats.counts > 0) & ~rule.allows(stats.counts))
        if not len(small):
            break
        # The smallest go first, so that small neighbours can grow into a group of their own.
        folded = small[np.argsort(stats.counts[small], kind="stable")[: 1 + len(small) // 3]]
        kept, moved = np.setdiff1d(stats.occupied, folded), np.isin(nodes, folded)
        nodes[moved] = kept[best_nodes(points[moved], centres[kept], "euclidean")[0][:, 0]]
    used, of_row = np.unique(nodes, return_inverse=True)
    places = settings.lattice.coordinates[used]
    blocks = tuple(np.unique(places // block @ (n_nodes, 1), return_inverse=True)[1] for block in _BLOCKS)
    return Groups(of_row, centres[used], blocks)
