"""Clusters of labelled tables under default settings, beside PCA + k-means on the same features. No fit sees labels."""

import logging

import numpy as np
from common import TABLES, header, row, run_parts, table, table_features
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import normalized_mutual_info_score as nmi

from fedsom import Atlas

SEEDS = range(3)
logging.getLogger("fedsom").setLevel(logging.ERROR)


def against_k_means(data):
    encoders = ("auto", "pca", "umap")
    header("NMI", "clusters", "PCA + k-means", *(f"`{encoder}`" for encoder in encoders), "automatic count")
    means = []
    for name in TABLES:
        features, labels = table_features(data, name)
        reduced = PCA(min(50, features.shape[1]), random_state=0).fit_transform(features)
        atlases = [[Atlas(encoder, random_state=seed).fit(table(data, name)) for seed in SEEDS] for encoder in encoders]
        automatic = ", ".join(str(atlas.n_clusters_) for atlas in atlases[0])
        for count in sorted({len(set(labels) - {""}), 10}):
            scores = [np.mean([nmi(labels, KMeans(count, random_state=s).fit_predict(reduced)) for s in SEEDS])]
            scores += [np.mean([nmi(labels, atlas.cut(count).clusters_) for atlas in seeds]) for seeds in atlases]
            row(name, count, *scores, automatic)
            means.append(scores)
    row("mean", "", *np.mean(means, axis=0), "")


def nodes_as_clusters(data):
    file = data / "andmal2020_static/andmal2020_static_csr.npz"
    with np.load(file) as arrays:
        malicious = np.flatnonzero(arrays["classes"][arrays["y"]] != "Benign")
        andmal = sparse.csr_array(sparse.load_npz(file))[malicious], arrays["y"][malicious]
    header("8 x 8 nodes", "NMI")
    maldroid = table(data, "MalDroid"), table_features(data, "MalDroid")[1]
    for name, (rows, labels) in {"MalDroid": maldroid, "AndMal, malicious only": andmal}.items():
        row(name, np.mean([nmi(labels, Atlas(shape=(8, 8), random_state=s).fit(rows).nodes_) for s in SEEDS]))


if __name__ == "__main__":
    run_parts(__doc__, against_k_means, nodes_as_clusters)
