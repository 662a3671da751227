"""From the sites' summaries to an atlas that holds no rows."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from fedsom.base.archive import to_bytes
from fedsom.base.errors import FedsomError, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Indices, Matrix, squared_norms
from fedsom.federation.calibration import merged_calibration
from fedsom.federation.collection import Collected, by_node, check_once, check_quorum, repeated_sources
from fedsom.federation.findings import provenance_of
from fedsom.federation.messages import Summary, read_message
from fedsom.federation.overlap import Overlap
from fedsom.federation.plan import Plan, source_names
from fedsom.federation.strategies import train_on_means
from fedsom.fitting.map_stage import cluster_count, fit_hierarchy
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.prototypes import Prototypes
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats, node_stats
from fedsom.tables.counts import CountTable

# Makes the map in some other way than from the means alone. It is given the pipeline and the encoded, weighted means.
MapTrainer: TypeAlias = Callable[[FeaturePipeline, LocalRows], NodeMap]


def merge_summaries(
    plan: Plan | PathLike, summaries: Sequence[Summary | PathLike], quorum: int | None = None
) -> AtlasState:
    """The state of a map from the sites' summaries, once each has been checked against the plan."""
    plan = read_message(Plan, plan)
    sources = source_names(summaries, "summary")
    found = [read_message(Summary, summary, plan.most_summary_bytes) for summary in summaries]
    for summary, source in zip(found, sources, strict=True):
        check_summary(plan, summary, source)
    sites = [summary.site for summary in found]
    check_once(sites, sources, [summary.batch for summary in found])
    twins = repeated_sources([to_bytes(summary.means) + summary.counts.tobytes() for summary in found], sources)
    if twins:
        raise FedsomError(f"{listing(twins)} summarize the same rows under different names. Give each table once.")
    check_quorum(set(sites), plan.sites, quorum)
    return merged_state(plan, found)


def check_summary(plan: Plan, summary: Summary, source: str) -> None:
    """Refuse a summary that was not made for this plan. `source` names it."""
    n_means, width = summary.means.shape
    if summary.plan != plan.id:
        problem = f"was made for plan {summary.plan[:40]}, not for this one ({plan.id}). Train that site again"
    elif plan.sites and summary.site not in plan.sites:
        problem = f"is from a site that is not in the plan, which has {listing(plan.sites)}"
    elif width != plan.pipeline.schema.width or n_means > plan.most_groups:
        problem = f"has {n_means:,} means of {width:,} features, which the plan does not allow"
    else:
        return
    raise FedsomError(f"{source} (site {summary.site!r}) {problem}.")


def merged_state(
    plan: Plan,
    summaries: Sequence[Summary],
    pipeline: FeaturePipeline | None = None,
    train: MapTrainer | None = None,
) -> AtlasState:
    """By default the space is the plan's, and the map is trained on the encoded means."""
    shared = Collected(tuple(sorted(summaries, key=lambda summary: (summary.site, summary.batch))))
    pipeline = pipeline or plan.final_pipeline(shared.groups.means)
    encoded = pipeline.encode(shared.groups.means)
    weighted = LocalRows(encoded, shared.group_counts)
    if train is None:
        by_site = [np.bincount(own.groups.of_part, own.counts).astype(float) for own in shared.summaries]
        node_map = train_on_means(encoded, by_site, plan.settings, plan.init, plan.seed)
    else:
        node_map = train(pipeline, weighted)

    nodes, stats = _locate(shared, encoded, node_map)
    hierarchy = fit_hierarchy(node_map, stats, weighted)
    from_rows = {"the scaler and encoder": not pipeline.from_shared, "the nodes": train is not None}
    unprotected = tuple(part for part, is_from_rows in from_rows.items() if is_from_rows)
    n_nodes = node_map.lattice.size
    return AtlasState(
        pipeline=pipeline,
        node_map=node_map,
        stats=stats,
        hierarchy=hierarchy,
        n_clusters=cluster_count(hierarchy, plan.n_clusters),
        label_counts=by_node(shared.labels, nodes, n_nodes),
        site_counts=CountTable.of(shared.sites, nodes, n_nodes, shared.counts),
        prototypes=_prototypes(shared, nodes, unprotected),
    )


def _locate(shared: Collected, encoded: Matrix, node_map: NodeMap) -> tuple[Indices, NodeStats]:
    """Each mean's node, which is that of its whole group, and the nodes' statistics. `encoded` has those groups."""
    groups = shared.groups
    nodes, squared_errors = node_map.locate(encoded)
    points = measured_as(encoded, node_map.metric)
    # Scatter was measured in the features. The encoder is taken to shrink it as it shrinks the spread of the means.
    scatter = np.bincount(groups.of_part, shared.scatter * shared.counts) / shared.group_counts
    scatter *= _variance(points) / (_variance(groups.means) or 1.0)
    stats = node_stats(points, nodes, squared_errors + scatter, node_map.lattice.size, shared.group_counts)
    return nodes[groups.of_part], stats


def _prototypes(shared: Collected, nodes: Indices, unprotected: tuple[str, ...]) -> Prototypes:
    overlap = Overlap.of(shared)
    return Prototypes(
        rows=shared.means,
        nodes=nodes,
        counts=shared.counts,
        calibration=merged_calibration(shared, overlap),
        labels=shared.labels,
        provenance=provenance_of(shared, overlap, nodes, unprotected),
    )


def _variance(rows: Matrix) -> float:
    """The mean squared distance of the rows to their mean."""
    mean = np.full(rows.shape[0], 1 / rows.shape[0]) @ rows
    return max(0.0, float(squared_norms(rows).mean() - mean @ mean))
