"""Scoring a map on a table."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.display import Printable, aligned, several
from fedsom.base.progress import log
from fedsom.clustering.scores import Agreement, agreement
from fedsom.model.batches import read_batches
from fedsom.model.state import AtlasState
from fedsom.neighbors.distinct import fingerprints
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table


@dataclass(frozen=True, repr=False)
class Evaluation(Printable):
    n_rows: int
    n_clusters: int
    quantization_error: float
    topographic_error: float
    nmi: float | None = None  # of the clusters against the labels, if the rows have any
    ari: float | None = None
    purity: float | None = None
    nodes: Agreement | None = None  # the same with each node as a cluster, which is how the paper scores

    def __str__(self) -> str:
        errors = f"quantization error {self.quantization_error:.4g}, topographic error {self.topographic_error:.3f}"
        if self.nodes is None:
            return f"{several(self.n_rows, 'row')}: {errors}\nThey have no labels to score the clusters by."
        rows = [
            (f"{self.n_clusters} clusters", *(f"{score:.3f}" for score in (self.nmi, self.ari, self.purity))),
            (
                f"{self.nodes.n_groups} nodes",
                *(f"{s:.3f}" for s in (self.nodes.nmi, self.nodes.ari, self.nodes.purity)),
            ),
        ]
        return f"{several(self.n_rows, 'row')}: {errors}\n{aligned(('', 'NMI', 'ARI', 'purity'), rows)}"


def evaluate(state: AtlasState, table: Table) -> Evaluation:
    size, n_rows, distance, n_apart, n_seen, tally = state.node_map.lattice.size, 0, 0.0, 0, 0, None
    taught = fingerprints(state.reference.rows[:]) if state.pipeline.name == "spml" and state.reference else None
    for batch in read_batches(state.pipeline.schema, table):
        encoded = state.pipeline.encode(batch.rows)
        distances, apart = state.node_map.errors(encoded)
        counts = CountTable.of(batch.metadata.labels, state.node_map.locate(encoded)[0], size)
        n_rows, distance, n_apart = n_rows + len(apart), distance + float(distances.sum()), n_apart + int(apart.sum())
        n_seen += 0 if taught is None else int(np.isin(fingerprints(batch.rows), taught).sum())
        tally = counts if tally is None else tally + counts
    if n_seen:
        log.warning(f"SPML may have seen the labels of {n_seen:,} of these rows, so the scores flatter it.")
    scores = Evaluation(n_rows, state.n_clusters, distance / n_rows, n_apart / n_rows)
    if tally is None or not tally.counts.nnz:
        return scores
    clusters = agreement(tally.grouped(state.clusters).counts)
    return replace(scores, nmi=clusters.nmi, ari=clusters.ari, purity=clusters.purity, nodes=agreement(tally.counts))
