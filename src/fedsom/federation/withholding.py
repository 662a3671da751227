"""An atlas as a page for others may show it: only what its rows' sites would have shared."""

from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Matrix, dense
from fedsom.federation.collecting import Collected
from fedsom.federation.disclosure import MIN_COUNT, DisclosurePolicy
from fedsom.federation.merge import merged_state
from fedsom.federation.plan import Plan
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import members_of
from fedsom.som.neighborhood import smooth
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.settings import MapSettings
from fedsom.som.stats import node_stats
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema

_SIGMA = 0.5


def without_rows(state: AtlasState, min_count: int | None = None) -> AtlasState:
    """For drawing only: its encoder and scaler are still those that were fitted to the rows."""
    if state.prototypes is not None:
        return _as_shared(state, state.prototypes, min_count)
    reference, rule = state.need_reference("sharing"), DisclosurePolicy(MIN_COUNT if min_count is None else min_count)
    lattice = state.node_map.lattice
    plan = Plan(
        state.pipeline, MapSettings(lattice, metric=state.node_map.metric), "pca", "auto", 0, rule.min_count, {}
    )
    summarize, names, summaries = replace(plan.summarizer(rule.min_count), calibrates=False), reference.metadata, []
    for at in members_of(names.sites.codes):
        site, rows = names.sites.values(at[:1])[0] or "(blank)", reference.rows[reference.row_of[at]]
        summary = summarize(site[:200], rows, names.labels.take(at), len(reference) / state.n_rows)
        summaries += [summary] if summary else []
    if not summaries:
        raise FedsomError(
            f"No site of this map has {rule.min_count} distinct rows (min_count), so nothing may be shared."
        )

    def redrawn(_: FeaturePipeline, encoded: Matrix, shared: Collected) -> NodeMap:
        return _from_means(state.node_map, encoded, shared)

    shared = merged_state(plan, summaries, train=redrawn)
    return replace(
        shared,
        pipeline=replace(state.pipeline, schema=_without_rare_names(state.pipeline.schema, reference, rule)),
        n_clusters=min(state.n_clusters, len(shared.hierarchy.sizes)),
        site_counts=shared.site_counts
        if names.sites.levels
        else CountTable.of(names.sites, reference.member_nodes, lattice.size),
    )


def _as_shared(state: AtlasState, prototypes: Prototypes, min_count: int | None) -> AtlasState:
    """A map from sites, less the rows that were added to it."""
    if min_count is not None:
        raise FedsomError(
            "This map was made under its sites' own min_count, which cannot be changed now. Leave it out."
        )
    shared_counts = np.bincount(prototypes.nodes, prototypes.counts, state.node_map.lattice.size)
    if state.reference is not None and not np.allclose(state.stats.counts, shared_counts, rtol=1e-9, atol=1e-6):
        raise FedsomError(
            "This map was glued from some with rows and some without, so its counts cannot be shared. "
            "Glue only maps that were made with --no-rows."
        )
    return replace(state, reference=None, verdicts=None)


def _from_means(node_map: NodeMap, encoded: Matrix, shared: Collected) -> NodeMap:
    """A node's weight can be a single row, so each is replaced by the shared means that lie around it."""
    lattice, metric = node_map.lattice, node_map.metric
    stats = node_stats(measured_as(encoded, metric), *node_map.locate(encoded), lattice.size, shared.counts)
    totals = np.column_stack([stats.counts, stats.sums])
    totals = smooth(lattice, "gaussian", _SIGMA, totals) + 1e-20 * totals.mean(axis=0)  # which reaches every node
    return NodeMap(lattice, dense(measured_as(totals[:, 1:] / totals[:, :1], metric)), metric)


def _without_rare_names(schema: Schema, reference: ReferenceRows, rule: DisclosurePolicy) -> Schema:
    """A column's name may be made from data, so it too needs enough rows that are neither zero nor blank there."""
    width, fill = len(schema.numbers), schema.scaler.fill.astype(np.float32)
    can_be_blank = np.isin(np.arange(width), np.append(schema.blank_flags, schema.word_flags))
    blank, cells = np.where(can_be_blank, fill, np.nan), reference.rows[:][:, :width]
    if isinstance(cells, np.ndarray):
        n_set = ((cells != schema.scaler.apply(np.zeros((1, width)))) & (cells != blank)).sum(axis=0)
    else:
        n_set = np.bincount(cells.indices[cells.data != blank[cells.indices]], minlength=width)
    told = zip(schema.numbers, rule.allows(n_set), strict=True)
    return replace(schema, numbers=tuple(name if ok else f"(withheld {at})" for at, (name, ok) in enumerate(told)))
