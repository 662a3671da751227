"""All that is learnt from the reference rows in order to judge new ones. It holds no row's values."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.tables.categorical import Categorical
from fedsom.verdicts.decision import NO_LIMITS, Evidence, Limits, Opinion, novelty_limit
from fedsom.verdicts.forest import NODE_SIZES, Forest
from fedsom.verdicts.holdout import HoldoutMetrics
from fedsom.verdicts.novelty import FALSE_ALARMS, Calibration, NoveltyScale
from fedsom.verdicts.surroundings import Surroundings, favour_nearest
from fedsom.verdicts.votes import N_TREE_BALLOTS, Ballots, Blend, Names, scaled_rows

MOST_LABEL_NOVELTY = novelty_limit(FALSE_ALARMS)  # of a known row, however few alarms the user asks for
_SMALLEST_TAIL = 0.002  # keeps the logarithm finite at a novelty of 100
_NEIGHBOR_WEIGHT = 2.0  # the risk that unanimous neighbours take away, in units of log tail probability


@dataclass(frozen=True)
class Thresholds:
    """What held-out rows showed that `known` must demand. The last entry of each array is for any later label."""

    least_confidence: float
    least_backings: Floats  # (levels + 1,) above 0 for a label that would swallow another
    most_risks: Floats  # (levels + 1,) lower for a small label, to which few ordinary rows belong
    most_unlabelled: float

    def limits(self, labels: Indices) -> Limits:
        """For rows that were given these labels, where -1 is a later one."""
        return Limits(
            least_confidence=self.least_confidence,
            least_backing=self.least_backings[labels],
            most_label_novelty=MOST_LABEL_NOVELTY,
            most_risk=self.most_risks[labels],
            most_unlabelled=self.most_unlabelled,
        )


@dataclass(frozen=True)
class Namer:
    """Names rows by a forest and by their nearest labelled rows. The map may since have gained or lost labels."""

    levels: tuple[str, ...]
    forest: Forest
    blend: Blend
    recent: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # rising: rows labelled since it learnt

    def __post_init__(self) -> None:
        expect(self.forest.n_labels == len(self.levels), "a forest of these labels")
        expect(self.recent.ndim == 1, "a list of rows")
        expect_indices(self.recent, 2**62, "rows")

    def name(self, rows: Matrix, around: Surroundings, levels: tuple[str, ...]) -> Names:
        """Each row's label, as a position in the map's present `levels`."""
        return self.blend.name(self.ballots(rows, around, levels))

    def ballots(
        self, rows: Matrix, around: Surroundings, levels: tuple[str, ...], voters: Mask | None = None
    ) -> Ballots:
        """Those that the blend does not read are left empty."""
        counted = self.blend.needed_tree_ballots
        sizes = [NODE_SIZES[number] for number in counted]
        votes = self.forest.votes(rows, translation(self.levels, levels), len(levels), sizes, voters)
        by_number = dict(zip(counted, votes, strict=True))
        empty = sparse.csr_array(votes[0].shape)
        ballots = Ballots.of([by_number.get(number, empty) for number in range(N_TREE_BALLOTS)], around)
        return self._following_recent(ballots, around) if len(self.recent) else ballots

    def _following_recent(self, ballots: Ballots, around: Surroundings) -> Ballots:
        """The nearest rows take over every ballot in so far as they were labelled after the forest grew."""
        at = np.searchsorted(self.recent, around.labelled).clip(max=len(self.recent) - 1)
        is_recent = self.recent[at] == around.labelled
        recent_shares = (favour_nearest(around.weights) * is_recent).sum(axis=1).clip(max=1)
        of_recent = scaled_rows(ballots.nearest, recent_shares)
        return Ballots._make(scaled_rows(ballot, 1 - recent_shares) + of_recent for ballot in ballots)


@dataclass(frozen=True)
class LabelModel:
    """The part that a map has only if it has labels."""

    namer: Namer
    novelty: NoveltyScale
    thresholds: Thresholds
    share_biases: Floats  # (levels,) a label's share of the rows that are named, less its share of the map's

    def __post_init__(self) -> None:
        n_labels = len(self.namer.levels)
        shapes = {self.thresholds.least_backings.shape, self.thresholds.most_risks.shape}
        expect(shapes == {(n_labels + 1,)}, "thresholds for each label")
        expect(self.share_biases.shape == (n_labels,), "a bias for each label")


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
        backings=names.backings,
        second_labels=names.second_labels,
        novelty=np.where(is_by_unlabelled, calibration.percentile(around.distances), label_novelty),
        label_novelty=label_novelty,
        risks=-np.log(1 - label_novelty / 100 + _SMALLEST_TAIL) - _NEIGHBOR_WEIGHT * names.neighbor_shares,
        unlabelled_shares=around.unlabelled_shares,
        is_copy=np.zeros(len(label_novelty), bool),
    )


def unlabelled_evidence(novelty: Floats) -> Evidence:
    """The evidence on a map without labels."""
    no_labels = np.full(len(novelty), -1)
    zeros = np.zeros(len(novelty))
    return Evidence(
        labels=no_labels,
        confidences=zeros,
        backings=zeros,
        second_labels=no_labels,
        novelty=novelty,
        label_novelty=novelty,
        risks=zeros,
        unlabelled_shares=zeros,
        is_copy=np.zeros(len(novelty), bool),
    )


def translation(levels: tuple[str, ...], other_levels: tuple[str, ...]) -> Indices:
    """The position of each of `levels` in `other_levels`, or -1."""
    codes = np.arange(len(levels))
    return codes if levels == other_levels else Categorical(codes, levels).codes_in(other_levels)
