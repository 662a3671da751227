"""A fitted UMAP: its training rows, where each was laid, and the rule that places a new row among them."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix
from fedsom.encoders.umap.space import UMAPSpace, check_rows

_VOTERS = 5
_SAME = 1e-6  # of the squared distance to the last voter: nearer than this, only rounding tells two rows apart


@dataclass(frozen=True)
class Embedding:
    """One run of UMAP."""

    space: UMAPSpace
    points: Matrix  # (n, m) the distinct training rows, in that space
    positions: Array  # (n, n_components)

    def __post_init__(self) -> None:
        expect(self.positions.ndim == 2 and self.positions.size, "at least one position")
        expect(self.points.shape == (len(self.positions), self.space.n_dimensions), "a point per position")

    def transform(self, rows: Matrix) -> Array:
        """A training row keeps its position; any other goes to the median of its nearest.

        A mean would strand a row whose neighbours lie in two clusters in the void between them.
        """
        from fedsom.neighbors.search import nearest

        voters = min(_VOTERS, 1 + 2 * (len(self.positions) // 20))
        index, squared = nearest(self.space.points(rows), self.points, voters)
        medians = np.sort(self.positions[index], axis=1)[:, voters // 2]
        known = squared[:, :1] <= _SAME * squared[:, -1:]
        return np.where(known, self.positions[index[:, 0]], medians).astype(np.float32)


@dataclass(frozen=True)
class UMAPModel:
    """One embedding, or three: of the numeric columns, of the one-hot columns, and of those two side by side."""

    one_hot: Array  # (d,) whether each column is categorical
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

    def transform(self, rows: Matrix) -> Array:
        check_rows(rows, len(self.one_hot))
        if len(self.stages) == 3:
            parts = zip(self.stages, split_columns(rows, self.one_hot), strict=False)
            rows = np.hstack([stage.transform(part) for stage, part in parts])
        return self.stages[-1].transform(rows)


def split_columns(rows: Matrix, one_hot: Array) -> tuple[Matrix, Matrix]:
    """The numeric columns, and the categorical ones."""
    return rows[:, np.flatnonzero(~one_hot)], rows[:, np.flatnonzero(one_hot)]
