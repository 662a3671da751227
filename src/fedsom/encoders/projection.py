"""A fitted linear map: what PCA and SPML store in an atlas."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Floats, Indices, Matrix, blocks, sample_positions, squared_norms
from fedsom.base.pca import principal_axes

_SAMPLE_CELLS = 2**23  # stored values that PCA reads: 64 MB in float64
_MIN_SAMPLE_ROWS = 4000  # however wide the rows are, the sample must far outnumber the axes
_BLOCK_CELLS = 2**18  # a block in float64 then stays in the processor's cache
_FAINTEST_AXIS = 1e-4  # of the first axis's deviation; whitening must not magnify rounding noise
_MAX_FLOAT64_CELLS = 2**20  # beyond 8 MB, the components would be most of a saved map
_MAX_USED_SHARE = 0.5  # of the columns; above it, picking them out of each batch costs more than it saves


@dataclass(frozen=True)
class Projection:
    """`(row[columns] - mean) @ components.T`"""

    mean: Floats  # (columns,)
    components: Floats  # (axes, columns)
    columns: Indices | None = None  # (columns,) those of a row that are read; None for all
    n_columns: int | None = None  # of a row, where only some are read

    def __post_init__(self) -> None:
        expect(self.components.ndim == 2 and self.mean.shape == self.components.shape[1:], "a mean per column")
        expect((self.columns is None) == (self.n_columns is None), "chosen columns along with the number of all")
        if self.columns is not None:
            expect(self.columns.shape == self.mean.shape, "a position per column")
            expect_indices(self.columns, self.width, "columns")

    @property
    def holds_rows(self) -> bool:
        return False

    @property
    def width(self) -> int:
        """The number of columns in the rows that it takes."""
        return len(self.mean) if self.n_columns is None else self.n_columns

    def transform(self, rows: Matrix) -> Floats:
        """Project rows. It works in float64, so that the float32 result does not depend on the rest of the batch."""
        if self.columns is not None:
            rows = rows[:, self.columns]
        encoded = np.empty((rows.shape[0], len(self.components)), np.float32)
        axes = self._axes
        for block in blocks(rows, _BLOCK_CELLS):
            if isinstance(rows, np.ndarray):
                encoded[block] = (rows[block] - self.mean) @ axes
            else:  # centring sparse rows would fill them
                encoded[block] = rows[block] @ axes - self._projected_mean
        return encoded

    @cached_property
    def _axes(self) -> Floats:
        """(columns, axes). Kept, since turning wide components takes far longer than projecting one row."""
        return np.ascontiguousarray(self.components.T, np.float64)

    @cached_property
    def _projected_mean(self) -> Floats:
        return self.mean @ self._axes

    def full_components(self) -> Floats:
        """The components as (axes, width), with zeros in the columns that are not read."""
        if self.columns is None:
            return self.components
        components = np.zeros((len(self.components), self.width))
        components[:, self.columns] = self.components
        return components


def used_columns(rows: Matrix) -> Indices | None:
    """The columns in which sparse rows have a value. None if the rows are dense, or use most of their columns."""
    if isinstance(rows, np.ndarray):
        return None
    columns = np.unique(rows.indices[rows.data != 0])
    return columns if 0 < len(columns) <= _MAX_USED_SHARE * rows.shape[1] else None


def fit_pca(rows: Matrix, n_components: int, weights: Floats | None = None, whiten: float = 0.0) -> Projection:
    """PCA on a bounded sample. Each axis is divided by its deviation to the power `whiten`."""
    sample = _sample(rows)
    sample_weights = None if weights is None else weights[sample]
    return _principal_projection(rows[sample], n_components, sample_weights, whiten)


def fit_compact_pca(rows: Matrix, n_components: int, weights: Floats | None = None, whiten: float = 0.0) -> Projection:
    """As `fit_pca`, but small to store: empty columns get no components, and large components are float32."""
    sample = _sample(rows)
    sample_rows = rows[sample]
    sample_weights = None if weights is None else weights[sample]
    columns = used_columns(sample_rows)
    if columns is None:
        projection = _principal_projection(sample_rows, n_components, sample_weights, whiten)
    else:
        narrow = _principal_projection(sample_rows[:, columns], n_components, sample_weights, whiten)
        projection = replace(narrow, columns=columns, n_columns=rows.shape[1])
    return _compact(projection)


def kept_variance(principal: Projection, rows: Matrix) -> float:
    """The share of the rows' variance that lies along the axes, in a sample. `principal` must not be whitened."""
    sample = rows[_sample(rows)].astype(np.float64)
    mean = np.asarray(sample.mean(axis=0))
    variance = squared_norms(sample).mean() - mean @ mean
    return float(principal.transform(sample).var(axis=0).sum() / variance) if variance > 0 else 1.0


def with_random_axes(principal: Projection, n_principal: int, n_random: int) -> Projection:
    """Its first axes, and random ones that on average keep all distances in the remaining directions.

    Hundreds of families of sets are almost orthogonal, so each needs a principal axis of its own, and those without
    one fall together. Random axes keep any number of them apart. `principal` must not be whitened.
    """
    axes = principal.components[:n_principal]
    signs = np.random.default_rng(0).choice(np.array([-1, 1], axes.dtype), (n_random, axes.shape[1]))
    remainders = signs - (signs @ axes.T) @ axes
    return _compact(replace(principal, components=np.vstack([axes, remainders / math.sqrt(n_random)])))


def _compact(projection: Projection) -> Projection:
    if projection.components.size <= _MAX_FLOAT64_CELLS:
        return projection
    return replace(projection, components=projection.components.astype(np.float32))


def _principal_projection(rows: Matrix, n_components: int, weights: Floats | None, whiten: float) -> Projection:
    check_count("n_components", n_components)
    if not (isinstance(whiten, Real) and 0 <= whiten <= 1):
        raise FedsomError(f"whiten must be a number from 0 to 1; got {whiten!r}.")
    mean, axes, deviations = principal_axes(rows, n_components, weights)
    floor = deviations[0] * _FAINTEST_AXIS or 1.0
    scales = np.maximum(deviations, floor) ** whiten
    return Projection(mean, axes / scales[:, None])


def _sample(rows: Matrix) -> Indices:
    """The positions of the rows that PCA reads: always the same ones."""
    n_rows = rows.shape[0]
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS * n_rows // max(rows.size, 1))
    return sample_positions(n_rows, size, np.random.default_rng(0))
