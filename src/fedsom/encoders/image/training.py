"""Fitting the image encoder, without scikit-learn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.base.matrices import Floats, Matrix, check_finite, sample_positions
from fedsom.base.threads import single_blas_thread
from fedsom.encoders.image.gradients import describe
from fedsom.encoders.image.model import ImageModel
from fedsom.encoders.projection import fit_pca
from fedsom.encoders.umap.training import fit_umap

PCA_COMPONENTS = 64  # more are mostly noise, and slow the search for neighbours
_PCA_ROWS = 8000  # about ten for each bin of the histograms
_WHITEN = 1 / 3  # lifts fine detail; full whitening would lift noise as well


def fit_image(
    rows: Matrix,
    image_shape: Sequence[int] | None,
    seed: Any = 0,
    *,
    copies: Floats | None = None,
    umap: bool = True,
    pca_components: int = PCA_COMPONENTS,
    **layout: Any,
) -> tuple[ImageModel, Floats]:
    """The model, and the encoding of `rows`. The options are those of `ImageEncoder`, and `fit_umap`'s `copies`."""
    check_choice("umap", umap, (True, False))
    check_count("pca_components", pca_components)
    if rows.ndim != 2 or not all(rows.shape):
        raise FedsomError(f"Expected at least one image, with its pixels in one row; got shape {rows.shape}.")
    shape = _full_shape(image_shape, rows.shape[1])
    check_finite(rows)
    sample = rows[sample_positions(rows.shape[0], _PCA_ROWS, np.random.default_rng(0))]
    with single_blas_thread():
        projection = fit_pca(describe(sample, shape), pca_components, whiten=_WHITEN)
    model = ImageModel(shape, projection)
    encoded = model.transform(rows)
    if not umap:
        return model, encoded
    embedding, encoded = fit_umap(encoded, seed, copies=copies, metric="euclidean", pca_components=None, **layout)
    return replace(model, umap=embedding), encoded


def _full_shape(image_shape: Sequence[int] | None, n_columns: int) -> tuple[int, ...]:
    """Height, width and channels. Without a shape, rows are grey squares, or failing that strips."""
    if image_shape is None:
        side = math.isqrt(n_columns)
        return (side, side, 1) if side * side == n_columns else (1, n_columns, 1)
    sides = np.asarray(image_shape)
    if sides.shape not in ((2,), (3,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise FedsomError(f"image_shape must be (height, width) or (height, width, channels); got {image_shape!r}.")
    shape = tuple(sides.tolist())
    if len(shape) == 2:
        shape += (1,)
    if math.prod(shape) != n_columns:
        raise FedsomError(
            f"Images of {'x'.join(map(str, sides))} have {math.prod(shape):,} values, but the rows have "
            f"{n_columns:,} columns. Check the shape, and leave out the columns that are not pixels."
        )
    return shape
