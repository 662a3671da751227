"""UMAP as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

from fedsom.base.matrices import Floats
from fedsom.encoders.estimator import Encoder
from fedsom.encoders.umap.settings import UMAPSettings
from fedsom.encoders.umap.training import fit_umap


class UMAPEncoder(Encoder):
    """Pulls each row toward its nearest neighbours, so that groups stand apart in a few dimensions.

    A new row goes to the median position of its nearest training rows, so the fitted encoder holds those rows.

    Parameters
    ----------
    n_components : The width of the encoding.
    n_neighbors : The size of a row's neighbourhood, the row itself included.
    metric : "euclidean" or "cosine". "auto" is cosine above 64 columns.
    min_dist : How near neighbours may come, from 0 to 1.
    repulsion : The weight of the push between random rows. Less gives tighter groups; UMAP as published has 1.
    n_epochs : Passes of the layout. None is 200, or 500 for up to 3 components.
    pca_components : Wider rows are compared on this many principal axes. None compares them in full.
    categorical : (start, stop) ranges of one-hot columns. They get an embedding of their own under the Dice
        distance, and a third embedding joins it with that of the other columns.
    random_state : One seed gives one result, on any number of threads.
    """

    def __init__(
        self,
        n_components: int = UMAPSettings.n_components,
        *,
        n_neighbors: int = UMAPSettings.n_neighbors,
        metric: str = UMAPSettings.metric,
        min_dist: float = UMAPSettings.min_dist,
        repulsion: float = UMAPSettings.repulsion,
        n_epochs: int | None = UMAPSettings.n_epochs,
        pca_components: int | None = UMAPSettings.pca_components,
        categorical: Sequence[Sequence[int]] | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.min_dist = min_dist
        self.repulsion = repulsion
        self.n_epochs = n_epochs
        self.pca_components = pca_components
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of X. `y` is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """The same as `fit` and then `transform`, without the second search."""
        options = self.get_params()
        seed = options.pop("random_state")
        self.model_, encoded = fit_umap(self._rows(X, reset=True), seed, **options)
        return encoded
