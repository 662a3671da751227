"""A fitted image encoder."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Matrix, dense, unit_rows
from fedsom.base.threads import in_threads, single_blas_thread
from fedsom.encoders.image.gradients import describe, descriptor_width
from fedsom.encoders.projection import Projection
from fedsom.encoders.umap.model import UMAPModel
from fedsom.encoders.umap.space import check_rows

_BLOCK_ROWS = 512  # images that a thread describes at a time


@dataclass(frozen=True)
class ImageModel:
    """Histograms of gradients, on their principal axes, at unit length, and then perhaps through UMAP."""

    shape: tuple[int, ...]  # height, width, channels
    projection: Projection
    umap: UMAPModel | None = None

    def __post_init__(self) -> None:
        expect(len(self.shape) == 3 and min(self.shape) > 0, "a height, a width and a number of channels")
        expect(len(self.projection.mean) == descriptor_width(self.shape), "an axis entry per histogram bin")
        expect(self.umap is None or len(self.umap.one_hot) == len(self.projection.components), "a UMAP of those axes")

    @property
    def holds_rows(self) -> bool:
        return self.umap is not None

    def transform(self, rows: Matrix) -> Floats:
        """The float32 encoding of rows that are images."""
        scores = self._scores(rows)
        return scores if self.umap is None else self.umap.transform(scores)

    def without_rows(self, rows: Matrix) -> "ImageModel":
        """The model with these training images forgotten. Only UMAP holds any."""
        if self.umap is None:
            return self
        return replace(self, umap=self.umap.without_rows(self._scores(rows)))

    def _scores(self, rows: Matrix) -> Floats:
        """The images' histograms on the principal axes, at unit length."""
        check_rows(rows, math.prod(self.shape))
        scores = np.empty((rows.shape[0], len(self.projection.components)), np.float32)

        def score_block(start: int) -> None:
            block = slice(start, start + _BLOCK_ROWS)
            histograms = describe(rows[block], self.shape)
            scores[block] = dense(unit_rows(self.projection.transform(histograms)))

        with single_blas_thread():
            in_threads(score_block, range(0, len(scores), _BLOCK_ROWS))
        return scores
