"""An atlas as things to draw, for both the figures and the explorer."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats
from fedsom.model.state import AtlasState
from fedsom.query.lattice_graph import edge_costs
from fedsom.tables.counts import CountTable
from fedsom.viz.cuts import Cut, make_cuts
from fedsom.viz.distributions import level_counts
from fedsom.viz.row_lists import annotation_cell
from fedsom.viz.sampling import NodeSample
from fedsom.viz.scene import DrawnGraph, Mix

_MAX_COLORED_LEVELS = 50_000  # an annotation with more names rows rather than groups of them


def graph_of(state: AtlasState) -> DrawnGraph:
    edges, costs = edge_costs(state.node_map, state.stats)
    return DrawnGraph.of(state.node_map.lattice, state.stats.counts, edges, costs)


def cuts_of(state: AtlasState, graph: DrawnGraph) -> dict[int, Cut]:
    return make_cuts(state.hierarchy, state.n_clusters, state.clusters, state.node_map.lattice.edges(), graph)


def label_mix(state: AtlasState) -> Mix | None:
    """The labels on each node, as shares of all its rows. None if the map has no labels."""
    name = _role_name(state.pipeline.schema.label, "label")
    totals = state.stats.counts if state.label_counts.levels else held_counts(state)
    mix = Mix.of(name, state.labels_by_node, totals, cell="label")
    if state.prototypes is not None and state.label_counts.levels:
        mix = replace(mix, blank_name="(withheld or blank)")
    return mix if mix.levels else None


def naming_mixes(state: AtlasState) -> list[Mix]:
    """The sites, and the text columns that were kept beside the features."""
    schema = state.pipeline.schema
    mixes = [Mix.of(_role_name(schema.site, "site"), state.site_counts, state.stats.counts, cell="site")]
    if (reference := state.reference) is not None:
        counts = held_counts(state)
        for name, column in reference.metadata.annotations.items():
            if name in schema.annotations and len(column.levels) <= _MAX_COLORED_LEVELS:
                table = CountTable.of(column, reference.member_nodes, len(counts))
                mixes.append(Mix.of(name, table, counts, cell=annotation_cell(name)))
    return [mix for mix in mixes if mix.levels]


def category_mix(state: AtlasState, sample: NodeSample, column: str) -> Mix:
    """A text column among the features, with every copy of a row counted. It is exact where the sample is whole."""
    with_copies = sample.counting_copies()
    names, weights = level_counts(state.pipeline.schema, with_copies, column)
    totals = held_counts(state) if state.prototypes is None else with_copies.totals.round()
    counts = (weights * (totals / with_copies.totals)[:, None]).clip(0).round()
    return Mix.of(column, CountTable(names, sparse.csr_array(counts)), totals)


def held_counts(state: AtlasState) -> Floats:
    """The members on each node."""
    nodes = np.zeros(0, int) if state.reference is None else state.reference.member_nodes
    return np.bincount(nodes, minlength=state.node_map.lattice.size).astype(float)


def _role_name(column: str | None, role: str) -> str:
    """Values that came beside the table, or a column that has only a number, go by their role."""
    return role if column is None or column == f"<{role}>" or column.isdecimal() else column
