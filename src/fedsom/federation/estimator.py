"""`FedSOM`: the federated map as a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fedsom.base.errors import check_count
from fedsom.base.matrices import Array, Matrix, dense, generator
from fedsom.federation.disclosure import MIN_COUNT
from fedsom.federation.strategies import SiteOptions, train_federated
from fedsom.neighbors.distinct import numbered_sites
from fedsom.som.estimator import MapEstimator
from fedsom.som.nodemap import best_nodes, measured_as
from fedsom.som.rows import LocalRows


class FedSOM(MapEstimator):
    """One map from several sites, each of which sends only a digest of its rows. It answers as `SOM` does.

    The sites are parts of `X`, which may be dense, sparse, memory-mapped or a Dask array. For sites on other machines,
    see `describe_site`. This is a simulation of how well federation maps, so it adds no noise.

    Parameters
    ----------
    shape : the number of nodes along each axis of the final map.
    n_sites : how many sites the rows are split into at random, unless `fit` is given each row's own. There are fewer
        if they would not have `min_count` rows each.
    strategy : with "weighted", sites send the means of small groups of rows with their counts. With "published", the
        paper's Algorithm 1, they send the weights of their maps. With "exact", they send sums for each node in every
        epoch, and the result is that of `SOM(full_passes=True)`.
    min_count : for "weighted", the fewest distinct rows behind any figure. A smaller site sends nothing.
    site_shape : the shape of each site's map. By default it is `shape` for "published", and for "weighted" it grows
        with the site, up to four times as many nodes as `shape`.
    assign : a row goes to its best node on the final map ("meta"), or to that of its nearest site "prototype".
    topology, wrap, rule, kernel, metric, init, sigma, alpha, n_epochs, batch_size, repeats, random_state : as for
        `SOM`. Under "published" they hold for the sites' maps too.

    Attributes
    ----------
    weights_ : (n_nodes, d), nodes in C order.
    nodes_ : (n,), the node of each training row.
    sites_ : (n,), the site of each training row, numbered from 0.
    prototypes_ : the means or weights that the sites sent; None for "exact".
    bytes_sent_ : the size of all that the sites sent.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(300, centers=[[0, 0], [9, 9]], random_state=0)
    >>> nodes = FedSOM(shape=(2,), random_state=0).fit_predict(X, sites=y)
    >>> len(set(zip(nodes, y)))
    2
    """

    def __init__(
        self,
        shape: tuple[int, ...] = (20, 20),
        n_sites: int = 4,
        strategy: str = "weighted",
        *,
        min_count: int = MIN_COUNT,
        site_shape: tuple[int, ...] | None = None,
        assign: str = "meta",
        topology: str = "rectangular",
        wrap: bool = False,
        rule: str = "batch",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        init: str | Array = "pca",
        sigma: float | tuple[float, float] | None = None,
        alpha: float | tuple[float, float] | None = None,
        n_epochs: int | None = None,
        batch_size: int | None = None,
        repeats: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.shape = shape
        self.n_sites = n_sites
        self.strategy = strategy
        self.min_count = min_count
        self.site_shape = site_shape
        self.assign = assign
        self.topology = topology
        self.wrap = wrap
        self.rule = rule
        self.kernel = kernel
        self.metric = metric
        self.init = init
        self.sigma = sigma
        self.alpha = alpha
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.repeats = repeats
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sites: Any = None) -> Self:
        """Train the map. `sites` is a key for each row; `y` is ignored."""
        settings = self._settings()
        options = SiteOptions(self.strategy, self.min_count, self.site_shape, self.assign)
        check_count("n_sites", self.n_sites)
        rows = self._training_rows(X, None)
        n_rows = rows.matrix.shape[0] if isinstance(rows, LocalRows) else rows.shape[0]
        self.sites_ = self._random_sites(n_rows, options) if sites is None else numbered_sites(sites, n_rows)
        result = train_federated(rows, self.sites_, settings, options, self.init, generator(self.random_state))
        self.map_ = result.node_map
        self.prototypes_ = result.prototypes
        self.bytes_sent_ = result.n_bytes
        self.nodes_ = rows.per_row(self._assigner(), settings.metric)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's node."""
        check_is_fitted(self, "map_")
        return self._per_row(X, self._assigner())

    def _assigner(self) -> Callable[[Matrix], Array]:
        """The function that gives each row its node."""
        node_map = self.map_
        targets = node_map.weights
        node_of_target: Array = np.arange(len(targets), dtype=np.int32)
        if self.assign == "prototype" and self.prototypes_ is not None:
            targets = dense(measured_as(self.prototypes_, node_map.metric))
            node_of_target, _ = node_map.locate(targets)

        def assign(rows: Matrix) -> Array:
            found, _ = best_nodes(rows, targets, node_map.metric)
            return np.asarray(node_of_target[found[:, 0]])

        return assign

    def _random_sites(self, n_rows: int, options: SiteOptions) -> Array:
        """Each row's site. There are fewer than `n_sites` if they would be too small to take part."""
        n_sites = max(1, min(self.n_sites, n_rows // options.method.fewest_rows(options)))
        return np.asarray(generator(self.random_state).permutation(n_rows) % n_sites)
