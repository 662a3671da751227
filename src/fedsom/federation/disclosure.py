"""What may leave a site. Messages and row-free atlases hold only figures that have passed `DisclosurePolicy`.

Every method takes *distinct* rows: a row that is repeated twenty times is still one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.errors import check_count
from fedsom.base.matrices import Array, Matrix, blocks, dense, squared_norms

MIN_COUNT = 5
_REACH = 2.0
_BLOCK_CELLS, _MEDIAN_ROWS = 2**21, 501


@dataclass(frozen=True)
class DisclosurePolicy:
    """No figure rests on fewer than `min_count` distinct rows, and no one row dominates a column."""

    min_count: int = MIN_COUNT

    def __post_init__(self) -> None:
        check_count("min_count", self.min_count)

    def allows(self, n_rows: Array | int) -> Array:
        return np.asarray(n_rows) >= self.min_count

    def floored(self, counts: Array) -> Array:
        """In whole multiples of `min_count`, so that a total minus its parts does not count what was withheld."""
        return np.asarray(counts // self.min_count * self.min_count)

    def shares(self, counts: Array) -> Array:
        """Each column's cells by kind, (kinds, columns), floored. The commonest kind takes what is over."""
        told = self.floored(counts)
        told[counts.argmax(axis=0), np.arange(counts.shape[1])] += self.floored(counts.sum(axis=0)) - told.sum(axis=0)
        return told

    def winsorize(self, rows: Matrix) -> Matrix:
        """With no cell more than twice as far from its column's median as the `min_count`-th farthest.

        So an outlier cannot be read off a mean, and a column that varies in too few rows becomes constant. Cells that
        hold no number stay as they are.
        """
        if self.min_count == 1:
            return rows
        if isinstance(rows, np.ndarray):
            winsorize = np.empty(rows.shape, np.result_type(rows.dtype, np.float32))
            for block in _column_blocks(*rows.shape):
                winsorize[:, block] = self._clipped(rows[:, block].astype(winsorize.dtype))
            return winsorize
        columns = sparse.csc_array(rows, dtype=np.result_type(rows.dtype, np.float32))
        needed, n_set = self._may_need_clipping(columns), np.diff(columns.indptr)
        columns.data[np.repeat(~needed & ~self.allows(n_set), n_set)] = 0
        columns.eliminate_zeros()
        at, rest = np.flatnonzero(needed), np.flatnonzero(~needed)
        parts = [self._clipped(dense(columns[:, at[block]])) for block in _column_blocks(rows.shape[0], len(at))]
        joined = sparse.hstack([columns[:, rest], *map(sparse.csc_array, parts)], "csc")
        return sparse.csr_array(joined[:, np.argsort(np.append(rest, at))])

    def means(self, rows: Matrix, groups: Array, pools: Sequence[Array], zeros: Array | None = None) -> Matrix:
        """The mean of each group of `rows`, as far as it may be told.

        A row that is far from the rest of its group counts less, so it moves the mean no more than an ordinary one.
        Where a group has too few non-zero cells in a column, or none, it gets the mean of all such groups in the
        smallest block that has enough, or else zero. `pools` gives each group's block, for ever larger blocks, and
        `zeros` what a zero has become in each scaled column.
        """
        weights = _steady_weights(rows, groups)
        members, sizes = _indicator(groups), np.bincount(groups).astype(float)
        weighted = _indicator(groups, weights * (sizes / np.bincount(groups, weights))[groups])
        source = rows if isinstance(rows, np.ndarray) else sparse.csc_array(rows)
        parts = []
        for at in _column_blocks(rows.shape[0] if source is rows else len(sizes), rows.shape[1]):
            cells = source[:, at].astype(np.float64) if zeros is None else source[:, at] - zeros[at].astype(np.float64)
            means = self._pooled(dense(weighted @ cells), dense(members @ (cells != 0)), sizes, pools)
            means = (means if zeros is None else means + zeros[at]).astype(np.result_type(rows.dtype, np.float32))
            parts.append(means if source is rows else sparse.csc_array(means))
        return np.hstack(parts) if source is rows else sparse.csr_array(sparse.hstack(parts))

    def counts(self, counts: Array, sizes: Array, pools: Sequence[Array]) -> Array:
        """How many rows of each group have each label, (groups, labels), as far as it may be told.

        A group tells whole multiples of `min_count`. What is over goes to its block, which does the same and spreads
        its figure over the rows not yet accounted for.
        """
        told, untold, owner = np.zeros(counts.shape), counts, np.arange(len(sizes))
        for block in (owner, *pools):
            parent = np.zeros(len(untold), np.intp)
            parent[owner] = block
            untold, owner = _indicator(parent) @ untold, block
            whole, free = self.floored(untold), np.maximum(sizes - told.sum(axis=1), 0).round(9)
            told += whole[block] * (free / np.maximum(np.bincount(block, free), 1e-9)[block])[:, None]
            untold = untold - whole
        return told

    def quantiles(self, values: Array, most: int) -> Array:
        """The middles of up to `most` equally long runs of the sorted values, to two digits or so."""
        n_runs = min(most, len(values) // self.min_count)
        return rounded(np.quantile(values, (np.arange(n_runs) + 0.5) / n_runs)) if n_runs else np.zeros(0)

    def _clipped(self, cells: Array) -> Array:
        is_number = np.isfinite(cells)
        n_numbers, columns = is_number.sum(axis=0), np.arange(cells.shape[1])
        if is_number.all():
            probe = np.sort(cells[:: 1 + len(cells) // _MEDIAN_ROWS], axis=0)
            centre = probe[len(probe) // 2]
        else:
            centre = np.nan_to_num(np.sort(np.where(is_number, cells, np.nan), axis=0)[n_numbers // 2, columns])
        gaps = np.where(is_number, np.abs(cells - centre), 0)
        rank = np.clip(n_numbers // 2, 1, self.min_count)  # among very few rows, the min_count-th is the median itself
        at = np.flatnonzero((gaps > gaps.max(axis=0) / _REACH).sum(axis=0) < rank)
        reach = _REACH * np.sort(gaps[:, at], axis=0)[-rank[at], np.arange(len(at))]
        clipped = cells[:, at].clip(centre[at] - reach, centre[at] + reach)
        cells[:, at] = np.where(is_number[:, at], clipped, cells[:, at])
        return cells

    def _may_need_clipping(self, columns: sparse.csc_array) -> Array:
        """Most sparse columns can be passed, or emptied, without being made dense."""
        n_set = np.diff(columns.indptr)
        column, size = np.repeat(np.arange(len(n_set)), n_set), np.nan_to_num(np.abs(columns.data), posinf=0)
        largest = np.zeros(len(n_set), size.dtype)
        np.maximum.at(largest, column, size)
        n_large = np.bincount(column, size > largest[column] / _REACH, len(n_set))
        return np.asarray((self.allows(n_set) & ~self.allows(n_large)) | (3 * n_set > columns.shape[0]))

    def _pooled(self, sums: Array, n_set: Array, sizes: Array, pools: Sequence[Array]) -> Array:
        n_groups = len(sizes)
        means, part = np.zeros(sums.shape), np.full(sums.shape, -1)  # the cells of one part share one figure
        for level, block in enumerate((np.arange(n_groups), *pools)):
            untold, inside = part < 0, _indicator(block)
            ready = untold & self.allows(inside @ (n_set * untold))[block]
            pooled = inside @ (sums * untold) / np.maximum(inside @ (sizes[:, None] * untold), 1)
            np.copyto(means, pooled[block], where=ready)
            np.copyto(part, level * n_groups + block[:, None], where=ready)
        # A column's total minus its parts must not give back a few stray cells, so they join its widest part.
        untold = part < 0
        strays = (sums * untold).sum(axis=0) * ~self.allows((n_set * untold).sum(axis=0))
        widest = (part == part.max(axis=0)) & ~untold
        return np.asarray(means + widest * (strays / np.maximum(sizes @ widest, 1)))


def rounded(values: Array, bits: int = 7) -> Array:
    """To so many binary digits. Exact figures could be solved for the rows behind them."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction * 2**bits), exponent - bits))


def squared_gaps(rows: Matrix, means: Matrix, groups: Array) -> Array:
    """Each row's squared distance to the mean of its group."""
    return np.concatenate([squared_norms(rows[at] - means[groups[at]]) for at in blocks(rows, 2**19)])


def _steady_weights(rows: Matrix, groups: Array) -> Array:
    """Huber's: 1 for the nearer half of each group, and falling with the distance beyond."""
    sizes = np.bincount(groups)
    gaps = np.sqrt(squared_gaps(rows, _indicator(groups, 1 / sizes[groups]) @ rows, groups))
    middle = gaps[np.lexsort((gaps, groups))][np.cumsum(sizes) - (sizes + 1) // 2][groups]
    return np.asarray(np.divide(middle, gaps, out=np.ones(len(gaps)), where=gaps > middle))


def _indicator(groups: Array, weights: Array | None = None) -> sparse.csr_array:
    """(groups, members), with the member's weight or 1 where it is in the group."""
    return sparse.csr_array((np.ones(len(groups)) if weights is None else weights, (groups, np.arange(len(groups)))))


def _column_blocks(n_rows: int, n_columns: int) -> list[slice]:
    step = max(1, _BLOCK_CELLS // n_rows)
    return [slice(start, start + step) for start in range(0, n_columns, step)]
