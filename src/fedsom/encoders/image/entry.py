"""The registry's entry for "image"."""

from fedsom.encoders.interface import EncoderEntry, EncoderInput, FittedEncoder, IntRange, Options, SearchSpace
from fedsom.encoders.umap.entry import LAYOUT_SPACE
from fedsom.tables.schema import Schema


class ImageEntry(EncoderEntry):
    model_class = "fedsom.encoders.image.model:ImageModel"
    transformer_class = "fedsom.encoders.image.estimator:ImageEncoder"
    needs_images = True
    uses_weights = True
    holds_rows = True

    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        """UMAP follows the gradients by default, unless the model may not hold rows."""
        from fedsom.encoders.image.training import fit_image

        arguments = {"umap": given.may_hold_rows, **options}
        if arguments.get("image_shape") is None:
            arguments["image_shape"] = given.schema.image_shape or None
        model, encoded = fit_image(given.rows, seed=given.seed, copies=given.weights, **arguments)
        return FittedEncoder(model, encoded)

    def fits_means(self, options: Options) -> bool:
        return not options.get("umap")

    def search_space(self, schema: Schema) -> SearchSpace:
        return LAYOUT_SPACE | {"pca_components": IntRange(16, 128, log=True)}
