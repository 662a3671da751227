"""The image encoder as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

from fedsom.base.matrices import Floats
from fedsom.encoders.estimator import Encoder
from fedsom.encoders.image.training import PCA_COMPONENTS, fit_image
from fedsom.encoders.umap.settings import UMAPSettings


class ImageEncoder(Encoder):
    """Compares images by the directions of their edges, which a small shift or a thicker stroke barely changes.

    Parameters
    ----------
    image_shape : (height, width) or (height, width, channels); each row is one image in that order. None reads rows
        as grey squares, or as strips one pixel high if their length is not a square.
    umap : Whether UMAP follows. Without it the encoding has `pca_components` columns and the encoder holds no rows.
    pca_components : The principal axes kept of the histograms of gradients.
    n_components, n_neighbors, min_dist, repulsion, n_epochs, random_state : As in `UMAPEncoder`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] | None = None,
        *,
        umap: bool = True,
        pca_components: int = PCA_COMPONENTS,
        n_components: int = UMAPSettings.n_components,
        n_neighbors: int = UMAPSettings.n_neighbors,
        min_dist: float = UMAPSettings.min_dist,
        repulsion: float = UMAPSettings.repulsion,
        n_epochs: int | None = UMAPSettings.n_epochs,
        random_state: Any = None,
    ) -> None:
        self.image_shape = image_shape
        self.umap = umap
        self.pca_components = pca_components
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.min_dist = min_dist
        self.repulsion = repulsion
        self.n_epochs = n_epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the images in the rows of X. `y` is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """The same as `fit` and then `transform`, without the second search."""
        options = self.get_params()
        seed = options.pop("random_state")
        self.model_, encoded = fit_image(self._rows(X, reset=True), seed=seed, **options)
        return encoded
