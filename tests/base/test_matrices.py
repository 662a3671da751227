import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import blocks, check_finite, dense, sample_positions, squared_norms, stack, unit_rows
from fedsom.base.pca import principal_axes

forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@forms
def test_unit_rows_match_scikit_learn(form):
    rows = np.array([[3, 4], [0, 0], [200, 0]], np.uint8)
    assert squared_norms(form(rows)).tolist() == [25, 0, 40_000]
    np.testing.assert_allclose(dense(unit_rows(form(rows))), normalize(rows), rtol=1e-6)


@forms
def test_blocks_cover_every_row_once(form):
    rows = form(np.arange(1, 71).reshape(10, 7))
    parts = [rows[at] for at in blocks(rows, 21)]
    assert [part.shape[0] for part in parts] == [3, 3, 3, 1]
    np.testing.assert_array_equal(dense(stack(parts)), dense(rows))


@forms
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_cell_is_named_by_its_place(form, value, word):
    rows = np.ones((5000, 1000), np.float32)
    rows[4500, 17] = value
    with pytest.raises(FedsomError, match=f"Row 4500, column 17 is {word}"):
        check_finite(form(rows))


def test_sampled_positions_rise_and_never_repeat():
    rng = np.random.default_rng(0)
    assert sample_positions(3, 5, rng).tolist() == [0, 1, 2]
    assert (np.diff(sample_positions(100, 90, rng)) > 0).sum() == 89


@forms
@pytest.mark.parametrize("width", [5, 60])
def test_weighted_principal_axes_match_scikit_learn_on_repeated_rows(form, width):
    rng = np.random.default_rng(0)
    rows, repeats = rng.normal(size=(300, width)) * 0.6 ** np.arange(width) + 1000, rng.integers(4, size=300)
    mean, axes, deviations = principal_axes(form(rows), 3, repeats.astype(float))
    expected = PCA(3, svd_solver="full").fit(np.repeat(rows, repeats, axis=0))
    np.testing.assert_allclose(mean, expected.mean_)
    np.testing.assert_allclose(axes, expected.components_, atol=1e-5)
    np.testing.assert_allclose(deviations**2, expected.explained_variance_, rtol=0.01)
