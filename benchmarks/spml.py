"""SPML beside its peers: held-out accuracy, speed and memory. spml_peers.py says how to install the peers."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import spml_peers
from common import header, row, run_parts, timed, whole_process
from sklearn.neighbors import KNeighborsClassifier
from spml_tasks import NAMES, task

from fedsom import SPML, distance_concentration_score

SEEDS = (0, 1, 2)
PEERS = ("NCA", "LMNN", "MMC")
METHODS = ("Euclidean or PCA", *PEERS, "Published SPML", "SPML, no structure", "SPML")


def published(train, n_components, seed):
    """The report's method, told how many hidden labels each class has."""
    counts = pd.Series(train.hidden).groupby(train.classes).nunique().to_dict()
    return SPML(n_components, base="mmc", structure="concentration", n_subclusters=counts, random_state=seed)


def components(method, train, n_components, seed):
    if method == "Euclidean or PCA":
        return np.eye(train.X.shape[1])[:n_components]  # a task's columns are principal axes
    if method in PEERS:
        return spml_peers.components(method, train.X, train.classes, n_components)
    learner = {
        "Published SPML": published(train, n_components, seed),
        "SPML, no structure": SPML(n_components, structure=None, random_state=seed),
        "SPML": SPML(n_components, random_state=seed),
    }[method]
    return learner.fit(train.X, train.classes).components_


def accuracies(linear_map, train, test):
    """Of a vote by the 5 nearest training rows: on the class, and on the hidden label."""
    voter = KNeighborsClassifier(algorithm="brute").fit(train.X @ linear_map.T, np.c_[train.classes, train.hidden])
    return (voter.predict(test.X @ linear_map.T) == np.c_[test.classes, test.hidden]).mean(axis=0)


def accuracy(data):
    tasks = {name: [task(data, name, seed) for seed in SEEDS] for name in NAMES}
    for n_components in (None, 4):
        header(f"{n_components or 'All'} dimensions", *NAMES, "Mean")
        for method in METHODS:
            scores = np.zeros((len(NAMES), 2))
            for at, name in enumerate(NAMES):
                for seed, (train, test) in zip(SEEDS, tasks[name], strict=True):
                    scores[at] += accuracies(components(method, train, n_components, seed), train, test) / len(SEEDS)
            row(method, *(f"{coarse:.3f} / {hidden:.3f}" for coarse, hidden in [*scores, scores.mean(axis=0)]))
        print()


def concentration(data):
    """How the published score is met on real data."""
    header("Digits", "Mean score of a class", "Variance on the first axis", "Class", "Hidden label")
    train, test = task(data, "digits", 0)
    maps = {"Input": np.eye(train.X.shape[1])}
    for steps in (50, 300):
        learner = published(train, None, 0).set_params(max_iter=steps)
        maps[f"Published SPML, {steps} steps"] = learner.fit(train.X, train.classes).components_
    maps["SPML"] = components("SPML", train, None, 0)
    insides = [train.classes == name for name in np.unique(train.classes)]
    for name, linear_map in maps.items():
        points = train.X @ linear_map.T
        scores = [distance_concentration_score(points[at], len(set(train.hidden[at]))) for at in insides]
        row(name, np.mean(scores), points[:, 0].var() / points.var(axis=0).sum(), *accuracies(linear_map, train, test))


def _race(data, peer, n_rows, repeats):
    train = task(data, "Fashion-MNIST", 0, n_train=n_rows)[0]
    fit = SPML(random_state=0).fit
    fit(train.X, train.classes)
    ours, theirs = [], []
    for _ in range(repeats):
        ours += [timed(lambda: fit(train.X, train.classes))[0] for _ in range(3)]
        theirs.append(spml_peers.run(peer, train.X, train.classes)[1])
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    header("Rows x 50", "Peer", "Peer, s", "SPML, s", "Ratio")
    row(f"{n_rows:,}", peer, theirs, ours, f"{theirs / ours:.0f}")


def nca_small(data):
    _race(data, "NCA", 1000, repeats=3)


def nca_large(data):
    _race(data, "NCA", 5000, repeats=1)


def lmnn(data):
    _race(data, "LMNN", 1000, repeats=1)


def scale(data):
    """60,000 rows of 50 columns, in a fresh process."""
    train = task(data, "Fashion-MNIST", 0, n_train=60_000)[0]
    seconds = statistics.median(timed(lambda: SPML().fit(train.X, train.classes))[0] for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.npz")
        np.savez(file, X=train.X, y=train.classes)
        job = "import sys, numpy, fedsom; fedsom.SPML().fit_transform(**numpy.load(sys.argv[1]))"
        whole, megabytes = whole_process(sys.executable, "-c", job, file)
    header("Fit, s", "Whole process, s", "Its peak, MB")
    row(seconds, whole, f"{megabytes:.0f}")


if __name__ == "__main__":
    run_parts(__doc__, accuracy, concentration, nca_small, nca_large, lmnn, scale)
