"""`fit --no-rows`: the protocol of real sites, with all of them in this process."""

from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.progress import log, progress
from fedsom.federation.agreeing import agree_schema
from fedsom.federation.describing import describe
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.federation.merge import merged_state
from fedsom.federation.plan import map_settings, plan_for
from fedsom.federation.simulation import federated_map, site_options
from fedsom.federation.strategies import check_silent
from fedsom.fitting.encoding import fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import find_schema, scanned_rows, site_numbers
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import members_of, unique_rows
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.scan import infer_roles
from fedsom.tables.table import Table


def fit_without_rows(table: Table, recipe: FitOptions) -> AtlasState:
    """The columns are described once for the whole table, and each site then summarizes its own rows."""
    options = site_options(recipe)
    if options.strategy != "weighted" and not recipe.public_rows:
        raise FedsomError(
            f'Under the "{options.strategy}" strategy a node can be a single row. Use "weighted", or --public-rows.'
        )
    if recipe.like is None:
        found, columns = infer_roles(table)
        for note in found.notes:
            log.warning(note)
        profiles = [describe(found, columns, "all", DisclosurePolicy(options.min_count), table.name)]
        plan = None if recipe.public_rows else plan_for(profiles, recipe)
        schema = plan.pipeline.schema if plan else agree_schema(profiles)
    else:
        profiles, plan = [], plan_for([], recipe)
        schema, found = find_schema(table, recipe)
    batch = scanned_rows(schema, found, table)
    sites, rate = site_numbers(batch.metadata.sites, recipe), found.rate
    del found
    if plan is None:
        rows, row_of = unique_rows(batch.rows)
        labels = CountTable.of(batch.metadata.labels, row_of, rows.shape[0]).majority()[0]
        plan = plan_for(profiles, recipe, fit_pipeline(schema, rows, labels, recipe)[0])
    elif not profiles:
        plan = replace(plan, settings=map_settings(recipe, len(batch.metadata)))

    names = batch.metadata.sites if batch.metadata.sites.levels or sites is None else Categorical.of_numbers(sites)
    members = [np.arange(len(names))] if sites is None else members_of(sites)
    summarize, summaries, silent = plan.summarizer(options.min_count), [], []
    with progress("Summarizing the rows", len(members)) as advance:
        for at in members:
            name = (names.values(at[:1])[0] or "all")[:200]
            summary = summarize(
                name, batch.rows if sites is None else batch.rows[at], batch.metadata.labels.take(at), rate
            )
            summaries += [summary] if summary else []
            silent += [] if summary else [len(at)]
            advance(1)
    check_silent(silent, len(members), len(names), options.min_count)
    if sites is None or options.strategy == "weighted":
        state = merged_state(plan, summaries)
    else:
        settings = plan.settings
        state = merged_state(
            plan,
            summaries,
            train=lambda pipeline, *_: federated_map(pipeline.encode(batch.rows), sites, settings, recipe),
        )
    no_sites = CountTable.of(Categorical.blank(0), np.zeros(0, int), plan.settings.lattice.size)
    return replace(state, site_counts=no_sites) if sites is None else state
