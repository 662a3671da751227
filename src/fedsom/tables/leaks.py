"""Columns that give the label away."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array, Indices, Mask, Matrix, dense, sample_positions
from fedsom.neighbors.distinct import distinct_rows
from fedsom.tables import reasons
from fedsom.tables.categorical import Categorical

_SIBLING = 0.99  # the share of the errors of guessing that a column must remove; labels have slips
_LEAK = 0.9  # the same for a number, which is judged by its neighbours and so errs at each border
_MAX_ROWS = 2000
_MAX_COLUMNS = 300
_MIN_ROWS = 30  # among fewer, some column will agree with the label by chance
_MIN_ERRORS = 4  # removing fewer errors than this shows nothing
_MIN_CHANCE_CHANGES = 10  # a column that follows the label must avoid so many changes between rows of one label
_MIN_CHANCE = 0.05  # of a change; a column that is seldom set is more likely the true mark of a small family
_MAX_FINER = 20  # a column with more levels for each label could determine others by chance


class NumberLeaks(NamedTuple):
    predicting: Indices  # once sorted by such a column, nearly every row lies beside one of its own label
    following: Indices  # the other columns in which nearly all rows of a label have one value


def label_siblings(label: Categorical, columns: dict[str, Categorical]) -> dict[str, str]:
    """The text columns that only coarsen or refine the label, with that as the reason."""
    finer = [name for name, text in columns.items() if _determines(text, label)]
    finer_labels = [columns[name] for name in finer if columns[name].n_levels <= _MAX_FINER * label.n_levels]
    sources = [label, *finer_labels]
    coarser = [name for name, text in columns.items() if any(_determines(source, text) for source in sources)]
    return dict.fromkeys(coarser, reasons.LABEL_SIBLING) | dict.fromkeys(finer, reasons.GIVES_LABEL_AWAY)


def is_copy_of_label(label: Categorical, column: Categorical) -> bool:
    """Whether the column is the label, or groups of labels, under other names."""
    return _determines(label, column)


def leaking_numbers(label: Categorical, numbers: Matrix) -> NumberLeaks:
    """The numeric columns that seem to be made from the label, among those that are set most often."""
    rng = np.random.default_rng(0)
    labelled = np.flatnonzero(label.codes >= 0)
    rows = rng.permutation(labelled[sample_positions(len(labelled), _MAX_ROWS, rng)])
    first_copies, _ = distinct_rows(numbers[rows])  # copies of a row would agree under any column
    rows = rows[first_copies]
    if len(rows) < _MIN_ROWS:
        return NumberLeaks(np.zeros(0, int), np.zeros(0, int))

    numbers = numbers[rows]
    n_set = np.asarray((numbers != 0).sum(axis=0))
    busiest = np.sort(np.argsort(-n_set, kind="stable")[:_MAX_COLUMNS])
    values = dense(numbers[:, busiest])
    predicts = _predict_label(values, label.codes[rows])
    follows = _follow_label(values, label.codes[rows])
    return NumberLeaks(busiest[predicts], busiest[follows & ~predicts])


def _predict_label(values: Array, labels: Indices) -> Mask:
    ordered_labels = labels[np.argsort(values.T, axis=1, kind="stable")]
    share_changing = (ordered_labels[:, 1:] != ordered_labels[:, :-1]).mean(axis=1)
    by_chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    return np.asarray(share_changing < (1 - _LEAK) * by_chance)


def _follow_label(values: Array, labels: Indices) -> Mask:
    """The rows are in random order, so changes between neighbours there are what chance gives."""
    values = np.nan_to_num(values)
    order = np.argsort(labels, kind="stable")
    shares_label = labels[order][1:] == labels[order][:-1]
    by_label = values[order]
    n_changes = (by_label[1:] != by_label[:-1])[shares_label].sum(axis=0)
    chance = (values[1:] != values[:-1]).mean(axis=0)
    n_by_chance = chance * shares_label.sum()
    varies = (chance >= _MIN_CHANCE) & (n_by_chance >= _MIN_CHANCE_CHANGES)
    return np.asarray(varies & (n_changes <= (1 - _SIBLING) * n_by_chance))


def _determines(source: Categorical, target: Categorical) -> bool:
    """Whether rows that share a level of `source` nearly always share that of `target`, as chance would not."""
    has_both = (source.codes >= 0) & (target.codes >= 0)
    n_rows = np.count_nonzero(has_both)
    if n_rows < 2 * _MIN_ERRORS:
        return False
    table = sparse.csr_array((np.ones(n_rows), (source.codes[has_both], target.codes[has_both])))
    table = table[np.flatnonzero(table.sum(axis=1) > 1)]  # a level of one row determines anything
    if table.sum() < n_rows / 2:
        return False
    errors_without = table.sum() - table.sum(axis=0).max()
    errors_with = table.sum() - table.max(axis=1).sum()
    return bool(errors_without >= _MIN_ERRORS and errors_with <= (1 - _SIBLING) * errors_without)
