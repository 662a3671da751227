import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from fedsom.base.errors import FedsomError
from fedsom.neighbors.graph import neighbor_graph


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_small_graph_is_exact(form):
    rows = np.random.default_rng(0).normal(size=(300, 9))
    expected = cdist(rows, rows, "sqeuclidean") + np.diag(np.full(300, np.inf))
    index, squared = neighbor_graph(form(rows), 6)
    np.testing.assert_array_equal(index, np.argsort(expected, axis=1)[:, :6])
    np.testing.assert_allclose(squared, np.sort(expected, axis=1)[:, :6], rtol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 2, 30, 9000])
def test_a_row_among_its_duplicates_is_not_its_own_neighbour(n_rows):
    index, squared = neighbor_graph(np.ones((n_rows, 3), np.float32), 4)
    assert index.shape == (n_rows, min(4, n_rows - 1))
    assert (index != np.arange(n_rows)[:, None]).all()
    assert not squared.any()


@pytest.mark.parametrize(("width", "n_blobs"), [(2, 1), (24, 1), (24, 700)])
def test_a_large_graph_finds_most_neighbours(width, n_blobs):
    rows = make_blobs(10_000, width, centers=n_blobs, random_state=0)[0]
    index, squared = neighbor_graph(rows, 14)
    expected = cdist(rows[:500], rows, "sqeuclidean")
    true = np.argsort(expected, axis=1)[:, 1:15]
    assert (index[:500, :, None] == true[:, None]).any(axis=2).mean() >= 0.95
    np.testing.assert_allclose(squared[:500], np.take_along_axis(expected, index[:500], axis=1), rtol=1e-3)


def test_one_seed_gives_one_graph_on_any_number_of_threads(monkeypatch):
    rows, found = np.random.default_rng(0).normal(size=(9000, 10)), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(neighbor_graph(rows, 5)[0])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("n_rows", [50, 9000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_missing_cell_is_named(n_rows, dtype):
    rows = np.random.default_rng(0).normal(size=(n_rows, 3)).astype(dtype)
    rows[7, 2] = np.nan
    with pytest.raises(FedsomError, match="Row 7, column 2 is NaN"):
        neighbor_graph(rows, 3)
