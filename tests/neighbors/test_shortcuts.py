"""The searches that make use of a map's nodes lying on a smooth sheet."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedsom.base.errors import FedsomError
from fedsom.neighbors import flat_part
from fedsom.neighbors.index import FlatPart, NeighborIndex


@pytest.fixture(autouse=True)
def _shortlists_for_any_size(monkeypatch):
    monkeypatch.setattr(flat_part, "_MIN_SHORTLIST_WORK", 0)
    monkeypatch.setattr(flat_part, "_MIN_SHORTLIST_VALUES", 0)


def nearest_by_subspace(rows, references):
    return NeighborIndex.over(references).best_match(rows, in_parts=True)


def nearest_by_shortlist(rows, references):
    return NeighborIndex.over(references).best_match(rows, rough=True)


def sheet(n_rows, width, noise, seed):
    rng = np.random.default_rng(seed)
    waves = np.random.default_rng(0).normal(size=(3, width))
    return np.sin(rng.random((n_rows, 2)) @ waves[:2] * 3 + waves[2]) + noise * rng.normal(size=(n_rows, width))


def assert_nearest(rows, references):
    (index, squared), expected = nearest_by_subspace(rows, references), cdist(rows, references, "sqeuclidean")
    np.testing.assert_allclose(squared[:, 0], expected.min(axis=1), rtol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(expected, index, axis=1)[:, 0], expected.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (1e6, np.float64), (128, np.uint8)])
def test_the_subspace_bound_rules_out_no_best_reference(offset, dtype, monkeypatch):
    monkeypatch.delattr(FlatPart, "query")  # the plain search must not be what passes
    assert_nearest((20 * sheet(700, 200, 0.3, 1) + offset).astype(dtype), 20 * sheet(300, 200, 0.02, 2) + offset)


@pytest.mark.parametrize(("noise", "scale"), [(10, 1), (0.02, 1e-25), (0.02, 1e25)])
def test_the_subspace_search_falls_back_where_its_bound_is_no_use(noise, scale):
    assert_nearest(scale * sheet(300, 200, noise, 1), scale * sheet(300, 200, noise, 2))


def test_the_subspace_search_gives_ties_to_the_earlier_reference():
    references = np.tile(sheet(150, 200, 0.02, 2), (2, 1))
    assert nearest_by_subspace(references, references)[0].ravel().tolist() == [*range(150)] * 2


def test_the_shortlist_finds_the_best_or_nearly():
    rows, references = sheet(3000, 20, 0.3, 1), sheet(900, 20, 0, 2)
    (index, squared), expected = nearest_by_shortlist(rows, references), cdist(rows, references, "sqeuclidean")
    np.testing.assert_allclose(squared, np.take_along_axis(expected, index, axis=1), rtol=1e-5)
    assert 0.97 < (index[:, 0] == expected.argmin(axis=1)).mean() < 1
    assert squared.mean() < 1.002 * expected.min(axis=1).mean()


def test_the_shortlist_copes_with_equal_references():
    index, squared = nearest_by_shortlist(np.zeros((50, 4)), np.ones((300, 4)))
    assert (index.max(), squared.min(), squared.max()) == (0, 4, 4)


@pytest.mark.parametrize("search", [nearest_by_subspace, nearest_by_shortlist])
def test_a_bad_cell_is_named(search):
    rows = sheet(300, 200, 0.3, 1)
    rows[123, 4] = np.nan
    with pytest.raises(FedsomError, match="Row 123, column 4 is NaN"):
        search(rows, sheet(300, 200, 0.02, 2))
