"""`fit` as sites would, with all of them in this process."""

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Matrix, generator
from fedsom.federation.disclosure import MIN_COUNT
from fedsom.federation.strategies import SiteOptions, train_federated
from fedsom.fitting.options import FitOptions
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings


def federated_map(encoded: Matrix, sites: Indices, settings: MapSettings, options: FitOptions) -> NodeMap:
    """The map of these rows, given the number of each one's site."""
    rng = generator(options.seed)
    return train_federated(LocalRows(encoded), sites, settings, site_options(options), options.init, rng).node_map


def site_options(options: FitOptions) -> SiteOptions:
    """The fit's options for sites, checked."""
    checked = SiteOptions.of({"min_count": options.min_count or MIN_COUNT} | options.site_options)
    if checked.assign != "meta":
        raise FedsomError('An atlas sends each row to its best node. Only FedSOM itself can assign="prototype".')
    return checked
