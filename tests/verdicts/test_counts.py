"""Counts of labels, against hand-worked cases."""

import numpy as np

from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable


def test_tallies_add_up_by_name():
    total = CountTable.of(Categorical.of(["a", "b", None]), np.array([0, 0, 1]), 3) + CountTable.of(
        Categorical.of(["c", "b"]), np.array([2, 0]), 3
    )
    assert [total.commonest(node) for node in range(3)] == [{"b": 2 / 3, "a": 1 / 3}, {}, {"c": 1}]
    assert total.majority()[0].tolist() == [1, -1, 2]


def test_shares_are_of_all_rows():
    counts = CountTable.of(Categorical.of(["alder"] + [None] * 49), np.zeros(50, int), 1)
    assert counts.commonest(0, n_rows=50) == {"alder": 0.02}
