"""Giving the clusters of a new map the numbers of the old ones that they continue."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices

_NOTABLE_SHARE = 0.2  # of an old cluster's rows; fewer are a border that has moved, not a split


class Matching(NamedTuple):
    numbers: Indices  # for each new cluster
    kept_share: float  # of the rows, which have the number that they had


@dataclass(frozen=True)
class Split:
    cluster: int  # as it was numbered before
    into: tuple[int, ...]

    def __str__(self) -> str:
        return f"Cluster {self.cluster} split into {', '.join(map(str, self.into))}."


@dataclass(frozen=True)
class Merge:
    clusters: tuple[int, ...]  # as they were numbered before
    into: int

    def __str__(self) -> str:
        return f"Clusters {', '.join(map(str, self.clusters))} merged into {self.into}."


def overlaps(old_clusters: Indices, new_nodes: Indices, weights: Indices, n_nodes: int) -> Floats:
    """The rows of each old cluster on each new node, (old clusters, nodes), from each row's two places."""
    n_old = int(old_clusters.max()) + 1
    cells = old_clusters.astype(np.int64) * n_nodes + new_nodes
    return np.bincount(cells, weights, n_old * n_nodes).astype(float).reshape(n_old, n_nodes)


def match_clusters(node_overlaps: Floats, new_clusters: Indices) -> Matching:
    """The numbering of the nodes' new clusters under which most rows keep their number. Numbers leave no gaps."""
    from scipy.optimize import linear_sum_assignment

    shared = _by_cluster(node_overlaps, new_clusters)
    n_new = shared.shape[1]
    gains = np.zeros((n_new, n_new))  # (numbers, new clusters)
    gains[: len(shared)] = shared[:n_new]
    numbers, clusters = linear_sum_assignment(gains, maximize=True)
    return Matching(numbers[np.argsort(clusters)], float(gains[numbers, clusters].sum() / shared.sum()))


def splits_and_merges(node_overlaps: Floats, new_clusters: Indices) -> tuple[tuple[Split, ...], tuple[Merge, ...]]:
    """The old clusters whose rows now lie in several, and the new ones that took in several old ones."""
    shared = _by_cluster(node_overlaps, new_clusters)
    shares = shared / np.maximum(shared.sum(axis=1, keepdims=True), 1)
    heirs = [np.flatnonzero(row >= _NOTABLE_SHARE).tolist() for row in shares]
    sources = [np.flatnonzero(column >= _NOTABLE_SHARE).tolist() for column in shares.T]
    splits = tuple(Split(old, tuple(new)) for old, new in enumerate(heirs) if len(new) > 1)
    merges = tuple(Merge(tuple(old), new) for new, old in enumerate(sources) if len(old) > 1)
    return splits, merges


def _by_cluster(node_overlaps: Floats, new_clusters: Indices) -> Floats:
    n_nodes = len(new_clusters)
    membership = sparse.csr_array((np.ones(n_nodes), (np.arange(n_nodes), new_clusters)))
    return np.asarray(node_overlaps @ membership)
