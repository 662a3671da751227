"""Scoring a map, and its verdicts, on a table."""

from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.display import Printable, aligned, several
from fedsom.base.matrices import Indices
from fedsom.base.progress import log
from fedsom.clustering.scores import Agreement, agreement
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.completion import read_completed
from fedsom.model.state import AtlasState
from fedsom.query.judge import all_labels, judge
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table
from fedsom.verdicts.decision import DUPLICATE, KNOWN, UNFAMILIAR
from fedsom.verdicts.holdout import LabelScore, share, worst_labels
from fedsom.verdicts.novelty import FALSE_ALARMS

_BLANK = -1
_NEW_LABEL = -2


@dataclass(frozen=True)
class VerdictScores:
    """What `place` does with the table's labelled rows. Duplicates of the map's rows prove nothing, and stay out."""

    n_rows: int  # that have one of the map's labels
    accuracy: float | None
    known_share: float | None
    known_accuracy: float | None
    false_alarms: float | None  # the share of them that is unfamiliar
    n_new_rows: int  # that have a label which the map lacks
    caught: float | None  # the share of those that is unfamiliar
    called_known: float | None
    n_duplicates: int
    worst_labels: tuple[LabelScore, ...]

    def lines(self) -> list[str]:
        lines = []
        if self.n_rows:
            lines.append(f"Labels: {self.accuracy:.1%} right on {several(self.n_rows, 'row')} of the map's labels.")
            of_those = "" if self.known_accuracy is None else f", and {self.known_accuracy:.1%} of those right"
            lines.append(f"Verdicts: {self.known_share:.0%} known{of_those}; {self.false_alarms:.1%} unfamiliar.")
        if self.n_new_rows:
            lines.append(
                f"New families: of {several(self.n_new_rows, 'row')} with a label that the map lacks, "
                f"{self.caught:.0%} were caught as unfamiliar and {self.called_known:.0%} wrongly called known."
            )
        if self.worst_labels:
            lines.append(f"Weakest labels: {'; '.join(map(str, self.worst_labels))}.")
        if self.n_duplicates:
            lines.append(f"Verdicts are not scored on {several(self.n_duplicates, 'duplicate')} of the map's own rows.")
        return lines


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
    verdicts: VerdictScores | None = None  # if both the rows and the map have labels

    def __str__(self) -> str:
        errors = f"quantization error {self.quantization_error:.4g}, topographic error {self.topographic_error:.3f}"
        lines = [f"{several(self.n_rows, 'row')}: {errors}"]
        if self.nodes is None:
            lines.append("They have no labels to score the clusters by.")
        else:
            scores = {
                f"{self.n_clusters} clusters": (self.nmi, self.ari, self.purity),
                f"{self.nodes.n_groups} nodes": (self.nodes.nmi, self.nodes.ari, self.nodes.purity),
            }
            rows = [(name, *(f"{score:.3f}" for score in three)) for name, three in scores.items()]
            lines.append(aligned(("", "NMI", "ARI", "purity"), rows))
        if self.verdicts is not None:
            lines += self.verdicts.lines()
        return "\n".join(lines)


def evaluate(state: AtlasState, table: Table) -> Evaluation:
    """The map's two errors on a table and, if its rows have labels, how well clusters and verdicts agree with them."""
    state.warn_if_sampled()
    levels = all_labels(state).levels
    n_nodes = state.node_map.lattice.size
    n_rows = 0
    total_distance = 0.0
    n_apart = 0
    label_counts = None
    outcomes = []
    for batch in read_completed(state, table):
        encoded = state.pipeline.encode(batch.rows)
        distances, is_apart = state.node_map.errors(encoded)
        n_rows += len(distances)
        total_distance += float(distances.sum())
        n_apart += int(is_apart.sum())
        nodes, _ = state.node_map.locate(encoded)
        counts = CountTable.of(batch.metadata.labels, nodes, n_nodes)
        label_counts = counts if label_counts is None else label_counts + counts
        if levels and counts.levels:
            state = with_verdicts(state)
            judged = judge(state, batch, FALSE_ALARMS, nodes)
            truth = np.where(
                batch.metadata.labels.codes < 0, _BLANK, batch.metadata.labels.codes_in(levels, _NEW_LABEL)
            )
            outcomes.append(np.array([truth, judged.labels.codes_in(levels), judged.verdicts], np.int32))

    scores = Evaluation(n_rows, state.n_clusters, total_distance / n_rows, n_apart / n_rows)
    if label_counts is None or not label_counts.counts.nnz:
        return scores
    verdicts = _verdict_scores(np.hstack(outcomes), levels) if outcomes else None
    if verdicts is not None and verdicts.n_duplicates and state.pipeline.uses_labels:
        encoder = state.pipeline.name.upper() if state.pipeline.name.islower() else state.pipeline.name
        log.warning(
            f"{encoder} may have seen the labels of {verdicts.n_duplicates:,} of these rows, so the scores flatter it."
        )
    return _with_agreement(replace(scores, verdicts=verdicts), label_counts, state.clusters)


def _with_agreement(scores: Evaluation, label_counts: CountTable, clusters: Indices) -> Evaluation:
    by_cluster = agreement(label_counts.grouped(clusters).counts)
    by_node = agreement(label_counts.counts)
    return replace(scores, nmi=by_cluster.nmi, ari=by_cluster.ari, purity=by_cluster.purity, nodes=by_node)


def _verdict_scores(outcomes: Indices, levels: tuple[str, ...]) -> VerdictScores:
    """`outcomes` (3, rows) has each row's true label, the label that it was given, and its verdict."""
    truth, labels, verdicts = outcomes
    is_duplicate = verdicts == DUPLICATE
    is_old = (truth >= 0) & ~is_duplicate
    is_new = (truth == _NEW_LABEL) & ~is_duplicate
    is_right = labels == truth
    is_known = verdicts == KNOWN
    is_unfamiliar = verdicts == UNFAMILIAR
    return VerdictScores(
        n_rows=int(is_old.sum()),
        accuracy=share(is_right[is_old]),
        known_share=share(is_known[is_old]),
        known_accuracy=share(is_right[is_old & is_known]),
        false_alarms=share(is_unfamiliar[is_old]),
        n_new_rows=int(is_new.sum()),
        caught=share(is_unfamiliar[is_new]),
        called_known=share(is_known[is_new]),
        n_duplicates=int((is_duplicate & (truth != _BLANK)).sum()),
        worst_labels=worst_labels(truth[is_old], labels[is_old], verdicts[is_old], levels),
    )
