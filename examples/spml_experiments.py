"""Redraw the two experiments of Chu's report: MMC flattens each class, and SPML keeps its subclusters.

python examples/spml_experiments.py [OUT.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from fedsom import SPML

COLORS, MARKERS = ("#0072b2", "#e69f00", "#009e73"), "o+x"


def experiment(n_subclusters, seed=0):
    """Three classes side by side, each a column of tight subclusters of 30 rows, with centres 4 apart."""
    classes, subclusters = np.divmod(np.arange(3 * n_subclusters).repeat(30), n_subclusters)
    noise = np.random.default_rng(seed).normal(scale=0.02, size=(len(classes), 2))
    return 4.0 * np.column_stack([classes, subclusters]) + noise, classes, subclusters


def subcluster_nmi(points, classes, subclusters):
    """How well k-means finds the subclusters again within a class, averaged over the classes."""
    scores = []
    for inside in (classes == name for name in np.unique(classes)):
        found = KMeans(len(np.unique(subclusters[inside])), n_init=5, random_state=0).fit_predict(points[inside])
        scores.append(normalized_mutual_info_score(subclusters[inside], found))
    return np.mean(scores)


def views(X, classes, n_subclusters):
    """The rows as they came, and under each metric."""
    learners = {
        "MMC": SPML(base="mmc", structure=None),
        "Published SPML": SPML(base="mmc", structure="concentration", n_subclusters=n_subclusters),
        "Default SPML": SPML(),
    }
    yield "Input", X
    for name, learner in learners.items():
        learner.set_params(random_state=0).fit(X, classes)
        # Any rotation of L gives the same distances. The symmetric one keeps the input's orientation.
        _, strengths, directions = np.linalg.svd(learner.components_)
        yield name, X @ (directions.T * strengths) @ directions


def main(out="spml_experiments.png"):
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    figure.suptitle("Colour is the class, which the metric sees. Marker is the subcluster, which it does not.")
    for panels, n_subclusters in zip(figure.subplots(2, 4), (2, 3), strict=True):
        X, classes, subclusters = experiment(n_subclusters)
        panels[0].set_ylabel(f"{n_subclusters} subclusters a class")
        for panel, (name, points) in zip(panels, views(X, classes, n_subclusters), strict=True):
            title = f"{name}: NMI {subcluster_nmi(points, classes, subclusters):.2f}"
            print(f"{n_subclusters} subclusters, {title}")
            for c, s in np.ndindex(3, n_subclusters):
                style = {"facecolors": "none", "edgecolors": COLORS[c]} if s == 0 else {"color": COLORS[c]}
                panel.scatter(*points[(classes == c) & (subclusters == s)].T, s=90, marker=MARKERS[s], lw=0.5, **style)
            panel.set(title=title, xticks=[], yticks=[])
            panel.set_aspect("equal", adjustable="datalim")
            panel.margins(0.15)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
