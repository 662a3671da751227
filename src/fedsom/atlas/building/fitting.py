"""From a table to an atlas, one stage after another."""

from dataclasses import replace
from functools import partial

import numpy as np

from fedsom.analysis.hierarchy import Hierarchy, build_hierarchy
from fedsom.analysis.tally import Tally
from fedsom.analysis.trust import calibrate
from fedsom.atlas.batches import Batch, prepared
from fedsom.atlas.building.census import Census, StreamedRows
from fedsom.atlas.building.encoding import encoder_name, fit_space
from fedsom.atlas.building.supervision import accuracy_on, hidden_from_metric, without_unlabelled_mark
from fedsom.atlas.recipe import Recipe
from fedsom.atlas.space import Space
from fedsom.atlas.state import AtlasState
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array
from fedsom.base.progress import log, progress
from fedsom.nearest.distinct import without_repeats
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.training import train_map
from fedsom.tables.roles import make_schema
from fedsom.tables.schema import Schema
from fedsom.tables.survey import Survey, study, survey
from fedsom.tables.table import Table
from fedsom.tables.text import Text


def fit_state(table: Table, recipe: Recipe) -> AtlasState:
    if not recipe.keep_rows:
        from fedsom.atlas.sites.rowless import fit_without_rows

        return fit_without_rows(table, recipe)
    schema, found = find_schema(table, recipe)
    if recipe.encoder == "auto" and recipe.like is None:
        recipe = replace(recipe, encoder=encoder_name(schema, found.profile.n_rows, recipe))
    batch, streamed, starts = kept_rows(schema, found, table), found.rate < 1, found.part_starts
    del found
    (rows, row_of), names = without_repeats(batch.rows), batch.names
    del batch
    labels, hidden = np.full(rows.shape[0], -1), np.zeros(rows.shape[0], bool)
    if recipe.like is None and encoder_name(schema, len(names), recipe) == "spml":  # no other encoder sees labels
        names = replace(names, labels=without_unlabelled_mark(names.labels))
        labels = Tally.of(names.labels, row_of, rows.shape[0]).majority()[0]
        hidden = hidden_from_metric(labels)
    sites = site_numbers(names.sites, recipe)
    site_of_row = None if sites is None else sites[np.unique(row_of, return_index=True)[1]]
    space, encoded = fit_space(schema, rows, np.where(hidden, -1, labels), recipe, site_of_row)

    sample = LocalRows(encoded, None if len(row_of) == rows.shape[0] else np.bincount(row_of).astype(float))
    stream = StreamedRows(sample, space, prepared(schema, table), starts)
    settings = recipe.settings(*encoded.shape)
    if sites is None:
        node_map = train_map(
            stream if streamed else sample, settings, recipe.map_options.get("init", "pca"), recipe.seed
        )
    else:
        from fedsom.atlas.sites.simulating import federated_map

        node_map = federated_map(encoded[row_of], sites, settings, recipe)
        names = names if names.sites.levels else replace(names, sites=Text.of_numbers(sites))

    census = Census.of(node_map, encoded, rows, row_of, names)
    if streamed:
        census = stream.census(node_map).covering(census.members)
        log.info(
            f"The table is too large to keep. All {census.stats.counts.sum():,.0f} rows are counted; paths and "
            f"verdicts use a sample of {len(census.members):,} that covers every node and label."
        )
    state = _finished(space, node_map, census, recipe.n_clusters)
    if state.trust and hidden.any():
        return replace(state, trust=replace(state.trust, metric_accuracy=accuracy_on(hidden, encoded, labels)))
    return state


def _finished(space: Space, node_map: NodeMap, census: Census, n_clusters: int | str) -> AtlasState:
    hierarchy = build_hierarchy(node_map, census.stats)
    with progress("Testing on held-out rows"):
        calibration, trust = calibrate(census.members.rows, census.members.row_labels)
    counts = cluster_count(hierarchy, n_clusters), census.labels, census.sites
    return AtlasState(space, node_map, census.stats, hierarchy, *counts, census.members, calibration, trust)


def find_schema(table: Table, recipe: Recipe) -> tuple[Schema, Survey]:
    """The first pass. It says what is left out, and why."""
    if recipe.like is not None:
        schema = recipe.like.schema
        found = survey(prepared(schema, table), partial(schema.matched, where=table.name))
    else:
        found, options = study(table)
        schema = make_schema(found.profile, options, table.name)
        for reason in dict.fromkeys(schema.left_out.values()):
            if reason not in ("was dropped", "is an annotation"):
                names = [name for name, why in schema.left_out.items() if why == reason]
                log.info(f"Left out {listing(names)}: {'it' if len(names) == 1 else 'each'} {reason}.")
    for note in found.notes:
        log.warning(note)
    return schema, found


def kept_rows(schema: Schema, found: Survey, table: Table) -> Batch:
    starts = found.part_starts
    pieces = (piece for piece in found.pieces if len(piece.chunk))
    return Batch.joined(
        [Batch.of(schema, p.chunk, starts[p.part] + p.positions, table.options, table.name) for p in pieces]
    )


def cluster_count(hierarchy: Hierarchy, wanted: int | str) -> int:
    if isinstance(wanted, str):
        return hierarchy.natural_count()
    if wanted > len(hierarchy.sizes):
        log.warning(
            f"Only {len(hierarchy.sizes):,} nodes hold rows, so that is the number of clusters, not {wanted:,}."
        )
    return min(int(wanted), len(hierarchy.sizes))


def site_numbers(sites: Text, recipe: Recipe) -> Array | None:
    """Each row's site: its own, or one drawn at random."""
    if sites.levels and recipe.n_sites is not None:
        raise FedsomError("Give either a site for each row or a number of random sites, not both.")
    if sites.levels and (n_blank := np.count_nonzero(sites.codes < 0)):
        raise FedsomError(
            f"Every row needs a site, but {n_blank:,} have none. The first is row {sites.codes.argmin():,}."
        )
    if recipe.n_sites is None:
        return sites.codes if sites.levels else None
    if recipe.n_sites > len(sites):
        raise FedsomError(f"There are more sites ({recipe.n_sites:,}) than rows ({len(sites):,}).")
    return np.random.default_rng(recipe.seed).permutation(len(sites)) % recipe.n_sites
