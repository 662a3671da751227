"""Fitting UMAP, without scikit-learn."""

from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Matrix, check_finite, generator
from fedsom.base.threads import single_blas_thread
from fedsom.encoders.projection import fit_pca
from fedsom.encoders.umap.affinity import fuzzy_graph, needless_links, without_links
from fedsom.encoders.umap.layout import lay_out
from fedsom.encoders.umap.model import Embedding, UMAPModel, split_columns
from fedsom.encoders.umap.settings import UMAPSettings
from fedsom.encoders.umap.space import UMAPSpace, fit_umap_space
from fedsom.neighbors.distinct import distinct_rows
from fedsom.neighbors.graph import neighbor_graph

_START_REACH = 3.0  # the deviation of the start along its first axis
_START_LIMIT = 4  # deviations; an outlier would never come back from farther
_START_NOISE = 0.01  # parts equal points, and fills the axes that the points lack
_WITHIN_ONE_DEVIATION = 0.68  # of a Gaussian's rows


def fit_umap(rows: Matrix, seed: Any = 0, *, copies: Floats | None = None, **options: Any) -> tuple[UMAPModel, Floats]:
    """The model, and the encoding of `rows`. The options are those of `UMAPEncoder`.

    `copies` says how many rows of a table each of these stands for.
    """
    settings = UMAPSettings(**options)
    rng = generator(seed)
    if rows.ndim != 2 or not all(rows.shape):
        raise FedsomError(f"UMAP needs at least one row and one column; got an array of shape {rows.shape}.")
    check_finite(rows)
    one_hot = settings.one_hot_columns(rows.shape[1])

    def embed(columns: Matrix, metric: str, pca_components: int | None = None) -> tuple[Embedding, Floats]:
        return _embed(columns, copies, fit_umap_space(columns, metric, pca_components), settings, rng)

    if one_hot.all():
        only, encoded = embed(rows, "dice")
        return UMAPModel(one_hot, (only,)), encoded
    if not one_hot.any():
        only, encoded = embed(rows, settings.metric, settings.pca_components)
        return UMAPModel(one_hot, (only,)), encoded
    numbers, levels = split_columns(rows, one_hot)
    numeric, by_numbers = embed(numbers, settings.metric, settings.pca_components)
    categorical, by_levels = embed(levels, "dice")
    joint, encoded = embed(np.hstack([by_numbers, by_levels]), "euclidean")
    return UMAPModel(one_hot, (numeric, categorical, joint)), encoded


def _embed(
    rows: Matrix, copies: Floats | None, space: UMAPSpace, settings: UMAPSettings, rng: np.random.Generator
) -> tuple[Embedding, Floats]:
    """One run of UMAP, and each row's position. Duplicates count once, or they would be each other's neighbours."""
    points = space.points(rows)
    first, point_of = distinct_rows(points)
    points = points[first]
    positions = _start(points, settings.n_components, rng)
    if len(first) > 2:
        point_copies = np.bincount(point_of, copies).astype(np.float64)
        graph = _graph(points, point_copies, space, settings.n_neighbors, int(rng.integers(2**31)))
        positions = lay_out(graph, positions, settings, rng)
    return Embedding(space, points, positions), positions[point_of]


def _graph(points: Matrix, copies: Floats, space: UMAPSpace, n_neighbors: int, seed: int) -> sparse.csr_array:
    """The fuzzy graph of distinct points, less the links that would tie a much-copied family to another."""
    neighbors, squared = neighbor_graph(points, n_neighbors - 1, seed)
    graph = fuzzy_graph(neighbors, space.distances(points, neighbors, squared))
    if copies.max() <= 1:
        return graph
    return without_links(graph, neighbors, needless_links(neighbors, squared, copies))


def _start(points: Matrix, n_components: int, rng: np.random.Generator) -> Floats:
    """The points on their principal axes, which keeps the layout's global shape."""
    with single_blas_thread():
        scores = fit_pca(points, n_components).transform(points).astype(np.float64)
    scores -= np.median(scores, axis=0)
    deviation = np.quantile(np.abs(scores[:, 0]), _WITHIN_ONE_DEVIATION) or 1.0
    start = rng.normal(scale=_START_NOISE, size=(len(scores), n_components))
    start[:, : scores.shape[1]] += _START_REACH * np.clip(scores / deviation, -_START_LIMIT, _START_LIMIT)
    return start.astype(np.float32)
