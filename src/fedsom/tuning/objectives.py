"""What `tune` maximises. Every score is of held-out rows, and at counts of clusters that no trial can change."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, dense
from fedsom.clustering.scores import agreement
from fedsom.encoders.image.training import fit_image
from fedsom.encoders.umap.space import fit_umap_space
from fedsom.neighbors.graph import neighbor_graph
from fedsom.tables.counts import CountTable
from fedsom.tuning.holdout import Encoded, Holdout, Mapped

OBJECTIVES = ("neighbors", "nmi", "hdbscan")

_NEIGHBORS = 5
_COUNTS = (4, 8, 16, 32)
_MIN_LABELLED = 10
_SMALLEST_SHARE = 0.01  # of the rows, for a cluster of HDBSCAN


def neighbor_agreement(clusters: Array, neighbors: Array, n_clusters: int) -> float:
    """Cohen's kappa between the cluster of a row and those of its `neighbors`, (rows, k): 0 by chance, 1 at best.

    Kappa alone would give 1 to a map that peels off one island and leaves all else together. So chance may explain
    at most what it would among sqrt(n_clusters) equal clusters; any more is a loss.
    """
    own, theirs = np.repeat(clusters, neighbors.shape[1]), clusters[neighbors].ravel()
    shares = [np.bincount(side, minlength=n_clusters) / len(side) for side in (own, theirs)]
    chance = float(shares[0] @ shares[1])
    return (float((own == theirs).mean()) - chance) / (1 - min(chance, 1 / math.sqrt(n_clusters)))


@dataclass(frozen=True)
class Objective:
    name: str
    holdout: Holdout
    n_clusters: int | str

    def __post_init__(self) -> None:
        if self.n_clusters == 1:
            raise FedsomError("All maps are alike at one cluster. Tune for two or more.")
        if self.name == "neighbors":
            return
        codes = self.holdout.scored.labels.codes
        if not self.holdout.scored.labels.levels:
            raise FedsomError(f"The objective {self.name} scores against labels. Name their column: --label")
        if np.count_nonzero(codes >= 0) < _MIN_LABELLED or len(np.unique(codes[codes >= 0])) < 2:
            raise FedsomError(
                f"The objective {self.name} needs {_MIN_LABELLED} held-out rows with labels, of at least two kinds. "
                "Label more rows, take a larger --sample, or use the objective neighbors."
            )

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The numbers of clusters that a map is cut at."""
        scored = self.holdout.scored
        if not isinstance(self.n_clusters, str):
            return (int(self.n_clusters),)
        if self.name == "neighbors":
            return tuple(count for count in _COUNTS if count * _NEIGHBORS <= scored.rows.shape[0])
        codes = np.append(scored.labels.codes, self.holdout.fitted.labels.codes)
        return (len(np.unique(codes[codes >= 0])),)

    def of_map(self, mapped: Mapped) -> float:
        if self.name != "neighbors":
            return self._nmi(mapped.clusters(self.counts[0]))
        # A map with too few occupied nodes for a cut has had an easier task.
        reached = [min(1, len(mapped.hierarchy.sizes) / count) for count in self.counts]
        scores = [neighbor_agreement(mapped.clusters(count), self._neighbors, count) for count in self.counts]
        return float(np.mean(np.multiply(scores, reached)))

    def of_encoding(self, encoded: Encoded) -> float | None:
        """The paper's score of an encoder. The rows that HDBSCAN calls noise count as one more cluster."""
        if self.name != "hdbscan":
            return None
        from sklearn.cluster import HDBSCAN

        smallest = max(5, round(_SMALLEST_SHARE * encoded.scored.shape[0]))
        found = HDBSCAN(smallest, min_samples=5, copy=True).fit_predict(dense(encoded.scored))
        return self._nmi(found + 1)

    def __str__(self) -> str:
        clusters = f"{', '.join(map(str, self.counts))} clusters"
        return {
            "neighbors": f"how far a row's nearest neighbours share its cluster, beyond chance, at {clusters}",
            "nmi": f"NMI with the labels at {clusters}",
            "hdbscan": "NMI with the labels of HDBSCAN's clusters in the encoding",
        }[self.name]

    @cached_property
    def _neighbors(self) -> Array:
        """Among the scored rows alone, and before any encoder, so that every trial is held to the same ones."""
        rows, shape = self.holdout.scored.rows, self.holdout.schema.image_shape
        if shape:  # pixels are a poor judge of which images are alike
            return neighbor_graph(fit_image(rows, shape, umap=False)[1], _NEIGHBORS)[0]
        # Wide rows are compared by direction, or brightness and sheer size would decide.
        return neighbor_graph(fit_umap_space(rows, "auto", None).points(rows), _NEIGHBORS)[0]

    def _nmi(self, clusters: Array) -> float:
        scored = self.holdout.scored
        return agreement(CountTable.of(scored.labels, clusters[scored.row_of], int(clusters.max()) + 1).counts).nmi
