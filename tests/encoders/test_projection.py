from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from fedsom import SPML, FedsomError
from fedsom.base import archive
from fedsom.encoders.projection import Projection, fit_compact_pca

WIDTH = 2**20
RNG = np.random.default_rng(0)
USED = np.sort(RNG.choice(WIDTH, 20, replace=False))
NARROW = (RNG.random((200, 20)) < np.linspace(0.1, 0.5, 20)).astype(np.float32)


def spread(narrow):
    cells = sparse.coo_array(narrow)
    return sparse.csr_array((cells.data, (cells.row, USED[cells.col])), shape=(len(narrow), WIDTH))


def test_pca_of_a_million_columns_stores_only_those_that_are_used():
    stored = archive.to_bytes(fit_compact_pca(spread(NARROW), 5))
    assert len(stored) < 5000
    projection = archive.from_bytes(Projection, stored, "it")
    expected = PCA(5).fit_transform(NARROW.astype(float))
    np.testing.assert_allclose(pdist(projection.transform(spread(NARROW))), pdist(expected), atol=1e-4)

    unseen = sparse.csr_array(([1.0], ([0], [USED[0] + 1])), shape=(1, WIDTH))
    row = spread(NARROW[:1])
    np.testing.assert_array_equal(projection.transform(row + unseen), projection.transform(row))


def test_spml_of_a_million_columns_is_that_of_the_used_ones():
    labels = NARROW[:, -1]
    wide = SPML(2, max_iter=3, random_state=0).fit(spread(NARROW), labels)
    narrow = SPML(2, max_iter=3, random_state=0).fit(sparse.csr_array(NARROW), labels)
    assert wide.model_.components.shape == (2, 20)
    np.testing.assert_allclose(wide.transform(spread(NARROW)), narrow.transform(NARROW), atol=1e-4)
    np.testing.assert_allclose(wide.components_[:, USED], narrow.components_, atol=1e-5)


@pytest.mark.parametrize("change", [{"n_columns": 5}, {"n_columns": None}, {"columns": USED[:3]}])
def test_columns_that_do_not_fit_are_refused(change):
    with pytest.raises(FedsomError, match="expected"):
        replace(fit_compact_pca(spread(NARROW), 2), **change)
