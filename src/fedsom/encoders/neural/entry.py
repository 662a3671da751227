"""The registry's entry for "neural"."""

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
from fedsom.encoders.option_types import OptionTypes
from fedsom.tables.schema import Schema


class NeuralEntry(EncoderEntry):
    model_class = "fedsom.encoders.neural.model:NeuralModel"
    transformer_class = "fedsom.encoders.neural.estimator:NeuralEncoder"
    needs_module = "torch"
    uses_sites = True

    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        """Categorical columns get their own branch by default. The fit's own `min_count` and device win."""
        from fedsom.encoders.neural.estimator import NeuralEncoder

        arguments = given.with_category_ranges({"categorical": True, **options})
        if arguments["categorical"] is False:
            arguments["categorical"] = None
        if given.min_count is not None:
            arguments["min_count"] = given.min_count
        if given.device != "cpu":
            arguments["device"] = given.device
        encoder = NeuralEncoder(random_state=given.seed, **arguments)
        encoded = encoder.fit_transform(given.rows, sites=given.sites)
        return FittedEncoder(encoder.model_, encoded)

    def option_types(self) -> OptionTypes:
        return super().option_types() | {"categorical": {bool, list}}

    def search_space(self, schema: Schema) -> SearchSpace:
        from fedsom.encoders.neural.settings import LOSSES

        return {
            "n_components": IntRange(4, 32, log=True),
            "loss": OneOf(LOSSES),
            "n_neighbors": IntRange(3, 30, log=True),
            "learning_rate": FloatRange(0.001, 0.02, log=True),
            "attraction": FloatRange(0.8, 3, step=0.1),
            "perturb_columns": FloatRange(0, 0.3, step=0.05),
        }
