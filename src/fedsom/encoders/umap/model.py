"""A fitted UMAP: its training rows, where each was laid, and the rule that places a new row among them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.encoders.umap.space import UMAPSpace, check_rows
from fedsom.neighbors.index import NeighborIndex

_VOTERS = 5  # odd, so that the median is one of their positions
_POINTS_PER_VOTER_PAIR = 20  # among fewer points, five voters would reach into other groups
_SAME = 1e-6  # of the squared distance to the last voter: nearer than this, only rounding tells two rows apart


@dataclass(frozen=True)
class Embedding:
    """One run of UMAP."""

    space: UMAPSpace
    points: Matrix  # (n, m) the distinct training rows, in that space
    positions: Floats  # (n, n_components)

    def __post_init__(self) -> None:
        expect(self.positions.ndim == 2 and self.positions.size, "at least one position")
        expect(self.points.shape == (len(self.positions), self.space.n_dimensions), "a point per position")

    def transform(self, rows: Matrix) -> Floats:
        """A training row keeps its position; any other goes to the median of its nearest.

        A mean would strand a row whose neighbours lie in two clusters in the void between them.
        """
        n_voters = min(_VOTERS, 1 + 2 * (len(self.positions) // _POINTS_PER_VOTER_PAIR))
        voters, is_held = self._nearest(rows, n_voters)
        medians = np.sort(self.positions[voters], axis=1)[:, n_voters // 2]
        return np.where(is_held[:, :1], self.positions[voters[:, 0]], medians).astype(np.float32)

    def without_rows(self, rows: Matrix) -> "Embedding":
        """Without the points that are these rows. If none would be left, a blank one stands for all."""
        nearest, is_held = self._nearest(rows, _VOTERS)
        kept = np.setdiff1d(np.arange(len(self.positions)), nearest[is_held])
        if len(kept):
            return replace(self, points=self.points[kept], positions=self.positions[kept])
        shape = (1, self.space.n_dimensions)
        blank = np.zeros(shape, np.float32) if isinstance(self.points, np.ndarray) else sparse.csr_array(shape)
        return replace(self, points=blank, positions=self.positions.mean(axis=0, keepdims=True))

    def _nearest(self, rows: Matrix, k: int) -> tuple[Indices, Mask]:
        """Each row's `k` nearest points, and for each of them whether it is that very row."""
        nearest, squared = self._index.query(self.space.points(rows), k)
        return nearest, squared <= _SAME * squared[:, -1:]

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex.over(self.points)


@dataclass(frozen=True)
class UMAPModel:
    """One embedding, or three: of the numeric columns, of the one-hot columns, and of those two side by side."""

    one_hot: Mask  # (d,) whether each column is categorical
    stages: tuple[Embedding, ...]

    def __post_init__(self) -> None:
        expect(self.one_hot.ndim == 1 and self.one_hot.dtype == bool, "a flag per column")
        widths = [len(self.one_hot)]
        if len(self.stages) == 3:
            joined = sum(stage.positions.shape[1] for stage in self.stages[:2])
            widths = [(~self.one_hot).sum(), self.one_hot.sum(), joined]
        expect([stage.space.width for stage in self.stages] == widths, "one or three stages that fit the columns")

    @property
    def holds_rows(self) -> bool:
        return True

    def transform(self, rows: Matrix) -> Floats:
        """The float32 encoding of the rows."""
        return self.stages[-1].transform(self._stage_inputs(rows)[-1])

    def without_rows(self, rows: Matrix) -> "UMAPModel":
        """The model with these training rows forgotten. Rows near them may then be encoded a little differently."""
        inputs = zip(self.stages, self._stage_inputs(rows), strict=True)
        return replace(self, stages=tuple(stage.without_rows(given) for stage, given in inputs))

    def _stage_inputs(self, rows: Matrix) -> list[Matrix]:
        """What each stage is given of these rows."""
        check_rows(rows, len(self.one_hot))
        if len(self.stages) == 1:
            return [rows]
        numeric, categorical, _ = self.stages
        numbers, levels = split_columns(rows, self.one_hot)
        return [numbers, levels, np.hstack([numeric.transform(numbers), categorical.transform(levels)])]


def split_columns(rows: Matrix, one_hot: Mask) -> tuple[Matrix, Matrix]:
    """The numeric columns, and the categorical ones."""
    return rows[:, np.flatnonzero(~one_hot)], rows[:, np.flatnonzero(one_hot)]
