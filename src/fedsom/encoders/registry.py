"""The encoders that an atlas can be asked for by name."""


def encoder_names() -> tuple[str, ...]:
    return ("none", "pca", "umap", "image", "neural", "spml")
