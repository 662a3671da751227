"""From the sites' summaries to an atlas that holds no rows."""

from collections.abc import Callable, Sequence

import numpy as np

from fedsom.base.archive import to_bytes
from fedsom.base.errors import FedsomError, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Matrix, squared_norms
from fedsom.clustering.hierarchy import build_hierarchy
from fedsom.federation.collecting import Collected, check_once, check_quorum
from fedsom.federation.messages import Summary, read_message
from fedsom.federation.plan import Plan, source_names
from fedsom.federation.strategies import train_on_means
from fedsom.fitting.map_stage import cluster_count
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.prototypes import Prototypes
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.stats import node_stats


def merge_summaries(
    plan: Plan | PathLike, summaries: Sequence[Summary | PathLike], quorum: int | None = None
) -> AtlasState:
    """The state of a map from the sites' summaries, once each has been checked against the plan."""
    plan, sources = read_message(Plan, plan), source_names(summaries, "summary")
    found = [read_message(Summary, summary, plan.most_summary_bytes) for summary in summaries]
    for summary, source in zip(found, sources, strict=True):
        check_summary(plan, summary, source)
    check_once([summary.site for summary in found], sources)
    contents = [(to_bytes(summary.means), summary.counts.tobytes()) for summary in found]
    if twins := [source for source, own in zip(sources, contents, strict=True) if contents.count(own) > 1]:
        raise FedsomError(f"{listing(twins)} summarize the same rows under different names. Give each table once.")
    check_quorum([summary.site for summary in found], plan.sites, quorum)
    return merged_state(plan, found)


def check_summary(plan: Plan, summary: Summary, source: str) -> None:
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
    train: Callable[[FeaturePipeline, Matrix, Collected], NodeMap] | None = None,
) -> AtlasState:
    """By default the space is the plan's, and the map is trained on the encoded means."""
    shared = Collected(tuple(sorted(summaries, key=lambda summary: summary.site)))
    pipeline = pipeline or plan.final_pipeline(shared.means)
    encoded, counts, size = pipeline.encode(shared.means), shared.counts, plan.settings.lattice.size
    if train is None:
        node_map = train_on_means(encoded, [s.counts for s in shared.summaries], plan.settings, plan.init, plan.seed)
    else:
        node_map = train(pipeline, encoded, shared)
    (nodes, gaps), points = node_map.locate(encoded), measured_as(encoded, node_map.metric)
    # Scatter was measured in the features. The encoder is taken to shrink it as it shrinks the spread of the means.
    scatter = shared.scatter * (_variance(points) / (_variance(shared.means) or 1.0))
    stats = node_stats(points, nodes, gaps + scatter, size, counts)
    hierarchy = build_hierarchy(node_map, stats)
    return AtlasState(
        pipeline,
        node_map,
        stats,
        hierarchy,
        cluster_count(hierarchy, plan.n_clusters),
        shared.label_counts(nodes, size),
        shared.site_counts(nodes, size),
        prototypes=Prototypes(shared.means, nodes, counts, shared.calibration()),
    )


def _variance(rows: Matrix) -> float:
    mean = np.full(rows.shape[0], 1 / rows.shape[0]) @ rows
    return max(0.0, float(squared_norms(rows).mean() - mean @ mean))
