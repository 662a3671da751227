import doctest
import logging

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.estimator_checks import check_estimator

from fedsom import SOM, Atlas, FedSOM, FedsomError
from fedsom.federation import estimator, strategies

X, y = make_blobs(3000, 6, centers=8, random_state=0)
each_strategy = pytest.mark.parametrize("strategy", ["weighted", "published", "exact"])


def new_map(**options):
    return FedSOM(**{"shape": (6, 5), "random_state": 0} | options)


@pytest.mark.filterwarnings("ignore")
@each_strategy
def test_it_passes_scikit_learns_checks(strategy):
    check_estimator(FedSOM((3, 3), strategy=strategy))


def test_the_docstring_example():
    assert doctest.testmod(estimator) == (0, 4)


@pytest.mark.parametrize("sites", [None, y, np.where(np.arange(3000) < 60, "small", "large")])
def test_the_default_is_as_good_as_the_pooled_map(sites):
    pooled, joined = SOM((6, 5), random_state=0).fit(X), new_map(n_sites=8).fit(X, sites=sites)
    assert joined.quantization_error(X) < 1.03 * pooled.quantization_error(X)
    assert normalized_mutual_info_score(y, joined.nodes_) > normalized_mutual_info_score(y, pooled.nodes_) - 0.02


def test_counts_weigh_the_means():
    """One site has a hundred copies of each row, which pull the only node towards it."""
    rng = np.random.default_rng(0)
    rows = np.vstack([np.repeat(rng.normal(0, 0.01, (10, 1)), 100, axis=0), rng.normal(1, 0.01, (10, 1))])
    sites = np.arange(1010) >= 1000
    assert new_map(shape=(1,)).fit(rows, sites=sites).weights_[0, 0] == pytest.approx(10 / 1010, abs=0.01)
    assert new_map(shape=(1,), strategy="published").fit(rows, sites=sites).weights_[0, 0] == pytest.approx(
        0.5, abs=0.01
    )


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"topology": "hexagonal", "init": "sample"}], ids=str)
def test_the_exact_strategy_is_pooled_training_with_full_passes(options):
    pooled = SOM((6, 5), full_passes=True, random_state=0, **options).fit(X + 1e6 * (not options))
    joined = new_map(strategy="exact", **options).fit(X + 1e6 * (not options), sites=y)
    np.testing.assert_allclose(joined.weights_, pooled.weights_, atol=1e-6, rtol=0)


def test_a_near_tie_falls_the_same_way_at_a_small_site():
    """Wide rows are searched in another way when there are many, and one flipped row changes every later epoch."""
    rng = np.random.default_rng(0)
    start = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 200))
    rows = ((start + start[np.argsort(cdist(start, start))[:, 1]]) / 2)[rng.integers(200, size=3300)]
    rows += 1e-7 * rng.normal(size=rows.shape)
    options = {"shape": (20, 10), "init": start, "n_epochs": 1, "sigma": 0.3}
    joined = FedSOM(strategy="exact", **options).fit(rows, sites=np.arange(3300) < 100)
    np.testing.assert_allclose(joined.weights_, SOM(full_passes=True, **options).fit(rows).weights_, atol=1e-9)


def test_the_published_strategy_is_a_map_of_the_sites_maps():
    """With a given start and full passes nothing is random, so Algorithm 1 can be followed by hand."""
    rows, start = X[:400], X[:12].copy()
    options = {"shape": (4, 3), "kernel": "exponential", "sigma": 0.7, "init": start, "n_epochs": 4}
    joined = FedSOM(n_sites=3, strategy="published", random_state=0, **options).fit(rows)
    assert np.bincount(joined.sites_).tolist() == [134, 133, 133]
    own = np.vstack([SOM(full_passes=True, **options).fit(rows[joined.sites_ == s]).weights_ for s in range(3)])
    np.testing.assert_allclose(joined.prototypes_, own)
    np.testing.assert_allclose(joined.weights_, SOM(full_passes=True, **options).fit(own).weights_)
    assert joined.bytes_sent_ == 3 * 12 * 6 * 8


def test_a_row_can_follow_its_nearest_prototype():
    joined = new_map(strategy="published", rule="online", site_shape=(3, 3), assign="prototype").fit(X)
    assert joined.prototypes_.shape == (4 * 9, 6)
    expected = cdist(joined.prototypes_, joined.weights_).argmin(axis=1)[cdist(X, joined.prototypes_).argmin(axis=1)]
    np.testing.assert_array_equal(joined.predict(X), expected)
    np.testing.assert_array_equal(joined.nodes_, expected)
    assert (expected != cdist(X, joined.weights_).argmin(axis=1)).any()


@each_strategy
def test_sparse_rows_and_dask_arrays_give_the_same_map(strategy):
    digits = load_digits().data[:600]
    expected = new_map(strategy=strategy).fit(digits)
    for rows in (sparse.csr_array(digits), pytest.importorskip("dask.array").from_array(digits, chunks=(170, 30))):
        found = new_map(strategy=strategy).fit(rows)
        np.testing.assert_allclose(found.weights_, expected.weights_, atol=1e-5)
        np.testing.assert_array_equal(found.nodes_, expected.nodes_)


def test_sites_work_on_the_workers_of_a_real_cluster():
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs=scheduler) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        dask.config.set(scheduler=client),
    ):
        spread = new_map().fit(pytest.importorskip("dask.array").from_array(X, chunks=700), sites=y)
    np.testing.assert_allclose(spread.weights_, new_map().fit(X, sites=y).weights_, atol=1e-9)


def test_a_site_that_works_from_a_sample_still_weighs_all_its_rows(monkeypatch):
    monkeypatch.setattr(strategies, "_SITE_ROWS", 100)
    rows = np.random.default_rng(0).normal(np.repeat([0, 1], [900, 100])[:, None], 0.01)
    assert new_map(shape=(1,)).fit(rows, sites=rows[:, 0] > 0.5).weights_[0, 0] == pytest.approx(0.1, abs=0.01)


def test_a_site_under_min_count_sends_nothing(caplog):
    rows = np.vstack([X[:200], np.tile(1000 + X[:4], (10, 1))])
    with caplog.at_level(logging.WARNING, "fedsom"):
        joined = new_map().fit(rows, sites=np.arange(240) >= 200)
    assert "1 of 2 sites" in caplog.text
    assert joined.prototypes_.max() < 100
    with pytest.raises(FedsomError, match="No site has the 5 distinct rows"):
        new_map().fit(X[:200], sites=np.arange(200) // 3)


@each_strategy
def test_a_bad_cell_is_named_by_its_place_in_the_input(strategy):
    rows = X[:300].copy()
    rows[217, 3] = np.nan
    with pytest.raises(FedsomError, match="Row 217, column 3 is NaN"):
        new_map(strategy=strategy).fit(rows)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"strategy": "average"}, "strategy must be"),
        ({"n_sites": 0}, "n_sites must be"),
        ({"min_count": 0}, "min_count must be"),
        ({"strategy": "exact", "rule": "online"}, 'rule="batch"'),
        ({"strategy": "exact", "assign": "prototype"}, "no site maps"),
    ],
)
def test_wrong_options_are_named(options, problem):
    with pytest.raises(FedsomError, match=problem):
        new_map(**options).fit(X[:100])


@each_strategy
def test_a_federated_atlas_has_clusters_paths_and_sites(strategy):
    atlas = Atlas(shape=(8, 8), n_clusters=8, n_sites=3, site_options={"strategy": strategy}).fit(X, y)
    assert normalized_mutual_info_score(y, atlas.clusters_) > 0.95
    assert atlas.state_.site_counts.counts.sum(axis=0).tolist() == [1000] * 3
    assert len(atlas.path("label:0", "label:1").steps) >= 2
