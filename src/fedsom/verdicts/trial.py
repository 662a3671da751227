"""Judging reference rows as if they were new: without their burst, without later rows, or without their family."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, sample_positions
from fedsom.verdicts.bursts import FoundBursts, find_bursts
from fedsom.verdicts.forest import Forest
from fedsom.verdicts.growing import Pool, draw_by_label, lots, sampling_rates
from fedsom.verdicts.surroundings import Bursts, Corpus, Surroundings, count_labels

_TREES = (12, 128)  # more change little
USUAL_LEAVES = 1_500_000  # of a forest, which bounds its time and keeps it near 20 MB
_TRIAL_ROWS = 3000  # a share measured on them has a standard error below one point
_ROWS_PER_LABEL = 200  # a rare label's further rows, which serve its own figures only
_LATEST_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    """Some reference rows, and what is hidden from each."""

    corpus: Corpus
    positions: Indices  # rising
    rows: Matrix
    is_uniform: Mask  # part of a fair sample of all rows
    is_scored: Mask  # part of a fair sample of the labelled rows
    earlier: Mask | None  # for each reference row, if the trial rows are the latest
    bursts: FoundBursts | None  # otherwise

    @classmethod
    def draw(cls, corpus: Corpus, times: Floats | None, rng: np.random.Generator) -> "Trial":
        """From the latest rows if their `times` differ, and otherwise from all."""
        earlier = None if times is None else _earlier_rows(corpus, times)
        labels = corpus.labels if earlier is None else np.where(earlier, -1, corpus.labels)
        uniform = sample_positions(len(labels), _TRIAL_ROWS, rng) if earlier is None else _sample(~earlier, rng)
        scored = uniform if corpus.is_labelled.all() else _sample(labels >= 0, rng)
        sizes = count_labels(labels, len(corpus.levels))
        rates = sampling_rates(sizes, _TRIAL_ROWS, _ROWS_PER_LABEL)
        of_rare_labels = draw_by_label(labels, np.where(rates > rates.min(initial=1), rates, 0), rng)

        positions = np.unique(np.concatenate([uniform, scored, of_rare_labels]))
        rows = corpus.rows[positions]
        bursts = find_bursts(corpus, positions, rows, rng) if earlier is None else None
        return cls(corpus, positions, rows, np.isin(positions, uniform), np.isin(positions, scored), earlier, bursts)

    @cached_property
    def truth(self) -> Indices:
        return self.corpus.labels[self.positions]

    @property
    def hidden(self) -> Bursts | None:
        return None if self.bursts is None else self.bursts.hidden

    @cached_property
    def around(self) -> Surroundings:
        return self.corpus.surroundings(self.rows, self.earlier, self.hidden)

    @cached_property
    def is_of_new_label(self) -> Mask:
        """Whether a row's label is hidden with it. Such a row is a new family, and an alarm on it is not false."""
        corpus = self.corpus
        if self.earlier is None:
            n_visible = corpus.label_sizes - 1  # a burst never holds all of a label
        else:
            n_visible = count_labels(corpus.labels[self.earlier], len(corpus.levels))
        return np.asarray(np.append(n_visible == 0, False)[self.truth])

    def keys_of(self, positions: Indices) -> Indices:
        """Equal numbers for the rows that a tree must see or miss together."""
        return positions if self.bursts is None else self.bursts.keys_of(positions)

    def draw_pool(self, rng: np.random.Generator) -> Pool:
        """A pool of the labelled rows that may judge the trial rows."""
        corpus = self.corpus
        labels = corpus.labels if self.earlier is None else np.where(self.earlier, corpus.labels, -1)
        return Pool.draw(corpus.rows, labels, len(corpus.levels), rng)


class Grove(NamedTuple):
    """The trees that a map keeps, and spare ones, so that each row has about as many that never saw it."""

    pool: Pool
    keys: Indices  # of the pool's rows
    kept: Forest
    whole: Forest  # tree number t grew from the seed t

    @classmethod
    def grow(cls, pool: Pool, keys: Indices, leaves: int = USUAL_LEAVES, with_spares: bool = True) -> "Grove":
        """As many trees as have about this many `leaves` in all, within `_TREES`, and as many leaves again to spare."""
        fewest, most = _TREES
        trees = pool.grow(range(fewest), keys)
        affordable = leaves * fewest // sum(len(tree.features) for tree in trees)
        trees += pool.grow(range(fewest, min(affordable, most)), keys)
        kept = pool.forest(trees)
        seen_share = pool.tree_rates[pool.labels].mean()
        n_spare = min(affordable, int(len(trees) * seen_share / (1 - seen_share)))
        if not with_spares or not n_spare:
            return cls(pool, keys, kept, kept)
        return cls(pool, keys, kept, pool.forest(trees + pool.grow(range(len(trees), len(trees) + n_spare), keys)))

    def strangers_to(self, keys: Indices, labels: Indices) -> Mask:
        """(trees, rows): which trees never saw each of the rows with these keys and labels, nor its burst."""
        rates = self.pool.tree_rates
        rate_of_row = np.append(rates, rates[self.pool.labels].mean())[labels]
        in_pool = np.flatnonzero(np.isin(keys, self.keys))
        strangers = np.zeros((len(self.whole), len(keys)), bool)
        strangers[: len(self.kept)] = True
        for seed, of_tree in enumerate(strangers):
            of_tree[in_pool] = lots(keys[in_pool], seed) >= rate_of_row[in_pool]
        return strangers


def _sample(candidates: Mask, rng: np.random.Generator) -> Indices:
    positions = np.flatnonzero(candidates)
    return np.asarray(positions[sample_positions(len(positions), _TRIAL_ROWS, rng)])


def _earlier_rows(corpus: Corpus, times: Floats) -> Mask | None:
    """The rows before the latest fifth of the labelled ones, or of all if none is. None if those have one time."""
    deciding = times[corpus.is_labelled] if corpus.is_labelled.any() else times
    not_first = deciding[deciding > deciding.min()]
    if not len(not_first):
        return None
    return np.asarray(times < max(np.quantile(deciding, 1 - _LATEST_SHARE, method="higher"), not_first.min()))
