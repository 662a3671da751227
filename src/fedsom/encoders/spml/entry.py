"""The registry's entry for "spml"."""

from fedsom.encoders.interface import (
    EncoderEntry,
    EncoderInput,
    FittedEncoder,
    FloatRange,
    Options,
    SearchSpace,
    axes_range,
)
from fedsom.tables.schema import Schema


class SPMLEntry(EncoderEntry):
    model_class = "fedsom.encoders.projection:Projection"
    transformer_class = "fedsom.encoders.spml.estimator:SPML"
    uses_labels = True

    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        from fedsom.encoders.spml.estimator import SPML

        encoder = SPML(random_state=given.seed, **options)
        encoded = encoder.fit_transform(given.rows, given.labels)
        return FittedEncoder(encoder.model_, encoded)

    def search_space(self, schema: Schema) -> SearchSpace:
        return {"n_components": axes_range(schema), "structure_weight": FloatRange(0.02, 2, log=True)}
