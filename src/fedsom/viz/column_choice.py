"""The columns that can be drawn, and which of them a page has room for."""

from collections.abc import Iterable

import numpy as np

from fedsom.base.matrices import Floats, Indices, dense
from fedsom.tables.schema import Feature, Schema
from fedsom.viz.sampling import NodeSample

SET_KINDS = ("item", "empty")  # their features hold a weight, where a picture wants only yes or no


def column_name(feature: Feature) -> str:
    """The column that draws a feature. A category's levels share one; a flag or an item has its own."""
    return feature.column if feature.kind == "level" else feature.name


def drawable_columns(schema: Schema, with_sets: bool = True) -> dict[str, int]:
    """The first feature of each column, by its name. Hashed features mean nothing to a reader, and have none."""
    hidden_kinds = ("hashed",) if with_sets else ("hashed", *SET_KINDS)
    first_features: dict[str, int] = {}
    for position, feature in enumerate(schema.features):
        if feature.kind not in hidden_kinds:
            first_features.setdefault(column_name(feature), position)
    return first_features


def choose_columns(
    schema: Schema, sample: NodeSample, drawable: dict[str, int], favoured: Iterable[str], max_columns: int
) -> Indices:
    """The first features of the columns to summarise: up to half are `favoured`, and the rest vary most between nodes.

    A column that never varies is left out, and so a name or level that sites withheld never reaches a page.
    """
    varies = dense(sample.rows.max(axis=0) != sample.rows.min(axis=0)).ravel()
    scores = np.where(varies, _variance_between_nodes(sample), -1)
    for start, stop in schema.category_ranges.values():
        scores[start] = scores[start:stop].max()
    varying = np.array([first for first in drawable.values() if scores[first] >= 0], int)
    wished_for = [drawable[name] for name in dict.fromkeys(favoured) if name in drawable]
    ranked = [first for first in wished_for if scores[first] >= 0][: max_columns // 2]
    ranked += varying[np.argsort(-scores[varying], kind="stable")[:max_columns]].tolist()
    return np.sort(np.array(list(dict.fromkeys(ranked))[:max_columns], int))


def _variance_between_nodes(sample: NodeSample) -> Floats:
    """For each feature. Sparse rows stay sparse, since they may be far wider than the map is large."""
    shares = sample.sizes / sample.sizes.sum()
    means = sample.means(sample.rows)
    return np.asarray(np.maximum(shares @ (means * means) - (shares @ means) ** 2, 0))
