"""Columns that give the label away."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, dense, sample_positions
from fedsom.neighbors.distinct import distinct_rows
from fedsom.tables.categorical import Categorical

_SIBLING, _LEAK = 0.99, 0.9
_ROWS, _COLUMNS = 2000, 300


def label_siblings(label: Categorical, columns: dict[str, Categorical]) -> dict[str, str]:
    """The text columns that only coarsen or refine the label, with that as the reason."""
    finer = [name for name, text in columns.items() if _determines(text, label)]
    sources = [label, *(columns[name] for name in finer if len(columns[name].levels) <= 20 * len(label.levels))]
    coarser = [name for name, text in columns.items() if any(_determines(source, text) for source in sources)]
    return dict.fromkeys(coarser, "is a sibling of the label") | dict.fromkeys(finer, "gives the label away")


def leaking_numbers(label: Categorical, numbers: Array | sparse.csr_array) -> Array:
    """The columns by which alone, once sorted, nearly every row lies beside one of its own label."""
    rng, labelled = np.random.default_rng(0), np.flatnonzero(label.codes >= 0)
    at = rng.permutation(labelled[sample_positions(len(labelled), _ROWS, rng)])
    at = at[distinct_rows(numbers[at])[0]]  # copies of a row would agree under any column
    if len(at) < 30:
        return np.zeros(0, int)
    numbers, codes = numbers[at], label.codes[at]
    busiest = np.sort(np.argsort(-np.asarray((numbers != 0).sum(axis=0)), kind="stable")[:_COLUMNS])
    ordered = codes[np.argsort(dense(numbers[:, busiest]).T, axis=1, kind="stable")]
    chance = ((np.bincount(codes) / len(codes)) ** 2).sum()
    differing = (ordered[:, 1:] != ordered[:, :-1]).mean(axis=1)
    return np.asarray(busiest[differing < (1 - _LEAK) * (1 - chance)])


def _determines(source: Categorical, target: Categorical) -> bool:
    """Whether rows that share a level of `source` nearly always share that of `target`, as chance would not."""
    both = (source.codes >= 0) & (target.codes >= 0)
    if both.sum() < 8:
        return False
    table = sparse.csr_array((np.ones(both.sum()), (source.codes[both], target.codes[both])))
    repeated = table.sum(axis=1) > 1
    table = table[np.flatnonzero(repeated)]
    if table.sum() < both.sum() / 2:
        return False
    wrong_without = table.sum() - table.sum(axis=0).max()
    wrong_with = table.sum() - table.max(axis=1).sum()
    return bool(wrong_without >= 4 and wrong_with <= (1 - _SIBLING) * wrong_without)
