"""SPML's peers. metric-learn needs scikit-learn 1.5, so its learners run in an environment of their own:

    python -m venv ENV && ENV/bin/pip install metric-learn==0.7.0 scikit-learn==1.5.2
    export METRIC_LEARN_PYTHON=ENV/bin/python

Peers are slow. With SPML_CACHE set to a folder, what they learn is kept there, under a hash of their input.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def learner(name, n_components):
    """A peer at its default settings, but for the one named here."""
    if name == "NCA":
        from sklearn.neighbors import NeighborhoodComponentsAnalysis

        return NeighborhoodComponentsAnalysis(n_components, random_state=0)
    import metric_learn

    if name == "LMNN":
        return metric_learn.LMNN(n_components=n_components, random_state=0)
    return metric_learn.MMC_Supervised(max_iter=3, random_state=0)  # its default of 100 cycles takes a minute a fit


def run(name, X, y, n_components=None):
    """Fit a peer in a process of its own. Returns its components and the seconds that `fit` took."""
    python = sys.executable if name == "NCA" else os.environ["METRIC_LEARN_PYTHON"]
    with tempfile.TemporaryDirectory() as folder:
        given, learnt = Path(folder, "given.npz"), Path(folder, "learnt.npz")
        np.savez(given, X=X, y=y, name=name, n_components=n_components or 0)
        subprocess.run([python, "-W", "ignore", __file__, given, learnt], check=True)
        with np.load(learnt) as result:
            return result["components"], float(result["seconds"])


def components(name, X, y, n_components=None):
    """What a peer learns. MMC has no choice of dimensions, so it is cut to its strongest directions."""
    if name == "MMC" and n_components:
        _, strengths, directions = np.linalg.svd(components(name, X, y))
        return (strengths[:, None] * directions)[:n_components]
    if "SPML_CACHE" not in os.environ:
        return run(name, X, y, n_components)[0]
    key = hashlib.sha256(X.tobytes() + y.tobytes()).hexdigest()[:16]
    kept = Path(os.environ["SPML_CACHE"], f"{name}-{n_components}-{key}.npy")
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, run(name, X, y, n_components)[0])
    return np.load(kept)


def _fit_here(given, learnt):
    with np.load(given) as arrays:
        X, y = arrays["X"], arrays["y"]
        peer = learner(str(arrays["name"]), int(arrays["n_components"]) or None)
    if hasattr(peer, "n_neighbors"):  # LMNN refuses a class too small for its neighbours
        kept = np.bincount(y)[y] > peer.n_neighbors
        X, y = X[kept], y[kept]
    start = time.perf_counter()
    peer.fit(X, y)
    np.savez(learnt, components=peer.components_, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    _fit_here(*sys.argv[1:])
