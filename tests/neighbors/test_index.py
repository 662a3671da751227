"""The stored index, against SciPy's distances."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import dense
from fedsom.neighbors import index as index_module
from fedsom.neighbors.index import FlatPart, NeighborIndex

PART_ENDS = [3000, 3040, 5200]  # two parts with cells, and a flat one between


def amounts(n_rows, rng, width=12):
    """Forty overlapping families."""
    centres = np.random.default_rng(0).normal(size=(40, width))
    return (2 * centres[rng.integers(40, size=n_rows)] + rng.normal(size=(n_rows, width))).astype(np.float32)


def sets(n_rows, rng, width=300):
    """Forty families that each favour their own items."""
    shares = 0.7 * (np.random.default_rng(0).random((40, width)) < 0.06) + 0.01
    has = rng.random((n_rows, width)) < shares[rng.integers(40, size=n_rows)]
    return sparse.csr_array(has * rng.uniform(0.5, 1.5, (n_rows, width)), dtype=np.float32)


def records(n_rows, rng):
    """Amounts in the middle of items."""
    return sparse.csr_array(sparse.hstack([sets(n_rows, rng, 99), amounts(n_rows, rng, 70) / 3, sets(n_rows, rng, 50)]))


def long_records(n_rows, rng):
    """So many values that their sketches are stored too."""
    return sparse.csr_array(sparse.hstack([amounts(n_rows, rng, 250), 4 * sets(n_rows, rng)]))


def build(rows, ends=PART_ENDS):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_module, "_MAX_FLAT_ROWS", 0)
        parts = [NeighborIndex.build(rows[start:stop]) for start, stop in zip([0, *ends], ends, strict=False)]
    return NeighborIndex.joined(parts)


@pytest.fixture(scope="module", params=[amounts, sets, records, long_records])
def case(request):
    """Rows, their index as read back from a file, new queries, and all squared distances."""
    rng = np.random.default_rng(1)
    rows, queries = request.param(PART_ENDS[-1], rng), request.param(300, rng)
    index = archive.from_bytes(NeighborIndex, archive.to_bytes(build(rows)), "index")
    assert [isinstance(part, FlatPart) for part in index.parts] == [False, True, False]
    return rows, index, queries, cdist(dense(queries), dense(rows), "sqeuclidean")


def test_rows_come_back_bit_for_bit(case):
    rows, index, _, _ = case
    for at in (slice(None), slice(2990, 3050), [5199, 0, 3001, 0, -1], []):
        assert sparse.issparse(index[at]) == sparse.issparse(rows)
        assert dense(index[at]).tobytes() == dense(rows[at]).tobytes()
    with pytest.raises(IndexError):
        index[[5200]]


@pytest.mark.parametrize("share", [1, 0.5, 0.004])
@pytest.mark.parametrize("k", [1, 9, 700])
def test_an_exact_query_matches_brute_force(case, k, share):
    _, index, queries, expected = case
    allowed = np.random.default_rng(k).random(len(index)) < share
    expected = np.where(allowed, expected, np.inf)
    positions, squared = index.query(queries, k, allowed=None if share == 1 else allowed)
    np.testing.assert_allclose(squared, np.sort(expected, axis=1)[:, : min(k, allowed.sum())], rtol=1e-5)
    np.testing.assert_allclose(squared, np.take_along_axis(expected, positions, axis=1), rtol=1e-5)
    assert (np.diff(np.sort(positions, axis=1)) > 0).all()


@pytest.mark.parametrize("share", [1, 0.02])
@pytest.mark.parametrize("k", [1, 16])
def test_an_inexact_query_finds_99_of_100(case, k, share):
    _, index, queries, expected = case
    allowed = np.random.default_rng(k).random(len(index)) < share
    expected = np.where(allowed, expected, np.inf)
    positions, squared = index.query(queries, k, allowed=allowed, exact=False)
    np.testing.assert_allclose(squared, np.take_along_axis(expected, positions, axis=1), rtol=1e-5)
    assert (squared <= np.sort(expected, axis=1)[:, k - 1 : k] * 1.0001).mean() >= 0.99


def test_near_copies_do_not_shorten_the_reach_for_new_rows():
    rng = np.random.default_rng(0)
    originals, queries = np.split(rng.normal(size=(1400, 12)).astype(np.float32), [400])
    rows = np.repeat(originals, 40, axis=0) + rng.normal(0, 0.01, (16_000, 12)).astype(np.float32)
    found = build(rows, [16_000]).query(queries, exact=False).positions[:, 0]
    assert (found == cdist(queries, rows).argmin(axis=1)).mean() >= 0.99


@pytest.mark.parametrize("exact", [True, False])
def test_an_answer_depends_on_neither_the_batch_nor_the_threads(case, exact, monkeypatch):
    _, index, queries, _ = case
    together = index.query(queries, 150, exact=exact)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for at in [slice(row, row + 1) for row in range(20)] + [slice(100, 277)]:
        np.testing.assert_array_equal(index.query(queries[at], 150, exact=exact), np.array(together)[:, at])


def test_a_copy_is_found_first_at_distance_zero(case):
    rows, index, _, _ = case
    positions, squared = index.query(rows, 2, exact=False)
    np.testing.assert_array_equal(positions[:, 0], np.arange(len(index)))
    assert not squared[:, 0].any()


def test_queries_may_come_in_the_other_form(case):
    _, index, queries, expected = case
    other = dense(queries).astype(np.float64) if sparse.issparse(queries) else sparse.csr_array(queries)
    np.testing.assert_allclose(index.query(other).squared_distances[:, 0], expected.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_ties_go_to_the_earlier_row_across_parts(form):
    rows = np.random.default_rng(0).choice(3, size=(5200, 6), p=[0.7, 0.2, 0.1]).astype(np.float32)
    expected = np.argsort(cdist(rows[-200:], rows, "sqeuclidean"), axis=1, kind="stable")[:, :30]
    np.testing.assert_array_equal(build(form(rows)).query(form(rows[-200:]), 30).positions, expected)


def test_a_near_copy_among_a_million_columns_loses_no_digits():
    rng = np.random.default_rng(0)
    columns = rng.integers(10**6, size=(2000, 30))  # in no order
    rows = sparse.csr_array((np.full(60_000, 900, np.float32), columns.ravel(), 30 * np.arange(2001)), (2000, 10**6))
    queries = rows[:50].copy()
    queries.data[::30] += 0.125
    index = build(rows, [2000])
    positions, squared = index.query(queries, exact=False)
    assert (positions[:, 0].tolist(), set(squared[:, 0])) == ([*range(50)], {0.125**2})
    assert not (index[:] != rows).nnz


def test_sparse_rows_that_share_many_columns_are_scanned_and_agree():
    rng = np.random.default_rng(0)
    rows = sparse.csr_array(sparse.hstack([amounts(700, rng, 100), sets(700, rng)]))
    index = NeighborIndex.build(rows[100:])
    expected = cdist(dense(rows[:100]), dense(rows[100:]), "sqeuclidean")
    np.testing.assert_allclose(index.query(rows[:100], 4).squared_distances, np.sort(expected)[:, :4], rtol=1e-5)
    assert index.parts[0]._sparse_scan is not None


def test_mistakes_are_named(case):
    _, index, queries, _ = case
    spoilt = dense(queries).copy()
    spoilt[7, 2] = np.nan
    with pytest.raises(FedsomError, match="Row 7, column 2 is NaN"):
        NeighborIndex(index.parts[:1]).query(spoilt, 3, exact=False)
    with pytest.raises(FedsomError, match="each of the 5,200 rows"):
        index.query(queries, allowed=np.ones(9, bool))
    assert index.query(queries, 3, allowed=np.zeros(5200, bool)).positions.shape == (300, 0)


def arrays_of(value, path=()):
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if dataclasses.is_dataclass(item):
            yield from arrays_of(item, (*path, field.name))
        elif isinstance(item, np.ndarray):
            yield (*path, field.name), item


def with_array(value, path, array):
    inner = array if len(path) == 1 else with_array(getattr(value, path[0]), path[1:], array)
    return dataclasses.replace(value, **{path[0]: inner})


def test_any_bytes_in_a_stored_array_give_an_error_or_rows_of_the_index(case):
    _, index, queries, _ = case
    part, rng = index.parts[0], np.random.default_rng(0)
    for path, array in arrays_of(part):
        for share in (0.01, 1):
            noise = rng.integers(256, size=array.nbytes, dtype=np.uint8).view(array.dtype).reshape(array.shape)
            for step in ("take", "exact", "masked"):
                try:
                    damaged = NeighborIndex(
                        (with_array(part, path, np.where(rng.random(array.shape) < share, noise, array)),)
                    )
                    if step == "take":
                        assert np.isfinite(dense(damaged[:])).all()
                    else:
                        allowed = None if step == "exact" else np.arange(3000) % 2 == 0
                        positions = damaged.query(queries[:20], 5, allowed=allowed, exact=step == "exact").positions
                        assert 0 <= positions.min() <= positions.max() < 3000
                except FedsomError:
                    pass
        if array.size:
            with pytest.raises(FedsomError, match="expected"):
                with_array(part, path, array.astype(np.float64))


def test_one_query_of_a_small_table_needs_no_numba_and_gets_the_kernels_answer():
    script = """
import sys
import numpy as np
from fedsom.neighbors.index import NeighborIndex
rows = np.random.default_rng(0).normal(size=(500, 40)).astype(np.float32)
index = NeighborIndex.build(rows[1:])
first = index.query(rows[:1], 9, allowed=rows[1:, 0] > 0)
assert "numba" not in sys.modules
second = index.query(rows[:2], 9, allowed=rows[1:, 0] > 0)
assert (first.positions == second.positions[:1]).all()
np.testing.assert_allclose(first.squared_distances, second.squared_distances[:1], rtol=2e-7)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
