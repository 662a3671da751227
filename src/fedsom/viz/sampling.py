"""A bounded sample of each node's rows, from which the columns are summarised."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, dense, stack
from fedsom.model.index_parts import bytes_per_row
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState

MAX_SAMPLE_BYTES = 2**28  # however wide the rows are
_NO_WEIGHT = 1e-30  # stands in for an empty node's total, so that its means are 0 and not NaN


@dataclass(frozen=True)
class NodeSample:
    rows: Matrix
    nodes: Indices  # (rows,)
    weights: Floats  # (rows,) what each counts for within its node: 1, or the rows behind a prototype
    copies: Floats  # (rows,) the same, with every copy of a row counted
    sizes: Floats  # (nodes,) the distinct rows that each node's sample stands for

    @classmethod
    def of(cls, state: AtlasState, max_rows: int) -> "NodeSample":
        """About `max_rows` of the held rows, and any prototypes."""
        n_nodes = state.node_map.lattice.size
        parts = []
        if state.reference is not None:
            parts.append(cls.of_reference(state.reference, n_nodes, max_rows))
        if state.prototypes is not None:
            parts.append(cls.of_prototypes(state.prototypes, n_nodes))
        return cls(
            rows=stack([part.rows for part in parts]),
            nodes=np.concatenate([part.nodes for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            copies=np.concatenate([part.copies for part in parts]),
            sizes=np.sum([part.sizes for part in parts], axis=0),
        )

    @classmethod
    def of_reference(cls, reference: ReferenceRows, n_nodes: int, max_rows: int) -> "NodeSample":
        """All distinct rows of the smaller nodes, and about equally many of each other node."""
        sizes = np.bincount(reference.nodes, minlength=n_nodes)
        quota = equal_quota(sizes, min(max_rows, MAX_SAMPLE_BYTES // bytes_per_row(reference.rows)))
        chances = (quota / np.maximum(sizes, 1)).astype(np.float32)
        is_drawn = np.random.default_rng(0).random(len(reference.nodes), np.float32) < chances[reference.nodes]
        is_drawn[reference.row_of[reference.representatives()]] = True  # so that chance leaves no node without a row
        drawn = np.flatnonzero(is_drawn)
        copies = reference.copies[drawn].astype(float)
        return cls(reference.rows[drawn], reference.nodes[drawn], np.ones(len(drawn)), copies, sizes.astype(float))

    @classmethod
    def of_prototypes(cls, prototypes: Prototypes, n_nodes: int) -> "NodeSample":
        sizes = np.bincount(prototypes.nodes, prototypes.counts, n_nodes).astype(float)
        return cls(prototypes.rows, prototypes.nodes, prototypes.counts, prototypes.counts, sizes)

    @classmethod
    def of_groups(cls, groups: list[Matrix]) -> "NodeSample":
        """Each group of rows as if it were a node, and all of equal weight."""
        nodes = np.repeat(np.arange(len(groups)), [group.shape[0] for group in groups])
        return cls(stack(groups), nodes, np.ones(len(nodes)), np.ones(len(nodes)), np.ones(len(groups)))

    @property
    def totals(self) -> Floats:
        """The weight of each node's sample."""
        return np.maximum(np.bincount(self.nodes, self.weights, len(self.sizes)), _NO_WEIGHT)

    def counting_copies(self) -> "NodeSample":
        """The same rows, each weighed by its copies."""
        return replace(self, weights=self.copies)

    def sums(self, values: Matrix) -> Floats:
        """The weighted sum on each node of something that each row has, (nodes, columns)."""
        return dense(self._by_node(self.weights) @ values)

    def means(self, values: Matrix) -> Matrix:
        """The same as a mean. It is sparse if the values are."""
        return self._by_node(self.weights / self.totals[self.nodes]) @ values

    def _by_node(self, weights: Floats) -> sparse.csr_array:
        n_rows = len(self.nodes)
        return sparse.csr_array((weights, (self.nodes, np.arange(n_rows))), (len(self.sizes), n_rows))


def equal_quota(sizes: Indices, room: int) -> int:
    """The most items that each group may keep, at least one, so that all groups together keep no more than `room`."""
    rising = np.sort(sizes)
    n_at_least_as_large = np.arange(len(rising), 0, -1)
    in_smaller_groups = np.cumsum(rising) - rising
    quotas = (room - in_smaller_groups) // n_at_least_as_large
    is_cut_short = quotas < rising
    return max(1, int(quotas[is_cut_short][0] if is_cut_short.any() else rising.max(initial=0)))


def fair_share(sorted_groups: Indices, room: int) -> Mask:
    """Of items in order of their group, which to keep: the first so many of each, for about `room` in all."""
    sizes = np.bincount(sorted_groups)
    firsts = np.cumsum(sizes) - sizes
    ranks = np.arange(len(sorted_groups)) - firsts[sorted_groups]
    return np.asarray(ranks < equal_quota(sizes, room))
