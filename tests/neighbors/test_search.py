import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fedsom.base.errors import FedsomError
from fedsom.neighbors.search import nearest

FORMS = [(np.asarray, np.asarray), (sparse.csr_array, np.asarray), (sparse.csr_array, sparse.csr_array)]
each_form = pytest.mark.parametrize(("row_form", "reference_form"), [*FORMS, (np.asarray, sparse.csr_array)])


def assert_exact(rows, references, k, found, rtol=1e-5):
    """Near ties may fall either way, but the distances must be the smallest, and those of the named references."""
    (index, squared), expected = found, cdist(rows, references, "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(expected, axis=1)[:, :k], rtol=rtol)
    np.testing.assert_allclose(squared, np.take_along_axis(expected, index, axis=1), rtol=rtol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 2, 7])
def test_any_sizes_match_brute_force(dtype, k):
    rng = np.random.default_rng(k)
    for _ in range(60):
        n_rows, n_references, width = rng.integers(1, [50, 40, 40])
        rows, references = (rng.normal(size=(n, width)).astype(dtype) for n in (n_rows, n_references))
        assert_exact(rows, references, k, nearest(rows, references, k), rtol=1e-3)


@each_form
@pytest.mark.parametrize("k", [1, 3])
def test_ties_go_to_the_earlier_reference_and_equal_rows_are_at_zero(row_form, reference_form, k):
    cells = (np.random.default_rng(0).random((300, 12)) < 0.15).astype(np.float32)
    index, squared = nearest(row_form(cells), reference_form(cells[:101]), k)
    expected = cdist(cells, cells[:101], "sqeuclidean")
    np.testing.assert_array_equal(index, expected.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(squared, np.sort(expected, axis=1)[:, :k])


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda cells: cells + 1e6,
        lambda cells: (cells + 1e3).astype(np.float32),
        lambda cells: cells * 1e-30,
        lambda cells: cells * 1e30,
        lambda cells: cells * np.logspace(-6, 6, 20),
        lambda cells: cells + 1e6 * (np.arange(len(cells)) % 97 == 0)[:, None] * cells,
    ],
    ids=["offset", "float32 offset", "tiny", "huge", "mixed units", "outliers"],
)
def test_awkward_numbers_lose_no_digits(spoil, k):
    rows, references = np.split(spoil(np.random.default_rng(0).normal(size=(600, 20))), [400])
    assert_exact(rows, references, k, nearest(rows, references, k))


def test_a_rows_answer_does_not_depend_on_the_rows_beside_it():
    rows, references = np.split(np.random.default_rng(0).normal(size=(140, 33)), [40])
    alone = [nearest(row[None], references)[1].item() for row in rows]
    assert nearest(rows, references)[1].ravel().tolist() == alone


@each_form
def test_no_rows_and_too_few_references(row_form, reference_form):
    assert nearest(row_form(np.zeros((0, 2))), reference_form(np.eye(2)))[0].shape == (0, 1)
    assert nearest(row_form(np.eye(2)), reference_form(np.eye(2)), 5)[0].tolist() == [[0, 1], [1, 0]]


@each_form
@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("k", [1, 2])
def test_unusable_rows_are_named(row_form, reference_form, width, k):
    rows, references = np.ones((30, width)), reference_form(np.eye(width))
    with pytest.raises(FedsomError, match=f"Expected rows of {width} columns; got 2"):
        nearest(row_form(rows[:, :2]), references, k)
    for value, message in [(np.nan, "Row 17, column 1 is NaN"), (np.inf, "is infinity"), (1e200, "overflow")]:
        rows[17, 1] = value
        with pytest.raises(FedsomError, match=message):
            nearest(row_form(rows), references, k)
