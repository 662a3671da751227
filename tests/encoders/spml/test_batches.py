from itertools import islice

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fedsom.encoders.spml.batches import draw_positions, make_batch


def draws(sizes, size, n_draws):
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return classes, list(islice(draw_positions(classes, size, rng), n_draws))


def test_neighbours_are_the_nearest_other_rows_of_the_class():
    points, weights = np.random.default_rng(0).normal(size=(61, 3)), np.array([1, 5, 0.2])
    groups = make_batch(points, np.repeat([0, 1, 2], [40, 1, 20]), 3, weights).groups
    assert [(group.number, group.span) for group in groups] == [(0, slice(0, 40)), (2, slice(41, 61))]
    for group in groups:
        expected = NearestNeighbors(n_neighbors=3).fit(points[group.span] * weights).kneighbors()[1]
        np.testing.assert_array_equal(np.sort(group.neighbors), np.sort(expected))


def test_few_rows_are_all_in_every_batch():
    _, batches = draws([5, 1, 9], 100, 2)
    assert [sorted(batch) for batch in batches] == [list(range(15))] * 2


def test_batches_are_sorted_by_class_and_hold_a_rare_class_whole():
    classes, batches = draws([2000, 3, 1000], 100, 300)
    for batch in batches:
        assert len(set(batch)) == len(batch)
        np.testing.assert_array_equal(classes[batch], np.repeat([0, 1, 2], [66, 3, 33]))
    assert len(np.unique(np.concatenate(batches))) > 2990


def test_many_classes_take_turns_so_that_each_meets_itself():
    classes, batches = draws([20] * 300, 100, 300)
    assert all(set(np.bincount(classes[batch])) == {0, 10} and len(batch) == 100 for batch in batches)
    assert len(np.unique(classes[np.concatenate(batches)])) == 300
