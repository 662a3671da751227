"""The registry's entry for "pca"."""

from fedsom.encoders.interface import (
    EncoderEntry,
    EncoderInput,
    FittedEncoder,
    FloatRange,
    Options,
    SearchSpace,
    axes_range,
)
from fedsom.encoders.option_types import OptionTypes
from fedsom.encoders.projection import fit_compact_pca, kept_variance, with_random_axes
from fedsom.tables.schema import Schema

_N_COMPONENTS = 64  # enough for the groups of a wide table, and few enough for a quick map
# Where those axes keep more of a table of sets, the rest is mostly noise. Otherwise it holds whole families.
_MIN_KEPT_VARIANCE = 2 / 3
_PRINCIPAL_AXES_OF_SETS = 32  # for the large groups
_RANDOM_AXES_OF_SETS = 96  # they keep the rest of a distance to within about 7%


class PCAEntry(EncoderEntry):
    model_class = "fedsom.encoders.projection:Projection"

    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        n_components = options.get("n_components", _N_COMPONENTS)
        model = fit_compact_pca(given.rows, n_components, whiten=options.get("whiten", 0.0))
        if given.schema.sets and not options and kept_variance(model, given.rows) < _MIN_KEPT_VARIANCE:
            model = with_random_axes(model, _PRINCIPAL_AXES_OF_SETS, _RANDOM_AXES_OF_SETS)
        return FittedEncoder(model, model.transform(given.rows))

    def option_types(self) -> OptionTypes:
        return {"n_components": {int}, "whiten": {float}}

    def fits_means(self, options: Options) -> bool:
        return True

    def search_space(self, schema: Schema) -> SearchSpace:
        return {"n_components": axes_range(schema), "whiten": FloatRange(0, 1, step=0.1)}
