"""Joining the votes of the trees and of the nearest rows into one name."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.verdicts.forest import NODE_SIZES
from fedsom.verdicts.surroundings import Surroundings, favour_nearest

N_TREE_BALLOTS = len(NODE_SIZES)
_USUAL_WEIGHTS = np.array([4, 0, 0, 2, 0]) / 6  # what most tables choose
_WEIGHT_STEPS = 6  # weights are tried in sixths
_SHARPNESSES = (1.0, 1.5, 2.0, 3.0, 5.0)
_DEPARTURE_COST = 2.0  # the squared error that leaving the usual weights must repay, so that a few rows cannot
_FEW_LABELS = 32  # with more, the ballots of large nodes are long, and slow to count
_BACKING_WEIGHTS = np.array([0.05, 0.2, 0.7, 0.05, 0.0])  # large nodes hear a rare label where leaves are unanimous
# Among many labels, trees can tell a small family by some incidental mark that its held-out rows share and its next
# release lacks. So the nearest row keeps this many steps, whatever the held-out rows say.
_LEAST_NEAREST_STEPS = 2
_CONTENDERS = 6  # labels for each row, while weights are tried


class Ballots(NamedTuple):
    """Each is (rows, labels), and each row's shares add up to 1. The first three follow `NODE_SIZES`."""

    leaves: sparse.csr_array
    small_nodes: sparse.csr_array
    large_nodes: sparse.csr_array
    neighbors: sparse.csr_array  # by closeness
    nearest: sparse.csr_array  # the same, far more in favour of the nearest

    @classmethod
    def of(cls, of_trees: Sequence[sparse.csr_array], around: Surroundings) -> "Ballots":
        n_labels = of_trees[0].shape[1]
        neighbors = _ballot(around.labels, around.weights, n_labels)
        nearest = _ballot(around.labels, favour_nearest(around.weights), n_labels)
        return cls._make([*of_trees, neighbors, nearest])

    def take(self, at: Indices) -> "Ballots":
        return Ballots._make(ballot[at] for ballot in self)


class Names(NamedTuple):
    labels: Indices  # -1 if nothing voted
    confidences: Floats  # the label's share of the joint vote
    backings: Floats  # its share in the wider surroundings
    second_labels: Indices  # -1 if the vote was unanimous
    doubts: Floats  # the share of the leaves that dissent from their majority
    neighbor_shares: Floats  # the label's share among the nearest rows


class Leaders(NamedTuple):
    labels: Indices  # (rows, k) those with most votes, in order, or -1
    shares: Floats  # (rows, k)


@dataclass(frozen=True)
class Blend:
    """How ballots make one vote: their weighted mean, raised to a power and scaled to add up to 1 again.

    The power makes a label's share about the chance that it is right, also where many labels split the trees.
    """

    weights: Floats  # of `Ballots`
    sharpness: float
    has_few_labels: bool

    def __post_init__(self) -> None:
        expect(self.weights.shape == _USUAL_WEIGHTS.shape, "a weight for each ballot")
        expect(((self.weights >= 0) & (self.weights <= 1)).all(), "weights from 0 to 1")
        expect(_SHARPNESSES[0] <= self.sharpness <= _SHARPNESSES[-1], "a usual sharpness")

    @classmethod
    def fit(cls, ballots: Ballots, truth: Indices) -> "Blend":
        """The blend whose vote on these held-out rows has the least squared error."""
        has_few_labels = ballots.leaves.shape[1] <= _FEW_LABELS
        if not len(truth):
            return cls(_USUAL_WEIGHTS, _SHARPNESSES[0], has_few_labels)
        contenders = leaders(_weighted_sum(ballots, np.ones(len(ballots))), _CONTENDERS).labels.T
        shares = np.array([[shares_of(ballot, labels) for labels in contenders] for ballot in ballots], np.float32)
        is_true = contenders == truth
        errors = {}
        for steps in product(range(_WEIGHT_STEPS + 1), repeat=len(ballots)):
            if sum(steps) != _WEIGHT_STEPS or not (has_few_labels or steps[-1] >= _LEAST_NEAREST_STEPS):
                continue
            weights = np.array(steps, np.float32) / _WEIGHT_STEPS
            mean = np.einsum("b,bcr->cr", weights, shares)
            departure = _DEPARTURE_COST * float(((weights - _USUAL_WEIGHTS) ** 2).sum())
            for sharpness in _SHARPNESSES:
                errors[steps, sharpness] = _squared_error(mean, sharpness, is_true) + departure
        steps, sharpness = min(errors, key=errors.__getitem__)
        return cls(np.array(steps) / _WEIGHT_STEPS, sharpness, has_few_labels)

    @property
    def needed_tree_ballots(self) -> list[int]:
        """Their numbers. The leaves are always among them, for their doubt."""
        return [
            number for number in range(N_TREE_BALLOTS) if number == 0 or self.has_few_labels or self.weights[number]
        ]

    def vote(self, ballots: Ballots) -> sparse.csr_array:
        mean = _weighted_sum(ballots, self.weights)
        return normalised(sparse.csr_array((mean.data**self.sharpness, mean.indices, mean.indptr), mean.shape))

    def name(self, ballots: Ballots) -> Names:
        first_two = leaders(self.vote(ballots))
        labels = first_two.labels[:, 0]
        confidences = first_two.shares[:, 0].clip(max=1)
        backings = shares_of(_weighted_sum(ballots, _BACKING_WEIGHTS), labels) if self.has_few_labels else confidences
        return Names(
            labels=labels,
            confidences=confidences,
            backings=backings,
            second_labels=first_two.labels[:, 1],
            doubts=1 - leaders(ballots.leaves).shares[:, 0],
            neighbor_shares=shares_of(ballots.neighbors, labels),
        )


def leaders(votes: sparse.csr_array, k: int = 2) -> Leaders:
    """Each row's `k` labels with most votes."""
    from fedsom.verdicts.tree_kernels import largest_cells

    labels = np.full((votes.shape[0], k), -1, np.int32)
    shares = np.zeros((votes.shape[0], k))
    indptr = votes.indptr.astype(np.int32)
    largest_cells(votes.data.astype(np.float64), votes.indices.astype(np.int32), indptr, labels, shares)
    return Leaders(labels, shares)


def shares_of(votes: sparse.csr_array, labels: Indices) -> Floats:
    """Each row's share for one label of its own; 0 for the label -1."""
    row_of_cell = np.repeat(np.arange(len(labels)), np.diff(votes.indptr))
    is_wanted = votes.indices == labels[row_of_cell]
    return np.bincount(row_of_cell[is_wanted], votes.data[is_wanted], len(labels)).astype(np.float64)


def scaled_rows(votes: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    shares = votes.data * np.repeat(factors, np.diff(votes.indptr))
    return sparse.csr_array((shares, votes.indices, votes.indptr), votes.shape)


def normalised(votes: sparse.csr_array, totals: Floats | None = None) -> sparse.csr_array:
    """Each row divided by its total, which is by default its sum. A row without votes stays so."""
    totals = votes.sum(axis=1) if totals is None else totals
    return scaled_rows(votes, 1 / np.where(totals > 0, totals, 1))


def _weighted_sum(ballots: Ballots, weights: Floats) -> sparse.csr_array:
    total = sparse.csr_array(ballots.leaves.shape)
    for ballot, weight in zip(ballots, weights, strict=True):
        if weight > 0:
            total = total + ballot * weight
    return total


def _squared_error(shares: Floats, sharpness: float, is_true: Mask) -> float:
    """Of the sharpened `shares` (contenders, rows). All other labels are taken to be as weak as the last."""
    powers = shares ** np.float32(sharpness)
    rest = (1 - shares.sum(axis=0)).clip(min=0) * shares[-1] ** np.float32(sharpness - 1)
    vote = powers / (powers.sum(axis=0) + rest + np.float32(1e-30))
    return float(((vote - is_true) ** 2).sum())


def _ballot(labels: Indices, weights: Floats, n_labels: int) -> sparse.csr_array:
    """From the labels and weights of each row's voters (rows, voters). The label -1 is no vote."""
    rows, voters = np.nonzero(labels >= 0)
    return sparse.csr_array((weights[rows, voters], (rows, labels[rows, voters])), (len(labels), n_labels))
