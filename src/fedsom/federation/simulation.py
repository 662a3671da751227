"""`fit` as sites would, with all of them in this process."""

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, generator
from fedsom.federation.disclosure import MIN_COUNT
from fedsom.federation.strategies import SiteOptions, train_federated
from fedsom.fitting.options import FitOptions
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings


def federated_map(encoded: Matrix, sites: Array, settings: MapSettings, recipe: FitOptions) -> NodeMap:
    """The map of these rows, given the number of each one's site."""
    options, init = site_options(recipe), recipe.init
    return train_federated(LocalRows(encoded), sites, settings, options, init, generator(recipe.seed)).node_map


def site_options(recipe: FitOptions) -> SiteOptions:
    options = SiteOptions.of({"min_count": recipe.min_count or MIN_COUNT} | recipe.site_options)
    if options.assign != "meta":
        raise FedsomError('An atlas sends each row to its best node. Only FedSOM itself can assign="prototype".')
    return options
