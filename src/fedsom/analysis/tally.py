"""How many rows of each label, or of each site, lie on each node."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Array
from fedsom.tables.text import Text


@dataclass(frozen=True)
class Tally:
    levels: tuple[str, ...]
    counts: sparse.csr_array  # (nodes, levels)
    integers: bool = False  # as in `Text`

    def __post_init__(self) -> None:
        expect(self.counts.shape[1] == len(self.levels) and (self.counts.data >= 0).all(), "a count for each level")
        Text(np.zeros(0, int), self.levels, self.integers)

    @classmethod
    def of(cls, text: Text, nodes: Array, n_nodes: int, weights: Array | None = None) -> "Tally":
        """Blanks are not counted."""
        at = np.flatnonzero(text.codes >= 0)
        counts = np.ones(len(at)) if weights is None else weights[at].astype(float)
        cells = sparse.csr_array((counts, (nodes[at], text.codes[at])), (n_nodes, len(text.levels)))
        return cls(text.levels, cells, text.integers)

    def __add__(self, other: "Tally") -> "Tally":
        a, b = self.counts.tocoo(), other.counts.tocoo()
        text = Text.joined([Text(a.col, self.levels, self.integers), Text(b.col, other.levels, other.integers)])
        return Tally.of(text, np.append(a.row, b.row), self.counts.shape[0], np.append(a.data, b.data))

    def grouped(self, groups: Array) -> "Tally":
        """By group rather than by node, given each node's group."""
        cells = self.counts.tocoo()
        return Tally.of(Text(cells.col, self.levels), groups[cells.row], int(groups.max()) + 1, cells.data)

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
