"""A summary under the count rule: the means of small groups of like rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.base.threads import single_blas_thread
from fedsom.federation.disclosure import DisclosurePolicy, round_to_bits, squared_offsets
from fedsom.federation.groups import Groups, microaggregate, principal_rows
from fedsom.federation.messages import Summary
from fedsom.federation.own_rows import OwnRows
from fedsom.federation.plan import Plan
from fedsom.neighbors.distinct import unique_rows
from fedsom.neighbors.search import nearest
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.schema import Schema

_FOLDS = 8  # means from seven eighths of the rows are nearly as close as those from all
_ENOUGH_HELD_OUT = 1500  # rows; thirty of them lie beyond the 98th percentile
_MAX_HELD_OUT = 3000  # in one fold
_QUANTILES = 400
_SCATTER_BITS = 4


@dataclass(frozen=True)
class _DistinctRows:
    exact: Matrix
    clipped: Matrix  # what means are made of
    points: Floats  # the clipped rows once encoded; groups are made of rows that are alike there
    zeros: Floats | None  # see `DisclosurePolicy.means`


def count_summary(site: str, rows: OwnRows, plan: Plan, policy: DisclosurePolicy) -> Summary | None:
    """None if there are too few distinct rows."""
    exact, row_of = unique_rows(rows.features)
    if not policy.allows(exact.shape[0]):
        return None
    rng = np.random.default_rng(plan.seed)
    clipped = policy.winsorize(exact)
    with single_blas_thread():
        points = principal_rows(plan.pipeline.encode(clipped))
        distinct = _DistinctRows(exact, clipped, points, _zeros(exact, plan.pipeline.schema))
        groups = microaggregate(points, plan.most_groups, policy, rng)
        held_out = _held_out_distances(distinct, plan.most_groups, policy, rng)

    means = policy.means(clipped, groups.of_row, groups.pools, distinct.zeros)
    scatter = np.bincount(groups.of_row, squared_offsets(clipped, means, groups.of_row)) / np.bincount(groups.of_row)
    summary = Summary(
        site=site,
        plan=plan.id,
        min_count=policy.min_count,
        means=means,
        counts=np.rint(np.bincount(groups.of_row[row_of]) / rows.rate),
        scatter=round_to_bits(scatter, _SCATTER_BITS),
        nn_distances=policy.quantiles(held_out, _QUANTILES),
    )
    if rows.labels is None:
        return summary
    labels = rows.labels.without(unlabelled_marks(rows.labels.levels, rows.unlabelled))
    table = _label_counts(labels, row_of, groups, summary.counts, policy)
    return _with_labels(summary, table, labels, rows.rate, policy)


def _with_labels(
    summary: Summary, table: CountTable, labels: Categorical, rate: float, policy: DisclosurePolicy
) -> Summary:
    """With the table, and with how many of the rows' `labels` it names."""
    is_labelled = labels.codes >= 0
    is_withheld = is_labelled & (labels.codes_in(table.levels) < 0)
    n_labelled, n_withheld = policy.floor(np.count_nonzero([is_labelled, is_withheld], axis=1)) / rate
    return replace(summary, labels=table, n_labelled=float(n_labelled), n_withheld=float(n_withheld))


def _zeros(rows: Matrix, schema: Schema) -> Floats | None:
    """For dense rows, each feature's value that says nothing: a scaled zero or, where blanks are commoner, a blank."""
    if not isinstance(rows, np.ndarray):
        return None
    n_numbers = len(schema.numbers)
    zero = schema.scaler.apply(np.zeros((1, n_numbers)))[0]
    blank = schema.scaler.fill.astype(np.float32)
    n_zero = (rows[:, :n_numbers] == zero).sum(axis=0)
    n_blank = (rows[:, :n_numbers] == blank).sum(axis=0)
    return np.pad(np.where(n_blank > n_zero, blank, zero), (0, rows.shape[1] - n_numbers))


def _held_out_distances(rows: _DistinctRows, most: int, policy: DisclosurePolicy, rng: np.random.Generator) -> Floats:
    """Distances of rows to the nearest of means that were made without them, as a new row's will be."""
    n_rows = len(rows.points)
    if n_rows == 1:
        return np.zeros(1)
    n_folds = min(n_rows, max(_FOLDS, n_rows // _MAX_HELD_OUT))
    folds = rng.permutation(n_rows) % n_folds
    found: list[Floats] = []
    for fold in range(n_folds):
        kept = np.flatnonzero(folds != fold)
        held = np.flatnonzero(folds == fold)
        lenient = DisclosurePolicy(min(policy.min_count, len(kept)))  # these means stay here
        groups = microaggregate(rows.points[kept], most, lenient, rng)
        means = lenient.means(rows.clipped[kept], groups.of_row, groups.pools, rows.zeros)
        _, squared = nearest(rows.exact[held], means)
        found.append(squared[:, 0])
        if sum(map(len, found)) >= max(_ENOUGH_HELD_OUT, policy.min_count):
            break
    return np.asarray(np.sqrt(np.concatenate(found)))


def _label_counts(
    labels: Categorical, row_of: Indices, groups: Groups, counts: Floats, policy: DisclosurePolicy
) -> CountTable:
    """Each distinct row counts once, for its commonest label. The result is scaled to the groups' `counts`."""
    sizes = np.bincount(groups.of_row)
    of_distinct = CountTable.of(labels, row_of, len(groups.of_row)).majority().codes
    exact = CountTable.of(Categorical(of_distinct, labels.levels), groups.of_row, len(sizes)).counts
    common = np.flatnonzero(policy.allows(exact.sum(axis=0)))
    told = policy.label_counts(exact[:, common].toarray(), sizes, groups.pools) * (counts / sizes)[:, None]
    names = [labels.levels[code] for code in common]
    by_name = sorted(np.flatnonzero(told.any(axis=0)), key=names.__getitem__)
    return CountTable(tuple(names[column] for column in by_name), sparse.csr_array(told[:, by_name]), labels.value_type)
