"""What `fit` and `info` say of a map."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.display import Printable, aligned, several, shares_text
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.provenance import Provenance
from fedsom.model.state import AtlasState
from fedsom.verdicts.holdout import HoldoutMetrics

_LISTED_CLUSTERS = 20  # about what fits a terminal beside the rest


@dataclass(frozen=True)
class Cluster:
    number: int
    n_rows: int
    n_nodes: int
    labels: dict[str, float]  # the commonest, and their shares
    stability: float | None = None  # from 0 to 1; a map of format 1 has none


@dataclass(frozen=True, repr=False)
class Overview(Printable):
    n_rows: int
    n_kept_rows: int
    n_features: int
    encoder: str
    shape: tuple[int, ...]
    n_clusters: int
    clusters: tuple[Cluster, ...]
    trust: HoldoutMetrics | None
    count_note: str | None = None  # where the data support no particular count, or two
    provenance: Provenance | None = None  # of a map without rows: on which terms they were shared

    def __str__(self) -> str:
        kept = "" if self.n_kept_rows == self.n_rows else f" ({self.n_kept_rows:,} kept)"
        is_noisy = self.provenance is not None and any(site.epsilon is not None for site in self.provenance.sites)
        about = "About " if is_noisy else ""
        shape = "x".join(map(str, self.shape))
        lines = [
            f"{about}{several(self.n_rows, 'row')}{kept}, {self.n_features:,} features, encoder {self.encoder}, "
            f"{shape} nodes, {several(self.n_clusters, 'cluster')}",
            self._cluster_table(),
        ]
        if self.n_clusters > _LISTED_CLUSTERS:
            lines.append(f"... and {self.n_clusters - _LISTED_CLUSTERS:,} smaller clusters")
        if self.count_note is not None:
            lines.append(self.count_note)
        if self.provenance is not None:
            lines += self.provenance.lines()
        if self.trust is not None:
            lines.append(str(self.trust))
        return "\n".join(lines)

    def _cluster_table(self) -> str:
        largest = sorted(self.clusters, key=lambda cluster: -cluster.n_rows)[:_LISTED_CLUSTERS]
        listed = sorted(largest, key=lambda cluster: cluster.number)
        has_labels = any(cluster.labels for cluster in listed)
        columns: dict[str, list[object]] = {
            "cluster": [cluster.number for cluster in listed],
            "rows": [f"{cluster.n_rows:,}" for cluster in listed],
            "nodes": [cluster.n_nodes for cluster in listed],
        }
        if listed[0].stability is not None:
            columns["stability"] = [f"{cluster.stability:.2f}" for cluster in listed]
        if has_labels:
            columns["labels"] = [shares_text(cluster.labels) for cluster in listed]
        return aligned(list(columns), zip(*columns.values(), strict=True))


def overview(state: AtlasState) -> Overview:
    """What the map holds, its clusters, and how far to trust its verdicts."""
    state.warn_if_sampled()
    state = with_verdicts(state)
    n_rows = np.bincount(state.clusters, state.stats.counts, state.n_clusters)
    n_nodes = np.bincount(state.clusters[state.stats.occupied], minlength=state.n_clusters)
    labels = state.labels_by_node.grouped(state.clusters)
    stabilities = state.hierarchy.stability(state.clusters, state.n_clusters)
    clusters = tuple(
        Cluster(
            number=number,
            n_rows=round(n_rows[number]),
            n_nodes=int(n_nodes[number]),
            labels=labels.commonest(number, n_rows=n_rows[number]),
            stability=None if stabilities is None else float(stabilities[number]),
        )
        for number in range(state.n_clusters)
        if n_nodes[number]  # `remove` can empty one
    )
    return Overview(
        n_rows=state.n_rows,
        n_kept_rows=0 if state.reference is None else len(state.reference),
        n_features=state.pipeline.schema.width,
        encoder=state.pipeline.name,
        shape=state.node_map.lattice.shape,
        n_clusters=state.n_clusters,
        clusters=clusters,
        trust=None if state.verdicts is None else state.verdicts.metrics,
        count_note=state.hierarchy.note() if state.n_clusters == state.hierarchy.natural_count() else None,
        provenance=None if state.prototypes is None else state.prototypes.provenance,
    )
