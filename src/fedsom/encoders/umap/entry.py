"""The registry's entry for "umap"."""

from fedsom.encoders.interface import (
    EncoderEntry,
    EncoderInput,
    FittedEncoder,
    FloatRange,
    IntRange,
    OneOf,
    Options,
    SearchSpace,
)
from fedsom.encoders.option_types import OptionTypes, option_types_of
from fedsom.tables.schema import Schema

LAYOUT_SPACE: SearchSpace = {
    "n_components": IntRange(2, 16, log=True),
    "n_neighbors": IntRange(5, 60, log=True),
    "min_dist": FloatRange(0, 0.3, step=0.02),
    "repulsion": FloatRange(0.2, 2, step=0.1),
}


class UMAPEntry(EncoderEntry):
    model_class = "fedsom.encoders.umap.model:UMAPModel"
    transformer_class = "fedsom.encoders.umap.estimator:UMAPEncoder"
    uses_weights = True
    holds_rows = True

    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        from fedsom.encoders.umap.training import fit_umap

        model, encoded = fit_umap(given.rows, given.seed, copies=given.weights, **given.with_category_ranges(options))
        return FittedEncoder(model, encoded)

    def option_types(self) -> OptionTypes:
        from fedsom.encoders.umap.settings import UMAPSettings

        return option_types_of(UMAPSettings) | {"categorical": {bool, list}}

    def search_space(self, schema: Schema) -> SearchSpace:
        space = LAYOUT_SPACE | {"metric": OneOf(("euclidean", "cosine"))}
        if schema.categories and schema.numbers:
            space["categorical"] = OneOf((False, True))
        return space
