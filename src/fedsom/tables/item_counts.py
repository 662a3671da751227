"""The profile of a set column: how many rows have each of its commonest items."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Indices
from fedsom.tables.categorical import commonest_first
from fedsom.tables.hashing import Hashes
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.set_source import SetSource

MAX_NAMED_ITEMS = 2**15  # a projection of this many features to 64 takes 8 MB
MAX_OPAQUE_ITEMS = 2**11  # counted only so that the commonest can weigh less
N_SLOTS = 2**26  # among five million seen items, 7% of the unseen ones pass for seen


@dataclass(frozen=True)
class ItemCounts:
    counts: dict[str, int]  # commonest first
    n_rows: int
    n_items: int  # the sum of the rows' sizes, with the items that are too rare for `counts`
    source: SetSource
    is_opaque: bool = False
    weight: float | None = None  # see `ItemSets`
    seen: Indices | None = None  # the rising `slots_of` all items; it tells of single rows, so sites never share it

    def __post_init__(self) -> None:
        expect(min([self.n_rows, self.n_items, *self.counts.values()]) >= 0, "counts of 0 or more")
        expect(self.weight is None or self.weight > 0, "a positive weight")
        if self.is_opaque:
            expect(all(map(_is_key, self.counts)), "opaque items of 16 hexadecimal digits")
        if self.seen is not None:
            expect_indices(self.seen, N_SLOTS, "slots of items")

    @classmethod
    def of(cls, sets: ItemSets, source: SetSource) -> "ItemCounts":
        row_counts = sets.row_counts()
        most = _most_items(sets.is_opaque)
        # Names are made only for those that can be among the commonest.
        by_rank = np.lexsort((sets.keys, -row_counts))
        top = by_rank[: min(most, np.count_nonzero(row_counts))]
        counts = dict(zip(sets.names_at(top), row_counts[top].tolist(), strict=True))
        n_items = int(row_counts.sum())
        return cls(commonest_first(counts, most), len(sets), n_items, source, sets.is_opaque, sets.weight)

    def __add__(self, other: "ItemCounts") -> "ItemCounts":
        expect(self.is_opaque == other.is_opaque, "a set of named items or of hashes, but not of both")
        counts = Counter(self.counts) + Counter(other.counts)
        columns = tuple(dict.fromkeys((*self.source.columns, *other.source.columns)))
        return replace(
            self,
            counts=commonest_first(counts, _most_items(self.is_opaque)),
            n_rows=self.n_rows + other.n_rows,
            n_items=self.n_items + other.n_items,
            source=replace(self.source, columns=columns),
            seen=None if self.seen is None or other.seen is None else np.union1d(self.seen, other.seen),
        )


def slots_of(keys: Hashes) -> Indices:
    """A short hash of each item, by which it can be marked as seen."""
    return (keys % np.uint64(N_SLOTS)).astype(np.int32)


def seen_bits(sets: ItemSets) -> Array:
    """A bit for each slot, set if an item falls there. The bits of chunks add up by `|`."""
    slots = slots_of(sets.keys[sets.row_counts() > 0])
    bits = np.zeros(N_SLOTS // 8, np.uint8)
    np.bitwise_or.at(bits, slots // 8, (1 << (slots % 8)).astype(np.uint8))
    return bits


def seen_slots(bits: Array) -> Indices:
    """The slots that are set in `seen_bits`, rising."""
    used_bytes = np.flatnonzero(bits)
    byte, bit = np.nonzero(np.unpackbits(bits[used_bytes, None], axis=1, bitorder="little"))
    return (8 * used_bytes[byte] + bit).astype(np.int32)


def _most_items(is_opaque: bool) -> int:
    return MAX_OPAQUE_ITEMS if is_opaque else MAX_NAMED_ITEMS


def _is_key(name: str) -> bool:
    return len(name) == 16 and not name.strip("0123456789abcdef")
