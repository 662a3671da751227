"""Scoring a map on a table."""

from dataclasses import replace

import numpy as np

from fedsom.analysis.answers import Evaluation
from fedsom.analysis.scores import agreement
from fedsom.analysis.tally import Tally
from fedsom.atlas.batches import read_batches
from fedsom.atlas.state import AtlasState
from fedsom.base.progress import log
from fedsom.nearest.distinct import fingerprints
from fedsom.tables.table import Table


def evaluate(state: AtlasState, table: Table) -> Evaluation:
    size, n_rows, distance, n_apart, n_seen, tally = state.node_map.lattice.size, 0, 0.0, 0, 0, None
    taught = fingerprints(state.members.rows) if state.space.name == "spml" and state.members else None
    for batch in read_batches(state.space.schema, table):
        encoded = state.space.encode(batch.rows)
        distances, apart = state.node_map.errors(encoded)
        counts = Tally.of(batch.names.labels, state.node_map.locate(encoded)[0], size)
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
