"""Choosing and fitting the encoder."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fedsom import encoders
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, Matrix
from fedsom.base.progress import log
from fedsom.encoders.projection import fit_pca
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline, ForeignModel
from fedsom.tables.schema import Schema

PCA_WIDTH = 64
_ROWS_FOR_UMAP = range(500, 150_000)  # fewer rows show no manifold; more take minutes where PCA takes seconds
CLASSES = {"umap": "UMAPEncoder", "image": "ImageEncoder", "neural": "NeuralEncoder", "spml": "SPML"}


def encoder_name(schema: Schema, n_rows: int, recipe: FitOptions) -> str:
    """The encoder's name, with "auto" decided by the table's columns and size, never by its labels."""
    if not isinstance(recipe.encoder, str):
        kind = type(recipe.encoder)
        ours = {name: short for short, name in CLASSES.items() if kind.__module__.startswith("fedsom.")}
        return "none" if recipe.encoder is None else ours.get(kind.__name__, kind.__name__)
    if recipe.encoder != "auto":
        return recipe.encoder
    may_hold_rows = recipe.keep_rows or recipe.public_rows
    if schema.image_shape:
        name, reason = "image", "the rows are images"
    elif _is_measured_alike(schema) and n_rows in _ROWS_FOR_UMAP and may_hold_rows:
        name, reason = "umap", "the columns are on one scale, like pixels or an embedding"
    elif schema.width > 2 * PCA_WIDTH:
        name, reason = "pca", f"there are more than {2 * PCA_WIDTH} features"
    else:
        name, reason = "none", "the table is narrow enough to map as it is"
    log.info(f"Encoder: {name}, because {reason}.")
    return name


def fit_pipeline(
    schema: Schema, rows: Matrix, labels: Array, recipe: FitOptions, sites: Array | None = None
) -> tuple[FeaturePipeline, Matrix]:
    """The space, and the encoding of these distinct rows. Only SPML sees `labels`, which are codes or -1."""
    if recipe.like is not None:
        return recipe.like, recipe.like.encode(rows)
    name, options = encoder_name(schema, rows.shape[0], recipe), dict(recipe.encoder_options)
    if name == "spml" and len(np.unique(labels[labels >= 0])) < 2:
        raise FedsomError("SPML learns from labels, and needs at least two different ones. Name their column: --label")
    if name == "image" and not schema.image_shape and isinstance(recipe.encoder, str):
        raise FedsomError("The image encoder needs the shape of the images, such as --image-shape 28x28.")
    if hasattr(recipe.encoder, "fit"):
        return _fit_transformer(schema, name, _unfitted(recipe.encoder), rows, labels, sites)
    if name == "none":
        return FeaturePipeline(schema), _called(lambda: rows, options, name)
    if name == "pca":
        model = _called(
            lambda n_components=PCA_WIDTH, whiten=0.0: fit_pca(rows, n_components, whiten=whiten), options, name
        )
        return FeaturePipeline(schema, name, model), model.transform(rows)
    if options.get("categorical") is True or (name == "neural" and schema.categories and "categorical" not in options):
        options["categorical"] = tuple(schema.category_ranges.values())
    if name == "image" and not (recipe.keep_rows or recipe.public_rows):
        options.setdefault("umap", False)
    if name in ("umap", "image") and not recipe.encoder_options:  # the same as below, without importing scikit-learn
        return _fit_directly(schema, name, rows, recipe.seed, options)
    options |= {"image_shape": schema.image_shape} if name == "image" else {}
    transformer = _called(getattr(encoders, CLASSES[name]), {"random_state": recipe.seed, **options}, name)
    return _fit_transformer(schema, name, transformer, rows, labels, sites)


def _is_measured_alike(schema: Schema) -> bool:
    return schema.scaler.common and not schema.is_sparse and len(schema.numbers) >= 24 and not schema.categories


def _fit_directly(
    schema: Schema, name: str, rows: Matrix, seed: int, options: dict[str, Any]
) -> tuple[FeaturePipeline, Matrix]:
    from fedsom.encoders.image.training import fit_image
    from fedsom.encoders.umap.training import fit_umap

    model, encoded = fit_umap(rows, seed) if name == "umap" else fit_image(rows, schema.image_shape, seed, **options)
    return FeaturePipeline(schema, name, model), encoded


def _fit_transformer(
    schema: Schema, name: str, transformer: Any, rows: Matrix, labels: Array, sites: Array | None
) -> tuple[FeaturePipeline, Matrix]:
    if name not in CLASSES:
        encoded = ForeignModel.checked(transformer.fit_transform(rows))
        return FeaturePipeline(schema, name, ForeignModel(transformer)), encoded
    extras = {"sites": sites} if name == "neural" and sites is not None else {}
    encoded = transformer.fit_transform(rows, labels if name == "spml" else None, **extras)
    return FeaturePipeline(schema, name, transformer.model_), np.asarray(encoded)


def _unfitted(transformer: Any) -> Any:
    """A copy, so that the caller's own object is left as it was."""
    from sklearn.base import clone

    return clone(transformer) if hasattr(transformer, "get_params") else copy.deepcopy(transformer)


def _called(function: Callable[..., Any], options: dict[str, Any], name: str) -> Any:
    known = inspect.signature(function).parameters
    if unknown := sorted(options.keys() - known.keys()):
        raise FedsomError(
            f"The encoder {name} has no option {listing(unknown)}. It has: {listing(known, 30) or 'none'}."
        )
    return function(**options)
