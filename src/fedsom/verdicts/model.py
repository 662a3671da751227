"""All that is learnt from the reference rows in order to judge new ones. It holds no row's values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.tables.categorical import Categorical
from fedsom.verdicts.decision import NO_LIMITS, Evidence, Limits, Opinion
from fedsom.verdicts.forest import NODE_SIZES, Forest
from fedsom.verdicts.holdout import HoldoutMetrics
from fedsom.verdicts.novelty import Calibration, NoveltyScale
from fedsom.verdicts.surroundings import Surroundings
from fedsom.verdicts.votes import (
    N_TREE_BALLOTS,
    USUAL_WEIGHTS,
    Names,
    joint_vote,
    mixed,
    names_by,
    neighbor_ballots,
)


class Votes(NamedTuple):
    joint: sparse.csr_array  # (rows, labels)
    of_leaves: sparse.csr_array


@dataclass(frozen=True)
class Thresholds:
    """What held-out rows showed that `known` must demand."""

    least_confidence: float
    least_confidences: Floats  # (levels,) the same by label: higher for one that would swallow another
    most_label_novelty: float
    most_unlabelled: float

    def limits(self, labels: Indices) -> Limits:
        """For rows that were given these labels, where -1 is one that has no threshold of its own."""
        least = np.append(self.least_confidences, self.least_confidence)[labels]
        return Limits(least, self.most_label_novelty, self.most_unlabelled)


@dataclass(frozen=True)
class Namer:
    """Names rows by a forest and by their nearest labelled rows. The map may since have gained or lost labels."""

    levels: tuple[str, ...]
    forest: Forest
    weights: Floats  # of the ballots; see `votes`
    recent: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # rising: rows labelled since it learnt

    def __post_init__(self) -> None:
        expect(self.forest.n_labels == len(self.levels), "a forest of these labels")
        expect(self.weights.shape == USUAL_WEIGHTS.shape, "a weight for each ballot")
        expect(((self.weights >= 0) & (self.weights <= 1)).all(), "weights from 0 to 1")
        expect(self.recent.ndim == 1, "a list of rows")
        expect_indices(self.recent, 2**62, "rows")

    def name(self, rows: Matrix, around: Surroundings, levels: tuple[str, ...]) -> Names:
        """Each row's label, as a position in the map's present `levels`."""
        return names_by(*self.vote(rows, around, levels))

    def vote(self, rows: Matrix, around: Surroundings, levels: tuple[str, ...], voters: Mask | None = None) -> Votes:
        """The nearest rows speak for the forest in so far as they were labelled after it grew."""
        tree_weights = self.weights[:N_TREE_BALLOTS]
        counted = np.union1d(0, np.flatnonzero(tree_weights))  # the leaves are always needed, for their doubt
        sizes = [NODE_SIZES[ballot] for ballot in counted]
        of_trees = self.forest.votes(rows, translation(self.levels, levels), len(levels), sizes, voters)
        of_neighbors = neighbor_ballots(around, len(levels))
        joint = joint_vote([*of_trees, *of_neighbors], np.append(tree_weights[counted], self.weights[N_TREE_BALLOTS:]))
        if not len(self.recent):
            return Votes(joint, of_trees[0])
        at = np.searchsorted(self.recent, around.labelled).clip(max=len(self.recent) - 1)
        recent_shares = (around.weights * (self.recent[at] == around.labelled)).sum(axis=1)
        return Votes(mixed(joint, of_neighbors[0], recent_shares), mixed(of_trees[0], of_neighbors[0], recent_shares))


@dataclass(frozen=True)
class LabelModel:
    """The part that a map has only if it has labels."""

    namer: Namer
    novelty: NoveltyScale
    thresholds: Thresholds
    share_biases: Floats  # (levels,) a label's share of the rows that are named, less its share of the map's

    def __post_init__(self) -> None:
        shapes = {self.thresholds.least_confidences.shape, self.share_biases.shape}
        expect(shapes == {(len(self.namer.levels),)}, "a threshold and a bias for each label")


@dataclass(frozen=True)
class VerdictModel:
    calibration: Calibration  # of the distance to the nearest row, labelled or not
    metrics: HoldoutMetrics | None = None  # None without labels
    labels: LabelModel | None = None
    burst_size: float = 1.0  # the mean number of near copies in which a row comes
    n_added: int = 0  # distinct rows, since it was learnt

    def __post_init__(self) -> None:
        expect(self.burst_size >= 1, "bursts of a row or more")

    def weigh(self, rows: Matrix, around: Surroundings, levels: tuple[str, ...]) -> Opinion:
        """What `decide` needs to know of new rows, with labels as positions in the map's present `levels`."""
        if self.labels is None or not levels:
            return Opinion(unlabelled_evidence(self.calibration.percentile(around.distances)), NO_LIMITS)
        names = self.labels.namer.name(rows, around, levels)
        evidence = labelled_evidence(self.calibration, self.labels.novelty, around, names)
        as_learnt = np.append(translation(levels, self.labels.namer.levels), -1)[names.labels]
        return Opinion(evidence, self.labels.thresholds.limits(as_learnt))


def labelled_evidence(calibration: Calibration, scale: NoveltyScale, around: Surroundings, names: Names) -> Evidence:
    """The trees know nothing of unlabelled rows, so a row that is nearest to one is as novel as it is far from it."""
    label_novelty = scale.percentile(around.label_distances, names.doubts)
    is_by_unlabelled = around.nearest != around.labelled[:, 0]
    return Evidence(
        labels=names.labels,
        confidences=names.confidences,
        second_labels=names.second_labels,
        novelty=np.where(is_by_unlabelled, calibration.percentile(around.distances), label_novelty),
        label_novelty=label_novelty,
        unlabelled_shares=around.unlabelled_shares,
        is_copy=np.zeros(len(label_novelty), bool),
    )


def unlabelled_evidence(novelty: Floats) -> Evidence:
    """The evidence on a map without labels."""
    no_labels = np.full(len(novelty), -1)
    zeros = np.zeros(len(novelty))
    return Evidence(no_labels, zeros, no_labels, novelty, novelty, zeros, np.zeros(len(novelty), bool))


def translation(levels: tuple[str, ...], other_levels: tuple[str, ...]) -> Indices:
    """The position of each of `levels` in `other_levels`, or -1."""
    codes = np.arange(len(levels))
    return codes if levels == other_levels else Categorical(codes, levels).codes_in(other_levels)
