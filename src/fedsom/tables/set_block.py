"""The features of a set column.

Its commonest items have a feature each. All others, whether rare or never seen, are hashed into further features
with a sign of their own, so that two rows gain from an item that both have and, on average, nothing from a collision.
A rare item weighs more than a common one. Each row is then scaled to one length, so the distance of two rows depends
only on the cosine of their sets.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.tables.hashing import Hashes
from fedsom.tables.item_counts import MAX_NAMED_ITEMS, N_SLOTS, ItemCounts, slots_of
from fedsom.tables.item_sets import ItemSets, item_keys
from fedsom.tables.set_source import SetSource

_MIN_BUCKETS = 2**8
_MAX_BUCKETS = 2**13  # collisions then move a cosine by about 0.01
_NAMED_PER_ROW = 8  # a small table gets a small map, however many items it has
_MIN_NAMED = 2**12
_MIN_ITEM_WEIGHT = 0.1  # an item that every row has would weigh nothing, and a row that lacks it would not show
_MIN_OTHER_VARIANCE = 16.0  # beside only a few other columns, a set may still weigh as much as this many
_INDICATOR_SPREAD = 0.5  # what the scaler divides a column of 0 and 1 by


@dataclass(frozen=True)
class SetBlock:
    """Features are, in order: the `items`, the buckets, and one for the empty set."""

    source: SetSource
    items: tuple[str, ...]
    item_weights: Floats  # (items,)
    n_buckets: int
    rare_weight: float  # of each item in a bucket
    length: float  # of every row's features
    is_opaque: bool = False
    seen: Indices | None = None  # the rising slots of all items that fitting met; None if only `items` are known

    def __post_init__(self) -> None:
        expect(self.item_weights.shape == (len(self.items),), "a weight for each item")
        expect(min(self.item_weights.min(initial=1), self.rare_weight, self.length) > 0, "positive weights")
        expect(0 < self.n_buckets <= _MAX_BUCKETS, "a sane number of buckets")
        if self.seen is not None:
            expect_indices(self.seen, N_SLOTS, "slots of items")

    @property
    def width(self) -> int:
        return len(self.items) + self.n_buckets + 1

    def transform(self, sets: ItemSets) -> sparse.csr_array:
        """The float32 features. They depend neither on other rows nor on the order of a row's items."""
        positions = self._positions(sets.keys)
        is_named = positions >= 0
        buckets = (sets.keys >> np.uint64(32)) % np.uint64(self.n_buckets)
        feature_of_item = np.where(is_named, positions, len(self.items) + buckets.astype(np.int64)).astype(np.int32)
        is_negative = ~is_named & (sets.keys >> np.uint64(31) & np.uint64(1) == 1)
        sign_of_item = np.where(is_negative, np.float32(-1), np.float32(1))

        cells = sets.membership
        parts = (sign_of_item[cells.indices], feature_of_item[cells.indices], cells.indptr.copy())
        features = sparse.csr_array(parts, (len(sets), self.width))
        features.sum_duplicates()
        features.eliminate_zeros()
        features = self._with_empty_marked(features)

        values = features.data * self._feature_weights[features.indices]
        lengths = np.sqrt(np.add.reduceat(values**2, features.indptr[:-1]))
        features.data[:] = values * np.repeat(self.length / lengths, np.diff(features.indptr))
        return features

    def count_unseen(self, sets: ItemSets) -> Indices:
        """For each row, the number of its items that fitting never met."""
        positions = self._positions(sets.keys) if self.seen is None else _find(slots_of(sets.keys), self.seen)
        return np.asarray(sets.membership @ (positions < 0).astype(np.int32))

    def without(self, is_forgotten: Mask) -> "SetBlock":
        """With stand-ins for the items of these features, which count as unseen from now on."""
        forgotten = np.flatnonzero(is_forgotten[: len(self.items)]).tolist()
        items = list(self.items)
        for at in forgotten:
            items[at] = f"{at:016x}" if self.is_opaque else f"(removed {at})"
        slots = slots_of(item_keys([self.items[at] for at in forgotten], self.is_opaque))
        return replace(self, items=tuple(items), seen=None if self.seen is None else np.setdiff1d(self.seen, slots))

    def _positions(self, keys: Hashes) -> Indices:
        """Each key's position among the `items`, or -1."""
        sorted_keys, order = self._lookup
        return np.append(order, -1)[_find(keys, sorted_keys)]

    @cached_property
    def _lookup(self) -> tuple[Hashes, Indices]:
        keys = item_keys(self.items, self.is_opaque)
        order = np.argsort(keys)
        return keys[order], order

    @cached_property
    def _feature_weights(self) -> Floats:
        return np.append(self.item_weights.astype(np.float64), np.full(self.n_buckets + 1, self.rare_weight))

    def _with_empty_marked(self, features: sparse.csr_array) -> sparse.csr_array:
        """A row of zeros would be nearer to every set than two unrelated sets are to each other."""
        empty_rows = np.flatnonzero(np.diff(features.indptr) == 0).astype(np.int32)
        if not len(empty_rows):
            return features
        cells = (empty_rows, np.full(len(empty_rows), self.width - 1, np.int32))
        return features + sparse.csr_array((np.ones(len(empty_rows), np.float32), cells), features.shape)


def fit_set_blocks(profiles: dict[str, ItemCounts], other_variance: float, of_files: bool) -> dict[str, SetBlock]:
    """A block for each set column. `other_variance` is that of all other features together."""
    weigh = _steep_weights if of_files else _gentle_weights
    n_rows = max((profile.n_rows for profile in profiles.values()), default=0)
    room = min(max(_NAMED_PER_ROW * n_rows, _MIN_NAMED), MAX_NAMED_ITEMS)
    blocks: dict[str, SetBlock] = {}
    # The columns share the room equally, and what a small one leaves goes to the larger ones.
    for name in sorted(profiles, key=lambda name: (len(profiles[name].counts), name)):
        n_named = room // (len(profiles) - len(blocks))
        blocks[name] = _fit_block(profiles[name], n_named, max(other_variance, _MIN_OTHER_VARIANCE), weigh)
        room -= len(blocks[name].items)
    return {name: blocks[name] for name in profiles}


def _fit_block(profile: ItemCounts, n_named: int, other_variance: float, weigh: Callable[[Floats], Floats]) -> SetBlock:
    all_counts = np.minimum(np.fromiter(profile.counts.values(), np.float64), profile.n_rows)
    counts = all_counts[:n_named]
    is_complete = counts.sum() >= profile.n_items
    if not is_complete:
        counts = counts[counts > 1]  # a bucket gives an item of one row the same weight
    n_buckets = 2 ** math.ceil(math.log2(max(len(counts), 1))) if is_complete else _MAX_BUCKETS
    # An item in a bucket is in anything from one row to as many as the rarest named item.
    rare_count = np.sqrt(counts[-1:] if len(counts) else np.ones(1))
    return SetBlock(
        source=profile.source,
        items=tuple(profile.counts)[: len(counts)],
        item_weights=weigh(_rarity(counts, profile.n_rows)).astype(np.float32),
        n_buckets=min(max(n_buckets, _MIN_BUCKETS), _MAX_BUCKETS),
        rare_weight=float(weigh(_rarity(rare_count, profile.n_rows))[0]),
        length=_block_length(profile, all_counts, other_variance),
        is_opaque=profile.is_opaque,
        seen=profile.seen,
    )


def _rarity(counts: Floats, n_rows: int) -> Floats:
    """The inverse document frequency of items that so many rows have."""
    return np.asarray(np.log((1 + n_rows) / (1 + np.minimum(counts, n_rows))))


def _gentle_weights(rarity: Floats) -> Floats:
    """For any table. Where classes are large, rare items are mostly noise, and steeper weights let them decide."""
    return np.sqrt(1 + rarity)


def _steep_weights(rarity: Floats) -> Floats:
    """For files. Their common items come from the compiler, and a family is known by a few rare ones."""
    return np.maximum(rarity, _MIN_ITEM_WEIGHT)


def _block_length(profile: ItemCounts, counts: Floats, other_variance: float) -> float:
    """A set weighs what its items would as indicator columns, but no more than all other columns together."""
    if profile.weight is not None:
        return math.sqrt(profile.weight * other_variance)
    n_rows = max(profile.n_rows, 1)
    variance = profile.n_items / n_rows - float(np.sum((counts / n_rows) ** 2))
    as_indicators = max(variance / _INDICATOR_SPREAD**2, 1.0)
    return math.sqrt(min(as_indicators, other_variance))


def _find(values: Indices, rising: Indices) -> Indices:
    """Each value's position in a rising array, or -1."""
    if not len(rising):
        return np.full(len(values), -1)
    positions = np.minimum(np.searchsorted(rising, values), len(rising) - 1)
    return np.where(rising[positions] == values, positions, -1)
