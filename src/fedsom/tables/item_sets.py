"""A column in which each cell is a set of items, such as the functions that a file imports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices
from fedsom.tables.categorical import Categorical, recode
from fedsom.tables.hashing import Hashes, hash_texts, scramble


@dataclass(frozen=True)
class ItemSets:
    items: tuple[str, ...]  # each differs from the others; none if the items are opaque
    membership: sparse.csr_array  # (rows, items) booleans
    keys: Hashes  # (items,) what an item is known by in other chunks
    is_opaque: bool = False  # the items are hashes, which mean nothing to a reader
    weight: float | None = None  # how many times the other columns together it should weigh; None to work it out

    def __len__(self) -> int:
        return int(self.membership.shape[0])

    @classmethod
    def of_names(
        cls, rows: Indices, codes: Indices, names: Sequence[str | None], n_rows: int, weight: float | None = None
    ) -> "ItemSets":
        """Row `rows[i]` has the item `names[codes[i]]`. Names and pairs may repeat, and a blank name is no item."""
        distinct = Categorical.of(names)
        items = recode(codes, distinct.codes)
        is_item = items >= 0
        membership = _membership(rows[is_item], items[is_item], (n_rows, len(distinct.levels)))
        return cls(distinct.levels, membership, hash_texts(distinct.levels), weight=weight)

    @classmethod
    def of_hashes(cls, rows: Indices, hashes: Indices, n_rows: int, weight: float | None = None) -> "ItemSets":
        """Row `rows[i]` has the opaque item `hashes[i]`. Pairs may repeat."""
        distinct, items = np.unique(hashes, return_inverse=True)
        membership = _membership(rows, items, (n_rows, len(distinct)))
        return cls((), membership, scramble(distinct), is_opaque=True, weight=weight)

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[str]]) -> "ItemSets":
        """A row for each list."""
        names = list(chain.from_iterable(lists))
        rows = np.repeat(np.arange(len(lists)), [len(items) for items in lists])
        return cls.of_names(rows, np.arange(len(names)), names, len(lists))

    @classmethod
    def empty(cls, n_rows: int) -> "ItemSets":
        return cls((), sparse.csr_array((n_rows, 0), dtype=bool), np.zeros(0, np.uint64))

    @classmethod
    def joined(cls, parts: Sequence["ItemSets"]) -> "ItemSets":
        """The rows of one part after another."""
        if len(parts) == 1:
            return parts[0]
        vocabulary, renumbered = _on_one_vocabulary(parts)
        return replace(vocabulary, membership=sparse.vstack(renumbered, format="csr"))

    @classmethod
    def union(cls, parts: Sequence["ItemSets"]) -> "ItemSets":
        """For each row, the items that it has in any of the parts."""
        if len(parts) == 1:
            return parts[0]
        vocabulary, renumbered = _on_one_vocabulary(parts)
        cells = [membership.tocoo() for membership in renumbered]
        rows = np.concatenate([part.row for part in cells])
        items = np.concatenate([part.col for part in cells])
        return replace(vocabulary, membership=_membership(rows, items, renumbered[0].shape))

    @property
    def sizes(self) -> Indices:
        """The number of items in each row."""
        return np.asarray(np.diff(self.membership.indptr))

    def row_counts(self) -> Indices:
        """For each item, the number of rows that have it."""
        return np.bincount(self.membership.indices, minlength=len(self.keys))

    def names_at(self, positions: Indices) -> list[str]:
        """The names of some items. That of an opaque item is its key, in 16 hexadecimal digits."""
        if self.is_opaque:
            return [f"{key:016x}" for key in self.keys[positions].tolist()]
        return [self.items[position] for position in positions.tolist()]

    def take(self, at: Indices | slice) -> "ItemSets":
        """Some rows, and only the items that they have."""
        chosen = self.membership[at]
        is_used = np.bincount(chosen.indices, minlength=len(self.keys)) > 0
        used = np.flatnonzero(is_used)
        new_position = np.cumsum(is_used, dtype=chosen.indices.dtype) - 1
        shape = (chosen.shape[0], len(used))
        membership = sparse.csr_array((chosen.data, new_position[chosen.indices], chosen.indptr), shape)
        items = () if self.is_opaque else tuple(self.names_at(used))
        return replace(self, items=items, membership=membership, keys=self.keys[used])

    def as_text(self) -> Categorical:
        """Each row's items in order, with commas between them. An empty set is blank."""
        names = np.array(self.names_at(np.arange(len(self.keys))), object)
        by_row = np.split(names[self.membership.indices], self.membership.indptr[1:])[:-1]
        return Categorical.of(", ".join(sorted(items)) for items in by_row)


def item_keys(names: Sequence[str], is_opaque: bool) -> Hashes:
    """The keys of the items that `ItemSets.names_at` named so."""
    if is_opaque:
        return np.array([int(name, 16) for name in names], np.uint64)
    return hash_texts(names)


def _membership(rows: Indices, items: Indices, shape: tuple[int, int]) -> sparse.csr_array:
    cells = (rows.astype(np.int32), items.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows), bool), cells), shape)


def _on_one_vocabulary(parts: Sequence[ItemSets]) -> tuple[ItemSets, list[sparse.csr_array]]:
    """Sets with the items of all parts, and each part's membership over those items."""
    all_keys = np.concatenate([part.keys for part in parts])
    keys, first, positions = np.unique(all_keys, return_index=True, return_inverse=True)
    fullest = max(parts, key=lambda part: len(part.keys))
    all_items = list(chain.from_iterable(part.items for part in parts))
    items = () if fullest.is_opaque else tuple(all_items[position] for position in first.tolist())

    renumbered = []
    start = 0
    for part in parts:
        old = part.membership
        indices = positions[start + old.indices].astype(np.int32)
        renumbered.append(sparse.csr_array((old.data, indices, old.indptr), (len(part), len(keys))))
        start += len(part.keys)
    return replace(fullest, items=items, keys=keys), renumbered
