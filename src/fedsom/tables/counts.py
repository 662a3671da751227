"""How many rows of each label, or of each site, lie on each node."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices
from fedsom.tables.categorical import Categorical


class Majority(NamedTuple):
    codes: Indices  # (nodes,) each node's commonest level, or -1 if it has none
    shares: Floats  # (nodes,) that level's share of the rows that have a level


@dataclass(frozen=True)
class CountTable:
    levels: tuple[str, ...]
    counts: sparse.csr_array  # (nodes, levels)
    value_type: str = "text"  # as in `Categorical`

    def __post_init__(self) -> None:
        expect(self.counts.shape[1] == len(self.levels) and (self.counts.data >= 0).all(), "a count for each level")
        Categorical(np.zeros(0, int), self.levels, self.value_type)

    @classmethod
    def of(cls, text: Categorical, nodes: Indices, n_nodes: int, weights: Floats | None = None) -> "CountTable":
        """The counts of some rows, from each one's level and node. Blanks are not counted."""
        filled = np.flatnonzero(text.codes >= 0)
        counts = np.ones(len(filled)) if weights is None else weights[filled].astype(float)
        cells = sparse.csr_array((counts, (nodes[filled], text.codes[filled])), (n_nodes, len(text.levels)))
        return cls(text.levels, cells, text.value_type)

    def __add__(self, other: "CountTable") -> "CountTable":
        """The sum of two tables over the same nodes. Levels are matched by name."""
        own = self.counts.tocoo()
        others = other.counts.tocoo()
        own_levels = Categorical(own.col, self.levels, self.value_type)
        other_levels = Categorical(others.col, other.levels, other.value_type)
        levels = Categorical.joined([own_levels, other_levels])
        return CountTable.of(levels, np.append(own.row, others.row), own.shape[0], np.append(own.data, others.data))

    def grouped(self, groups: Indices) -> "CountTable":
        """The counts by group rather than by node, given each node's group."""
        cells = self.counts.tocoo()
        levels = Categorical(cells.col, self.levels, self.value_type)
        return CountTable.of(levels, groups[cells.row], int(groups.max()) + 1, cells.data)

    def majority(self) -> Majority:
        """Each node's commonest level. The earlier level wins a tie."""
        cells = self.counts.tocoo()
        n_nodes = cells.shape[0]
        largest = np.zeros(n_nodes)
        np.maximum.at(largest, cells.row, cells.data)
        is_largest = (cells.data == largest[cells.row]) & (cells.data > 0)
        latest_first = np.flatnonzero(is_largest)[::-1]  # of repeated assignments, the last one stays
        codes = np.full(n_nodes, -1)
        codes[cells.row[latest_first]] = cells.col[latest_first]
        totals = self.counts.sum(axis=1)
        return Majority(codes, largest / np.where(totals > 0, totals, 1))

    def commonest(self, node: int, most: int = 3, *, n_rows: float = 0) -> dict[str, float]:
        """A node's commonest levels, and their shares of its `n_rows` rows, which include those without a level.

        Counts that carry noise may add up to more than `n_rows`. The shares are then of their sum.
        """
        counts = self.counts[[node]].toarray()[0]
        total = max(float(counts.sum()), n_rows)
        largest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
        return {self.levels[code]: float(counts[code] / total) for code in largest}
