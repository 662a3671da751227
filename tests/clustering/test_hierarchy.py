from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from fedsom.base.errors import FedsomError
from fedsom.clustering import hierarchy
from fedsom.clustering.hierarchy import Hierarchy, build_hierarchy
from fedsom.fitting.map_stage import fit_hierarchy
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map


def mapped(rows, shape=(12, 12), from_rows=False):
    """The hierarchy of a map of the rows, and each row's node. By default it is built from statistics alone."""
    node_map = train_map(rows, MapSettings.from_options(shape), seed=0)
    stats = gather(rows, node_map.weights, "euclidean")
    return fit_hierarchy(node_map, stats, LocalRows(rows) if from_rows else None), node_map.locate(rows)[0]


def of_points(points, counts, shape=None):
    """The hierarchy of a map that has a node at each point."""
    points = np.array(points, float)
    node_map = NodeMap(Lattice(shape or (len(points),)), points)
    return build_hierarchy(node_map, gather(np.repeat(points, counts, axis=0), points, "euclidean"))


def test_cuts_nest_and_number_clusters_from_the_largest():
    tree = mapped(load_digits().data, (7, 9))[0]
    n_leaves = len(tree.sizes)
    for k in (1, 2, 10, n_leaves - 1, n_leaves, 1000):
        coarse, fine = tree.cut(k), tree.cut(k + 1)
        assert set(coarse) == set(range(min(k, n_leaves)))
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))
    np.testing.assert_array_equal(of_points([[0], [1], [50], [99]], [1, 2, 9, 5]).cut(3), [2, 2, 0, 1])
    with pytest.raises(FedsomError, match="number of clusters"):
        tree.cut(0)


def test_an_empty_node_goes_with_the_nearest_occupied_one():
    np.testing.assert_array_equal(of_points([[0], [1], [8], [9]], [5, 0, 0, 2]).cut(2), [0, 0, 1, 1])


def test_two_long_groups_side_by_side_are_parted_along_the_gap():
    rng = np.random.default_rng(0)
    side = np.arange(4000) % 2
    rows = np.column_stack([rng.uniform(0, 10, 4000), 3 * side + rng.normal(0, 0.1, 4000)])
    tree, nodes = mapped(rows, (16, 16))
    assert adjusted_rand_score(side, tree.cut(2)[nodes]) > 0.99
    assert adjusted_rand_score(side[:800], fcluster(linkage(rows[:800], "ward"), 2, "maxclust")) < 0.1


@pytest.mark.parametrize("from_rows", [False, True])
def test_curved_groups_hold_together(from_rows):
    for rows, labels in (
        make_moons(1500, noise=0.05, random_state=0),
        make_circles(1500, noise=0.04, factor=0.4, random_state=0),
    ):
        tree, nodes = mapped(rows, (15, 15), from_rows)
        assert adjusted_rand_score(labels, tree.cut(2)[nodes]) > 0.99


def test_clusters_are_mostly_one_patch_of_the_map():
    tree, nodes = mapped(load_digits().data)
    clusters, in_main_patch = tree.cut(10), 0
    for cluster in range(10):
        patches = ndimage.label((clusters == cluster).reshape(12, 12), np.ones((3, 3)))[0].ravel()
        in_main_patch += np.bincount(patches[nodes])[1:].max()
    assert in_main_patch > 0.85 * len(nodes)


@pytest.mark.parametrize("from_rows", [False, True])
@pytest.mark.parametrize("shape", [(5, 5), (12, 12), (4, 4, 4)])
@pytest.mark.parametrize("k", [2, 3, 7])
def test_the_natural_count_of_blobs_is_their_number(k, shape, from_rows):
    rows, labels = make_blobs(900, 10, centers=k, random_state=k)
    tree, nodes = mapped(rows, shape, from_rows)
    assert tree.natural_count() == k
    assert tree.stability(tree.cut(k)).min() > 0.98
    assert adjusted_rand_score(labels, tree.cut(k)[nodes]) > 0.99


@pytest.mark.parametrize("from_rows", [False, True])
@pytest.mark.parametrize("n_rows", [300, 5000])
def test_five_far_rows_do_not_push_the_rest_into_one_cluster(n_rows, from_rows):
    rows, labels = make_blobs(n_rows, 5, centers=3, random_state=1)
    rows[:5] = 1e6 * np.eye(5)
    tree, nodes = mapped(rows, (15, 15), from_rows)
    for k in (3, tree.natural_count()):
        assert adjusted_rand_score(labels[5:], tree.cut(k)[nodes[5:]]) > 0.99


def test_a_small_far_family_gets_a_cluster():
    rows = np.random.default_rng(0).normal(size=(5000, 6))
    rows[:50] += 40
    tree, nodes = mapped(rows)
    assert adjusted_rand_score(np.arange(5000) < 50, tree.cut(2)[nodes]) == 1


@pytest.mark.parametrize("n_distinct", [1, 2, 3])
def test_a_few_distinct_rows_are_as_many_clusters(n_distinct):
    tree, nodes = mapped(np.repeat(np.eye(3)[:n_distinct], 10, axis=0), (4, 4))
    assert tree.natural_count() == len(set(tree.cut(5)[nodes])) == n_distinct


def test_units_do_not_matter():
    rng = np.random.default_rng(0)
    points, counts = rng.normal(size=(30, 4)), rng.integers(1, 20, 30)
    for scale, shift in [(1e-9, 0), (1e9, 0), (1, 1e6)]:
        np.testing.assert_array_equal(
            of_points(points * scale + shift, counts).cut(6), of_points(points, counts).cut(6)
        )


def test_a_map_too_large_for_all_pairs_keeps_a_leaf_for_each_node(monkeypatch):
    monkeypatch.setattr(hierarchy, "_MAX_COMPARED_NODES", 30)
    rows, labels = make_blobs(2000, 6, centers=4, random_state=0)
    tree, nodes = mapped(rows, (15, 15))
    assert len(set(tree.cut(1000)[nodes])) == len(set(nodes)) > 30
    assert adjusted_rand_score(labels, tree.cut(tree.natural_count())[nodes]) > 0.99


@pytest.mark.parametrize("merges", [[[0, 1], [1, 2]], [[0, 3], [1, 2]]])
def test_merges_that_are_no_tree_are_refused(merges):
    with pytest.raises(FedsomError, match="tree"):
        replace(of_points([[0], [1], [5]], [1, 1, 1]), merges=np.array(merges))


def test_stability_follows_any_numbering_and_is_low_for_an_arbitrary_split():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 8))
    rows[:500] += 10
    tree, nodes = mapped(rows, from_rows=True)
    clusters = np.array([4, 0, 2, 1, 5, 6])[tree.cut(6)]
    stability = tree.stability(clusters)
    far = clusters[nodes[0]]
    assert np.isnan(stability[3])
    assert stability[far] > 0.99
    assert np.nanmedian(stability) < 0.7
    has_far = clusters == far
    emptied = replace(tree, leaves=np.where(has_far, tree.leaves[~has_far][0], tree.leaves))
    left = emptied.stability(np.where(has_far, clusters[~has_far][0], clusters), 6)
    np.testing.assert_array_equal(left, np.where(np.arange(7) == far, np.nan, stability)[: len(left)])


def test_a_hierarchy_of_format_1_has_no_stability_and_still_cuts():
    tree = Hierarchy(np.arange(4), np.ones(4), np.array([[0, 1], [2, 3], [4, 5]]), np.array([1.0, 1, 9]))
    assert (tree.natural_count(), tree.stability(tree.cut(2)), tree.note()) == (2, None, None)
