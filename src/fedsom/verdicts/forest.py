"""A forest of randomised trees, stored as plain arrays that hold no row's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, dense, stack
from fedsom.base.threads import in_threads

# A tree votes three times: by the leaf that a row reaches, and by the first nodes on its way with at most 16 and 128
# rows. Leaves know small families; the larger nodes are steadier where labels overlap or are wrong.
NODE_SIZES = (1, 16, 128)
_BLOCK_ROWS = 2048  # enough to repay bringing a tree into the processor's cache
_BLOCK_CELLS = 2**22  # bounds a block's dense copy, its nodes and its votes


class Trees(NamedTuple):
    """The slots of one tree, or of several in a row. `tree_kernels` describes the layout."""

    features: Indices  # uint16; of a split, as a position in the forest's `columns`
    thresholds: Floats  # float32; of a split, drawn at random between two rows' values
    left_leaves: Indices  # uint16; of a split
    leaf_labels: Indices  # int32
    leaf_starts: Indices  # uint16; the tree's number of rows in the leaves before this one


TREE_TYPES = (np.uint16, np.float32, np.uint16, np.int32, np.uint16)


@dataclass(frozen=True)
class Forest:
    columns: Indices  # the features that some split looks at, rising
    n_labels: int
    tree_starts: Indices  # (trees + 1,) the slots before each tree
    features: Indices  # this and the next four are (slots,); see `Trees`
    thresholds: Floats
    left_leaves: Indices
    leaf_labels: Indices
    leaf_starts: Indices

    def __post_init__(self) -> None:
        expect(self.columns.ndim == 1 and self.columns.size, "a list of features")
        expect_indices(self.columns, 2**31, "features")
        starts = self.tree_starts
        expect(starts.dtype == np.int64 and starts.ndim == 1 and starts.size > 1, "a list of trees")
        expect_indices(starts, 2**31, "trees")
        expect(starts[0] == 0 and (np.diff(starts) >= 2).all(), "a leaf in each tree")
        for array, dtype in zip(self.trees, TREE_TYPES, strict=True):
            expect(array.dtype == dtype and array.shape == (starts[-1],), "a value for each slot of a tree")
        expect_indices(self.features, len(self.columns), "features of splits")
        expect_indices(self.leaf_labels, self.n_labels, "labels of leaves")

    @classmethod
    def of(cls, trees: Sequence[Trees], columns: Indices, n_labels: int) -> "Forest":
        """From single trees whose splits point into `columns`. Only the columns in use are kept."""
        features, *others = (np.concatenate(arrays) for arrays in zip(*trees, strict=True))
        is_used = np.bincount(features, minlength=len(columns)) > 0
        renumbered = (np.cumsum(is_used) - 1).astype(np.uint16)
        tree_starts = np.cumsum([0, *(len(tree.features) for tree in trees)], dtype=np.int64)
        return cls(columns[is_used], n_labels, tree_starts, renumbered[features], *others)

    @property
    def trees(self) -> Trees:
        return Trees(self.features, self.thresholds, self.left_leaves, self.leaf_labels, self.leaf_starts)

    def __len__(self) -> int:
        return len(self.tree_starts) - 1

    def votes(
        self, rows: Matrix, codes: Indices, n_codes: int, sizes: Sequence[int] = NODE_SIZES, voters: Mask | None = None
    ) -> list[sparse.csr_array]:
        """For each of the rising node `sizes`, the share of the vote that each label gets, as (rows, n_codes).

        `codes` gives the column of each of the forest's labels, or -1 to drop its votes. `voters` (trees, rows) says
        which trees may vote on which row; by default all do.
        """
        expect(self.columns.max() < rows.shape[1], "a forest over the map's features")
        n_rows = rows.shape[0]
        widest = max(len(self.columns), len(self), min(n_codes, len(self) * sizes[-1]))
        step = int(np.clip(_BLOCK_CELLS // widest, 1, _BLOCK_ROWS))
        allowed = np.broadcast_to(True, (len(self), n_rows)) if voters is None else voters

        def of_block(start: int) -> list[sparse.csr_array]:
            block = slice(start, start + step)
            nodes = self._nodes(rows[block], sizes, allowed[:, block])
            return [self._counted_votes(of_size, codes, n_codes) for of_size in nodes]

        by_block = in_threads(of_block, range(0, max(n_rows, 1), step))
        return [stack(blocks) for blocks in zip(*by_block, strict=True)]

    def _nodes(self, rows: Matrix, sizes: Sequence[int], voters: Mask) -> Indices:
        """The range of leaves under each voting node, as (sizes, rows, trees, 2)."""
        from fedsom.verdicts.tree_kernels import descend

        values = np.ascontiguousarray(dense(rows[:, self.columns]), np.float32)
        nodes = np.zeros((len(sizes), len(values), len(self), 2), np.int32)
        descend(
            values, self._read_only, np.array(self.tree_starts), np.array(sizes), np.array(voters, order="C"), nodes
        )
        return nodes

    def _counted_votes(self, nodes: Indices, codes: Indices, n_codes: int) -> sparse.csr_array:
        from fedsom.verdicts.tree_kernels import count_votes

        n_leaves = (nodes[..., 1] - nodes[..., 0]).sum(axis=1)
        capacity = int(np.minimum(n_leaves, n_codes).sum())
        shares = np.empty(capacity)
        indices = np.empty(capacity, np.int32)
        indptr = np.zeros(len(nodes) + 1, np.int32)
        count_votes(nodes, self._read_only, codes.astype(np.int32), n_codes, (shares, indices, indptr))
        n_cells = indptr[-1]
        return sparse.csr_array((shares[:n_cells].copy(), indices[:n_cells].copy(), indptr), (len(nodes), n_codes))

    @property
    def _read_only(self) -> tuple[Array, ...]:
        """The trees as they are when mapped from a file, so that the kernels are compiled for one type only."""
        views = tuple(np.asarray(array).view() for array in self.trees)
        for view in views:
            view.flags.writeable = False
        return views
