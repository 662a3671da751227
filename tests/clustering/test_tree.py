import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, fcluster, is_valid_linkage, linkage
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

from fedsom.clustering.cells import Cells, draw_cells
from fedsom.clustering.consensus import best_jaccards, consensus_tree
from fedsom.clustering.kernels import shorten_routes
from fedsom.clustering.tree import Tree, average_tree, centroid_tree
from fedsom.clustering.trials import Trial


def weighted_points(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(40, 3)), rng.integers(1, 9, 40)


def as_linkage(tree, heights):
    return np.column_stack([tree.merges, heights, [len(group) for group in members(tree)[tree.n_leaves :]]])


def members(tree):
    """Each group as a set of leaves."""
    groups = [{leaf} for leaf in range(tree.n_leaves)]
    for first, second in tree.merges:
        groups.append(groups[first] | groups[second])
    return groups


@pytest.mark.parametrize("seed", range(4))
def test_full_masses_give_scipys_ward_on_repeated_points(seed):
    points, counts = weighted_points(seed)
    tree = centroid_tree(cdist(points, points, "sqeuclidean"), counts, mass_power=1.0)
    expected = linkage(np.repeat(points, counts, axis=0), "ward")
    np.testing.assert_allclose(np.sqrt(2 * counts.sum() * tree.heights), expected[-39:, 2], rtol=1e-4)
    for k in (2, 7, 25):
        assert adjusted_rand_score(np.repeat(tree.groups_at(k), counts), fcluster(expected, k, "maxclust")) == 1


@pytest.mark.parametrize("seed", range(4))
def test_average_linkage_equals_scipys_on_repeated_points(seed):
    points, counts = weighted_points(seed)
    expected = linkage(np.repeat(points, counts, axis=0), "average")
    np.testing.assert_allclose(average_tree(cdist(points, points), counts).heights, expected[-39:, 2], rtol=1e-5)


def test_a_lower_mass_power_parts_a_small_far_group_before_halving_a_large_one():
    points = np.array([[-1.0], [1], [9]])
    gaps, counts = cdist(points, points, "sqeuclidean"), np.array([500, 500, 5])
    assert set(centroid_tree(gaps, counts, 1.0).merges[0]) == {1, 2}  # 64 * 4.95 against 4 * 250
    assert set(centroid_tree(gaps, counts, 0.5).merges[0]) == {0, 1}  # 64 * 2.03 against 4 * 11.2


@pytest.mark.parametrize("gap", [0, 1])
def test_equal_distances_still_give_a_tree(gap):
    tree = centroid_tree(gap * (1 - np.eye(30)), np.ones(30), 0.5)
    assert is_valid_linkage(as_linkage(tree, tree.heights))


def test_means_at_each_count_by_hand():
    tree = Tree(np.array([1.0, 1, 2]), np.array([[0, 1], [3, 2]]), np.array([1.0, 2]))
    values = np.array([4.0, 8, 1, 2, 7])
    np.testing.assert_allclose(tree.row_means(values), [7, 1.5, 3.5])
    np.testing.assert_allclose(tree.cluster_means(values), [7, 1.5, 13 / 3])


def test_routes_over_all_waypoints_are_scipys_shortest_paths():
    points, _ = weighted_points(0)
    costs = cdist(points, points, "sqeuclidean").astype(np.float32)
    expected = csgraph.dijkstra(costs)
    shorten_routes(costs, np.arange(40))
    np.testing.assert_allclose(costs, expected, rtol=1e-5)


def test_the_consensus_is_average_linkage_on_geometric_mean_heights():
    trials, logs = [], []
    for seed in range(3):
        points, _ = weighted_points(seed)
        tree = average_tree(cdist(points, points), np.ones(40))
        cell_of = np.random.default_rng(seed).permutation(40)
        trials.append(Trial(cell_of, tree))
        logs.append(squareform(np.log(cophenet(as_linkage(tree, tree.heights))))[np.ix_(cell_of, cell_of)])
    expected = linkage(squareform(np.mean(logs, axis=0), checks=False) + 10, "average")
    found = consensus_tree(trials, np.zeros((40, 1)), np.ones(40))
    np.testing.assert_allclose(np.log(found.heights), expected[:, 2] - 10, atol=1e-4)


def test_stability_is_the_best_jaccard_index_over_rows():
    points, counts = weighted_points(0)
    tree = average_tree(cdist(points, points), counts)
    cell_of = np.arange(40) % 15
    trial = Trial(cell_of, average_tree(cdist(points[:15], points[:15]), np.ones(15)))
    theirs = [{node for node in range(40) if cell_of[node] in cells} for cells in members(trial.tree)]
    expected = [max(counts[list(a & b)].sum() / counts[list(a | b)].sum() for b in theirs) for a in members(tree)]
    np.testing.assert_allclose(best_jaccards(tree, trial), expected, rtol=1e-5)


def test_pooled_cells_equal_the_cells_of_their_rows():
    points, counts = weighted_points(1)
    pooled = Cells.of(points, counts, np.arange(40) % 8).pooled(np.arange(8) % 2)
    for group in range(2):
        rows = np.repeat(points[group::2], counts[group::2], axis=0)
        np.testing.assert_allclose(pooled.means[group], rows.mean(axis=0))
        assert (pooled.counts[group], pooled.variances[group]) == pytest.approx((len(rows), rows.var(axis=0).sum()))


def test_more_cells_are_drawn_only_while_families_have_none():
    rng = np.random.default_rng(0)
    noise, family = rng.normal(size=(6000, 30)), np.arange(6000) % 300
    cell_of = draw_cells(noise + 5 * rng.normal(size=(300, 30))[family], np.ones(6000), 200, rng, max_cells=2000)
    assert len(set(zip(cell_of, family, strict=True))) < 1.05 * len(set(cell_of)) < 800
    assert len(set(draw_cells(noise, np.ones(6000), 200, rng, max_cells=2000))) == 200
