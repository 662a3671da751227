"""Choosing and fitting the encoder."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.base.progress import log
from fedsom.encoders.foreign import fit_foreign, needs_labels
from fedsom.encoders.interface import EncoderInput, FittedEncoder
from fedsom.encoders.registry import encoder_entry, name_of_transformer
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline
from fedsom.tables.schema import Schema

_MAX_PLAIN_WIDTH = 128  # up to here, PCA would not even halve the features
_ROWS_FOR_UMAP = range(500, 150_000)  # fewer rows show no manifold; more take minutes where PCA takes seconds
_MIN_COLUMNS_FOR_UMAP = 24  # fewer columns may share a scale by chance


def encoder_name(schema: Schema, n_rows: int, options: FitOptions) -> str:
    """The encoder's name. That of someone else's transformer is the name of its class."""
    if options.encoder == "auto":
        name, reason = _automatic_encoder(schema, n_rows, options)
        log.info(f"Encoder: {name}, because {reason}.")
        return name
    return _registered_name(options.encoder) or type(options.encoder).__name__


def learns_from_labels(options: FitOptions) -> bool:
    """Whether this fit will show the labels to its encoder. "auto" never does."""
    if options.encoder == "auto":
        return False
    name = _registered_name(options.encoder)
    return needs_labels(options.encoder) if name is None else encoder_entry(name).uses_labels


def check_images(name: str, schema: Schema) -> None:
    """Refuse an encoder of images for rows that have no shape."""
    if encoder_entry(name).needs_images and not schema.image_shape:
        raise FedsomError(f"The {name} encoder needs the shape of the images, such as --image-shape 28x28.")


def fit_pipeline(
    schema: Schema,
    rows: Matrix,
    labels: Indices,
    options: FitOptions,
    sites: Indices | None = None,
    weights: Floats | None = None,
) -> tuple[FeaturePipeline, Matrix]:
    """The pipeline, and the encoding of these distinct rows.

    For each row, `labels` has a code or -1, `sites` a number, and `weights` the count of its copies. An encoder is
    given only those that it uses.
    """
    if options.like is not None:
        return options.like, options.like.encode(rows)
    name = encoder_name(schema, rows.shape[0], options)
    given = EncoderInput(
        schema,
        rows,
        options.seed,
        may_hold_rows=_may_hold_rows(options),
        min_count=options.min_count,
        device=options.device,
    )
    if learns_from_labels(options):
        _check_labels(name, labels)
        given = replace(given, labels=labels)
    if _registered_name(options.encoder) is None:
        fitted = fit_foreign(options.encoder, given, options.encoder_options)
    else:
        fitted = _fit_registered(name, replace(given, sites=sites, weights=weights), options)
    return FeaturePipeline(schema, name, fitted.model), fitted.encoded


def _automatic_encoder(schema: Schema, n_rows: int, options: FitOptions) -> tuple[str, str]:
    """What "auto" means, and why. It is decided by the table's columns and size, never by its labels."""
    if schema.image_shape:
        return "image", "the rows are images"
    if _is_measured_alike(schema) and n_rows in _ROWS_FOR_UMAP and _may_hold_rows(options):
        return "umap", "the columns are on one scale, like pixels or an embedding"
    if schema.width > _MAX_PLAIN_WIDTH:
        return "pca", f"there are more than {_MAX_PLAIN_WIDTH} features"
    return "none", "the table is narrow enough to map as it is"


def _is_measured_alike(schema: Schema) -> bool:
    has_only_dense_numbers = not schema.is_sparse and not schema.categories
    return has_only_dense_numbers and schema.scaler.common and len(schema.numbers) >= _MIN_COLUMNS_FOR_UMAP


def _may_hold_rows(options: FitOptions) -> bool:
    return options.keep_rows or options.public_rows


def _registered_name(encoder: Any) -> str | None:
    """From a name, None or a transformer. None for a transformer that is not fedsom's."""
    if encoder is None:
        return "none"
    return encoder if isinstance(encoder, str) else name_of_transformer(encoder)


def _check_labels(name: str, labels: Indices) -> None:
    classes = np.unique(labels[labels >= 0])
    if len(classes) < 2:
        raise FedsomError(
            f"The encoder {name} learns from labels, and needs at least two different ones. Name their column: --label"
        )


def _fit_registered(name: str, given: EncoderInput, options: FitOptions) -> FittedEncoder:
    """`encoder_options` win over a transformer's own parameters, and the fit's seed serves where those have none."""
    entry = encoder_entry(name)
    _check_option_names(name, options.encoder_options)
    arguments = dict(options.encoder_options)
    if hasattr(options.encoder, "get_params"):
        arguments = options.encoder.get_params() | arguments
    else:
        check_images(name, given.schema)
    own_seed = copy.deepcopy(arguments.pop("random_state", None))  # drawing from a generator would change it
    given = replace(
        given,
        seed=given.seed if own_seed is None else own_seed,
        sites=given.sites if entry.uses_sites else None,
        weights=given.weights if entry.uses_weights else None,
    )
    return entry.fit(given, arguments)


def _check_option_names(name: str, encoder_options: dict[str, Any]) -> None:
    if not encoder_options:  # the list of options may cost an import of scikit-learn
        return
    entry = encoder_entry(name)
    known = list(entry.option_types())
    if entry.transformer_class is not None:
        known.append("random_state")
    unknown = sorted(encoder_options.keys() - set(known))
    if unknown:
        raise FedsomError(
            f"The encoder {name} has no option {listing(unknown)}. It has: {listing(known, 30) or 'none'}."
        )
