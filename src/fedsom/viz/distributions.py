"""How columns are spread over the nodes, in sums that add up to any cluster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Floats, Indices, dense
from fedsom.query.contrast import centred_ranks, twin_columns
from fedsom.tables.schema import Schema
from fedsom.viz.column_choice import SET_KINDS
from fedsom.viz.sampling import NodeSample
from fedsom.viz.scene import N_BARS, CategoryDistribution, Distribution, Distributions, NumberDistribution

_N_QUANTILES = 32  # bins, which the bars' borders divide further
_COLUMNS_AT_ONCE = 32  # made dense together
_CORRELATED_ROWS = 8000  # enough to tell a correlation to two digits
_OUTLYING_SHARE = 0.002  # at each end; bars that spanned these rows too would leave one bar for all the rest


class _SortedColumn(NamedTuple):
    """One numeric column of a sample, in rising order of its feature."""

    scaled: Floats
    values: Floats  # in its own units; NaN for a blank
    nodes: Indices
    weights: Floats  # within the node
    ranks: Floats  # among all rows that the sample stands for, from 0 to 1; equal values share one
    runs: Indices  # numbers the stretches of equal values


def summarise(schema: Schema, sample: NodeSample, first_features: Indices) -> Distributions:
    """The columns that begin at these features, in this order."""
    kinds = np.array([schema.features[first].kind for first in first_features], str)
    is_number = kinds == "number"
    is_category = kinds == "level"
    by_feature: dict[int, Distribution] = {}
    by_feature.update(_number_distributions(schema, sample, first_features[is_number]))
    by_feature.update(_flag_distributions(schema, sample, first_features[~is_number & ~is_category]))
    for first in first_features[is_category].tolist():
        by_feature[first] = _category_distribution(schema, sample, schema.features[first].column)

    compared = np.flatnonzero(~is_category)
    probe = sample.rows[:: 1 + len(sample.nodes) // _CORRELATED_ROWS]
    is_alike = np.zeros((len(first_features), len(first_features)), bool)
    is_alike[np.ix_(compared, compared)] = twin_columns(centred_ranks(dense(probe[:, first_features[compared]])))
    columns = tuple(by_feature[first] for first in first_features.tolist())
    return Distributions(columns, tuple(map(np.flatnonzero, is_alike)), sample.sizes)


def level_counts(schema: Schema, sample: NodeSample, column: str) -> tuple[tuple[str, ...], Floats]:
    """The names of a text column's levels, and the weight of each on each node, (nodes, levels)."""
    features = slice(*schema.category_ranges[column])
    names = tuple(feature.level or "(blank)" for feature in schema.features[features])
    return names, sample.sums(sample.rows[:, features])


def _category_distribution(schema: Schema, sample: NodeSample, column: str) -> CategoryDistribution:
    names, counts = level_counts(schema, sample, column)
    counts = counts.clip(0).round()
    totals = counts.sum(axis=0)
    commonest_first = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    return CategoryDistribution(column, False, tuple(names[at] for at in commonest_first), counts[:, commonest_first])


def _flag_distributions(
    schema: Schema, sample: NodeSample, features: Indices
) -> Iterator[tuple[int, CategoryDistribution]]:
    flags = sample.rows[:, features]
    is_in_set = np.array([schema.features[at].kind in SET_KINDS for at in features], bool)
    n_set = np.where(is_in_set, sample.sums(flags != 0), sample.sums(flags))
    for feature, n_yes in zip(features.tolist(), n_set.T, strict=True):
        counts = np.column_stack([sample.totals - n_yes, n_yes]).clip(0).round()
        yield feature, CategoryDistribution(schema.features[feature].name, True, ("no", "yes"), counts)


def _number_distributions(
    schema: Schema, sample: NodeSample, features: Indices
) -> Iterator[tuple[int, NumberDistribution]]:
    for start in range(0, len(features), _COLUMNS_AT_ONCE):
        block = features[start : start + _COLUMNS_AT_ONCE]
        scaled_columns = dense(sample.rows[:, block]).T
        value_columns = schema.original(sample.rows, block).T
        for feature, scaled, values in zip(block.tolist(), scaled_columns, value_columns, strict=True):
            yield (
                feature,
                _number_distribution(schema, feature, _sort_column(sample, scaled, values), len(sample.sizes)),
            )


def _sort_column(sample: NodeSample, scaled: Floats, values: Floats) -> _SortedColumn:
    order = np.argsort(scaled)
    nodes = sample.nodes[order]
    weights = sample.weights[order]
    rows_stood_for = weights * (sample.sizes / sample.totals)[nodes]
    runs = _number_runs(scaled[order])
    run_shares = np.bincount(runs, rows_stood_for) / rows_stood_for.sum()
    run_ranks = run_shares.cumsum() - run_shares / 2
    return _SortedColumn(scaled[order], values[order], nodes, weights, run_ranks[runs], runs)


def _number_distribution(schema: Schema, feature: int, column: _SortedColumn, n_nodes: int) -> NumberDistribution:
    is_blank = np.isnan(column.values)
    ends = _histogram_ends(column)
    bars = np.where(is_blank, -1, _bar_numbers(column.scaled, *column.scaled[ends].tolist()))

    # A column with few values gets a bin for each, so that its medians are exact.
    has_few_values = column.runs[-1] < _N_QUANTILES + N_BARS
    quantiles = column.runs if has_few_values else (column.ranks * _N_QUANTILES).astype(int)
    bins = _number_runs(bars, quantiles)
    n_bins = int(bins[-1]) + 1
    firsts = np.searchsorted(bins, np.arange(n_bins))
    lasts = np.append(firsts[1:], len(bins)) - 1
    cells = column.nodes.astype(np.int64) * n_bins + bins
    counts = np.bincount(cells, column.weights, n_nodes * n_bins).reshape(n_nodes, n_bins)

    filled_weights = np.where(is_blank, 0, column.weights)
    return NumberDistribution(
        name=schema.numbers[feature],
        is_logged=bool(schema.scaler.unit[feature]),
        counts=np.rint(counts),
        lows=column.values[firsts],
        highs=column.values[lasts],
        bars=bars[firsts],
        ends=column.values[ends],
        medians=_node_medians(column.values[~is_blank], column.nodes[~is_blank], column.weights[~is_blank], n_nodes),
        means=_node_means(np.nan_to_num(column.values), column.nodes, filled_weights, n_nodes),
        scaled_means=np.nan_to_num(_node_means(column.scaled, column.nodes, column.weights, n_nodes)),
        ranks=np.nan_to_num(_node_means(column.ranks - 0.5, column.nodes, column.weights, n_nodes)),
    )


def _histogram_ends(column: _SortedColumn) -> Indices:
    """The positions of the two values that the bars span: all but the outliers, unless only the outliers differ."""
    is_filled = ~np.isnan(column.values)
    is_ordinary = np.abs(column.ranks - 0.5) <= 0.5 - _OUTLYING_SHARE
    for spanned in (np.flatnonzero(is_filled & is_ordinary), np.flatnonzero(is_filled)):
        if len(spanned) and column.scaled[spanned[0]] < column.scaled[spanned[-1]]:
            return spanned[[0, -1]]
    return np.full(2, is_filled.argmax())


def _bar_numbers(scaled: Floats, low: float, high: float) -> Indices:
    """The bar of each value. Those beyond the ends join the first or the last."""
    places = (scaled - low) / ((high - low) or 1)
    return np.asarray(np.rint(places * (N_BARS - 1)).clip(0, N_BARS - 1).astype(int))


def _number_runs(*keys: Floats | Indices) -> Indices:
    """Numbers, from 0, the stretches over which no key changes."""
    starts_a_run = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.append(0, starts_a_run.cumsum())


def _node_means(values: Floats, nodes: Indices, weights: Floats, n_nodes: int) -> Floats:
    """NaN for a node without weight."""
    totals = np.bincount(nodes, weights, n_nodes)
    return np.asarray(np.bincount(nodes, weights * values, n_nodes) / np.where(totals > 0, totals, np.nan))


def _node_medians(rising_values: Floats, nodes: Indices, weights: Floats, n_nodes: int) -> Floats:
    """Each node's lower median, or NaN."""
    by_node = np.argsort(nodes.astype(np.min_scalar_type(n_nodes)), kind="stable")  # a short type sorts by radix
    totals = np.bincount(nodes, weights, n_nodes)
    halfway = totals.cumsum() - totals / 2
    middles = np.searchsorted(weights[by_node].cumsum(), halfway[totals > 0])
    medians = np.full(n_nodes, np.nan)
    medians[totals > 0] = rising_values[by_node[middles]]
    return medians
