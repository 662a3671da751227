"""Both training rules against their equations, written out plainly."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from fedsom import SOM
from fedsom.base import archive
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map

EQUATIONS = {
    "gaussian": lambda distance, sigma: np.exp(-(distance**2) / (2 * sigma**2)),
    "exponential": lambda distance, sigma: np.exp(-distance / (2 * sigma**2)),
    "bubble": lambda distance, sigma: 1.0 * (distance <= sigma),
}
LAYOUTS = [{"shape": (4, 3)}, {"shape": (2, 3, 2)}, {"shape": (4, 3), "topology": "hexagonal", "wrap": True}]


def lattice_distances(som):
    nodes = np.arange(len(som.weights_))
    return np.sqrt(som.map_.lattice.squared_distance(nodes[:, None], nodes))


def on_sphere(rows, metric):
    return normalize(rows) if metric == "cosine" else rows.copy()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("kernel", EQUATIONS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_batch_rule(layout, kernel, metric):
    rng = np.random.default_rng(0)
    X, start, sample_weight = rng.normal(size=(300, 5)), rng.normal(size=(12, 5)), rng.random(300)
    options = {"kernel": kernel, "metric": metric, "init": start, "sigma": (1.6, 0.9), "n_epochs": 3}
    som = SOM(**layout, **options, full_passes=True).fit(X, sample_weight=sample_weight)
    weights = start
    for sigma in (1.6, 1.2, 0.9):
        best = cdist(X, weights, metric).argmin(axis=1)
        pulls = EQUATIONS[kernel](lattice_distances(som)[:, best], sigma) * sample_weight
        weights = pulls @ on_sphere(X, metric) / pulls.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(som.weights_, on_sphere(weights, metric), atol=1e-10)


class InOrder(np.random.Generator):
    def permutation(self, order):
        return order


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("kernel", EQUATIONS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_online_rule(layout, kernel, metric):
    rng = np.random.default_rng(1)
    X, start = rng.normal(size=(150, 5)), rng.normal(size=(12, 5))
    options = {"kernel": kernel, "metric": metric, "init": start, "sigma": 1.1, "alpha": 0.1, "n_epochs": 2}
    som = SOM(**layout, **options, rule="online", repeats=2, random_state=InOrder(np.random.PCG64(0))).fit(X)
    weights = on_sphere(start, metric)
    for row in np.tile(on_sphere(X, metric), (4, 1)):
        best = cdist([row], weights, metric).argmin()
        weights += 0.1 * EQUATIONS[kernel](lattice_distances(som)[best], 1.1)[:, None] * (row - weights)
    np.testing.assert_allclose(som.weights_, on_sphere(weights, metric), atol=1e-5)


def test_an_online_epoch_visits_one_batch():
    options = {"rule": "online", "alpha": 0.5, "n_epochs": 1, "batch_size": 3, "repeats": 2, "random_state": 0}
    weights = SOM((1,), init=np.zeros((1, 20)), **options).fit(np.eye(20)).weights_[0]
    assert sorted(weights[weights > 0]) == [1 / 8 + 1 / 64, 1 / 4 + 1 / 32, 1 / 2 + 1 / 16]


def test_ironing_smooths_a_map_of_noise_at_almost_no_cost():
    X = np.random.default_rng(0).normal(size=(4000, 30))
    settings = MapSettings(Lattice((10, 10)))
    ironed = SOM((10, 10), random_state=0).fit(X)
    plain = SOM((10, 10), sigma=(settings.rates(0)[0], settings.rates(1)[0]), random_state=0).fit(X)
    assert ironed.topographic_error(X) < plain.topographic_error(X) - 0.05
    assert ironed.quantization_error(X) < 1.01 * plain.quantization_error(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_statistics_add_up_to_those_of_each_nodes_rows(form):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 3)), np.vstack([rng.normal(size=(4, 3)), np.full(3, 99)])
    stats = gather(form(X[:70]), weights, "euclidean") + gather(form(X[70:]), weights, "euclidean")
    members = [X[cdist(X, weights).argmin(axis=1) == node] for node in range(4)]
    assert stats.counts.tolist() == [*map(len, members), 0]
    np.testing.assert_allclose(stats.means(weights), [*(rows.mean(axis=0) for rows in members), weights[4]])
    np.testing.assert_allclose(stats.scatter(weights), [*(len(m) * m.var(axis=0).sum() for m in members), 0], 1e-5)


def test_samples_follow_the_sample_weights():
    rows = LocalRows(np.arange(4000.0)[:, None] % 4, np.tile([0.0, 1, 3, 0], 1000))
    drawn = np.bincount(rows.sample(2000, np.random.default_rng(0))[0][:, 0].astype(int), minlength=4)
    assert drawn[0] == drawn[3] == 0
    assert drawn[2] == pytest.approx(1500, abs=60)


def test_a_map_and_its_settings_survive_the_archive():
    settings = MapSettings.from_options((4, 3), "hexagonal", True, metric="cosine", sigma=1)
    node_map = train_map(np.random.default_rng(0).normal(size=(50, 3)), settings, seed=0)
    back = archive.from_bytes(NodeMap, archive.to_bytes(node_map), "map")
    assert (back.lattice, back.metric) == (settings.lattice, "cosine")
    np.testing.assert_array_equal(back.weights, node_map.weights)
    assert archive.from_bytes(MapSettings, archive.to_bytes(settings), "settings") == settings
