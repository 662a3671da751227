"""The space that rows are compared in: the one where a Euclidean search finds their neighbours under a metric."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import (
    Floats,
    Indices,
    Matrix,
    blocks,
    check_finite,
    dense,
    sample_positions,
    stack,
    unit_rows,
)
from fedsom.base.threads import in_threads, single_blas_thread
from fedsom.encoders.projection import Projection, fit_compact_pca

_NARROW = 64  # columns; up to here a row's length is information, and sparse rows are searched faster as dense ones
_SAMPLE_CELLS = 2**22  # stored values that PCA reads
_MIN_SAMPLE_ROWS = 4000  # however wide the rows are, the sample must far outnumber the axes
_BLOCK_CELLS = 2**19  # a thread works on this many values at a time


@dataclass(frozen=True)
class UMAPSpace:
    """Rows, perhaps on their principal axes; at unit length before and after for "cosine"; 0 and 1 for "dice"."""

    width: int
    metric: str
    projection: Projection | None = None

    def __post_init__(self) -> None:
        expect(self.metric in ("euclidean", "cosine", "dice"), "a known metric")
        expect(self.projection is None or self.projection.width == self.width, "an axis entry per column")

    @property
    def n_dimensions(self) -> int:
        return self.width if self.projection is None else len(self.projection.components)

    def points(self, rows: Matrix) -> Matrix:
        """The rows in this space."""
        slices = list(blocks(rows, _BLOCK_CELLS)) or [slice(0)]
        with single_blas_thread():
            return stack(in_threads(lambda at: self._of_block(rows[at]), slices))

    def _of_block(self, rows: Matrix) -> Matrix:
        if self.metric == "dice":
            rows = sparse.csr_array(rows > 0, dtype=np.float32)
        if self.width <= _NARROW:
            rows = dense(rows)
        if self.projection is not None:
            rows = self.projection.transform(unit_rows(rows) if self.metric == "cosine" else rows)
        return unit_rows(rows) if self.metric == "cosine" else rows

    def distances(self, points: Matrix, neighbors: Indices, squared: Floats) -> Floats:
        """From the squared Euclidean distances between each point and its `neighbors`, in this metric."""
        if self.metric == "dice":  # for sets A and B, |A - B|^2 / (|A| + |B|) = 1 - 2 |A and B| / (|A| + |B|)
            sizes = np.asarray(points.sum(axis=1))
            return np.asarray(squared / np.maximum(sizes[:, None] + sizes[neighbors], 1))
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared)


def fit_umap_space(rows: Matrix, metric: str, pca_components: int | None) -> UMAPSpace:
    """The space for these rows, with "auto" decided, and with principal axes if they are wider than asked."""
    n_rows, width = rows.shape
    if metric == "auto":
        metric = "cosine" if width > _NARROW else "euclidean"
    if pca_components is None or width <= pca_components:
        return UMAPSpace(width, metric)
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS * n_rows // max(rows.size, 1))
    sample = UMAPSpace(width, metric).points(rows[sample_positions(n_rows, size, np.random.default_rng(0))])
    with single_blas_thread():
        return UMAPSpace(width, metric, fit_compact_pca(sample, pca_components))


def check_rows(rows: Matrix, width: int) -> None:
    """Refuse rows that a fitted encoder cannot take."""
    if rows.ndim != 2 or rows.shape[1] != width:
        raise FedsomError(f"Expected rows of {width} columns; got an array of shape {rows.shape}.")
    check_finite(rows)
