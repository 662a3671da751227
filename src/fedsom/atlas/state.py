"""All that a fitted atlas knows, as one frozen value. It is also the content of an atlas file."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.analysis.answers import Cluster, Overview
from fedsom.analysis.hierarchy import Hierarchy
from fedsom.analysis.novelty import Calibration
from fedsom.analysis.tally import Tally
from fedsom.analysis.trust import Trust
from fedsom.atlas.members import Members
from fedsom.atlas.space import Space
from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix
from fedsom.som.nodemap import NodeMap
from fedsom.som.stats import NodeStats


@dataclass(frozen=True)
class Landmarks:
    """What stands in for rows that stayed at their sites: means of several rows each, in scaled features."""

    rows: Matrix  # (landmarks, features) float32
    nodes: Array  # (landmarks,)
    counts: Array  # (landmarks,) the rows behind each
    calibration: Calibration  # of a row's distance to its nearest landmark

    def __post_init__(self) -> None:
        expect(self.rows.ndim == 2 and self.rows.shape[0] > 0, "a matrix of landmarks")
        expect(self.nodes.shape == self.counts.shape == self.rows.shape[:1], "a node and a count for each landmark")


@dataclass(frozen=True)
class AtlasState:
    space: Space
    node_map: NodeMap
    stats: NodeStats  # of all rows, kept or not, in the encoded space
    hierarchy: Hierarchy
    n_clusters: int
    label_counts: Tally
    site_counts: Tally
    members: Members | None = None
    calibration: Calibration | None = None  # of a row's remoteness from the members
    trust: Trust | None = None
    landmarks: Landmarks | None = None

    def __post_init__(self) -> None:
        size, schema = self.node_map.lattice.size, self.space.schema
        expect(self.stats.sums.shape == self.node_map.weights.shape, "statistics for each node")
        tallied = {self.label_counts.counts.shape[0], self.site_counts.counts.shape[0], self.hierarchy.leaves.size}
        expect(tallied == {size} and self.hierarchy.leaves.ndim == self.hierarchy.sizes.ndim == 1, "a leaf per node")
        expect(1 <= self.n_clusters <= self.hierarchy.sizes.size, "no more clusters than occupied nodes")
        expect(self.members is not None or self.landmarks is not None, "rows or landmarks")
        expect((self.members is None) == (self.calibration is None), "a calibration for the rows")
        for known in (self.members, self.landmarks):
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
        return self.members is not None and self.landmarks is None and len(self.members) == self.n_rows

    @cached_property
    def labels_by_node(self) -> Tally:
        """Where sites shared no label counts, the labels of the rows added since."""
        if self.label_counts.levels or self.members is None:
            return self.label_counts
        return Tally.of(self.members.names.labels, self.members.member_nodes, self.node_map.lattice.size)

    def locate(self, rows: Matrix) -> tuple[Array, Array]:
        """For rows of features: each one's node, and its squared distance to it in the encoded space."""
        return self.node_map.locate(self.space.encode(rows))

    def need_members(self, purpose: str) -> Members:
        if self.members is None:
            raise FedsomError(f"This map holds no rows, and {purpose} needs some. Attach your own: fedsom add MAP DATA")
        return self.members

    def overview(self) -> Overview:
        n_rows, n_nodes = np.bincount(self.clusters, self.stats.counts), np.bincount(self.clusters[self.stats.occupied])
        labels = self.labels_by_node.grouped(self.clusters)
        clusters = tuple(
            Cluster(c, round(n_rows[c]), int(n_nodes[c]), labels.commonest(c)) for c in range(len(n_nodes))
        )
        n_kept, shape = 0 if self.members is None else len(self.members), self.node_map.lattice.shape
        return Overview(
            self.n_rows, n_kept, self.space.schema.width, self.space.name, shape, self.n_clusters, clusters, self.trust
        )
