"""All that a fitted atlas knows, as one frozen value. It is also the content of an atlas file."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Indices, Matrix
from fedsom.base.progress import log
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.som.nodemap import NodeMap
from fedsom.som.stats import NodeStats
from fedsom.tables.counts import CountTable
from fedsom.verdicts.model import VerdictModel


@dataclass(frozen=True)
class AtlasState:
    pipeline: FeaturePipeline
    node_map: NodeMap
    stats: NodeStats  # of all rows, held or not, in the encoded space
    hierarchy: Hierarchy
    n_clusters: int
    label_counts: CountTable
    site_counts: CountTable
    reference: ReferenceRows | None = None
    verdicts: VerdictModel | None = None  # learnt from `reference`; a file of format 1 has none yet
    prototypes: Prototypes | None = None
    parameters: str = "{}"  # those of `Atlas` that it was fitted with, as JSON
    cluster_numbers: Indices | None = None  # after a refit, the number that each cluster of the cut goes by

    def __post_init__(self) -> None:
        n_nodes = self.node_map.lattice.size
        expect(self.stats.sums.shape == self.node_map.weights.shape, "statistics for each node")
        expect(self.hierarchy.leaves.shape == (n_nodes,) and self.hierarchy.sizes.ndim == 1, "a leaf for each node")
        expect(self.label_counts.counts.shape[0] == self.site_counts.counts.shape[0] == n_nodes, "counts for each node")
        expect(1 <= self.n_clusters <= self.hierarchy.sizes.size, "no more clusters than occupied nodes")
        expect(self.reference is not None or self.prototypes is not None, "rows or prototypes")
        expect(isinstance(json.loads(self.parameters), dict), "parameters by name")
        if self.cluster_numbers is not None:
            expect_indices(self.cluster_numbers, self.n_clusters, "cluster numbers")
            expect(np.array_equal(np.sort(self.cluster_numbers), np.arange(self.n_clusters)), "each number once")
        for known in (self.reference, self.prototypes):
            if known is not None:
                expect(known.rows.shape[1] == self.pipeline.schema.width, "rows with the schema's features")
                expect_indices(known.nodes, n_nodes, "nodes")

    @cached_property
    def clusters(self) -> Indices:
        """Each node's cluster."""
        by_size = self.hierarchy.cut(self.n_clusters)
        return by_size if self.cluster_numbers is None else self.cluster_numbers[by_size]

    @property
    def n_rows(self) -> int:
        return round(float(self.stats.counts.sum()))

    @property
    def holds_all_rows(self) -> bool:
        """False for a map from sites, and for one of format 1 that kept only a sample."""
        return self.reference is not None and self.prototypes is None and len(self.reference) == self.n_rows

    @cached_property
    def labels_by_node(self) -> CountTable:
        """Where sites shared no label counts, the labels of the rows added since."""
        if self.label_counts.levels or self.reference is None:
            return self.label_counts
        return CountTable.of(self.reference.metadata.labels, self.reference.member_nodes, self.node_map.lattice.size)

    def locate(self, rows: Matrix) -> tuple[Array, Array]:
        """For rows of features: each one's node, and its squared distance to it in the encoded space."""
        return self.node_map.locate(self.pipeline.encode(rows))

    def need_reference(self, purpose: str) -> ReferenceRows:
        """The rows that the map holds, or an error that says what needs them."""
        if self.reference is None:
            raise FedsomError(f"This map holds no rows, and {purpose} needs some. Attach your own: fedsom add MAP DATA")
        return self.reference

    def warn_if_sampled(self) -> None:
        """Each answer that rests on the held rows calls this once."""
        if self.reference is not None and self.prototypes is None and not self.holds_all_rows:
            log.warning(
                f"This map was saved with a sample of {len(self.reference):,} of its {self.n_rows:,} rows, and the "
                "answer covers only those. Fit it again to keep them all."
            )
