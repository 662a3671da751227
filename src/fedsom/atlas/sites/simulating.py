"""`fit` as sites would, with all of them in this process."""

from fedsom.atlas.recipe import Recipe
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, generator
from fedsom.federation.strategies import SiteOptions, train_federated
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings


def federated_map(encoded: Matrix, sites: Array, settings: MapSettings, recipe: Recipe) -> NodeMap:
    """The map of these rows, given the number of each one's site."""
    options, init = site_options(recipe), recipe.map_options.get("init", "pca")
    return train_federated(LocalRows(encoded), sites, settings, options, init, generator(recipe.seed)).node_map


def site_options(recipe: Recipe) -> SiteOptions:
    options = SiteOptions.of({"min_count": recipe.min_count} | recipe.site_options)
    if options.assign != "meta":
        raise FedsomError('An atlas sends each row to its best node. Only FedSOM itself can assign="prototype".')
    return options
