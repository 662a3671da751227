"""Choosing between the fit that keeps rows and the one that does not."""

from dataclasses import replace

from fedsom.base.matrices import Indices, Matrix
from fedsom.fitting.options import FitOptions
from fedsom.model.state import AtlasState
from fedsom.neighbors.device import on_device
from fedsom.som.nodemap import NodeMap
from fedsom.som.settings import MapSettings
from fedsom.tables.table import Table


def fit_table(table: Table, options: FitOptions) -> AtlasState:
    """The fitted state, which remembers its options."""
    with on_device(options.device):
        if options.keep_rows:
            from fedsom.fitting.stages import fit_state

            state = fit_state(table, options, _train_as_sites)
        else:
            from fedsom.federation.without_rows import fit_without_rows

            state = fit_without_rows(table, options)
    return replace(state, parameters=options.to_json())


def _train_as_sites(encoded: Matrix, sites: Indices, settings: MapSettings, options: FitOptions) -> NodeMap:
    """Federation is imported only by a fit that has sites."""
    from fedsom.federation.simulation import federated_map

    return federated_map(encoded, sites, settings, options)
