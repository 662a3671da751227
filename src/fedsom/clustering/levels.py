"""Which cuts of a tree the data support, and so the automatic count of clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.matrices import Floats, Mask, squared_norms
from fedsom.clustering.cells import weighted_median
from fedsom.clustering.tree import LOWEST_HEIGHT, Tree

_MAX_LIFETIME = 8  # groups that are this far apart gain nothing by being farther
_POOLED_SHARE = 0.25  # of a typical leaf's variance, added to each: a leaf of a few rows understates its own
_CHANCE_ROWS = 2  # so many rows can be close by chance

_SMALL_SHARE = 0.05  # of the rows; a mean over rows hardly notices a smaller family
_MIN_FAMILY_ROWS = 4  # fewer are stray rows
_DISSENT = 1 / 3  # the vote of a split that frees no family; parting one set of them from another frees none
_DISTINCT_SHARE = 0.5  # of the variance of all rows; nearer groups are rather variants of one family
_DISTINCT_DEVIATIONS = 4  # between two means, in the sum of the two groups' deviations per column

_STABILITY_WEIGHT = 2.0  # clusters that all trials find are worth as much as ones that last twice as long
_CLEAR_EVIDENCE = 2.0  # overlapping families score about 2.5, and shapeless data about 1
_CLEAR_SUPPORT = 0.9  # enough by itself; a flat cloud gets up to about 0.6
_USUAL_COUNT = 10  # where the data do not choose, a reader can take in about this many
_PULL = 0.7  # toward the usual count, for each factor of e away from it
_MAX_PULL = 1.2  # or hundreds of families could never win
_TEMPERATURE = 0.3  # counts whose scores differ by less share the say
_HOLD = 14  # the penalty on the squared log of the distance from the counts' soft mean
_MAX_HOLD = 1.5  # a level that stands out this much wins wherever it lies
_RIVAL_SHARE = 0.65  # of the chosen level's evidence
_RIVAL_JUMP = 0.7  # a level needs a step of its own: merges beyond it cost twice as much
_RIVAL_RATIO = 1.5  # nearer counts are the same level


@dataclass(frozen=True)
class Levels:
    """A tree, with the rows of its leaves described well enough to judge each cut. Arrays by count start at 1."""

    tree: Tree
    means: Floats  # (n_leaves, d)
    variances: Floats  # (n_leaves,) the mean squared distance from a leaf's rows to its mean
    n_distinct: Floats  # (n_leaves,) the rows that count as evidence
    resolution: float = LOWEST_HEIGHT  # lower merges are not to be trusted

    @cached_property
    def lifetimes(self) -> Floats:
        """For each group, the log of the ratio between the height at which it is merged away and its own.

        A leaf has no height, so its variance stands against its squared distance to its sibling instead.
        """
        tree = self.tree
        deaths = np.full(len(tree.sizes), self._log_heights[-1])
        deaths[tree.merges] = self._log_heights[:, None]
        to_sibling = np.zeros(len(tree.sizes))
        to_sibling[tree.merges] = self._squared_gaps[:, None]
        widths = self.variances + _POOLED_SHARE * weighted_median(self.variances, tree.counts) + 1e-12
        of_leaves = np.log1p(to_sibling[: tree.n_leaves] / (2 * widths))
        of_merged = deaths[tree.n_leaves :] - self._log_heights
        n_distinct = tree.sums(self.n_distinct)
        beyond_chance = np.maximum(n_distinct - _CHANCE_ROWS, 0) / n_distinct
        return np.asarray(np.minimum(np.concatenate([of_leaves, of_merged]), _MAX_LIFETIME) * beyond_chance)

    @cached_property
    def jumps(self) -> Floats:
        """By count, how much more the next merge costs than the last, as a log, beyond what shapeless data show."""
        rises = np.concatenate([[0], np.diff(self._log_heights)[::-1], [0]])
        by_chance = 1 / np.arange(1, len(rises) + 1)
        return np.asarray(np.clip(rises - by_chance, 0, _MAX_LIFETIME))

    @cached_property
    def evidence(self) -> Floats:
        """By count, the mean lifetime of a row's cluster, plus the jump."""
        return np.asarray(self.tree.row_means(self.lifetimes) + self.jumps)

    def with_small_families(self, count: int) -> int:
        """The count, raised for as long as the next splits mostly set small and distinct families free."""
        tree = self.tree
        smaller_parts = tree.sizes[tree.merges].min(axis=1)
        is_small = (smaller_parts < _SMALL_SHARE * tree.sizes[-1])[::-1][count - 1 :]
        n_small = int(np.cumprod(is_small).sum())
        votes = np.where(self._is_distinct[::-1][count - 1 :][:n_small], 1, -_DISSENT)
        return count + int(np.argmax(np.cumsum(np.append(0, votes))))

    @cached_property
    def _log_heights(self) -> Floats:
        return np.asarray(np.log(np.maximum(self.tree.heights, self.resolution)))

    @cached_property
    def _group_means(self) -> Floats:
        return np.asarray(self.tree.sums(self.means * self.tree.counts[:, None]) / self.tree.sizes[:, None])

    @cached_property
    def _squared_gaps(self) -> Floats:
        """For each merge, between the means of its two parts."""
        first, second = self.tree.merges.T
        return squared_norms(self._group_means[first] - self._group_means[second])

    @property
    def _is_distinct(self) -> Mask:
        """For each merge, whether its two parts lie farther apart than they are wide."""
        tree = self.tree
        second_moments = tree.sums(tree.counts * (self.variances + squared_norms(self.means))) / tree.sizes
        variances = np.maximum(second_moments - squared_norms(self._group_means), 0)
        of_parts = variances[tree.merges]
        deviations = np.sqrt(of_parts / self.means.shape[1]).sum(axis=1)
        needed = np.maximum(2 * of_parts.sum(axis=1), (_DISTINCT_DEVIATIONS * deviations) ** 2)
        needed = np.maximum(needed, _DISTINCT_SHARE * variances[-1])
        has_rows = tree.sizes[tree.merges].min(axis=1) >= _MIN_FAMILY_ROWS
        return np.asarray((self._squared_gaps > needed) & has_rows)


@dataclass(frozen=True)
class CountChoice:
    """The automatic count of clusters, and how firmly the data chose it."""

    count: int
    is_clear: bool  # False if no count stands out, so that this one is only a fair default
    rival: int | None = None  # another count that the data support about as well


def choose_count(levels: Levels, stabilities: Floats, support: Floats) -> CountChoice:
    """The count, of 2 or more, with the best evidence and the steadiest clusters.

    Where many counts score alike, noise would pick the best of them. So the choice is held near their soft mean, which
    hardly moves from one seed to the next. `support` says by count, from 0 to 1, how plainly a finer look at the rows
    showed so many families.
    """
    tree = levels.tree
    log_counts = np.log(np.arange(1, tree.n_leaves + 1))
    steadiness = tree.row_means(stabilities) + tree.cluster_means(stabilities)
    pull = np.minimum(_PULL * np.abs(log_counts - np.log(_USUAL_COUNT)), _MAX_PULL)
    support = np.pad(support, (0, tree.n_leaves))[: tree.n_leaves]
    scores = levels.evidence + _STABILITY_WEIGHT * steadiness - pull * (1 - support)
    scores[0] = -np.inf

    say = np.exp((scores - scores.max()) / _TEMPERATURE - log_counts)  # each doubling of the count has the same say
    soft_mean = np.average(log_counts, weights=say)
    doubt = (_CLEAR_EVIDENCE / max(levels.evidence.max(), _CLEAR_EVIDENCE)) ** 2  # plain families need little holding
    hold = np.minimum(doubt * _HOLD * (log_counts - soft_mean) ** 2, _MAX_HOLD)
    best = int(np.argmax(scores - hold)) + 1
    if levels.evidence[best - 1] + support[best - 1] < _CLEAR_EVIDENCE and support[best - 1] < _CLEAR_SUPPORT:
        return CountChoice(best, is_clear=False)
    count = levels.with_small_families(best)
    return CountChoice(count, is_clear=True, rival=_rival(levels, best, count))


def _rival(levels: Levels, best: int, count: int) -> int | None:
    """The best-supported count at another level than those from `best` to `count`, if it is nearly as good."""
    counts = np.arange(1, len(levels.evidence) + 1)
    is_apart = (counts * _RIVAL_RATIO <= best) | (counts >= count * _RIVAL_RATIO)
    is_as_good = levels.evidence >= _RIVAL_SHARE * levels.evidence[best - 1]
    is_rival = is_apart & is_as_good & (levels.jumps >= _RIVAL_JUMP)
    return int(np.argmax(levels.evidence * is_rival)) + 1 if is_rival.any() else None
