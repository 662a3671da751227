"""NMI of the clusters found without labels, on images, at default settings."""

import logging

import numpy as np
from common import header, images, row, run_parts
from sklearn.metrics import normalized_mutual_info_score as nmi

from fedsom import Atlas

SEEDS = range(5)
GREY = ["mnist", "fashion_mnist", "kmnist", "chars74k", "quickdraw"]
SHAPES = dict.fromkeys(GREY, (28, 28)) | {"cifar10": (32, 32, 3)}
logging.getLogger("fedsom").setLevel(logging.ERROR)


def pictures(data):
    """With the image shape given, fitted and scored on all rows, and cut at the number of labels."""
    header("data", "labels", "worst NMI", "mean NMI", "automatic counts")
    for name, shape in SHAPES.items():
        pixels, labels = images(data, name)
        scores = []
        counts = []
        for seed in SEEDS:
            atlas = Atlas(image_shape=shape, random_state=seed).fit(pixels)
            counts.append(str(atlas.n_clusters_))
            scores.append(nmi(labels, atlas.cut(len(set(labels))).clusters_))
        row(name, len(set(labels)), min(scores), np.mean(scores), ", ".join(counts))


def through_the_atlas(data):
    """Pixels as a plain table, with nothing set but the count of clusters: in one place, and through random sites."""
    header("data", "one place", "5 sites that share the encoder")
    for name in ("mnist", "fashion_mnist"):
        X, y = images(data, name)
        atlases = ((Atlas(n_clusters=10, n_sites=n, random_state=seed) for seed in SEEDS) for n in (None, 5))
        row(
            name, *(np.mean([a.fit(X[:60_000]).evaluate(X[60_000:], y[60_000:]).nmi for a in each]) for each in atlases)
        )


if __name__ == "__main__":
    run_parts(__doc__, pictures, through_the_atlas)
