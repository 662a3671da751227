"""`SOM`: the map as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.validation import check_is_fitted, validate_data

from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, check_finite, generator, stack
from fedsom.neighbors.device import on_device
from fedsom.som.distributed import DaskRows, is_dask
from fedsom.som.nodemap import NodeMap, measured_as
from fedsom.som.rows import LocalRows, checked_weights
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map

_SETTINGS = (
    *("shape", "topology", "wrap", "rule", "kernel", "metric"),
    *("sigma", "alpha", "n_epochs", "full_passes", "batch_size", "repeats"),
)
# `partial_fit` remembers enough earlier rows for its late epochs to draw on.
_REMEMBERED_PER_NODE = 50
_MIN_REMEMBERED = 10_000


class MapEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What a fitted map answers, however it was trained. `fit` must set `map_` and `nodes_`."""

    map_: NodeMap
    nodes_: Indices

    @property
    def weights_(self) -> Floats:
        """The nodes' weight vectors, (n_nodes, d), in C order of the lattice."""
        return self.map_.weights

    def predict(self, X: Any) -> Indices:
        """Each row's best node."""
        return self._per_row(X, partial(_best_nodes, self._current_map()))

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Indices:
        """Train the map, and return each row's best node."""
        return np.asarray(self.fit(X, y, **options).nodes_)

    def transform(self, X: Any) -> Floats:
        """Each row's distance to every node, (n, n_nodes)."""
        return self._per_row(X, partial(_all_distances, self._current_map()))

    def quantization_error(self, X: Any) -> float:
        """The mean distance from a row to its best node."""
        return float(self._per_row(X, partial(_best_distances, self._current_map())).mean())

    def topographic_error(self, X: Any) -> float:
        """The share of rows whose two best nodes are not neighbours. Diagonal nodes are not neighbours."""
        return float(self._per_row(X, partial(_are_best_two_apart, self._current_map())).mean())

    def score(self, X: Any, y: Any = None) -> float:
        """The quantization error, negated so that higher is better."""
        return -self.quantization_error(X)

    def u_matrix(self) -> Floats:
        """Each node's mean distance to its neighbours, in the shape of the map."""
        return self._current_map().u_matrix()

    def _current_map(self) -> NodeMap:
        """The fitted map without its prepared search, since `weights_` may have been edited in place."""
        check_is_fitted(self, "map_")
        return replace(self.map_)

    def _settings(self) -> MapSettings:
        return MapSettings.from_options(**{name: getattr(self, name) for name in _SETTINGS if hasattr(self, name)})

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        """Checked, but neither copied nor scanned: the search itself meets any NaN and names it."""
        rows = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        if not sparse.issparse(rows):
            return rows
        rows = sparse.csr_array(rows)
        return rows if rows.has_canonical_format else sparse.csr_array(rows.tocoo())

    def _training_rows(self, X: Any, sample_weight: Any) -> LocalRows | DaskRows:
        if not is_dask(X):
            matrix = self._matrix(X, reset=True)
            return LocalRows(matrix, None if sample_weight is None else checked_weights(sample_weight, matrix.shape[0]))
        rows = DaskRows(X, sample_weight)
        if hasattr(self, "feature_names_in_"):  # from an earlier fit
            del self.feature_names_in_
        self.n_features_in_ = rows.shape[1]
        return rows

    def _per_row(self, X: Any, function: Callable[[Matrix], Array]) -> Array:
        rows = DaskRows(X) if is_dask(X) else LocalRows(self._matrix(X, reset=False))
        with on_device(getattr(self, "device", None)):
            return rows.per_row(function, self.map_.metric)

    @property
    def _n_features_out(self) -> int:
        return self.map_.lattice.size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SOM(MapEstimator):
    """A self-organizing map: a lattice of nodes that is fitted to rows so that neighbouring nodes are alike.

    `X` may be dense, sparse, memory-mapped or a Dask array.

    Parameters
    ----------
    shape : the number of nodes along each axis.
    topology : "rectangular", or "hexagonal" for two axes.
    wrap : join opposite edges, making a ring or a torus.
    rule : "batch", or the paper's "online" rule, which moves the nodes after every row.
    kernel : "gaussian", the paper's "exponential", or "bubble".
    metric : "euclidean" or "cosine".
    init : "pca", "sample", or starting weights.
    sigma : the kernel's width in nodes, constant or (first, last). By default it shrinks in proportion to the map.
    alpha : the online rule's learning rate, constant or (first, last). The default is (0.5, 0.01).
    n_epochs : 12 for the batch rule and 10 for the online rule by default. With 0, the map stays at its start.
    full_passes : use every row and node in every batch epoch. By default all but the last epoch use samples.
    batch_size, repeats : each online epoch draws `batch_size` rows (default: all) and goes over them `repeats` times.
    random_state : the seed. One seed gives one map on any number of threads.
    device : "cpu", or "cuda" or "cuda:N" to search dense rows on a GPU through torch.

    Attributes
    ----------
    weights_ : (n_nodes, d), nodes in C order.
    nodes_ : (n,), the best node of each training row.

    Examples
    --------
    >>> som = SOM(shape=(2,), random_state=0).fit([[0.0], [0.1], [9.9], [10.0]])
    >>> som.nodes_.tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        shape: tuple[int, ...] = (20, 20),
        *,
        topology: str = "rectangular",
        wrap: bool = False,
        rule: str = "batch",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        init: str | Floats = "pca",
        sigma: float | tuple[float, float] | None = None,
        alpha: float | tuple[float, float] | None = None,
        n_epochs: int | None = None,
        full_passes: bool = False,
        batch_size: int | None = None,
        repeats: int = 1,
        random_state: int | None = None,
        device: str | None = None,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.wrap = wrap
        self.rule = rule
        self.kernel = kernel
        self.metric = metric
        self.init = init
        self.sigma = sigma
        self.alpha = alpha
        self.n_epochs = n_epochs
        self.full_passes = full_passes
        self.batch_size = batch_size
        self.repeats = repeats
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the map. `y` is ignored."""
        settings = self._settings()
        rows = self._training_rows(X, sample_weight)
        with on_device(self.device):
            self.map_ = train_map(rows, settings, self.init, generator(self.random_state))
            self.nodes_ = rows.per_row(partial(_best_nodes, self._current_map()), settings.metric)
        counts = np.bincount(self.nodes_, rows.sample_weight, settings.lattice.size)
        self._past: tuple[Matrix, Floats] = self.weights_, counts.astype(float)  # for a later `partial_fit`
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on one more chunk, together with a bounded sample of the earlier ones, so their order matters little.

        `nodes_` then describes this chunk.
        """
        settings = self._settings()
        rng = generator(self.random_state)
        is_first = not hasattr(self, "map_")
        chunk = self._matrix(X, reset=is_first)
        check_finite(chunk)
        n_rows = chunk.shape[0]
        weights = checked_weights(np.ones(n_rows) if sample_weight is None else sample_weight, n_rows)
        if is_first:
            rows = LocalRows(chunk, weights)
        else:
            past_rows, past_weights = self._past
            weights = np.append(past_weights, weights)
            rows = LocalRows(stack([past_rows, chunk]), weights)
        with on_device(self.device):
            self.map_ = train_map(rows, settings, self.init if is_first else self.weights_, rng)
            self.nodes_ = _best_nodes(self._current_map(), chunk)

        size = max(_MIN_REMEMBERED, _REMEMBERED_PER_NODE * settings.lattice.size)
        kept, kept_weights = rows.sample(size, rng)
        if kept_weights is None:
            kept_weights = np.full(size, weights.sum() / size)
        self._past = kept.copy(), kept_weights
        return self


def _best_nodes(node_map: NodeMap, rows: Matrix) -> Indices:
    nodes, _ = node_map.locate(rows)
    return nodes


def _best_distances(node_map: NodeMap, rows: Matrix) -> Floats:
    _, squared = node_map.locate(rows)
    return node_map.distance(squared)


def _are_best_two_apart(node_map: NodeMap, rows: Matrix) -> Mask:
    _, are_apart = node_map.errors(rows)
    return are_apart


def _all_distances(node_map: NodeMap, rows: Matrix) -> Floats:
    check_finite(rows)
    rows = measured_as(rows.astype(np.float64), node_map.metric)
    weights = node_map.weights
    if isinstance(rows, np.ndarray):  # centred, or a large offset would cancel every digit
        centre = np.median(weights, axis=0)
        rows = rows - centre
        weights = weights - centre
    return node_map.distance(euclidean_distances(rows, weights, squared=True))
