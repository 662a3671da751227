"""The count rule, for partners who trust each other. It hides single rows from a glance, and gives no guarantee.

Every method takes *distinct* rows: a row that is repeated twenty times is still one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.errors import check_count
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks, dense, squared_norms

MIN_COUNT = 5
_REACH = 2.0  # a cell may be this many times as far from the median as the min_count-th farthest
_BLOCK_CELLS = 2**21  # bounds the dense copies
_MEDIAN_ROWS = 501  # enough for a median that only serves as a centre
_TINY = 1e-9  # less than this many rows is rounding


@dataclass(frozen=True)
class DisclosurePolicy:
    """No figure rests on fewer than `min_count` distinct rows, and no one row dominates a column."""

    min_count: int = MIN_COUNT

    def __post_init__(self) -> None:
        check_count("min_count", self.min_count)

    def allows(self, n_rows: Array | int) -> Mask:
        return np.asarray(n_rows) >= self.min_count

    def floor(self, counts: Array | int) -> Array:
        """In whole multiples of `min_count`, so that a total minus its parts does not count what was withheld."""
        return np.asarray(counts // self.min_count * self.min_count)

    def floor_parts(self, counts: Array) -> Array:
        """Each column's cells by kind, (kinds, columns), floored. The commonest kind takes what is over."""
        told = self.floor(counts)
        left_over = self.floor(counts.sum(axis=0)) - told.sum(axis=0)
        told[counts.argmax(axis=0), np.arange(counts.shape[1])] += left_over
        return told

    def winsorize(self, rows: Matrix) -> Matrix:
        """With no cell more than twice as far from its column's median as the `min_count`-th farthest.

        So an outlier cannot be read off a mean, and a column that varies in too few rows becomes constant. Cells that
        hold no number stay as they are.
        """
        if self.min_count == 1:
            return rows
        dtype = np.result_type(rows.dtype, np.float32)
        if not isinstance(rows, np.ndarray):
            return self._winsorize_sparse(sparse.csc_array(rows, dtype=dtype))
        clipped = np.empty(rows.shape, dtype)
        for columns in _column_blocks(*rows.shape):
            clipped[:, columns] = self._clip(rows[:, columns].astype(dtype))
        return clipped

    def means(self, rows: Matrix, groups: Indices, pools: Sequence[Indices], zeros: Floats | None = None) -> Matrix:
        """The mean of each group of `rows`, as far as it may be told.

        A row that is far from the rest of its group counts less, so it moves the mean no more than an ordinary one.
        Where a group has too few non-zero cells in a column, or none, it gets the mean of all such groups in the
        smallest block that has enough, or else zero. `pools` gives each group's block, for ever larger blocks, and
        `zeros` what a zero has become in each scaled column.
        """
        sizes = np.bincount(groups).astype(float)
        weights = _huber_weights(rows, groups)
        weights = weights * (sizes / np.bincount(groups, weights))[groups]  # each group's still add up to its size
        members = _indicator(groups)
        weighted_members = _indicator(groups, weights)
        is_dense = isinstance(rows, np.ndarray)
        by_column = rows if is_dense else sparse.csc_array(rows)
        parts = []
        for columns in _column_blocks(rows.shape[0] if is_dense else len(sizes), rows.shape[1]):
            cells = by_column[:, columns].astype(np.float64)
            if zeros is not None:
                cells -= zeros[columns]
            n_set = dense(members @ (cells != 0))
            means = self._pool_means(dense(weighted_members @ cells), n_set, sizes, pools)
            if zeros is not None:
                means += zeros[columns]
            means = means.astype(np.result_type(rows.dtype, np.float32))
            parts.append(means if is_dense else sparse.csc_array(means))
        return np.hstack(parts) if is_dense else sparse.csr_array(sparse.hstack(parts))

    def label_counts(self, counts: Floats, sizes: Array, pools: Sequence[Indices]) -> Floats:
        """How many rows of each group have each label, (groups, labels), as far as it may be told.

        A group tells whole multiples of `min_count`. What is over goes to its block, which does the same and spreads
        its figure over the rows not yet accounted for.
        """
        told = np.zeros(counts.shape)
        untold = counts  # by block of the level before
        smaller_block: Indices = np.arange(len(sizes))
        for block in (smaller_block, *pools):
            parent = np.zeros(len(untold), np.intp)
            parent[smaller_block] = block
            untold = _indicator(parent) @ untold
            tellable = self.floor(untold)
            unaccounted = np.maximum(sizes - told.sum(axis=1), 0).round(9)
            share_of_block = unaccounted / np.maximum(np.bincount(block, unaccounted), _TINY)[block]
            told += tellable[block] * share_of_block[:, None]
            untold = untold - tellable
            smaller_block = block
        return told

    def quantiles(self, values: Floats, most: int) -> Floats:
        """The middles of up to `most` equally long runs of the sorted values, to two digits or so."""
        n_runs = min(most, len(values) // self.min_count)
        if not n_runs:
            return np.zeros(0)
        return round_to_bits(np.quantile(values, (np.arange(n_runs) + 0.5) / n_runs))

    def _winsorize_sparse(self, columns: sparse.csc_array) -> sparse.csr_array:
        """Most sparse columns can be passed, or emptied, without being made dense."""
        n_set = np.diff(columns.indptr)
        needs_clipping = self._may_need_clipping(columns)
        is_emptied = ~needs_clipping & ~self.allows(n_set)
        columns.data[np.repeat(is_emptied, n_set)] = 0
        columns.eliminate_zeros()
        clipped = np.flatnonzero(needs_clipping)
        passed = np.flatnonzero(~needs_clipping)
        parts = [columns[:, passed]]
        for block in _column_blocks(columns.shape[0], len(clipped)):
            parts.append(sparse.csc_array(self._clip(dense(columns[:, clipped[block]]))))
        first_order = np.argsort(np.append(passed, clipped))
        return sparse.csr_array(sparse.hstack(parts, "csc")[:, first_order])

    def _may_need_clipping(self, columns: sparse.csc_array) -> Mask:
        """The columns that have few large cells, or so many set cells that their median may not be zero."""
        n_set = np.diff(columns.indptr)
        column_of = np.repeat(np.arange(len(n_set)), n_set)
        sizes = np.nan_to_num(np.abs(columns.data), posinf=0)
        largest = np.zeros(len(n_set), sizes.dtype)
        np.maximum.at(largest, column_of, sizes)
        n_large = np.bincount(column_of, sizes > largest[column_of] / _REACH, len(n_set))
        is_often_set = 3 * n_set > columns.shape[0]
        return np.asarray((self.allows(n_set) & ~self.allows(n_large)) | is_often_set)

    def _clip(self, cells: Floats) -> Floats:
        """`winsorize` for dense cells, in place."""
        is_number = np.isfinite(cells)
        medians = _medians(cells, is_number)
        distances = np.where(is_number, np.abs(cells - medians), 0)
        # Among very few rows, the min_count-th farthest would be the median itself.
        ranks = np.clip(is_number.sum(axis=0) // 2, 1, self.min_count)
        n_far = (distances > distances.max(axis=0) / _REACH).sum(axis=0)
        columns = np.flatnonzero(n_far < ranks)
        rising = np.sort(distances[:, columns], axis=0)
        reach = _REACH * rising[-ranks[columns], np.arange(len(columns))]
        clipped = cells[:, columns].clip(medians[columns] - reach, medians[columns] + reach)
        cells[:, columns] = np.where(is_number[:, columns], clipped, cells[:, columns])
        return cells

    def _pool_means(self, sums: Floats, n_set: Array, sizes: Floats, pools: Sequence[Indices]) -> Floats:
        """(groups, columns) means. A cell takes the figure of the smallest block in which its column is set enough.

        The cells that share one figure are a *part*. A block counts only the cells that no smaller block has told.
        """
        n_groups = len(sizes)
        means = np.zeros(sums.shape)
        part_of = np.full(sums.shape, -1)  # parts of larger blocks have higher numbers
        for level, block_of in enumerate((np.arange(n_groups), *pools)):
            is_untold = part_of < 0
            block_members = _indicator(block_of)
            block_n_set = block_members @ (n_set * is_untold)
            block_sums = block_members @ (sums * is_untold)
            block_sizes = block_members @ (sizes[:, None] * is_untold)
            is_ready = is_untold & self.allows(block_n_set)[block_of]
            block_means = block_sums / np.maximum(block_sizes, 1)
            np.copyto(means, block_means[block_of], where=is_ready)
            np.copyto(part_of, level * n_groups + block_of[:, None], where=is_ready)
        return means + self._stray_cells(sums, n_set, sizes, part_of)

    def _stray_cells(self, sums: Floats, n_set: Array, sizes: Floats, part_of: Indices) -> Floats:
        """A column's total minus its parts must not give back a few untold cells, so they join its widest part."""
        is_untold = part_of < 0
        are_few = ~self.allows((n_set * is_untold).sum(axis=0))
        stray_sums = np.where(are_few, (sums * is_untold).sum(axis=0), 0)
        is_widest = (part_of == part_of.max(axis=0)) & ~is_untold
        return np.where(is_widest, stray_sums / np.maximum(sizes @ is_widest, 1), 0)


def round_to_bits(values: Floats, bits: int = 7) -> Floats:
    """To so many binary digits. Exact figures could be solved for the rows behind them."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 2**bits), exponents - bits))


def squared_offsets(rows: Matrix, means: Matrix, groups: Indices) -> Floats:
    """Each row's squared distance to the mean of its group."""
    parts = [squared_norms(rows[block] - means[groups[block]]) for block in blocks(rows, _BLOCK_CELLS // 4)]
    return np.concatenate(parts)


def _medians(cells: Floats, is_number: Mask) -> Floats:
    """Of each column's numbers; 0 if it has none."""
    if is_number.all():
        rising = np.sort(cells[:: 1 + len(cells) // _MEDIAN_ROWS], axis=0)
        return np.asarray(rising[len(rising) // 2])
    rising = np.sort(np.where(is_number, cells, np.nan), axis=0)
    return np.asarray(np.nan_to_num(rising[is_number.sum(axis=0) // 2, np.arange(cells.shape[1])]))


def _huber_weights(rows: Matrix, groups: Indices) -> Floats:
    """1 for the nearer half of each group, and falling with the distance beyond."""
    sizes = np.bincount(groups)
    plain_means = _indicator(groups, 1 / sizes[groups]) @ rows
    distances = np.sqrt(squared_offsets(rows, plain_means, groups))
    by_group_then_distance = distances[np.lexsort((distances, groups))]
    medians = by_group_then_distance[np.cumsum(sizes) - (sizes + 1) // 2]
    own_median = medians[groups]
    return np.asarray(np.divide(own_median, distances, out=np.ones(len(distances)), where=distances > own_median))


def _indicator(groups: Indices, weights: Floats | None = None) -> sparse.csr_array:
    """(groups, members), with the member's weight or 1 where it is in the group."""
    values = np.ones(len(groups)) if weights is None else weights
    return sparse.csr_array((values, (groups, np.arange(len(groups)))))


def _column_blocks(n_rows: int, n_columns: int) -> list[slice]:
    step = max(1, _BLOCK_CELLS // n_rows)
    return [slice(start, start + step) for start in range(0, n_columns, step)]
