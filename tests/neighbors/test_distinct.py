import itertools

import numpy as np
import pytest
from scipy import sparse

from fedsom.neighbors.distinct import distinct_rows, fingerprints


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_distinct_rows_match_numpy(form):
    rows = np.random.default_rng(0).integers(-1, 2, size=(20_000, 8)).astype(np.float32)
    first, inverse = distinct_rows(form(rows))
    np.testing.assert_array_equal(first, np.sort(np.unique(rows, axis=0, return_index=True)[1]))
    np.testing.assert_array_equal(rows[first][inverse], rows)


def test_a_fingerprint_depends_on_values_alone():
    rows = np.array([[0, 3, 0], [0, 0, 0], [1, 0, 200]])
    stored_zero = sparse.csr_array(([0.0, 3, 1, 200], [0, 1, 0, 2], [0, 2, 2, 4]), shape=(3, 3))
    for same in (rows.astype(np.uint8), np.where(rows, rows, -0.0), sparse.csr_array(rows), stored_zero):
        np.testing.assert_array_equal(fingerprints(same), fingerprints(rows))


def test_the_same_values_in_other_columns_differ():
    assert len(set(fingerprints(np.array(list(itertools.permutations(range(7))))))) == 5040


def test_no_rows():
    assert [len(part) for part in distinct_rows(np.zeros((0, 3)))] == [0, 0]
