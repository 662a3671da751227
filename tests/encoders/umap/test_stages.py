import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq, curve_fit
from scipy.spatial.distance import cdist

from fedsom.encoders.umap import layout
from fedsom.encoders.umap.affinity import fuzzy_graph, memberships
from fedsom.encoders.umap.kernels import TILE, epoch_steps
from fedsom.encoders.umap.space import UMAPSpace
from fedsom.neighbors.graph import neighbor_graph


def test_memberships_follow_their_definition():
    distances = np.sort(np.random.default_rng(0).gamma(2, size=(50, 14)), axis=1)
    for line, found in zip(distances - distances[:, :1], memberships(distances), strict=True):
        sigma = brentq(lambda sigma, line=line: np.exp(-line / sigma).sum() - np.log2(15), 1e-6, 1e3)
        np.testing.assert_allclose(found, np.exp(-line / sigma), atol=1e-3)


def test_equally_near_neighbours_are_full_members():
    np.testing.assert_array_equal(memberships(np.full((2, 5), 3.0)), 1)


def test_the_graph_is_the_fuzzy_union_of_both_directions():
    index, squared = neighbor_graph(np.random.default_rng(0).normal(size=(60, 3)), 6)
    directed = np.zeros((60, 60))
    np.put_along_axis(directed, index, memberships(squared), axis=1)
    np.testing.assert_allclose(fuzzy_graph(index, squared).toarray(), 1 - (1 - directed) * (1 - directed.T), atol=1e-6)


@pytest.mark.parametrize("width", [12, 90])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dice"])
def test_distances_equal_scipys(metric, width):
    rows = (np.random.default_rng(0).random((40, width)) < 0.6).astype(np.float32)
    space = UMAPSpace(width, metric)
    points = space.points(sparse.csr_array(rows))
    index, squared = neighbor_graph(points, 5)
    expected = np.take_along_axis(cdist(rows > 0, rows > 0, metric), index, axis=1)
    np.testing.assert_allclose(space.distances(points, index, squared), expected, atol=1e-5)


@pytest.mark.parametrize("min_dist", [0, 0.1, 0.5, 1])
def test_the_similarity_curve_is_the_least_squares_fit(min_dist):
    d = np.linspace(0, 3, 300)
    wanted = np.where(d < min_dist, 1, np.exp(min_dist - d))
    expected = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, wanted)[0]
    np.testing.assert_allclose(layout.similarity_curve(min_dist), expected, rtol=0.01)


def test_partners_appear_in_proportion_to_their_weight():
    weights = np.random.default_rng(0).random((9, 9)) * (1 - np.eye(9))
    partners = layout._partners(sparse.csr_array(weights), np.random.default_rng(0))
    counts = np.array([np.bincount(line, minlength=9) for line in partners.T])
    assert np.abs(counts - len(partners) * weights / weights.sum(axis=1, keepdims=True)).max() < 1


@pytest.mark.parametrize("repulsion", [0, 3])
def test_a_step_follows_the_gradient_of_the_loss(repulsion):
    a, b, rate = 1.6, 0.9, 1e-3
    point, partner, stranger = np.array([[0, 0], [1.5, -0.5], [0.4, 0.9]], np.float32)

    def loss(at):
        near, far = (1 / (1 + a * ((at - other) ** 2).sum() ** b) for other in (partner, stranger))
        return -np.log(near) - repulsion * np.log(1 - far)

    before, after = np.array([point, partner]), np.empty((2, 2), np.float32)
    pool, law = np.repeat(stranger[:, None], TILE, axis=1), np.array([a, b, rate, repulsion], np.float32)
    partners, offsets = np.array([[1, 0]], np.uint32), np.zeros((1, 1, 1), int)
    epoch_steps(before, partners, np.array([0]), pool, offsets, law, after, (0, 1))
    gradient = np.array([loss(point + step) - loss(point - step) for step in 1e-5 * np.eye(2)]) / 2e-5
    assert np.linalg.norm(after[0] / rate + gradient) < 0.06 * np.linalg.norm(gradient)
