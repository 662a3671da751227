"""A fitted linear map: what PCA and SPML store in an atlas."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array, Matrix, blocks, sample_positions
from fedsom.base.pca import principal_axes

_SAMPLE_CELLS = 2**23


@dataclass(frozen=True)
class Projection:
    """`(row - mean) @ components.T`"""

    mean: Array  # (d,)
    components: Array  # (k, d)

    def __post_init__(self) -> None:
        expect(self.components.ndim == 2 and self.mean.shape == self.components.shape[1:], "a mean per column")

    @property
    def holds_rows(self) -> bool:
        return False

    def transform(self, rows: Matrix) -> Array:
        """In float64, so that the float32 result does not depend on the other rows of the batch."""
        encoded = np.empty((rows.shape[0], len(self.components)), np.float32)
        axes = np.ascontiguousarray(self.components.T, np.float64)
        for at in blocks(rows, 2**18):
            part = rows[at]
            encoded[at] = (part - self.mean) @ axes if isinstance(part, np.ndarray) else part @ axes - self.mean @ axes
        return encoded


def fit_pca(rows: Matrix, n_components: int, weights: Array | None = None, whiten: float = 0.0) -> Projection:
    """PCA on a bounded sample. Each axis is divided by its deviation to the power `whiten`."""
    check_count("n_components", n_components)
    if not (isinstance(whiten, Real) and 0 <= whiten <= 1):
        raise FedsomError(f"whiten must be a number from 0 to 1; got {whiten!r}.")
    size = max(4000, _SAMPLE_CELLS * rows.shape[0] // max(rows.size, 1))
    at = sample_positions(rows.shape[0], size, np.random.default_rng(0))
    mean, axes, deviations = principal_axes(rows[at], n_components, None if weights is None else weights[at])
    floor = deviations[0] * 1e-4 or 1.0
    return Projection(mean, axes / np.maximum(deviations, floor)[:, None] ** whiten)
