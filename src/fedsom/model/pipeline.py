"""The space that a map lives in. Two maps can be compared or glued only if they share one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Matrix, check_finite
from fedsom.encoders.image.model import ImageModel
from fedsom.encoders.neural.model import NeuralModel
from fedsom.encoders.projection import Projection
from fedsom.encoders.umap.model import UMAPModel
from fedsom.tables.schema import Schema


class ForeignModel:
    """Someone else's fitted transformer. It works in memory, but only pickle could store it."""

    holds_rows = True  # for all that we know

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def transform(self, rows: Matrix) -> Matrix:
        return self.checked(self.transformer.transform(rows))

    @staticmethod
    def checked(encoded: Any) -> Matrix:
        rows = (
            sparse.csr_array(encoded, dtype=np.float32) if sparse.issparse(encoded) else np.asarray(encoded, np.float32)
        )
        if rows.ndim != 2:
            raise FedsomError(f"The encoder must give rows and columns; it gave shape {rows.shape}.")
        check_finite(rows)
        return rows


Model = Projection | UMAPModel | ImageModel | NeuralModel | ForeignModel


@dataclass(frozen=True)
class FeaturePipeline:
    schema: Schema
    name: str = "none"  # of the encoder
    encoder: Model | None = None
    from_shared: bool = False  # made only from what a site may share, so that it reveals no row

    def encode(self, rows: Matrix) -> Matrix:
        return rows if self.encoder is None else self.encoder.transform(rows)

    @property
    def holds_rows(self) -> bool:
        return self.encoder is not None and self.encoder.holds_rows

    def check_storable(self) -> None:
        if isinstance(self.encoder, ForeignModel):
            raise FedsomError(
                f"This atlas cannot be saved: its encoder, {self.name}, is not fedsom's, and only pickle could "
                "store it. Use one of fedsom's encoders, or transform the rows first and fit with encoder=None."
            )
