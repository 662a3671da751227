"""The paper's perturbation module: a second view of a batch, with some of its cells redrawn."""

import numpy as np
from scipy import stats

from fedsom.base.matrices import Array, Floats, Indices, Matrix, dense, sample_positions
from fedsom.encoders.neural.settings import NeuralSettings

_SAMPLE_CELLS = 2**22  # made dense to count values: 32 MB at most
_MIN_SAMPLE_ROWS = 500  # gives a column's share to within a few points


class Perturbation:
    """Redraws cells from each column's marginal in `table`. It holds rows and ranges, so it never leaves a site.

    A column is chosen with probability `perturb_columns`. A chosen column is redrawn in every row, or, if it is
    sparse, in each row with probability `perturb_cells`. With `levels`, the table holds level numbers.
    """

    def __init__(self, table: Matrix, settings: NeuralSettings, *, levels: bool = False) -> None:
        self.table = table
        self.settings = settings
        self.low = dense(table.min(axis=0)).ravel()
        self.high = dense(table.max(axis=0)).ravel()
        self.levels = [np.unique(column) for column in dense(table).T] if levels else None
        self.cell_share = np.where(sparsity(table) > settings.sparse_above, settings.perturb_cells, 1.0)

    def __call__(self, batch: Array, rng: np.random.Generator) -> Array:
        """The batch with some cells redrawn. The given one is not changed."""
        columns = np.flatnonzero(rng.random(batch.shape[1]) < self.settings.perturb_columns)
        if not len(columns):
            return batch
        redrawn = rng.random((len(batch), len(columns))) < self.cell_share[columns]
        view = batch.copy()
        view[:, columns] = np.where(redrawn, self._draw(len(batch), columns, rng), batch[:, columns])
        return view

    def _draw(self, size: int, columns: Indices, rng: np.random.Generator) -> Array:
        """New values for these columns, (size, columns), each column drawn apart from the others."""
        if self.settings.draws == "observed":
            donors = self.table[rng.integers(self.table.shape[0], size=size)]
            return rng.permuted(dense(donors[:, columns]), axis=0)
        if self.levels is not None:
            return np.column_stack([rng.choice(self.levels[column], size) for column in columns])
        return rng.uniform(self.low[columns], self.high[columns], (size, len(columns)))


def sparsity(table: Matrix) -> Floats:
    """The share of each column's commonest value, since scaling has moved the zeros that the paper counts."""
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // max(table.shape[1], 1))
    positions = sample_positions(table.shape[0], size, np.random.default_rng(0))
    sample = dense(table[positions])
    return np.asarray(stats.mode(sample, axis=0).count / len(sample))
