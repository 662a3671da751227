import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedsom.base.errors import FedsomError
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import KERNELS, pull, smooth
from fedsom.som.nodemap import NodeMap

LATTICES = [
    *(Lattice(shape) for shape in [(1,), (9,), (1, 6), (11, 7), (7, 11), (3, 4, 5), (2, 3, 2, 3)]),
    *(Lattice(shape, hexagonal=True) for shape in [(5, 6), (1, 4), (4, 1)]),
    *(Lattice(shape, wrapped=True) for shape in [(7,), (2, 5), (3, 4, 5)]),
    *(Lattice(shape, hexagonal=True, wrapped=True) for shape in [(6, 5), (2, 2)]),
]
each_lattice = pytest.mark.parametrize("lattice", LATTICES, ids=str)


def distances(lattice):
    """From a drawing of the lattice, tiled if it wraps."""
    points, period = np.array(list(np.ndindex(lattice.shape)), float), np.array(lattice.shape, float)
    if lattice.hexagonal:
        points[:, 1] += points[:, 0] % 2 / 2
        points[:, 0] *= np.sqrt(3) / 2
        period[0] *= np.sqrt(3) / 2
    shifts = np.array(list(np.ndindex((3,) * len(period)))) - 1 if lattice.wrapped else [0]
    return np.min([cdist(points, points + shift * period) for shift in shifts], axis=0)


@each_lattice
def test_distances_edges_and_adjacency_agree_with_a_drawing(lattice):
    nodes, expected = np.arange(lattice.size), distances(lattice)
    np.testing.assert_allclose(lattice.squared_distance(nodes[:, None], nodes), expected**2, atol=1e-12)
    np.testing.assert_array_equal(lattice.adjacent(nodes[:, None], nodes), np.isclose(expected, 1))
    np.testing.assert_array_equal(lattice.edges(), np.argwhere(np.triu(np.isclose(expected, 1))))


def test_hexagonal_nodes_have_six_neighbours():
    inner = np.bincount(Lattice((5, 6), hexagonal=True).edges().ravel()).reshape(5, 6)[1:-1, 1:-1]
    assert (inner == 6).all()
    assert (np.bincount(Lattice((6, 5), hexagonal=True, wrapped=True).edges().ravel()) == 6).all()


def test_kernels_by_hand():
    squared = np.array([0.0, 4.0, 9.0])
    np.testing.assert_allclose(pull("gaussian", squared, 2), np.exp([0, -4 / 8, -9 / 8]))
    np.testing.assert_allclose(pull("exponential", squared, 2), np.exp([0, -2 / 8, -3 / 8]))
    assert pull("bubble", squared, 2).tolist() == [1, 1, 0]


@each_lattice
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("strides", [(1, 1), (2.5, 1), (2.5, 1.6)])
def test_smoothing_equals_the_nodes_by_nodes_product(lattice, kernel, strides):
    sources, targets = map(lattice.thinned, strides)
    values = np.random.default_rng(0).normal(size=(len(sources), 3))
    expected = KERNELS[kernel](distances(lattice)[np.ix_(targets, sources)] ** 2, 1.3) @ values
    np.testing.assert_allclose(smooth(lattice, kernel, 1.3, values, strides), expected, atol=1e-12)


@each_lattice
def test_the_u_matrix_and_topographic_error_use_the_same_neighbours(lattice):
    rng, near = np.random.default_rng(0), np.isclose(distances(lattice), 1)
    weights, rows = rng.normal(size=(lattice.size, 2)), rng.normal(size=(200, 2))
    node_map = NodeMap(lattice, weights)
    mean_gaps = (cdist(weights, weights) * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)
    np.testing.assert_allclose(node_map.u_matrix(), mean_gaps.reshape(lattice.shape))
    best = cdist(rows, weights).argsort(axis=1)[:, :2].T
    np.testing.assert_array_equal(node_map.errors(rows)[1], ~near[*best] if lattice.size > 1 else False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": ()}, "number of axes"),
        ({"shape": (3, 0)}, "Each side"),
        ({"shape": (2.5, 2)}, "Each side"),
        ({"shape": (1000, 1000)}, "number of nodes"),
        ({"shape": (2, 2, 2), "hexagonal": True}, "two axes"),
        ({"shape": (3, 4), "hexagonal": True, "wrapped": True}, "even number of rows"),
    ],
)
def test_impossible_lattices_are_refused(options, message):
    with pytest.raises(FedsomError, match=message):
        Lattice(**options)
