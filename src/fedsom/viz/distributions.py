"""How columns are spread over the nodes, in sums that add up to any cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix, dense, stack
from fedsom.model.prototypes import Prototypes
from fedsom.model.state import AtlasState
from fedsom.query.contrast import centred_ranks, twin_columns
from fedsom.tables.schema import Schema
from fedsom.viz.scene import N_BARS, Columns, Levels, Numbers

_QUANTILES, _BLOCK, _CORRELATED_ROWS = 32, 32, 8000


@dataclass(frozen=True)
class Sample:
    rows: Matrix
    nodes: Array
    copies: Array  # what each row counts for within its node
    sizes: Array  # (nodes,) the rows that each node's sample stands for

    @classmethod
    def of(cls, state: AtlasState, most: int) -> "Sample":
        """About `most` distinct rows, with all those of the smaller nodes. Also any landmarks."""
        size, reference = state.node_map.lattice.size, state.reference
        shared = None if state.prototypes is None else cls.of_landmarks(state.prototypes, size)
        if reference is None:
            assert shared is not None
            return shared
        order = np.lexsort((np.random.default_rng(0).random(len(reference.nodes)), reference.nodes))
        at = np.sort(order[fair_share(reference.nodes[order], most)])
        rows = reference.rows[at]
        own = cls(rows, reference.nodes[at], np.ones(len(at)), np.bincount(reference.nodes, minlength=size))
        if shared is None:
            return own
        nodes, copies = np.append(own.nodes, shared.nodes), np.append(own.copies, shared.copies)
        return cls(stack([own.rows, shared.rows]), nodes, copies, own.sizes + shared.sizes)

    @classmethod
    def of_landmarks(cls, shared: Prototypes, n_nodes: int) -> "Sample":
        return cls(shared.rows, shared.nodes, shared.counts, np.bincount(shared.nodes, shared.counts, n_nodes))

    def sums(self, values: Matrix) -> Array:
        """By node, of something that each row has."""
        spread = self.copies, (self.nodes, np.arange(len(self.nodes)))
        return dense(sparse.csr_array(spread, (len(self.sizes), len(self.nodes))) @ values)

    def means(self, values: Matrix) -> Array:
        return np.asarray(self.sums(values) / self.totals[:, None])

    @property
    def totals(self) -> Array:
        return np.maximum(np.bincount(self.nodes, self.copies, len(self.sizes)), 1e-30)


def fair_share(groups: Array, most: int) -> Array:
    """Of items in order of their group, which to keep: the first so many of each, for about `most` in all."""
    rank = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return np.asarray(rank < max(1, int(np.searchsorted(np.bincount(rank).cumsum(), most, "right"))))


def column_starts(schema: Schema) -> Array:
    """The first feature of each column. A flag is a column of its own."""
    starts = [start for start, _ in schema.category_ranges.values()]
    return np.array([*range(min(starts, default=schema.width)), *starts], int)


def telling_columns(schema: Schema, sample: Sample, clusters: Array, most: int) -> Array:
    """The columns that vary most between nodes, and those that best set each cluster apart, by their first feature.

    A column that never varies is left out, and so a name or level that sites withheld never reaches a page.
    """
    starts = column_starts(schema)
    varies = np.logical_or.reduceat(dense(sample.rows.max(axis=0) != sample.rows.min(axis=0)).ravel(), starts)
    most = min(most, int(varies.sum()))
    if varies.sum() == most:
        return np.asarray(starts[varies])
    sizes = sample.sizes.astype(np.float32)
    offsets = sample.means(sample.rows).astype(np.float32)
    offsets -= sizes @ offsets / sizes.sum()
    by_cluster = (clusters == np.arange(min(clusters.max() + 1, most // 4))[:, None]) * sizes @ offsets
    scores = np.maximum.reduceat(np.vstack([sizes @ offsets**2, np.abs(by_cluster)]), starts, axis=1)[:, varies]
    places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1).astype(float)
    places[0] /= len(places)  # half of the choice goes by the first score
    return np.sort(starts[varies][np.argsort(places.min(axis=0), kind="stable")[:most]])


def summarise(schema: Schema, sample: Sample, starts: Array) -> Columns:
    """The columns that begin at these features, in this order."""
    is_number = starts < len(schema.numbers)
    numbers = _all_numbers(schema, sample, starts[is_number])
    columns = [next(numbers) if at < len(schema.numbers) else _levels(schema, sample, at) for at in starts.tolist()]
    plain = np.flatnonzero([isinstance(column, Numbers) or column.is_flag for column in columns])
    alike = np.zeros((len(starts),) * 2, bool)
    probe = dense(sample.rows[:: 1 + len(sample.nodes) // _CORRELATED_ROWS][:, starts[plain]])
    alike[np.ix_(plain, plain)] = twin_columns(centred_ranks(probe))
    return Columns(tuple(columns), tuple(map(np.flatnonzero, alike)), sample.sizes)


def level_names(schema: Schema, column: str) -> tuple[str, ...]:
    return tuple(feature.level or "(blank)" for feature in schema.features[slice(*schema.category_ranges[column])])


def _levels(schema: Schema, sample: Sample, start: int) -> Levels:
    feature = schema.features[start]
    if feature.kind != "level":
        counts = sample.sums(sample.rows[:, [start]])
        return Levels(feature.name, True, ("no", "yes"), np.hstack([sample.totals[:, None] - counts, counts]).round())
    counts = sample.sums(sample.rows[:, slice(*schema.category_ranges[feature.column])]).round()
    order = np.argsort(-counts.sum(axis=0), kind="stable")[: np.count_nonzero(counts.any(axis=0))]
    names = level_names(schema, feature.column)
    return Levels(feature.column, False, tuple(names[at] for at in order), counts[:, order])


def _all_numbers(schema: Schema, sample: Sample, features: Array) -> Iterator[Numbers]:
    for first in range(0, len(features), _BLOCK):
        block = features[first : first + _BLOCK]
        columns = zip(block, dense(sample.rows[:, block]).T, schema.original(sample.rows, block).T, strict=True)
        yield from (_numbers(schema, sample, *column) for column in columns)


def _numbers(schema: Schema, sample: Sample, feature: int, scaled: Array, values: Array) -> Numbers:
    order = np.argsort(scaled)
    scaled, values, nodes, copies = scaled[order], values[order], sample.nodes[order], sample.copies[order]
    n_nodes, blank = len(sample.sizes), np.isnan(values)
    weights = copies * (sample.sizes / sample.totals)[nodes]
    weights /= weights.sum()
    run = _runs([scaled])
    shares = np.bincount(run, weights)
    ranks = (shares.cumsum() - shares / 2)[run]

    # The bars span all but the outliers, which would leave one bar for the rest.
    spans = (np.flatnonzero(~blank & (np.abs(ranks - 0.5) <= reach)) for reach in (0.498, 1))
    ends = next((at[[0, -1]] for at in spans if len(at) and scaled[at[0]] < scaled[at[-1]]), blank.argmin().repeat(2))
    low, high = scaled[ends].tolist()
    bars = np.where(blank, -1, np.rint((scaled - low) / ((high - low) or 1) * (N_BARS - 1)).clip(0, N_BARS - 1))
    bins = _runs([bars, run if len(shares) <= _QUANTILES + N_BARS else (ranks * _QUANTILES).astype(int)])
    first = np.flatnonzero(np.diff(bins, prepend=-1))
    last = np.append(first[1:], len(bins)) - 1

    def means(of: Array, copies: Array) -> Array:
        totals = np.bincount(nodes, copies, n_nodes)
        return np.asarray(np.bincount(nodes, copies * of, n_nodes) / np.where(totals > 0, totals, np.nan))

    return Numbers(
        name=schema.numbers[feature],
        is_logged=bool(schema.scaler.unit[feature]),
        counts=np.bincount(nodes * len(first) + bins, copies, n_nodes * len(first)).reshape(n_nodes, -1).round(),
        values=values[(first + last) // 2],
        exact=run[first] == run[last],
        bars=bars[first].astype(int),
        ends=values[ends],
        medians=_medians(values[~blank], nodes[~blank], copies[~blank], n_nodes),
        means=means(np.nan_to_num(values), copies * ~blank),
        scaled_means=np.nan_to_num(means(scaled, copies)),
        ranks=np.nan_to_num(means(ranks - 0.5, copies)),
    )


def _runs(keys: Sequence[Array]) -> Array:
    """Numbers the stretches over which no key changes."""
    return np.append(0, np.any([key[1:] != key[:-1] for key in keys], axis=0).cumsum())


def _medians(rising: Array, nodes: Array, copies: Array, n_nodes: int) -> Array:
    """Each node's lower median."""
    order, totals = (
        np.argsort(nodes.astype(np.min_scalar_type(n_nodes)), kind="stable"),
        np.bincount(nodes, copies, n_nodes),
    )
    middles = np.searchsorted(copies[order].cumsum(), totals.cumsum() - totals / 2)
    return np.asarray(np.append(rising[order], np.nan)[np.where(totals > 0, middles, -1)])
