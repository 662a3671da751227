"""Some rows of a table, in the one form that every reader gives."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Indices, Mask, Matrix, dense
from fedsom.tables.categorical import Categorical
from fedsom.tables.item_sets import ItemSets

CHUNK_CELLS = 2**22  # 32 MB of float64
_WIDE = 1000  # columns; narrower rows are searched faster dense, however empty they are
_SPARSE_SHARE = 0.15  # of the cells; the same goes for fuller rows


@dataclass(frozen=True)
class Chunk:
    """A column that is only in `texts` is an annotation: it may name or filter rows, and is never a feature."""

    names: tuple[str, ...]
    numbers: Matrix  # (n, names); NaN where a cell has no value, infinite where it holds no number
    texts: dict[str, Categorical] = field(default_factory=dict)  # columns with words, or wanted as they were written
    named: bool = True  # whether the names came from a header
    ragged: bool = False  # whether rows name their own columns, as in JSON, so that one that is absent is blank
    extractors: tuple[str, ...] = ()  # for records of files, in which a column that is absent means 0
    notes: tuple[str, ...] = ()
    selected: Mask | None = None  # for each row that was read, whether it met the table's conditions
    sets: dict[str, ItemSets] = field(default_factory=dict)  # columns whose cells are sets of items
    unstated: dict[str, Mask] = field(default_factory=dict)  # for a column, the rows whose extractor cannot state it
    absent_is_zero: bool = False  # whether rows name only the columns in which they are not 0

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @cached_property
    def position(self) -> dict[str, int]:
        """The position of each of `names`."""
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @property
    def columns(self) -> tuple[str, ...]:
        """`names`, then the annotations and the sets."""
        others = [name for name in (*self.texts, *self.sets) if name not in self.position]
        return (*self.names, *others)

    @property
    def omits_zeros(self) -> bool:
        """Whether a column that is absent means 0, and not blank."""
        return self.absent_is_zero or bool(self.extractors)

    def row_numbers(self, start: int) -> tuple[Indices, int]:
        """Its rows' numbers in the file, given that of the first row read; and where the next chunk starts."""
        if self.selected is None:
            return start + np.arange(len(self)), start + len(self)
        return start + np.flatnonzero(self.selected), start + len(self.selected)

    def has(self, name: str | None) -> bool:
        return name in self.texts or name in self.position or name in self.sets

    def text(self, name: str | None) -> Categorical:
        """Any column as text; blank if it is absent."""
        return self.lazy_text(name).plain()

    def lazy_text(self, name: str | None) -> Categorical:
        """As `text`, but many levels become Python strings only if `levels` is read. It cannot be stored."""
        if name in self.texts:
            return self.texts[name]
        if name in self.sets:
            return self.sets[name].as_text()
        if name in self.position:
            return Categorical.of_numbers(self.column(name))
        return Categorical.blank(len(self))

    def column(self, name: str) -> Array:
        """The numbers in one of `names`."""
        return dense(self.numbers[:, [self.position[name]]])[:, 0]

    def select(self, names: tuple[str, ...]) -> Matrix:
        """The numbers in these columns. One that is absent is blank, unless the chunk is sparse or omits zeros."""
        if names == self.names:
            return self.numbers
        positions = np.array([self.position.get(name, -1) for name in names], np.intp)
        present = np.flatnonzero(positions >= 0)
        if not isinstance(self.numbers, np.ndarray):
            picked = self.numbers[:, positions[present]]
            indices = present.astype(picked.indices.dtype)[picked.indices]
            return sparse.csr_array((picked.data, indices, picked.indptr), (len(self), len(names)))
        if len(present) < len(names):
            numbers = np.full((len(self), len(names)), 0.0 if self.omits_zeros else np.nan)
            numbers[:, present] = self.numbers[:, positions[present]]
            return numbers
        are_adjacent = len(names) > 0 and (np.diff(positions) == 1).all()
        return self.numbers[:, positions[0] : positions[-1] + 1] if are_adjacent else self.numbers[:, positions]

    def take(self, at: Array | slice) -> "Chunk":
        """Some rows."""
        return replace(
            self,
            numbers=self.numbers[at],
            texts={name: text.take(at) for name, text in self.texts.items()},
            sets={name: sets.take(at) for name, sets in self.sets.items()},
            unstated={name: rows[at] for name, rows in self.unstated.items()},
            selected=None,
        )

    def pruned(self) -> "Chunk":
        """Without the names that none of its records has, which would otherwise pile up over a long file."""
        if not self.extractors or isinstance(self.numbers, np.ndarray):
            return self
        used = np.unique(self.numbers.indices)
        return replace(self, names=tuple(self.names[at] for at in used), numbers=self.numbers[:, used])

    def renamed(self, columns: tuple[str, ...]) -> "Chunk":
        """With new names for `self.columns`."""
        if columns == self.columns:
            return self
        new_name = dict(zip(self.columns, columns, strict=True))
        return replace(
            self,
            names=columns[: len(self.names)],
            texts={new_name[name]: text for name, text in self.texts.items()},
            sets={new_name[name]: sets for name, sets in self.sets.items()},
        )


def is_sparse_enough(width: int, share_set: float) -> bool:
    """Whether rows are better kept sparse, however they came."""
    return bool(width >= _WIDE and share_set < _SPARSE_SHARE)
