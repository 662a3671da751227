"""How many rows of each label, or of each site, lie on each node."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Array
from fedsom.tables.categorical import Categorical


@dataclass(frozen=True)
class CountTable:
    levels: tuple[str, ...]
    counts: sparse.csr_array  # (nodes, levels)
    value_type: str = "text"  # as in `Categorical`

    def __post_init__(self) -> None:
        expect(self.counts.shape[1] == len(self.levels) and (self.counts.data >= 0).all(), "a count for each level")
        Categorical(np.zeros(0, int), self.levels, self.value_type)

    @classmethod
    def of(cls, text: Categorical, nodes: Array, n_nodes: int, weights: Array | None = None) -> "CountTable":
        """Blanks are not counted."""
        at = np.flatnonzero(text.codes >= 0)
        counts = np.ones(len(at)) if weights is None else weights[at].astype(float)
        cells = sparse.csr_array((counts, (nodes[at], text.codes[at])), (n_nodes, len(text.levels)))
        return cls(text.levels, cells, text.value_type)

    def __add__(self, other: "CountTable") -> "CountTable":
        a, b = self.counts.tocoo(), other.counts.tocoo()
        text = Categorical.joined(
            [Categorical(a.col, self.levels, self.value_type), Categorical(b.col, other.levels, other.value_type)]
        )
        return CountTable.of(text, np.append(a.row, b.row), self.counts.shape[0], np.append(a.data, b.data))

    def grouped(self, groups: Array) -> "CountTable":
        """By group rather than by node, given each node's group."""
        cells = self.counts.tocoo()
        return CountTable.of(Categorical(cells.col, self.levels), groups[cells.row], int(groups.max()) + 1, cells.data)

    def majority(self) -> tuple[Array, Array]:
        """Each node's commonest level (-1 if it has none), and that level's share there."""
        cells, n_nodes = self.counts.tocoo(), self.counts.shape[0]
        most, level = np.zeros(n_nodes), np.full(n_nodes, -1)
        np.maximum.at(most, cells.row, cells.data)
        winning = np.flatnonzero((cells.data == most[cells.row]) & (cells.data > 0))[::-1]  # the first wins a tie
        level[cells.row[winning]] = cells.col[winning]
        return level, most / np.maximum(self.counts.sum(axis=1), 1e-30)

    def commonest(self, node: int, most: int = 3) -> dict[str, float]:
        """A node's commonest levels and their shares."""
        counts = self.counts[[node]].toarray()[0]
        top = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
        return {self.levels[at]: float(counts[at] / counts.sum()) for at in top}
