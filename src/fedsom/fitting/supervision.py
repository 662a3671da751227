"""Which labels SPML learns from, and its score on those that it does not."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.tables.categorical import Categorical

_HIDDEN_SHARE, _MAX_HIDDEN, _ALWAYS_SEEN = 0.1, 2000, 3


def without_unlabelled_mark(labels: Categorical) -> Categorical:
    """As in scikit-learn, -1 means "no label", unless it is one of only two classes."""
    return labels.mapped(lambda label: None if label == "-1" else label) if len(labels.levels) > 2 else labels


def hidden_from_metric(labels: Array) -> Array:
    """Some labelled rows to test a learnt metric on. Each label keeps its first few rows."""
    order = np.argsort(labels, kind="stable")
    later = order[_ALWAYS_SEEN:]
    spare = later[(labels[later] == labels[order[:-_ALWAYS_SEEN]]) & (labels[later] >= 0)]
    hidden, size = np.zeros(len(labels), bool), min(_MAX_HIDDEN, int(_HIDDEN_SHARE * len(spare)))
    hidden[spare[sample_positions(len(spare), size, np.random.default_rng(0))]] = True
    return hidden


def accuracy_on(hidden: Array, encoded: Matrix, labels: Array) -> float:
    """Of the label of the nearest row that was not hidden."""
    from fedsom.neighbors.search import nearest

    seen = np.flatnonzero(~hidden & (labels >= 0))
    return float((labels[seen[nearest(encoded[hidden], encoded[seen])[0][:, 0]]] == labels[hidden]).mean())
