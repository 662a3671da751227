"""Fitting UMAP, without scikit-learn."""

from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, check_finite, generator
from fedsom.base.threads import single_blas_thread
from fedsom.encoders.projection import fit_pca
from fedsom.encoders.umap.affinity import fuzzy_graph
from fedsom.encoders.umap.layout import lay_out
from fedsom.encoders.umap.model import Embedding, UMAPModel, split_columns
from fedsom.encoders.umap.settings import UMAPSettings
from fedsom.encoders.umap.space import UMAPSpace, fit_umap_space
from fedsom.neighbors.distinct import distinct_rows
from fedsom.neighbors.graph import neighbor_graph

_START_REACH = 3.0  # the deviation of the start along its first axis


def fit_umap(rows: Matrix, seed: Any = 0, **options: Any) -> tuple[UMAPModel, Array]:
    """The model, and the encoding of `rows`. The options are those of `UMAPEncoder`."""
    settings, rng = UMAPSettings(**options), generator(seed)
    if rows.ndim != 2 or not all(rows.shape):
        raise FedsomError(f"UMAP needs at least one row and one column; got an array of shape {rows.shape}.")
    check_finite(rows)
    one_hot = settings.one_hot_columns(rows.shape[1])
    stages = []
    if one_hot.all():
        space = UMAPSpace(len(one_hot), "dice")
    elif one_hot.any():
        numbers, levels = split_columns(rows, one_hot)
        numeric, by_numbers = embed(
            numbers, fit_umap_space(numbers, settings.metric, settings.pca_components), settings, rng
        )
        categorical, by_levels = embed(levels, UMAPSpace(levels.shape[1], "dice"), settings, rng)
        stages, rows = [numeric, categorical], np.hstack([by_numbers, by_levels])
        space = UMAPSpace(rows.shape[1], "euclidean")
    else:
        space = fit_umap_space(rows, settings.metric, settings.pca_components)
    last, encoded = embed(rows, space, settings, rng)
    return UMAPModel(one_hot, (*stages, last)), encoded


def embed(rows: Matrix, space: UMAPSpace, settings: UMAPSettings, rng: np.random.Generator) -> tuple[Embedding, Array]:
    """One run of UMAP on the distinct rows, since duplicates would fill each other's lists of neighbours."""
    points = space.points(rows)
    first, inverse = distinct_rows(points)
    points = points[first]
    positions = _start(points, settings.n_components, rng)
    if len(first) > 2:
        index, squared = neighbor_graph(points, settings.n_neighbors - 1, int(rng.integers(2**31)))
        positions = lay_out(fuzzy_graph(index, space.distances(points, index, squared)), positions, settings, rng)
    return Embedding(space, points, positions), positions[inverse]


def _start(points: Matrix, n_components: int, rng: np.random.Generator) -> Array:
    """Principal components, which keep the layout's global shape; noise fills the axes that the points lack."""
    with single_blas_thread():
        scores = fit_pca(points, n_components).transform(points).astype(np.float64)
    start = rng.normal(scale=1e-2, size=(len(scores), n_components))
    reach = np.quantile(np.abs(scores[:, 0] - np.median(scores[:, 0])), 0.68) or 1.0
    start[:, : scores.shape[1]] += _START_REACH * np.clip((scores - np.median(scores, axis=0)) / reach, -4, 4)
    return start.astype(np.float32)
