"""A summary under the guarantee: private means, and then the counts, labels and distances of the rows around them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Matrix, unit_rows
from fedsom.federation.calibration import noisy_quantiles
from fedsom.federation.mechanism import Account
from fedsom.federation.messages import BINS_PER_OCTAVE, DistanceCounts, Summary, WholeGroups
from fedsom.federation.noisy_means import Centres, nearest_centres, noisy_means
from fedsom.federation.noisy_names import common_levels
from fedsom.federation.noisy_parts import WIDE, Parts, label_parts
from fedsom.federation.own_rows import OwnRows
from fedsom.federation.plan import Plan
from fedsom.federation.terms import Terms
from fedsom.neighbors.search import nearest
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.schema import Schema

# Shares of the whole budget. The means get all that these leave.
_FEATURES_SHARE = 0.02
_COUNTS_SHARE = 0.03
_DISTANCES_SHARE = 0.025
_LABEL_NAMES_SHARE = 0.025
_LABEL_TOTALS_SHARE = 0.005
_PARTS_SHARE = 0.08
_WIDE_PARTS_SHARE = 0.26  # groups of wide rows must be larger, so they mix their labels more
_LABEL_COUNTS_SHARE = 0.06

MAX_FEATURES = 2000  # of sparse rows, that means are released for; the noise grows with the root of their number
_CLEAR_DEVIATIONS = 3.5  # of thousands of features that no row has, about one gets this far
_KEPT_DEVIATIONS = 1.5
_CLEAN_GROUPS = 10  # among the labels of so many groups, noise alone hardly makes one stand out
_OCTAVES_BELOW = 3  # the span of the histogram of distances, around the radius of the wider groups
_OCTAVES_ABOVE = 4


@dataclass(frozen=True)
class _NamedLabels:
    """The labels that may be named, and each unit's place among them."""

    levels: tuple[str, ...]
    value_type: str
    codes: Indices  # (units,) exact; one past the levels for a blank or a label that is withheld
    n_labelled: float
    n_withheld: float


def noisy_summary(site: str, rows: OwnRows, n_units: float, plan: Plan, terms: Terms, account: Account) -> Summary:
    """Spends all that is left in the account. `rows` has one row for each unit, and `n_units` was released."""
    schema = plan.pipeline.schema
    features = _used_features(rows.features, account)
    used = rows.features if len(features) == schema.width else rows.features[:, features]
    labels = None if rows.labels is None else _named_labels(rows.labels, rows.unlabelled, terms.min_count, account)
    parts_share = _parts_share(labels, len(features))
    reserved = _COUNTS_SHARE + _DISTANCES_SHARE + parts_share + (0.0 if labels is None else _LABEL_COUNTS_SHARE)

    start = _public_mean(schema)[features]
    centres = noisy_means(used, start, n_units, plan.most_groups, terms.min_count, account, account.left - reserved)
    parts = Parts(centres, np.arange(len(centres.points)))
    if labels is not None and parts_share:
        parts = label_parts(used, centres, labels.codes, len(labels.levels) + 1, plan.most_groups, account, parts_share)
    parts = _recount(used, parts, terms.min_count, account)
    means = _as_means(parts.means.points, features, schema)

    found, squared = nearest(rows.features, means)
    distances = _distance_counts(np.sqrt(squared[:, 0]), parts.means, rows.rate, account)
    summary = Summary(
        site=site,
        plan=plan.id,
        min_count=terms.min_count,
        means=means,
        counts=parts.means.counts / rows.rate,
        scatter=parts.means.radii**2,
        nn_distances=noisy_quantiles([distances]),
        epsilon=terms.epsilon,
        count_error=account.deviation(_COUNTS_SHARE) / rows.rate,
        distance_counts=distances,
    )
    if parts_share:
        kept, centre_of = np.unique(parts.centre_of, return_inverse=True)
        summary = replace(
            summary, whole_groups=WholeGroups(_as_means(centres.points[kept], features, schema), centre_of)
        )
    return summary if labels is None else _with_labels(summary, labels, found[:, 0], rows.rate, account)


def _with_labels(summary: Summary, labels: _NamedLabels, groups: Indices, rate: float, account: Account) -> Summary:
    """`groups` has each unit's nearest mean, and `rate` is the share of the units that were drawn."""
    table, counts = _label_counts(labels, groups, summary.counts * rate, account)
    return replace(
        summary,
        counts=counts / rate,
        labels=replace(table, counts=table.counts / rate),
        n_labelled=labels.n_labelled / rate,
        n_withheld=labels.n_withheld / rate,
    )


def _parts_share(labels: _NamedLabels | None, width: int) -> float:
    if labels is None or len(labels.levels) < 2:
        return 0.0
    return _WIDE_PARTS_SHARE if width > WIDE else _PARTS_SHARE


def _used_features(rows: Matrix, account: Account) -> Indices:
    """All features of dense rows. Of sparse ones, those in which the rows clearly have some of their length."""
    if isinstance(rows, np.ndarray):
        return np.arange(rows.shape[1])
    sizes = account.sums(
        [(np.zeros(rows.shape[0], np.intp), abs(unit_rows(rows)))], (1, rows.shape[1]), _FEATURES_SHARE
    )
    largest = np.argsort(-sizes.values[0])[:MAX_FEATURES]
    n_clear = np.count_nonzero(sizes.values[0, largest] > _CLEAR_DEVIATIONS * sizes.deviation)
    return np.sort(largest[: max(n_clear, 1)])


def _public_mean(schema: Schema) -> Floats:
    """The plan's mean of the numeric columns, and zero for the other features."""
    return np.pad(schema.scaler.fill.astype(np.float64), (0, schema.width - len(schema.numbers)))


def _recount(rows: Matrix, parts: Parts, min_count: int, account: Account) -> Parts:
    """With fresh counts, and without the means that have too few rows. Their rows are spread over the others."""
    noisy = account.counts(nearest_centres(rows, parts.means), len(parts.centre_of), _COUNTS_SHARE)
    is_kept = noisy.values >= max(min_count, _KEPT_DEVIATIONS * noisy.deviation)
    is_kept[noisy.values.argmax()] = True
    kept = np.flatnonzero(is_kept)
    counts = np.maximum(noisy.values[kept], 1)
    counts *= max(noisy.values.sum() / counts.sum(), 1)
    return Parts(replace(parts.means.take(kept), counts=counts), parts.centre_of[kept])


def _as_means(points: Floats, features: Indices, schema: Schema) -> Matrix:
    """The centres in all of the schema's features, where a flag or a level is a share from 0 to 1."""
    is_share = (features >= len(schema.numbers)) & (features < schema.sets_start)
    points = np.where(is_share, points.clip(0, 1), points).astype(np.float32)
    if not schema.is_sparse:
        return points
    cells = sparse.csr_array(points)
    return sparse.csr_array((cells.data, features[cells.indices], cells.indptr), (len(points), schema.width))


def _distance_counts(distances: Floats, centres: Centres, rate: float, account: Account) -> DistanceCounts:
    """The rows hardly shape means that are private, so their distances are as those of new rows will be."""
    wide_radius = np.quantile(centres.radii, 0.9, weights=centres.counts, method="inverted_cdf")
    first = BINS_PER_OCTAVE * (math.floor(math.log2(wide_radius)) - _OCTAVES_BELOW)
    n_bins = BINS_PER_OCTAVE * (_OCTAVES_BELOW + _OCTAVES_ABOVE + 1)
    bins = np.floor(BINS_PER_OCTAVE * np.log2(np.maximum(distances, 1e-300))) - first
    noisy = account.counts(bins.clip(0, n_bins - 1).astype(np.intp), n_bins, _DISTANCES_SHARE)
    return DistanceCounts(first, noisy.values / rate, noisy.deviation / rate)


def _named_labels(labels: Categorical, unlabelled: tuple[str, ...], min_count: int, account: Account) -> _NamedLabels:
    (common,) = common_levels([labels], min_count, account, _LABEL_NAMES_SHARE)
    marks = unlabelled_marks([level for level in common if level], unlabelled)
    labels = labels.without(marks)
    levels = tuple(sorted(common.keys() - {"", *marks}))
    codes = labels.codes_in(levels, otherwise=len(levels))
    blank_named_or_withheld = np.select([labels.codes < 0, codes < len(levels)], [0, 1], 2)
    totals = account.counts(blank_named_or_withheld, 3, _LABEL_TOTALS_SHARE)
    _, n_named, n_withheld = np.where(totals.values > 2 * totals.deviation, totals.values, 0).tolist()
    value_type = labels.value_type if levels else "text"
    return _NamedLabels(levels, value_type, codes, n_named + n_withheld, n_withheld)


def _label_counts(labels: _NamedLabels, groups: Indices, counts: Floats, account: Account) -> tuple[CountTable, Floats]:
    """Each group's count of each label, and the groups' released `counts` brought into line with those."""
    width = len(labels.levels) + 1
    noisy = account.counts(groups.astype(np.int64) * width + labels.codes, len(counts) * width, _LABEL_COUNTS_SHARE)
    cells = noisy.values.reshape(len(counts), width)
    largest_noise = noisy.deviation * math.sqrt(2 * math.log(_CLEAN_GROUPS * width))
    is_largest = cells == cells.max(axis=1, keepdims=True)
    cells = np.where((cells > largest_noise) | is_largest, np.maximum(cells, 0), 0)

    # Where a group's labels account for its count but for noise, the two are made to agree. Elsewhere the rest of its
    # rows have labels that are too thinly spread to see.
    told = cells.sum(axis=1)
    error = math.hypot(noisy.deviation, account.deviation(_COUNTS_SHARE))
    agrees = (told > counts - 2 * error) & (told > counts / 2)
    counts = np.maximum(np.where(agrees, (counts + told) / 2, counts), 1)
    cells *= np.where(agrees, counts / np.maximum(told, 1e-9), 1)[:, None]

    seen = np.flatnonzero(cells[:, :-1].any(axis=0))
    table = CountTable(tuple(labels.levels[code] for code in seen), sparse.csr_array(cells[:, seen]), labels.value_type)
    return table, counts
