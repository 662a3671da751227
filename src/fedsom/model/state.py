"""All that a fitted atlas knows, as one frozen value. It is also the content of an atlas file."""

from dataclasses import dataclass
from functools import cached_property

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix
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
    stats: NodeStats  # of all rows, kept or not, in the encoded space
    hierarchy: Hierarchy
    n_clusters: int
    label_counts: CountTable
    site_counts: CountTable
    reference: ReferenceRows | None = None
    verdicts: VerdictModel | None = None  # learnt from `reference`; a file of format 1 has none yet
    prototypes: Prototypes | None = None
    parameters: str = "{}"  # those of `Atlas` that it was fitted with, as JSON

    def __post_init__(self) -> None:
        size, schema = self.node_map.lattice.size, self.pipeline.schema
        expect(self.stats.sums.shape == self.node_map.weights.shape, "statistics for each node")
        tallied = {self.label_counts.counts.shape[0], self.site_counts.counts.shape[0], self.hierarchy.leaves.size}
        expect(tallied == {size} and self.hierarchy.leaves.ndim == self.hierarchy.sizes.ndim == 1, "a leaf per node")
        expect(1 <= self.n_clusters <= self.hierarchy.sizes.size, "no more clusters than occupied nodes")
        expect(self.reference is not None or self.prototypes is not None, "rows or landmarks")
        for known in (self.reference, self.prototypes):
            if known is not None:
                expect(known.rows.shape[1] == schema.width, "rows with the schema's features")
                expect_indices(known.nodes, size, "nodes")

    @cached_property
    def clusters(self) -> Array:
        """Each node's cluster."""
        return self.hierarchy.cut(self.n_clusters)

    @property
    def n_rows(self) -> int:
        return round(float(self.stats.counts.sum()))

    @property
    def holds_all_rows(self) -> bool:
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
        if self.reference is None:
            raise FedsomError(f"This map holds no rows, and {purpose} needs some. Attach your own: fedsom add MAP DATA")
        return self.reference
