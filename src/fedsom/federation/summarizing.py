"""A site's second step: from its rows, in a plan's features, to a summary that is safe to send."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix
from fedsom.base.threads import single_blas_thread
from fedsom.federation.disclosure import DisclosurePolicy, rounded, squared_gaps
from fedsom.federation.groups import Groups, microaggregate, narrowed
from fedsom.federation.messages import Summary
from fedsom.neighbors.distinct import unique_rows
from fedsom.neighbors.search import nearest
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema

_FOLDS, _ENOUGH_HELD_OUT, _MAX_HELD_OUT, _QUANTILES = 8, 1500, 3000, 400


@dataclass(frozen=True)
class Summarizer:
    """How the sites of one plan summarize their rows."""

    plan: str
    schema: Schema
    encode: Callable[[Matrix], Matrix]  # groups are made of rows that are alike once encoded
    most_groups: int
    rule: DisclosurePolicy
    seed: int
    calibrates: bool = True  # which takes half of the time, and only verdicts need

    def __call__(self, site: str, rows: Matrix, labels: Categorical | None, rate: float = 1.0) -> Summary | None:
        """None if there are too few rows. `rate` is the share of the site's rows that `rows` is a sample of."""
        (rows, row_of), rng = unique_rows(rows), np.random.default_rng(self.seed)
        if not self.rule.allows(rows.shape[0]):
            return None
        winsorize = self.rule.winsorize(rows)
        zeros = self._zeros(rows)
        with single_blas_thread():
            points = narrowed(self.encode(winsorize))
            groups = microaggregate(points, self.most_groups, self.rule, rng)
            held_out = self._held_out(rows, winsorize, points, zeros, rng) if self.calibrates else np.zeros(len(points))
        nn_distances = self.rule.quantiles(held_out, _QUANTILES)
        means = self.rule.means(winsorize, groups.of_row, groups.pools, zeros)
        counts = np.rint(np.bincount(groups.of_row[row_of]) / rate)
        scatter = np.bincount(groups.of_row, squared_gaps(winsorize, means, groups.of_row)) / np.bincount(groups.of_row)
        tally = None if labels is None else self._labels(CountTable.of(labels, row_of, rows.shape[0]), groups, counts)
        return Summary(site, self.plan, self.rule.min_count, means, counts, rounded(scatter, 4), nn_distances, tally)

    def _zeros(self, rows: Matrix) -> Array | None:
        """Each feature's value that says nothing: a scaled zero or, where blanks are commoner, a blank."""
        if not isinstance(rows, np.ndarray):
            return None
        scaler, width = self.schema.scaler, len(self.schema.numbers)
        zero, blank = scaler.apply(np.zeros((1, width)))[0], scaler.fill.astype(np.float32)
        n_zero, n_blank = ((rows[:, :width] == value).sum(axis=0) for value in (zero, blank))
        return np.pad(np.where(n_blank > n_zero, blank, zero), (0, rows.shape[1] - width))

    def _held_out(
        self, rows: Matrix, winsorize: Matrix, points: Array, zeros: Array | None, rng: np.random.Generator
    ) -> Array:
        """Distances of rows to the nearest of means that were made without them, as a new row's will be."""
        n_folds, found = min(len(points), max(_FOLDS, len(points) // _MAX_HELD_OUT)), list[Array]()
        if len(points) == 1:
            return np.zeros(1)
        folds = rng.permutation(len(points)) % n_folds
        for fold in range(n_folds):
            kept, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            rule = DisclosurePolicy(min(self.rule.min_count, len(kept)))  # these means stay here
            groups = microaggregate(points[kept], self.most_groups, rule, rng)
            found.append(nearest(rows[held], rule.means(winsorize[kept], groups.of_row, groups.pools, zeros))[1][:, 0])
            if sum(map(len, found)) >= max(_ENOUGH_HELD_OUT, self.rule.min_count):
                break
        return np.asarray(np.sqrt(np.concatenate(found)))

    def _labels(self, by_row: CountTable, groups: Groups, counts: Array) -> CountTable:
        """Each distinct row counts once, for its commonest label."""
        codes, sizes = by_row.majority()[0], np.bincount(groups.of_row)
        by_group = CountTable.of(Categorical(codes, by_row.levels), groups.of_row, len(sizes)).counts
        common = np.flatnonzero(self.rule.allows(by_group.sum(axis=0)))
        told = self.rule.counts(by_group[:, common].toarray(), sizes, groups.pools) * (counts / sizes)[:, None]
        named = sorted(np.flatnonzero(told.any(axis=0)), key=lambda at: by_row.levels[common[at]])
        levels = tuple(by_row.levels[common[at]] for at in named)
        return CountTable(levels, sparse.csr_array(told[:, named]), by_row.value_type)
