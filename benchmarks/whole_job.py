"""From the MNIST file to ten clusters. Needs umap-learn, which warms up for minutes, fastersom and EVoC."""

import tempfile
from pathlib import Path

import numpy as np
from common import FEDSOM, header, row, run_parts, side_by_side, whole_process
from evoc import EVoC
from fastersom import SOM
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi
from umap import UMAP

from fedsom import Atlas


def pixels(file):
    with np.load(file) as arrays:
        return arrays["X"].astype(np.float32) / 255


def umap_and_som(file):
    encoded = UMAP(n_components=8, min_dist=0.0, compatibility_layout=False).fit_transform(pixels(file))
    nodes = np.ravel(SOM(n_rows=20, n_cols=20, random_state=0).fit(encoded).predict(encoded))
    _, node_of, counts = np.unique(nodes, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(node_of, column) / counts for column in encoded.T])
    return KMeans(10, n_init=10, random_state=0).fit_predict(means, sample_weight=counts)[node_of]


JOBS = {
    "`Atlas(n_clusters=10).fit(file)`": lambda file: Atlas(n_clusters=10).fit(file).clusters_,
    "umap-learn, fastersom, k-means on the nodes": umap_and_som,
    "EVoC": lambda file: EVoC().fit_predict(pixels(file)),
}


def warm_up(data):
    for job in JOBS.values():
        job(data / "images/mnist.npz")


def mnist(data):
    """The rows that EVoC calls noise count as one more cluster."""
    file = data / "images/mnist.npz"
    digits, results = np.load(file)["y"], side_by_side(*(lambda job=job: job(file) for job in JOBS.values()))
    header("70,000 x 784", "seconds", "clusters", "rows unassigned", "NMI", "NMI of the assigned rows")
    for name, (seconds, found) in zip(JOBS, results, strict=True):
        kept = found >= 0
        row(name, seconds, found.max() + 1, 1 - kept.mean(), nmi(digits, found), nmi(digits[kept], found[kept]))
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = whole_process(FEDSOM, "fit", file, "--clusters", 10, "-o", Path(folder, "map.fsom"))
        row("`fedsom fit`, a whole process that also saves", seconds, 10, "", "", "")


if __name__ == "__main__":
    run_parts(__doc__, warm_up, mnist)
