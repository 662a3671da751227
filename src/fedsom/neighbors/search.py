"""Exact nearest neighbours among references that are searched once."""

from fedsom.base.matrices import Matrix
from fedsom.neighbors.arrays import Neighbors
from fedsom.neighbors.index import NeighborIndex


def nearest(rows: Matrix, references: Matrix, k: int = 1) -> Neighbors:
    """For each row, its `k` nearest references, nearest first. Ties go to the earlier reference.

    Returns positions (n, k) as int32 and squared Euclidean distances (n, k) as float64; k is cut to the number
    of references. Memory does not grow as rows x references. To search the same references again, keep their index.
    """
    return NeighborIndex.over(references).query(rows, k)
