"""Tasks with two levels of labels: a metric learns from the classes, and is scored on the labels hidden in them."""

from collections import namedtuple
from functools import cache

import common
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from fedsom.base.matrices import dense
from fedsom.neighbors.distinct import distinct_rows

NAMES = ("digits", "Fashion-MNIST", "letter", "MalMem", "NSL-KDD", "mice protein")
Rows = namedtuple("Rows", "X classes hidden")


@cache
def load(data, name):
    """Features, hidden labels, classes (or None), and groups of rows that a split must keep together (or None)."""
    if name == "digits":
        return *load_digits(return_X_y=True), None, None
    if name not in common.TABLES:
        return *common.images(data, name.lower().replace("-", "_")), None, None
    X, labels = common.table_features(data, name)
    X, labels, file = dense(X), np.asarray(labels, str), data / common.TABLES[name][0]
    if name == "MalMem":
        return X, pd.read_csv(file)["label_L3"].to_numpy(str), labels, None
    if name == "NSL-KDD":
        kinds = dict(line.split(",") for line in file.with_name("Attack Types.csv").read_text().split())
        return X, labels, np.array([kinds[attack] for attack in labels]), None
    if name == "mice protein":
        table = pd.read_csv(file)
        return X, labels, table["Genotype"].to_numpy(str), table["MouseID"].str.split("_").str[0].to_numpy(str)
    return X, labels, None, None


def merged(hidden, rng):
    """The labels dealt at random into classes of about three."""
    names, codes = np.unique(hidden, return_inverse=True)
    return (rng.permutation(len(names)) % round(len(names) / 3))[codes]


def task(data, name, seed, n_train=1000, n_test=3000):
    """Training and held-out rows, all distinct, in at most 50 principal axes of the training rows."""
    rng = np.random.default_rng(seed)
    X, hidden, classes, groups = load(data, name)
    classes = merged(hidden, rng) if classes is None else classes
    order = rng.permutation(len(X))[: 2 * (n_train + n_test)]
    order = order[distinct_rows(X[order])[0]]
    if groups is None:
        train, test = order[:n_train], order[n_train : n_train + n_test]
    else:
        held_out = np.isin(groups[order], rng.permutation(np.unique(groups))[::3])
        train, test = order[~held_out][:n_train], order[held_out][:n_test]
    pca = PCA(min(50, X.shape[1]), svd_solver="covariance_eigh").fit(X[train].astype(float))
    # NCA and LMNN start from the rows as they come, and stall on raw pixels: give the mean axis variance 1.
    unit = np.sqrt(pca.explained_variance_.mean())
    classes, hidden = (np.unique(labels, return_inverse=True)[1] for labels in (classes, hidden))
    return tuple(Rows((pca.transform(X[at]) / unit).round(5), classes[at], hidden[at]) for at in (train, test))
