"""UMAP and the neighbour search beside umap-learn and scikit-learn. Needs `pip install umap-learn`."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from common import header, images, row, run_parts, side_by_side, timed
from sklearn.neighbors import NearestNeighbors

from fedsom.encoders import UMAPEncoder
from fedsom.neighbors.graph import neighbor_graph
from fedsom.neighbors.search import nearest

# The same job for both. fedsom's own defaults (cosine, 8 components) have a row of their own.
SAME = {"n_components": 2, "n_neighbors": 15, "min_dist": 0.1, "metric": "euclidean"}
FITS = {
    "fedsom": f"from fedsom.encoders import UMAPEncoder; UMAPEncoder(**{SAME}).fit(X)",
    "umap-learn": f"from umap import UMAP; UMAP(**{SAME}, compatibility_layout=False).fit(X)",
}


def pixels(data, name="mnist"):
    X, y = images(data, name)
    return X.astype(np.float32) / 255, y


def trustworthiness(X, embedded, k=15, n_probes=1000):
    """scikit-learn's measure, from a sample of rows that are each ranked against all rows."""
    probes = np.random.default_rng(0).choice(len(X), n_probes, replace=False)
    squared = (X**2).sum(axis=1) - 2 * X[probes] @ X.T
    found = NearestNeighbors(n_neighbors=k + 1).fit(embedded).kneighbors(embedded[probes])[1][:, 1:]
    ranks = np.array([np.searchsorted(np.sort(line), line[at]) for line, at in zip(squared, found, strict=True)])
    return 1 - 2 * np.maximum(ranks - k, 0).sum() / (n_probes * k * (2 * len(X) - 3 * k - 1))


def recall(points, k=14):
    probes = np.random.default_rng(1).choice(len(points), 1000, replace=False)
    true = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(points).kneighbors(points[probes])[1][:, 1:]
    return (neighbor_graph(points, k)[0][probes, :, None] == true[:, None]).any(axis=2).mean()


def umap_jobs(X):
    from umap import UMAP

    return {
        "umap-learn, 2 components": lambda: UMAP(**SAME, compatibility_layout=False).fit_transform(X),
        "fedsom, 2 components": lambda: UMAPEncoder(**SAME, random_state=0).fit_transform(X),
        "fedsom, defaults": lambda: UMAPEncoder(random_state=0).fit_transform(X),
    }


def warm(data):
    X = pixels(data)[0]
    for job in umap_jobs(X[:10_000]).values():
        job()
    jobs = umap_jobs(X)
    header("MNIST", "seconds", "trustworthiness")
    for name, (seconds, embedded) in zip(jobs, side_by_side(*jobs.values(), repeats=1), strict=True):
        row(name, seconds, trustworthiness(X, embedded))


def first_run(data, names=FITS):
    """A new process with nothing compiled, imports included."""
    load = f"import numpy; X = numpy.load({str(data / 'images/mnist.npz')!r})['X'].astype('float32') / 255"
    header("MNIST", "seconds")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            command, env = [sys.executable, "-c", f"{load}; {FITS[name]}"], os.environ | {"NUMBA_CACHE_DIR": cache}
            row(name, timed(lambda: subprocess.run(command, env=env, check=True))[0])  # noqa: B023


def scaling(data):
    """MNIST, and MNIST with nine shifted copies."""
    X = pixels(data)[0]
    shifts = [(y, x) for y in (0, 1, -1) for x in (0, 1, -1)] + [(0, 2)]
    many = np.concatenate([np.roll(X.reshape(-1, 28, 28), shift, (1, 2)).reshape(X.shape) for shift in shifts])
    UMAPEncoder().fit(X[:10_000])
    header("rows", "seconds", "recall")
    for rows in (X, many):
        seconds, encoder = timed(lambda: UMAPEncoder(random_state=0).fit(rows))  # noqa: B023
        row(f"{len(rows):,}", seconds, recall(encoder.model_.stages[0].points))


def search(data, widths=(2, 4, 8, 16, 64, 256, 784)):
    """The 5 nearest of 100,000 references in Gaussian noise, where cells help least."""
    header("columns", "rows", "scikit-learn", "fedsom", "ratio")
    for width in widths:
        rows, references = np.random.default_rng(0).standard_normal((2, 100_000, width), np.float32)
        rows = rows[: 100_000 if width <= 16 else 10_000]
        nearest(rows[:5000], references[:10_000], 5)
        theirs = timed(lambda: NearestNeighbors(n_neighbors=5).fit(references).kneighbors(rows))[0]  # noqa: B023
        ours = timed(lambda: nearest(rows, references, 5))[0]  # noqa: B023
        row(width, f"{len(rows):,}", theirs, ours, theirs / ours)


if __name__ == "__main__":
    run_parts(__doc__, warm, first_run, scaling, search)
