"""The code of a GPU, run on torch's CPU device, and on a GPU too where there is one."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist

from fedsom.base.errors import FedsomError
from fedsom.neighbors import flat_part, torch_search
from fedsom.neighbors.dense_part import DensePart
from fedsom.neighbors.device import on_device, torch_device
from fedsom.neighbors.graph import neighbor_graph
from fedsom.neighbors.index import FlatPart, NeighborIndex
from fedsom.neighbors.search import nearest
from fedsom.som.lattice import Lattice
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map


@pytest.fixture(params=["torch:cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request, monkeypatch):
    """A device that takes a few hundred rows at a time, and keeps only two such blocks."""
    monkeypatch.setattr(torch_search, "BLOCK_VALUES", 3000)
    monkeypatch.setattr(torch_search, "has_room", lambda _, kept_bytes: kept_bytes < 20_000)
    return request.param


@pytest.fixture
def _no_kernels(monkeypatch):
    monkeypatch.delattr(flat_part.FlatPart, "query")
    monkeypatch.delattr(flat_part.FlatPart, "best_match")
    monkeypatch.delattr(DensePart, "scanner")


@pytest.mark.usefixtures("_no_kernels")
@pytest.mark.parametrize("k", [1, 7, 400])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda cells: cells.astype(np.float32),
        lambda cells: cells + 1e6,
        lambda cells: cells * 1e-30,
        lambda cells: (cells + 1e4 * (np.arange(len(cells)) % 3)[:, None]).astype(np.float32),
        lambda cells: (cells > 0).astype(np.uint8),
    ],
    ids=["plain", "offset", "tiny", "far clumps", "flags"],
)
def test_a_streamed_search_matches_brute_force(device, spoil, k):
    rows, references = np.split(spoil(np.random.default_rng(0).normal(size=(1500, 10))), [400])
    with on_device(device):
        positions, squared = nearest(rows, references, k)
    expected = cdist(rows, references, "sqeuclidean")
    np.testing.assert_allclose(squared, np.sort(expected, axis=1)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(squared, np.take_along_axis(expected, positions, axis=1), rtol=1e-5)
    if rows.dtype == np.uint8:
        np.testing.assert_array_equal(positions, np.argsort(expected, axis=1, kind="stable")[:, :k])


def test_a_stored_index_answers_as_with_kernels_and_finds_copies_among_near_copies(device):
    rng = np.random.default_rng(0)
    originals = 100 * rng.normal(size=(20, 10))
    rows = (np.repeat(originals, 100, axis=0) + rng.normal(0, 0.001, (2000, 10))).astype(np.float32)
    index = NeighborIndex((DensePart.build(rows[:1900]), FlatPart(rows[1900:])))
    allowed = (np.arange(2000) % 2 == 0) & (np.arange(2000) > 600)
    with on_device(device):
        copies, masked = index.query(rows, exact=False), index.query(rows[700:900], 3, allowed=allowed)
    assert copies.positions[:, 0].tolist() == [*range(2000)]
    assert not copies.squared_distances.any()
    assert allowed[masked.positions].all()
    expected = index.query(rows[700:900], 3, allowed=allowed)
    np.testing.assert_allclose(masked.squared_distances, expected.squared_distances, rtol=1e-5)
    (blocks,) = index._on_devices.values()
    assert (len(blocks.kept), len(blocks.slices)) == (2, 7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_graph_is_that_of_the_kernels(device, form):
    rows = form(np.random.default_rng(0).normal(size=(500, 9)))
    with on_device(device):
        positions, _ = neighbor_graph(rows, 6)
    np.testing.assert_array_equal(positions, neighbor_graph(rows, 6)[0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_pass_adds_up_what_the_kernels_do(device, metric, weighted):
    rng = np.random.default_rng(0)
    matrix, weights = rng.normal(size=(1000, 12)).astype(np.float32), rng.normal(size=(30, 12))
    matrix[3] = 0
    rows = LocalRows(matrix, rng.random(1000) if weighted else None)
    expected = rows.gather(weights, metric)
    with on_device(device):
        found = rows.gather(weights, metric)
    assert rows._on_devices
    for name in ("counts", "sums", "errors"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("full_passes", [False, True])
def test_training_gives_the_map_of_the_kernels(device, full_passes):
    rows = np.random.default_rng(0).normal(size=(1500, 6)).astype(np.float32) * [5, 3, 1, 1, 1, 1]
    settings = MapSettings(Lattice((5, 4)), full_passes=full_passes)
    with on_device(device):
        trained = train_map(rows, settings, seed=0)
    np.testing.assert_allclose(trained.weights, train_map(rows, settings, seed=0).weights, atol=0.02)


def test_a_bad_cell_is_named(device):
    rows = np.ones((500, 20))
    rows[417, 1] = np.nan
    with on_device(device):
        for search in (lambda: nearest(rows, np.eye(20), 2), lambda: LocalRows(rows).gather(np.eye(20), "euclidean")):
            with pytest.raises(FedsomError, match="Row 417, column 1 is NaN"):
                search()


def test_blocks_nest_and_none_keeps_the_outer_device():
    with on_device("torch:cpu"):
        with on_device(None):
            assert torch_device() == "cpu"
        with on_device("cpu"):
            assert torch_device() is None
    assert torch_device() is None


@pytest.mark.parametrize(
    ("name", "n_gpus", "message"),
    [
        ("cuda", 0, "Cannot use device cuda: torch .* Use device cpu"),
        ("cuda:2", 2, "the last GPU here is cuda:1"),
        ("gpu", 1, "device must be cpu, cuda or cuda:N; got 'gpu'"),
        (0, 1, "got 0"),
    ],
)
def test_an_absent_device_is_refused(name, n_gpus, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: n_gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_gpus)
    with pytest.raises(FedsomError, match=message), on_device(name):
        pass
