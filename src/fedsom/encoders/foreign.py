"""Someone else's transformer as an encoder. It works in memory, but only pickle could store it."""

import copy
import inspect
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Matrix, check_finite
from fedsom.encoders.interface import EncoderInput, FittedEncoder, Options


class ForeignModel:
    """A fitted transformer, whose output is checked."""

    holds_rows = True  # for all that we know

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def transform(self, rows: Matrix) -> Matrix:
        return _as_rows(self.transformer.transform(rows))


def needs_labels(transformer: Any) -> bool:
    """Whether it cannot be fitted without `y`. One that merely accepts `y` is never shown the labels."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    if _requires_y(transformer.fit):
        return True
    parts = [transformer, *_parameters(transformer).values()]  # a pipeline's own tags do not speak for its steps
    for part in parts:
        if isinstance(part, BaseEstimator) and get_tags(part).target_tags.required:
            return True
        if hasattr(part, "score_func") and _requires_y(part.score_func):  # SelectKBest and its kin leave it to that
            return True
    return False


def fit_foreign(transformer: Any, given: EncoderInput, options: Options) -> FittedEncoder:
    """Fit a copy of the transformer: to the labelled rows if labels are given, and otherwise to all rows."""
    transformer = _configured_copy(transformer, options, given.seed)
    model = ForeignModel(transformer)
    if given.labels is None:
        return FittedEncoder(model, _as_rows(transformer.fit_transform(given.rows)))
    labelled = np.flatnonzero(given.labels >= 0)
    transformer.fit(given.rows[labelled], given.labels[labelled])
    return FittedEncoder(model, model.transform(given.rows))


def _configured_copy(transformer: Any, options: Options, seed: Any) -> Any:
    """An unfitted copy with these options, and with the seed wherever it has none."""
    from sklearn.base import clone

    parameters = _parameters(transformer)
    unknown = sorted(options.keys() - parameters.keys())
    if unknown:
        raise FedsomError(
            f"The encoder {type(transformer).__name__} has no option {listing(unknown)}. "
            f"It has: {listing(parameters, 30) or 'none'}."
        )
    if not hasattr(transformer, "get_params"):
        return copy.deepcopy(transformer)
    changes = {}
    for name, value in parameters.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            changes[name] = seed
    changes.update(options)
    unfitted = clone(transformer)
    if changes:
        unfitted.set_params(**changes)
    return unfitted


def _requires_y(function: Any) -> bool:
    y = inspect.signature(function).parameters.get("y")
    return y is not None and y.default is inspect.Parameter.empty


def _parameters(transformer: Any) -> dict[str, Any]:
    """Its own and those of its parts."""
    return dict(transformer.get_params()) if hasattr(transformer, "get_params") else {}


def _as_rows(encoded: Any) -> Matrix:
    """What a transformer returned, as finite float32 rows."""
    rows = sparse.csr_array(encoded, dtype=np.float32) if sparse.issparse(encoded) else np.asarray(encoded, np.float32)
    if rows.ndim != 2:
        raise FedsomError(f"The encoder must give rows and columns; it gave shape {rows.shape}.")
    check_finite(rows)
    return rows
