"""`fit --no-rows`: the protocol of real sites, with all of them in this process."""

from dataclasses import replace

import numpy as np

from fedsom.analysis.tally import Tally
from fedsom.atlas.building.encoding import fit_space
from fedsom.atlas.building.fitting import find_schema, kept_rows, site_numbers
from fedsom.atlas.recipe import Recipe
from fedsom.atlas.sites.merging import merged_state
from fedsom.atlas.sites.planning import map_settings, plan_for
from fedsom.atlas.sites.simulating import federated_map, site_options
from fedsom.atlas.state import AtlasState
from fedsom.base.errors import FedsomError
from fedsom.base.progress import log, progress
from fedsom.federation.agreeing import agree_schema
from fedsom.federation.describing import describe
from fedsom.federation.disclosure import Rule
from fedsom.federation.strategies import check_silent
from fedsom.nearest.distinct import members_of, without_repeats
from fedsom.tables.survey import study
from fedsom.tables.table import Table
from fedsom.tables.text import Text


def fit_without_rows(table: Table, recipe: Recipe) -> AtlasState:
    """The columns are described once for the whole table, and each site then summarizes its own rows."""
    options = site_options(recipe)
    if options.strategy != "weighted" and not recipe.public_rows:
        raise FedsomError(
            f'Under the "{options.strategy}" strategy a node can be a single row. Use "weighted", or --public-rows.'
        )
    if recipe.like is None:
        found, columns = study(table)
        for note in found.notes:
            log.warning(note)
        profiles = [describe(found, columns, "all", Rule(options.min_count), table.name)]
        plan = None if recipe.public_rows else plan_for(profiles, recipe)
        schema = plan.space.schema if plan else agree_schema(profiles)
    else:
        profiles, plan = [], plan_for([], recipe)
        schema, found = find_schema(table, recipe)
    batch = kept_rows(schema, found, table)
    sites, rate = site_numbers(batch.names.sites, recipe), found.rate
    del found
    if plan is None:
        rows, row_of = without_repeats(batch.rows)
        labels = Tally.of(batch.names.labels, row_of, rows.shape[0]).majority()[0]
        plan = plan_for(profiles, recipe, fit_space(schema, rows, labels, recipe)[0])
    elif not profiles:
        plan = replace(plan, settings=map_settings(recipe, len(batch.names)))

    names = batch.names.sites if batch.names.sites.levels or sites is None else Text.of_numbers(sites)
    members = [np.arange(len(names))] if sites is None else members_of(sites)
    summarize, summaries, silent = plan.summarizer(options.min_count), [], []
    with progress("Summarizing the rows", len(members)) as advance:
        for at in members:
            name = (names.values(at[:1])[0] or "all")[:200]
            summary = summarize(
                name, batch.rows if sites is None else batch.rows[at], batch.names.labels.take(at), rate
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
            plan, summaries, train=lambda space, *_: federated_map(space.encode(batch.rows), sites, settings, recipe)
        )
    no_sites = Tally.of(Text.blank(0), np.zeros(0, int), plan.settings.lattice.size)
    return replace(state, site_counts=no_sites) if sites is None else state
