"""Table 2 of the FedSOM paper, on held-out rows and with no labels in fitting: the figures of docs/paper.md.

Needs minisom, and torch for the neural encodings that are not in the cache yet.
"""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import header, images, row, table
from minisom import MiniSom
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, pairwise_distances_argmin

from fedsom import SOM, FedSOM, read_table
from fedsom.clustering.hierarchy import build_hierarchy
from fedsom.fitting.encoding import fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import find_schema, scanned_rows
from fedsom.neighbors.distinct import distinct_rows
from fedsom.som.nodemap import gather

SEED, N_SITES, ANDMAL_ROWS, MINISOM_STEPS = 0, 4, 50_000, 20_000
IMAGES = {
    "MNIST": "mnist",
    "Fashion-MNIST": "fashion_mnist",
    "KMNIST": "kmnist",
    "Chars74k": "chars74k",
    "QuickDraw": "quickdraw",
    "CIFAR-10": "cifar10",
}
# The paper's (SOM, FedSOM) on UMAP encodings. Where they are not known, both are 8x8.
SHAPES = {
    "MNIST": ((4, 4, 4), (9, 9)),
    "Fashion-MNIST": ((2, 2, 2), (18, 18)),
    "PDFMalware": ((6, 6, 6), (18, 18)),
    "AndMal": ((10, 10, 10), (9, 9)),
    "MalDroid": ((9, 9, 9), (23, 23)),
}
# NMI / ARI of (SOM, FedSOM), with ? where our copy of the paper is illegible. It has one row for KMNIST and QuickDraw.
PAPER = {
    "umap": {
        "MNIST": ("0.880 / 0.872", "0.883 / ?"),
        "Fashion-MNIST": ("0.684 / 0.515", "0.613 / 0.485"),
        "KMNIST": ("0.602 / 0.380", "0.610 / 0.402"),
        "Chars74k": ("0.677 / 0.333", "0.631 / 0.303"),
        "QuickDraw": ("0.602 / 0.380", "0.610 / 0.402"),
        "CIFAR-10": ("0.095 / 0.047", "0.113 / 0.058"),
        "PDFMalware": ("0.291 / 0.239", "0.209 / 0.120"),
        "AndMal": ("0.333 / ?", "0.243 / 0.014"),
        "MalDroid": ("0.336 / 0.035", "0.233 / 0.069"),
    },
    "neural": {
        "MNIST": ("0.580 / 0.349", "? / ?"),
        "Fashion-MNIST": ("0.270 / 0.020", "0.194 / ?"),
        "KMNIST": ("0.346 / 0.043", "0.322 / 0.141"),
        "Chars74k": ("0.485 / 0.072", "0.332 / 0.092"),
        "QuickDraw": ("0.346 / 0.043", "0.322 / 0.141"),
        "CIFAR-10": ("0.130 / 0.004", "0.073 / 0.040"),
        "PDFMalware": ("0.132 / 0.027", "0.093 / 0.076"),
        "AndMal": ("0.295 / 0.071", "? / ?"),
        "MalDroid": ("0.312 / 0.053", "0.190 / 0.073"),
    },
}


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    labels: np.ndarray  # of the test rows

    def score(self, groups):
        nmi, ari = normalized_mutual_info_score(self.labels, groups), adjusted_rand_score(self.labels, groups)
        return f"{nmi:.3f} / {ari:.3f}"


def source(data, name):
    """Images are read as plain tables of pixels, as in the paper."""
    if name in IMAGES:
        rows, labels = images(data, IMAGES[name])
    elif name == "AndMal":
        file = data / "andmal2020_static" / "andmal2020_static_csr.npz"
        labels = np.load(file)["y"]
        at = np.random.default_rng(SEED).choice(np.flatnonzero(labels != 14), ANDMAL_ROWS, replace=False)  # not benign
        rows, labels = sparse.csr_array(sparse.load_npz(file))[at], labels[at]
    else:
        return table(data, name)
    return read_table(rows).with_roles(label=labels)


def encode(data, name, encoder):
    """The standard test rows of MNIST and Fashion-MNIST, or else a fifth of the distinct rows with their copies."""
    options, given = FitOptions(encoder, seed=SEED), source(data, name)
    schema, found = find_schema(given, options)
    batch = scanned_rows(schema, found, given)
    first, row_of = distinct_rows(batch.rows)
    held_out = (
        first >= 60_000 if len(row_of) == 70_000 else np.random.default_rng(SEED).permutation(len(first)) % 5 == 0
    )
    pipeline, fitted = fit_pipeline(schema, batch.rows[first[~held_out]], np.zeros(0, int), options)
    encoded = np.empty((len(first), fitted.shape[1]), np.float32)
    encoded[~held_out], encoded[held_out] = fitted, pipeline.encode(batch.rows[first[held_out]])
    labels = batch.metadata.labels.codes
    test = held_out[row_of] & (labels >= 0)
    return Split(encoded[row_of[~held_out[row_of]]], encoded[row_of[test]], labels[test])


def cached(data, name, encoder, cache):
    file = cache / f"{name}.{encoder}.npz"
    if not file.exists():
        np.savez(file, **encode(data, name, encoder)._asdict())
    with np.load(file) as arrays:
        return Split(**arrays)


def k_means(split, count, n_init):
    return split.score(KMeans(count, n_init=n_init, random_state=SEED).fit(split.train).predict(split.test))


def minisom(split, n_nodes):
    """At its defaults, on the squarest lattice of this many nodes."""
    side = max(side for side in range(1, math.isqrt(n_nodes) + 1) if n_nodes % side == 0)
    som = MiniSom(side, n_nodes // side, split.train.shape[1], random_seed=SEED)
    som.random_weights_init(split.train)
    som.train(np.random.default_rng(SEED).permutation(split.train), MINISOM_STEPS)
    return split.score(pairwise_distances_argmin(split.test, som.get_weights().reshape(n_nodes, -1)))


def nodes(splits, paper):
    """Each node is a cluster, as in the paper. Chance is the NMI of the SOM's nodes with shuffled labels."""
    header("Data", "Shape", "SOM", "Paper", "k-means", "MiniSom", "Chance", "Shape", "FedSOM", "Algorithm 1", "Paper")
    for name, split in splits.items():
        shape, fed_shape = SHAPES.get(name, ((8, 8), (8, 8)))
        found = SOM(shape, random_state=SEED).fit(split.train).predict(split.test)
        chance = normalized_mutual_info_score(np.random.default_rng(SEED).permutation(split.labels), found)
        peers = k_means(split, math.prod(shape), 1), minisom(split, math.prod(shape))
        federated = (FedSOM(fed_shape, N_SITES, strategy, random_state=SEED) for strategy in ("weighted", "published"))
        row(
            name,
            *("x".join(map(str, shape)), split.score(found), paper[name][0], *peers, chance),
            "x".join(map(str, fed_shape)),
            *(split.score(som.fit(split.train).predict(split.test)) for som in federated),
            paper[name][1],
        )


def classes(splits, paper):
    """Maps of the automatic size, with their nodes merged into as many clusters as there are classes."""
    header("Data", "Clusters", "SOM", "FedSOM", "k-means", "MiniSom", "Paper's better NMI")
    for name, split in splits.items():
        count, shape = (
            len(np.unique(split.labels)),
            FitOptions().settings(len(distinct_rows(split.train)[0])).lattice.shape,
        )
        scores = []
        for som in (SOM(shape, random_state=SEED), FedSOM(shape, N_SITES, random_state=SEED)):
            node_map = som.fit(split.train).map_
            clusters = build_hierarchy(node_map, gather(split.train, node_map.weights, node_map.metric)).cut(count)
            scores.append(split.score(clusters[som.predict(split.test)]))
        best = max(figures.split()[0].replace("?", "") for figures in paper[name])
        row(name, count, *scores, k_means(split, count, 10), minisom(split, count), best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("cache", type=Path, help="a folder for the encodings; empty it when an encoder changes")
    parser.add_argument("encoders", nargs="*", help=f"any of: {', '.join(PAPER)}")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for encoder in arguments.encoders or PAPER:
        splits = {name: cached(arguments.data, name, encoder, arguments.cache) for name in PAPER[encoder]}
        for part in (nodes, classes):
            print(f"\n## {encoder}, {part.__name__}\n")
            part(splits, PAPER[encoder])


if __name__ == "__main__":
    main()
