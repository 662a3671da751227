"""Encoders: scikit-learn transformers that turn features into the space that the map is trained in."""

from typing import TYPE_CHECKING

from fedsom.base.lazy import lazy_names

if TYPE_CHECKING:
    from fedsom.encoders.image.estimator import ImageEncoder
    from fedsom.encoders.neural.estimator import NeuralEncoder
    from fedsom.encoders.spml.concentration import distance_concentration_score
    from fedsom.encoders.spml.estimator import SPML
    from fedsom.encoders.umap.estimator import UMAPEncoder

__all__ = ["SPML", "ImageEncoder", "NeuralEncoder", "UMAPEncoder", "distance_concentration_score"]
__getattr__ = lazy_names(
    __name__,
    {
        "ImageEncoder": "image.estimator",
        "NeuralEncoder": "neural.estimator",
        "SPML": "spml.estimator",
        "UMAPEncoder": "umap.estimator",
        "distance_concentration_score": "spml.concentration",
    },
)
