"""The encoders that an atlas can be asked for by name. To add one, write its entry and give it a line here."""

import pkgutil
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:  # `--help` lists the names, and must not load NumPy for that
    from fedsom.encoders.interface import EncoderEntry, Model

ENTRIES = {
    "none": "fedsom.encoders.identity.entry:IdentityEntry",
    "pca": "fedsom.encoders.pca.entry:PCAEntry",
    "umap": "fedsom.encoders.umap.entry:UMAPEntry",
    "image": "fedsom.encoders.image.entry:ImageEntry",
    "neural": "fedsom.encoders.neural.entry:NeuralEntry",
    "spml": "fedsom.encoders.spml.entry:SPMLEntry",
}


def encoder_names() -> tuple[str, ...]:
    return tuple(ENTRIES)


def encoder_entry(name: str) -> "EncoderEntry":
    """The entry of a registered encoder. Its module is imported on first use."""
    entry: EncoderEntry = pkgutil.resolve_name(ENTRIES[name])()
    return entry


def name_of_transformer(transformer: object) -> str | None:
    """The encoder whose scikit-learn form this is. None for any other object, a subclass included."""
    path = f"{type(transformer).__module__}:{type(transformer).__qualname__}"
    for name in ENTRIES:
        if encoder_entry(name).transformer_class == path:
            return name
    return None


def model_type(type_name: str) -> type | None:
    """The registered model class of this name. Only that class's module is imported."""
    for name in ENTRIES:
        path = encoder_entry(name).model_class
        if path is not None and path.partition(":")[2] == type_name:
            found: type = pkgutil.resolve_name(path)
            return found
    return None


if TYPE_CHECKING:
    StoredModel: TypeAlias = Model
else:

    class StoredModel:
        """The hint of a stored field that holds a model. A file can build only a registered model there."""

        @classmethod
        def stored_type(cls, name: str) -> type | None:
            return model_type(name)
