import os
import signal

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from fedsom import SOM, FedsomError
from fedsom.som import distributed

da = pytest.importorskip("dask.array")
dask_distributed = pytest.importorskip("distributed")

X = make_blobs(60_000, 12, centers=10, shuffle=False, random_state=0)[0].astype(np.float32)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Even without a dashboard the scheduler serves its health page, by default on every interface.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask_distributed.LocalCluster(**options, scheduler_kwargs=scheduler) as cluster,
        dask_distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with pytest.importorskip("dask").config.set(scheduler=client):
        yield client


def new_som(**options):
    return SOM((8, 8), random_state=0, **options)


@pytest.mark.usefixtures("on_cluster")
@pytest.mark.parametrize("options", [{}, {"full_passes": True}, {"metric": "cosine", "init": "sample"}], ids=str)
def test_a_cluster_trains_the_map_of_one_machine(options):
    rows = da.from_array(X, chunks=(13_000, 5))
    local, spread = new_som(**options).fit(X), new_som(**options).fit(rows)
    np.testing.assert_allclose(spread.weights_, local.weights_, atol=1e-9)
    np.testing.assert_array_equal(spread.nodes_, local.nodes_)
    assert spread.quantization_error(rows) == pytest.approx(local.quantization_error(X))
    assert spread.topographic_error(rows) == local.topographic_error(X)


def test_a_worker_that_is_killed_in_the_middle_changes_nothing(on_cluster, tmp_path):
    def read(block, block_id):
        """The worker that reads the third block for the fourth time dies on the spot."""
        if block_id[0] == 2:
            with (tmp_path / "readers").open("a") as log:
                log.write(f"{os.getpid()}\n")
            if len((tmp_path / "readers").read_text().split()) == 4:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    rows = da.from_array(X, chunks=(15_000, 12))
    expected = new_som(full_passes=True, n_epochs=6).fit(rows)
    som = new_som(full_passes=True, n_epochs=6).fit(rows.map_blocks(read, meta=X[:0]))
    readers = (tmp_path / "readers").read_text().split()
    assert readers[4:]
    assert readers[3] not in [*readers[4:], str(os.getpid())]
    np.testing.assert_array_equal(som.weights_, expected.weights_)
    np.testing.assert_array_equal(som.nodes_, expected.nodes_)


def test_a_default_fit_reads_each_block_three_times():
    reads = []
    new_som().fit(da.from_array(X, chunks=(20_000, 12)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0]))
    assert len(reads) == 3 * 3


@pytest.mark.parametrize("n_rows", [900, 30_000])
def test_weights_small_fetches_and_uneven_blocks_change_nothing(n_rows, monkeypatch):
    monkeypatch.setattr(distributed, "_FETCHED_CELLS", 50_000)
    weights, kept = np.random.default_rng(0).random(n_rows), np.arange(len(X)) < n_rows
    rows = da.from_array(X, chunks=(1400, 12))[da.from_array(kept, chunks=1400)]  # of unknown sizes, some empty
    spread = new_som().fit(rows, sample_weight=da.from_array(weights, chunks=700))
    np.testing.assert_allclose(spread.weights_, new_som().fit(X[kept], sample_weight=weights).weights_, atol=1e-9)


def test_the_online_rule_takes_a_dask_array():
    options = {"rule": "online", "batch_size": 500}
    spread = new_som(**options).fit(da.from_array(X, chunks=(20_000, 12)))
    np.testing.assert_array_equal(spread.weights_, new_som(**options).fit(X).weights_)


@pytest.mark.usefixtures("on_cluster")
def test_a_bad_cell_is_named_by_its_place_in_the_whole_array():
    spoilt, som = X.copy(), new_som(n_epochs=2).fit(X)
    spoilt[41_234, 3] = np.nan
    for method in (som.predict, som.fit):
        with pytest.raises(FedsomError, match="Row 41234, column 3 is NaN"):
            method(da.from_array(spoilt, chunks=(20_000, 12)))


@pytest.mark.parametrize("rows", [np.zeros(5), np.zeros((0, 3)), np.array([["a"]])])
def test_an_array_that_is_not_rows_of_numbers_is_refused(rows):
    with pytest.raises(FedsomError, match="Expected rows of numbers"):
        new_som().fit(da.from_array(rows))
