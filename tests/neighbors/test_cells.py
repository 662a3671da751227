import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedsom.neighbors.cell_search import Target, search_cells
from fedsom.neighbors.dense_part import DensePart
from fedsom.neighbors.search import nearest

KINDS = {
    "noise": lambda rng, n, d: rng.normal(size=(n, d)),
    "clumps": lambda rng, n, d: rng.normal(size=(9, d))[rng.integers(9, size=n)] * 30 + rng.normal(size=(n, d)),
    "offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e4,
    "outliers": lambda rng, n, d: rng.normal(size=(n, d)) * np.where(rng.random((n, 1)) < 0.01, 1e6, 1),
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-12,
    "identical": lambda rng, n, d: np.ones((n, d)),
}


def through_cells(rows, references, k, n_cells=40, reach=None):
    return search_cells([Target(DensePart.arrange(references, n_cells), reach=reach)], rows, k)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("width", "k"), [(1, 3), (3, 1), (7, 70), (33, 5)])
def test_cells_pass_by_nothing_that_is_nearer(kind, width, k):
    points = KINDS[kind](np.random.default_rng(width), 1801, width).astype(np.float32)
    rows, references = points[:501], points[300:]
    index, squared = through_cells(rows, references, k)
    expected = cdist(rows, references, "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(expected, axis=1)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(squared, np.take_along_axis(expected, index, axis=1), rtol=1e-5)
    assert (np.diff(np.sort(index, axis=1)) > 0).all()


def test_ties_go_to_the_earlier_reference_across_cells():
    points = np.random.default_rng(0).integers(5, size=(2000, 4)).astype(np.float32)
    expected = np.argsort(cdist(points[:400], points, "sqeuclidean"), axis=1, kind="stable")[:, :12]
    np.testing.assert_array_equal(through_cells(points[:400], points, 12)[0], expected)


def test_a_large_search_gives_each_row_what_it_gets_in_a_small_one():
    rows, references = np.random.default_rng(0).normal(size=(2, 9000, 12))
    for among_many, among_few in zip(nearest(rows, references, 5), nearest(rows[:50], references, 5), strict=True):
        np.testing.assert_array_equal(among_many[:50], among_few)


def test_a_short_reach_misses_some_neighbours_but_measures_the_rest_exactly():
    points = np.random.default_rng(0).normal(size=(2000, 10)).astype(np.float32)
    index, squared = through_cells(points, points, 8, reach=0.1)
    expected = cdist(points, points, "sqeuclidean")
    assert 0.5 < (squared <= np.sort(expected, axis=1)[:, 7:8] * 1.0001).mean() < 0.99
    np.testing.assert_allclose(squared, np.take_along_axis(expected, index, axis=1), rtol=1e-5)
