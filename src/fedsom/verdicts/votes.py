"""Joining the votes of the trees and of the nearest rows into one name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices
from fedsom.verdicts.forest import NODE_SIZES
from fedsom.verdicts.surroundings import Surroundings

# The ballots are, in order: the trees at each node size, the nearest rows by closeness, and the nearest alone.
N_TREE_BALLOTS = len(NODE_SIZES)
USUAL_WEIGHTS = np.array([0.6, 0.2, 0.0, 0.2, 0.0])  # near the mean of what many tables chose
_PRIOR_ROWS = 0.5  # the squared error that leaving the usual weights must repay, so that a few rows cannot
_LEAST_WEIGHT = 0.02  # a lighter ballot is not worth counting
_DESCENT_STEPS = 400


class Names(NamedTuple):
    labels: Indices  # -1 if nothing voted
    confidences: Floats  # the label's share of the vote
    second_labels: Indices  # -1 if the vote was unanimous
    doubts: Floats  # the share of the leaves that dissent from their majority


class Leaders(NamedTuple):
    labels: Indices  # (rows, 2) the two with most votes, or -1
    shares: Floats  # (rows, 2)


def neighbor_ballots(around: Surroundings, n_labels: int) -> list[sparse.csr_array]:
    """The vote of each row's nearest labelled rows by closeness, and that of the nearest alone."""
    by_closeness = _ballot(around.labels, around.weights, n_labels)
    nearest_alone = _ballot(around.labels[:, :1], np.ones((len(around.labels), 1)), n_labels)
    return [by_closeness, nearest_alone]


def joint_vote(ballots: Sequence[sparse.csr_array], weights: Floats) -> sparse.csr_array:
    """The weighted sum of ballots (rows, labels)."""
    total = sparse.csr_array(ballots[0].shape)
    for ballot, weight in zip(ballots, weights, strict=True):
        if weight > 0:
            total = total + ballot * weight
    return total


def mixed(first: sparse.csr_array, second: sparse.csr_array, shares_of_second: Floats) -> sparse.csr_array:
    """A mean of two votes, with its own proportion for each row."""
    return scaled_rows(first, 1 - shares_of_second) + scaled_rows(second, shares_of_second)


def scaled_rows(votes: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    shares = votes.data * np.repeat(factors, np.diff(votes.indptr))
    return sparse.csr_array((shares, votes.indices, votes.indptr), votes.shape)


def leaders(votes: sparse.csr_array) -> Leaders:
    from fedsom.verdicts.tree_kernels import top_two

    labels = np.full((votes.shape[0], 2), -1, np.int32)
    shares = np.zeros((votes.shape[0], 2))
    top_two(
        votes.data.astype(np.float64), votes.indices.astype(np.int32), votes.indptr.astype(np.int32), labels, shares
    )
    return Leaders(labels, shares.clip(max=1))


def names_by(votes: sparse.csr_array, leaf_votes: sparse.csr_array) -> Names:
    first_two = leaders(votes)
    doubts = 1 - leaders(leaf_votes).shares[:, 0]
    return Names(first_two.labels[:, 0], first_two.shares[:, 0], first_two.labels[:, 1], doubts)


def fit_weights(ballots: Sequence[sparse.csr_array], truth: Indices) -> Floats:
    """The weights, adding up to 1, whose joint vote on these held-out rows has the least squared error."""
    n_ballots = len(ballots)
    if not len(truth):
        return USUAL_WEIGHTS.copy()
    right = _ballot(truth[:, None], np.ones((len(truth), 1)), ballots[0].shape[1])
    errors = [ballot - right for ballot in ballots]
    products = np.array([[first.multiply(second).sum() for second in errors] for first in errors])
    pulls = np.eye(n_ballots) - USUAL_WEIGHTS  # for weights that add up to 1, `weights @ pulls` is their departure
    weights = _least_on_simplex(products + _PRIOR_ROWS * pulls @ pulls.T)
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def _least_on_simplex(products: Floats) -> Floats:
    """The weights w >= 0, adding up to 1, with the least w' P w: by exact steps from the worst entry to the best."""
    weights = USUAL_WEIGHTS.copy()
    for _ in range(_DESCENT_STEPS):
        slopes = products @ weights
        best = slopes.argmin()
        worst = np.where(weights > 0, slopes, -np.inf).argmax()
        if best == worst:
            break
        curvature = products[best, best] + products[worst, worst] - 2 * products[best, worst]
        step = min(weights[worst], (slopes[worst] - slopes[best]) / curvature)
        weights[best] += step
        weights[worst] -= step
    return weights


def _ballot(labels: Indices, weights: Floats, n_labels: int) -> sparse.csr_array:
    """From the labels and weights of each row's voters (rows, voters). The label -1 is no vote."""
    rows, voters = np.nonzero(labels >= 0)
    return sparse.csr_array((weights[rows, voters], (rows, labels[rows, voters])), (len(labels), n_labels))
