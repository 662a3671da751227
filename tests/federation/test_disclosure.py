"""The rule itself, on cases worked by hand, and the groups that it is applied to."""

import numpy as np
import pytest
from scipy import sparse

from fedsom.base.matrices import dense
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.federation.groups import microaggregate

RULE = DisclosurePolicy(5)
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def column(*runs):
    return np.array([value for run in runs for value in run], float)[:, None]


@each_form
def test_an_outlier_is_pulled_in_to_twice_the_fifth_farthest(form):
    cells = column([0] * 30, [1, 2, 3, 4, 5, 1e9])
    assert dense(RULE.winsorize(form(cells)))[-6:, 0].tolist() == [1, 2, 3, 4, 4, 4]


@each_form
def test_a_column_that_varies_in_too_few_rows_becomes_constant(form):
    assert set(dense(RULE.winsorize(form(column([7] * 30, [8, 9, 0, 3]))))[:, 0]) == {7}


def test_ordinary_cells_blanks_and_words_are_left_alone():
    rows = np.random.default_rng(0).uniform(size=(200, 3))
    rows[:150, 1], rows[7, 2] = np.nan, np.inf
    np.testing.assert_array_equal(RULE.winsorize(rows), rows)


def test_five_rows_are_not_flattened_to_the_middle_one():
    assert RULE.winsorize(column([1, 2, 3, 4, 1000]))[:, 0].tolist() == [1, 2, 3, 4, 7]


def test_a_far_row_moves_its_mean_no_more_than_an_ordinary_one():
    """The plain mean is 19, the middle distance to it 9, and the far row's distance 36: it weighs a quarter."""
    found = RULE.means(column([10, 10, 10, 10, 55]), np.zeros(5, int), [])
    assert found[0, 0] == pytest.approx((40 + 55 / 4) / 4.25)


@each_form
def test_rare_cells_are_pooled_with_the_neighbours_or_dropped(form):
    """A wide first column gives all rows nearly the same weight."""
    cells = np.zeros((40, 4))
    cells[:, 0] = np.tile([-1e4, 1e4], 20)
    cells[:5, 1] = 2  # enough in the first group
    cells[[0, 1, 2, 10, 11], 2] = 4  # enough in the first two together
    cells[[0, 1, 20, 21, 22, 30], 3] = 1  # enough in no block
    found = dense(RULE.means(form(cells), np.arange(40) // 10, [np.array([0, 0, 1, 1])]))
    np.testing.assert_allclose(found[:, 1:].T, [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]], atol=1e-4)


def test_stray_cells_join_a_part_so_that_the_total_does_not_give_them_back():
    cells = np.column_stack([np.tile([-1e4, 1e4], 10), column([2] * 5, [0] * 14, [7])])
    np.testing.assert_allclose(RULE.means(cells, np.arange(20) // 10, [])[:, 1], [1.7, 0], atol=1e-4)


def test_a_scaled_zero_counts_as_zero():
    cells = column([-0.3] * 9, [2.5])
    assert RULE.means(cells, np.zeros(10, int), [], zeros=np.array([-0.3]))[0, 0] == -0.3


def test_label_counts_do_not_tell_one_odd_row_from_none():
    sizes, pools = np.array([8, 6]), [np.array([0, 0])]
    pure, odd = (
        RULE.label_counts(np.array(counts, float), sizes, pools) for counts in ([[8, 0], [0, 6]], [[7, 1], [0, 6]])
    )
    assert pure.tolist() == odd.tolist() == [[5, 0], [0, 5]]
    spread = RULE.label_counts(
        np.array([[5.0, 3], [4, 2]]), sizes, pools
    )  # five of the second label, over nine free rows
    np.testing.assert_allclose(spread, [[5, 5 * 3 / 9], [0, 5 * 6 / 9]])


@pytest.mark.parametrize("seed", range(12))
def test_every_group_has_min_count_rows(seed):
    rng = np.random.default_rng(seed)
    least, most = int(rng.integers(1, 9)), int(rng.choice([1, 7, 1000]))
    points = rng.standard_cauchy((int(rng.integers(least, 400)), int(rng.integers(1, 6))))
    groups = microaggregate(points, most, DisclosurePolicy(least), rng)
    sizes = np.bincount(groups.of_row)
    assert sizes.min() >= least
    assert len(sizes) == most or (len(sizes) < most and sizes.max() < 2 * least)
    for finer, coarser in zip(groups.pools, groups.pools[1:], strict=False):
        assert len(set(zip(finer, coarser, strict=True))) == len(set(finer))
