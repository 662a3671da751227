"""What `tune` maximises. Every score is of held-out rows, and at counts of clusters that no trial can change."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Matrix, dense, unit_rows
from fedsom.clustering.scores import agreement
from fedsom.encoders.interface import EncoderInput
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.neighbors.graph import neighbor_graph
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema
from fedsom.tuning.holdout import Encoded, Holdout, Mapped

OBJECTIVES = ("neighbors", "nmi", "hdbscan")

_NEIGHBORS = 5  # few enough to lie within a small family
_CLUSTER_COUNTS = (4, 8, 16, 32)  # coarse to fine, since the right count is not known
_NARROW = 64  # features; up to here a row's length is information
_MIN_LABELLED = 10  # held-out rows; the NMI of fewer is mostly chance
_MIN_CLUSTER_SHARE = 0.01  # of the rows, for a cluster of HDBSCAN
_MIN_CLUSTER_ROWS = 5  # HDBSCAN's own default


def neighbor_agreement(clusters: Indices, neighbors: Indices, n_clusters: int) -> float:
    """Cohen's kappa between the cluster of a row and those of its `neighbors`, (rows, k): 0 by chance, 1 at best.

    Kappa alone would give 1 to a map that peels off one island and leaves all else together. So chance may explain
    at most what it would among sqrt(n_clusters) equal clusters; any more is a loss.
    """
    own_clusters = np.repeat(clusters, neighbors.shape[1])
    neighbor_clusters = clusters[neighbors].ravel()
    own_shares = np.bincount(own_clusters, minlength=n_clusters) / len(own_clusters)
    neighbor_shares = np.bincount(neighbor_clusters, minlength=n_clusters) / len(neighbor_clusters)
    observed = float(np.mean(own_clusters == neighbor_clusters))
    chance = float(own_shares @ neighbor_shares)
    max_chance = 1 / math.sqrt(n_clusters)
    return (observed - chance) / (1 - min(chance, max_chance))


@dataclass(frozen=True)
class Objective:
    """One of `OBJECTIVES`, on the rows that a holdout keeps for scoring."""

    name: str
    holdout: Holdout
    n_clusters: int | str

    def __post_init__(self) -> None:
        if self.n_clusters == 1:
            raise FedsomError("All maps are alike at one cluster. Tune for two or more.")
        if not self.uses_labels:
            return
        labels = self.holdout.scored.metadata.labels
        if not labels.levels:
            raise FedsomError(f"The objective {self.name} scores against labels. Name their column: --label")
        known_codes = labels.codes[labels.codes >= 0]
        if len(known_codes) < _MIN_LABELLED or len(np.unique(known_codes)) < 2:
            raise FedsomError(
                f"The objective {self.name} needs {_MIN_LABELLED} held-out rows with labels, of at least two kinds. "
                "Label more rows, take a larger --sample, or use the objective neighbors."
            )

    @property
    def uses_labels(self) -> bool:
        return self.name != "neighbors"

    @cached_property
    def cluster_counts(self) -> tuple[int, ...]:
        """The numbers of clusters that a map is cut at."""
        if not isinstance(self.n_clusters, str):
            return (int(self.n_clusters),)
        if not self.uses_labels:
            n_scored = self.holdout.scored.rows.shape[0]
            return tuple(count for count in _CLUSTER_COUNTS if count * _NEIGHBORS <= n_scored)
        codes = np.append(self.holdout.scored.metadata.labels.codes, self.holdout.fitted.metadata.labels.codes)
        n_labels = len(np.unique(codes[codes >= 0]))
        return (n_labels,)

    def of_map(self, mapped: Mapped) -> float:
        """The score of a map's clusters."""
        if self.uses_labels:
            return self._nmi(mapped.clusters(self.cluster_counts[0]))
        n_occupied = len(mapped.hierarchy.sizes)
        scores = []
        for count in self.cluster_counts:
            score = neighbor_agreement(mapped.clusters(count), self._neighbors, count)
            reached_share = min(1, n_occupied / count)  # with too few occupied nodes, the cut was an easier task
            scores.append(score * reached_share)
        return float(np.mean(scores))

    def of_encoding(self, encoded: Encoded) -> float | None:
        """The paper's score of an encoder, or None under another objective. Noise counts as one more cluster."""
        if self.name != "hdbscan":
            return None
        from sklearn.cluster import HDBSCAN

        min_cluster_size = max(_MIN_CLUSTER_ROWS, round(_MIN_CLUSTER_SHARE * encoded.scored.shape[0]))
        hdbscan = HDBSCAN(min_cluster_size, min_samples=_MIN_CLUSTER_ROWS, copy=True)
        clusters = hdbscan.fit_predict(dense(encoded.scored))
        return self._nmi(clusters + 1)  # noise is -1

    def __str__(self) -> str:
        if self.name == "hdbscan":
            return "NMI with the labels of HDBSCAN's clusters in the encoding"
        counts = ", ".join(map(str, self.cluster_counts))
        if self.name == "nmi":
            return f"NMI with the labels at {counts} clusters"
        return f"how far a row's nearest neighbours share its cluster, beyond chance, at {counts} clusters"

    @cached_property
    def _neighbors(self) -> Indices:
        """Each scored row's nearest among the others. They are found before any trial, so all are held to the same."""
        points = _comparable_points(self.holdout.schema, self.holdout.scored.rows)
        neighbors, _ = neighbor_graph(points, _NEIGHBORS)
        return neighbors

    def _nmi(self, clusters: Indices) -> float:
        """Between the labels and the clusters of the scored rows, with every copy of a row counted."""
        scored = self.holdout.scored
        table = CountTable.of(scored.metadata.labels, clusters[scored.row_of], int(clusters.max()) + 1)
        return agreement(table.counts).nmi


def _comparable_points(schema: Schema, rows: Matrix) -> Matrix:
    """The rows in a form whose Euclidean distances say which are alike."""
    if schema.image_shape:  # pixels are a poor judge of that
        entries = [encoder_entry(name) for name in encoder_names()]
        image_entry = next(entry for entry in entries if entry.needs_images)
        return image_entry.fit(EncoderInput(schema, rows, seed=0, may_hold_rows=False), {}).encoded
    if schema.width > _NARROW:  # by direction, or brightness and sheer size would decide
        return unit_rows(rows)
    return dense(rows)
