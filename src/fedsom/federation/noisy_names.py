"""Names that come from rows, such as levels, items and labels. One is shared only if many units have it."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices
from fedsom.federation.mechanism import Account
from fedsom.tables.categorical import Categorical
from fedsom.tables.item_sets import ItemSets


def common_levels(texts: Sequence[Categorical], min_count: int, account: Account, share: float) -> list[dict[str, int]]:
    """For each column, the levels that may be named and their noisy counts, commonest first. The level "" is blank."""
    levels = [("", *text.levels) for text in texts]
    starts = np.cumsum([0, *map(len, levels)])
    keys = np.column_stack([start + 1 + text.codes for start, text in zip(starts, texts, strict=False)])
    common = account.common(_marks(keys, int(starts[-1])), share)
    counts = np.rint(common.weights * math.sqrt(len(texts)))  # every unit has one key in each column
    columns = np.searchsorted(starts, common.keys, side="right") - 1
    found: list[dict[str, int]] = [{} for _ in texts]
    for key, column, count in zip(common.keys, columns, counts, strict=True):
        if count >= min_count:
            found[column][levels[column][key - starts[column]]] = int(count)
    return [_commonest_first(own) for own in found]


def common_items(
    sets: ItemSets, n_rows: int, min_count: int, account: Account, share: float
) -> tuple[dict[str, int], int]:
    """The items that may be named, with about how many of `n_rows` rows have each; and the sum of the rows' sizes."""
    everyone = sparse.csr_array(np.ones((len(sets), 1), bool))
    common = account.common(sparse.hstack([everyone, sets.membership], "csr"), share)
    if not len(common.keys) or common.keys[0] != 0:
        return {}, n_rows
    # A unit of t items gives each about 1 / sqrt(t), and as much to the key that all have.
    rows_per_weight = n_rows / common.weights[0]
    counts = np.rint(np.minimum(common.weights[1:] * rows_per_weight, n_rows)).astype(int)
    names = sets.names_at(common.keys[1:] - 1)
    named = {name: count for name, count in zip(names, counts.tolist(), strict=True) if count >= min_count}
    n_items = round(n_rows * (rows_per_weight**2 - 1))
    return _commonest_first(named), max(n_items, sum(named.values()) + 1)


def _marks(keys: Indices, n_keys: int) -> sparse.csr_array:
    """(units, keys), from the same number of keys for each unit."""
    starts = np.arange(len(keys) + 1) * keys.shape[1]
    return sparse.csr_array((np.ones(keys.size, bool), keys.ravel(), starts), (len(keys), n_keys))


def _commonest_first(counts: dict[str, int]) -> dict[str, int]:
    """Ties go by name, never by the order of the rows."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
