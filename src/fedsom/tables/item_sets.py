"""A column in which each cell is a set of items, such as the functions that a file imports."""

from dataclasses import dataclass

from scipy import sparse

from fedsom.base.matrices import Indices


@dataclass(frozen=True)
class ItemSets:
    items: tuple[str, ...]  # each differs from the others
    membership: sparse.csr_array  # (rows, items) booleans

    def take(self, at: Indices | slice) -> "ItemSets":
        return ItemSets(self.items, self.membership[at])
