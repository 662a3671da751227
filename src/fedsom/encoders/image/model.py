"""A fitted image encoder."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix, dense, unit_rows
from fedsom.base.threads import in_threads, single_blas_thread
from fedsom.encoders.image.gradients import describe, descriptor_width
from fedsom.encoders.projection import Projection
from fedsom.encoders.umap.model import UMAPModel
from fedsom.encoders.umap.space import check_rows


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

    def transform(self, rows: Matrix) -> Array:
        check_rows(rows, self.shape[0] * self.shape[1] * self.shape[2])
        encoded = np.empty((rows.shape[0], len(self.projection.components)), np.float32)

        def encode(at: slice) -> None:
            encoded[at] = dense(unit_rows(self.projection.transform(describe(rows[at], self.shape))))

        with single_blas_thread():
            in_threads(encode, (slice(start, start + 512) for start in range(0, len(encoded), 512)))
        return encoded if self.umap is None else self.umap.transform(encoded)
