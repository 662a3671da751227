"""What `fit` and `info` say of a map."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.display import Printable, aligned, several, shares_text
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.state import AtlasState
from fedsom.verdicts.holdout import HoldoutMetrics


@dataclass(frozen=True)
class Cluster:
    number: int
    n_rows: int
    n_nodes: int
    labels: dict[str, float]  # the commonest, and their shares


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

    def __str__(self) -> str:
        kept = "" if self.n_kept_rows == self.n_rows else f" ({self.n_kept_rows:,} kept)"
        rows = [(c.number, f"{c.n_rows:,}", c.n_nodes, shares_text(c.labels)) for c in self.clusters[:20]]
        return "\n".join(
            [
                f"{several(self.n_rows, 'row')}{kept}, {self.n_features:,} features, encoder {self.encoder}, "
                f"{'x'.join(map(str, self.shape))} nodes, {several(self.n_clusters, 'cluster')}",
                aligned(("cluster", "rows", "nodes", "labels" * any(c.labels for c in self.clusters)), rows),
                *([f"... and {self.n_clusters - len(rows):,} smaller clusters"] if self.n_clusters > len(rows) else []),
                *([str(self.trust)] if self.trust else []),
            ]
        )


def overview(state: AtlasState) -> Overview:
    state = with_verdicts(state)
    n_rows = np.bincount(state.clusters, state.stats.counts)
    n_nodes = np.bincount(state.clusters[state.stats.occupied])
    labels = state.labels_by_node.grouped(state.clusters)
    clusters = tuple(
        Cluster(number, round(n_rows[number]), int(n_nodes[number]), labels.commonest(number))
        for number in range(len(n_nodes))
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
    )
