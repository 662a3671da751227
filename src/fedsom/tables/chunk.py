"""Some rows of a table, in the one form that every reader gives."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Matrix, dense
from fedsom.tables.categorical import Categorical
from fedsom.tables.item_sets import ItemSets

CHUNK_CELLS = 2**22
_WIDE, _SPARSE_SHARE = 1000, 0.15


@dataclass(frozen=True)
class Chunk:
    """A column that is only in `texts` is an annotation: it may name or filter rows, and is never a feature."""

    names: tuple[str, ...]
    numbers: Matrix  # (n, names); NaN where a cell has no value, infinite where it holds no number
    texts: dict[str, Categorical] = field(
        default_factory=dict
    )  # columns with words in them, or wanted as they were written
    named: bool = True  # whether the names came from a header
    ragged: bool = False  # whether rows name their own columns, as in JSON, so that one that is absent is blank
    extractors: tuple[str, ...] = ()  # for EMBER records, in which a column that is absent means 0
    notes: tuple[str, ...] = ()
    selected: Array | None = None  # for each row that was read, whether it met the table's conditions
    sets: dict[str, ItemSets] = field(default_factory=dict)  # columns whose cells are sets of items

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @cached_property
    def position(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.names, *(name for name in self.texts if name not in self.position))

    def row_numbers(self, start: int) -> tuple[Array, int]:
        """Its rows' numbers in the file, given that of the first row read; and where the next chunk starts."""
        if self.selected is None:
            return start + np.arange(len(self)), start + len(self)
        return start + np.flatnonzero(self.selected), start + len(self.selected)

    def has(self, name: str | None) -> bool:
        return name in self.texts or name in self.position

    def text(self, name: str | None) -> Categorical:
        """Any column as text; blank if it is absent."""
        if name in self.texts:
            return self.texts[name]
        if name not in self.position:
            return Categorical.blank(len(self))
        return Categorical.of_numbers(dense(self.numbers[:, [self.position[name]]])[:, 0])

    def select(self, names: tuple[str, ...]) -> Matrix:
        """The numbers in these columns. An absent column is 0 if the chunk is sparse, and else has no values."""
        if names == self.names:
            return self.numbers
        at = np.array([self.position.get(name, -1) for name in names], np.intp)
        found = np.flatnonzero(at >= 0)
        if not isinstance(self.numbers, np.ndarray):
            picked = self.numbers[:, at[found]]
            return sparse.csr_array((picked.data, found[picked.indices], picked.indptr), (len(self), len(names)))
        if len(found) == len(names):
            return self.numbers[:, at[0] : at[-1] + 1] if set(np.diff(at)) == {1} else self.numbers[:, at]
        numbers = np.full((len(self), len(names)), np.nan)
        numbers[:, found] = self.numbers[:, at[found]]
        return numbers

    def take(self, at: Array | slice) -> "Chunk":
        texts = {name: text.take(at) for name, text in self.texts.items()}
        sets = {name: column.take(at) for name, column in self.sets.items()}
        return replace(self, numbers=self.numbers[at], texts=texts, sets=sets, selected=None)

    def pruned(self) -> "Chunk":
        """Without the names that none of its EMBER records has, which would otherwise pile up over a long file."""
        if not self.extractors:
            return self
        used = np.flatnonzero(self.numbers.astype(bool).sum(axis=0))
        return replace(self, names=tuple(self.names[at] for at in used), numbers=self.numbers[:, used])

    def renamed(self, columns: tuple[str, ...]) -> "Chunk":
        """With new names for `self.columns`."""
        if columns == self.columns:
            return self
        new = dict(zip(self.columns, columns, strict=True))
        return replace(self, names=columns[: len(self.names)], texts={new[name]: t for name, t in self.texts.items()})


def is_sparse_enough(width: int, share_set: float) -> bool:
    """Whether rows are better kept sparse, however they came."""
    return width >= _WIDE and share_set < _SPARSE_SHARE
