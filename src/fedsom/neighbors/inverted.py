"""The full search for sparse queries: references are listed by column, and a query reads only its own columns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Mask, Matrix, dense, squared_norms
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import Neighbors, SparseRows, empty_heaps, sparse_rows, unit_scale
from fedsom.neighbors.sparse_kernels import sparse_to_dense, sparse_to_sparse

_DENSE_FILL = 0.25  # references as full as this are faster to read whole, a vector at a time
_COPIED_VALUES = 2**22


class InvertedLists(NamedTuple):
    columns: Floats | SparseRows  # (width, references); times -2 if dense
    lengths: Floats  # (references,) squared
    unit: float  # squared distances are divided by this power of two, to fit a float32

    @classmethod
    def of(cls, references: Matrix) -> "InvertedLists":
        n_references, width = references.shape
        lengths = squared_norms(references)
        unit = 1 / unit_scale(float(np.median(lengths)) or lengths.max())
        if references.size >= _DENSE_FILL * n_references * width:
            return cls(np.multiply(dense(references).T, -2, dtype=np.float64, order="C"), lengths, unit)
        return cls(sparse_rows(sparse.csr_array(references.T)), lengths, unit)

    def nearest(self, queries: sparse.csr_array, k: int, allowed: Mask | None) -> Neighbors:
        n_queries = queries.shape[0]
        heaps = empty_heaps(n_queries, k)
        lengths = self.lengths if allowed is None else np.where(allowed, self.lengths, np.inf)

        def search(at: slice) -> None:
            if isinstance(self.columns, SparseRows):
                sparse_to_sparse(sparse_rows(queries, at), self.columns, lengths, self.unit, heaps[at])
            else:
                sparse_to_dense(sparse_rows(queries, at), self.columns, lengths, self.unit, heaps[at])

        values_per_row = max(1, queries.size // n_queries)
        over_blocks(search, n_queries, values_per_row * len(lengths), _COPIED_VALUES // values_per_row + 1)
        positions, squared = Neighbors.from_heaps(heaps)
        return Neighbors(positions, squared * self.unit)
