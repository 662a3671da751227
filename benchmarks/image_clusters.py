"""NMI of the clusters found without labels, on images, at default settings. Means of three seeds."""

import numpy as np
from common import header, images, row, run_parts
from scipy.spatial.distance import cdist
from sklearn.metrics import normalized_mutual_info_score as nmi

from fedsom import Atlas
from fedsom.clustering.hierarchy import Hierarchy, build_hierarchy, weighted_ward
from fedsom.encoders.image.training import fit_image
from fedsom.encoders.umap.training import fit_umap
from fedsom.som.nodemap import gather
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map

SEEDS = range(3)
IMAGES = dict.fromkeys(["mnist", "fashion_mnist", "kmnist", "chars74k", "quickdraw"], (28, 28)) | {
    "cifar10": (32, 32, 3)
}
ENCODERS = {
    "UMAP": lambda rows, shape, seed: fit_umap(rows, seed),
    "image": fit_image,
    "image, no UMAP": lambda rows, shape, seed: fit_image(rows, shape, seed, umap=False),
}
SCORES = "clusters", "plain Ward", "8x8 nodes"


def scores(train, test, labels, k, seed):
    """At k clusters of the map; the same under count-weighted Ward on straight distances; a cluster per node."""
    side = 30 if train.shape[0] > 5000 else 15
    node_map, small = (train_map(train, MapSettings.from_options((n, n)), seed=seed) for n in (side, 8))
    stats = gather(train, node_map.weights, "euclidean")
    tree, means = build_hierarchy(node_map, stats), stats.means(node_map.weights)[stats.occupied]
    ward = Hierarchy(tree.leaves, tree.sizes, *weighted_ward(cdist(means, means, "sqeuclidean"), tree.sizes))
    nodes = node_map.locate(test)[0]
    return [nmi(labels, found) for found in (tree.cut(k)[nodes], ward.cut(k)[nodes], small.locate(test)[0])]


def pictures(data):
    """MNIST and Fashion are fitted on 60,000 rows and scored on the other 10,000; the rest on all of their rows."""
    header("data", "encoder", "k", *SCORES)
    for name, shape in IMAGES.items():
        X, y = images(data, name)
        X, k = X.astype(np.float32) / 255, len(set(y))
        split = 60_000 if len(X) == 70_000 else None
        for encoder, fit in ENCODERS.items():
            runs = []
            for seed in SEEDS:
                model, encoded = fit(X[:split], shape, seed)
                runs.append(scores(encoded, model.transform(X[split:]) if split else encoded, y[split:], k, seed))
            row(name, encoder, k, *np.mean(runs, axis=0))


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
