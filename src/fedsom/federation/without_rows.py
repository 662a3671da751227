"""`fit --no-rows`: the protocol of real sites, with all of them in this process. Each call is a release of its own."""

from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.federation.agreement import agree_schema
from fedsom.federation.merge import MapTrainer, merged_state
from fedsom.federation.messages import SiteProfile
from fedsom.federation.plan import Plan, map_settings, plan_for
from fedsom.federation.rules import SummaryRequest, rule_for
from fedsom.federation.simulation import federated_map, site_options
from fedsom.federation.terms import Terms
from fedsom.federation.units import Units, check_header, has_column, with_unit
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import TrainingRows, find_schema, fit_encoder, training_rows
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table

_WHOLE_TABLE = "all"  # the name of the one site of a table that has none


def fit_without_rows(table: Table, options: FitOptions) -> AtlasState:
    """The columns are described once for the whole table, and each site then summarizes its own rows."""
    strategy = site_options(options)
    if strategy.method.reveals_rows and not options.public_rows:
        raise FedsomError(
            f'Under the "{strategy.strategy}" strategy a node can be a single row. Use "weighted", or --public-rows.'
        )
    terms = _terms(options)
    rule = rule_for(terms)
    check_header(table)
    table = with_unit(_with_roles_of_like(table, options), options.unit)
    units = Units.of(table)
    units.tell()

    profiles = [rule.describe(table, units, _WHOLE_TABLE)] if options.like is None else []
    plan = _plan(table, profiles, options)
    summaries = rule.summarize(table, units, SummaryRequest(plan, _WHOLE_TABLE, share_labels=True, split=options))
    if not profiles:
        n_rows = sum(summary.counts.sum() for summary in summaries)
        plan = replace(plan, settings=map_settings(options, n_rows, terms.group_size))

    has_sites = options.n_sites is not None or table.options.site is not None
    train = _trainer_on_rows(table, plan, options) if has_sites and strategy.method.reveals_rows else None
    state = merged_state(plan, summaries, train=train)
    if has_sites:
        return state
    no_sites = CountTable.of(Categorical.blank(0), np.zeros(0, np.intp), state.node_map.lattice.size)
    return replace(state, site_counts=no_sites)


def _with_roles_of_like(table: Table, options: FitOptions) -> Table:
    """The other map's label, id and site columns serve where the table has them and was not given its own."""
    if options.like is None:
        return table
    for role in ("label", "id", "site"):
        column = getattr(options.like.schema, role)
        if getattr(table.options, role) is None and has_column(table, column):
            table = table.with_roles(**{role: column})
    return table


def _terms(options: FitOptions) -> Terms:
    """Where the user says that these very rows are public, noise would protect nothing, so it must be asked for."""
    are_public = options.public_rows and options.like is None and options.epsilon is None
    return Terms.of(options.epsilon, options.noise and not are_public, options.min_count)


def _plan(table: Table, profiles: list[SiteProfile], options: FitOptions) -> Plan:
    """With public rows, the encoder is fitted to the rows themselves."""
    if not (profiles and options.public_rows):
        return plan_for(profiles, options)
    pipeline = FeaturePipeline(agree_schema(profiles))
    fitted, _ = fit_encoder(pipeline.schema, _public_rows(table, pipeline, options), options)
    return plan_for(profiles, options, fitted)


def _public_rows(table: Table, pipeline: FeaturePipeline, options: FitOptions) -> TrainingRows:
    schema, scan = find_schema(table, FitOptions(like=pipeline))
    return training_rows(schema, scan, table, options)


def _trainer_on_rows(table: Table, plan: Plan, options: FitOptions) -> MapTrainer:
    """For the strategies that need more than means, which only public rows may use."""

    def train(pipeline: FeaturePipeline, _: LocalRows) -> NodeMap:
        rows = _public_rows(table, pipeline, options)
        assert rows.sites is not None
        return federated_map(pipeline.encode(rows.rows)[rows.row_of], rows.sites, plan.settings, options)

    return train
