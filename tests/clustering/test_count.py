"""The automatic count and map size, through `Atlas`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from fedsom import Atlas, load
from fedsom.tables import scan


def families(sizes, width=12, spacing=4.0, seed=0):
    """Gaussian families of these sizes, and each row's family."""
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(len(sizes)), sizes)
    return spacing * rng.normal(size=(len(sizes), width))[family] + rng.normal(size=(len(family), width)), family


def note(atlas):
    return atlas.state_.hierarchy.note()


def test_150_families_of_very_unequal_size_are_found():
    rows, family = families(8 + 4000 // np.arange(1, 151), width=16)
    atlas = Atlas().fit(rows)
    assert 145 <= atlas.n_clusters_ <= 155
    assert normalized_mutual_info_score(family, atlas.clusters_) > 0.995
    assert note(atlas) is None


def test_the_map_grows_with_the_families_and_only_with_them():
    rows, family = families([6] * 200, width=20)
    atlas = Atlas().fit(rows)
    assert atlas.state_.node_map.lattice.size >= 1000
    assert adjusted_rand_score(family, atlas.clusters_) > 0.97
    assert Atlas().fit(families([300] * 4, width=20)[0]).state_.node_map.lattice.shape == (13, 13)


def test_a_count_that_is_asked_for_gets_enough_nodes():
    atlas = Atlas(n_clusters=200).fit(families([900])[0])
    assert len(set(atlas.clusters_)) == 200


def test_small_families_are_not_swallowed_by_large_ones():
    rows, family = families([6000, 4000, 3000, 10, 15, 20], width=16)
    atlas = Atlas().fit(rows)
    assert adjusted_rand_score(family, atlas.clusters_) == 1


@pytest.mark.parametrize(("n_rows", "width", "is_stretched"), [(3000, 2, False), (2000, 10, True), (600, 60, False)])
def test_one_gaussian_cloud_is_one_cluster(n_rows, width, is_stretched):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(n_rows, width))
    atlas = Atlas().fit(rows @ rng.normal(size=(width, width)) if is_stretched else rows)
    assert atlas.n_clusters_ == 1
    assert "no natural clusters" in note(atlas)


def test_two_levels_are_both_named():
    fine, family = families([200] * 12, spacing=5)
    coarse, _ = families([800] * 3, spacing=24, seed=1)
    atlas = Atlas().fit(fine + coarse)
    assert "two levels about equally: 3 and 12 clusters" in note(atlas)
    assert adjusted_rand_score(family, atlas.cut(12).clusters_) == 1
    assert adjusted_rand_score(family // 4, atlas.cut(3).clusters_) == 1


def test_seeds_agree_where_no_count_stands_out(tmp_path):
    atlases = [Atlas("none", random_state=seed).fit(load_digits().data) for seed in range(3)]
    counts = [atlas.n_clusters_ for atlas in atlases]
    assert max(counts) <= 1.5 * min(counts)
    assert 0.85 < np.mean([adjusted_rand_score(a.clusters_, b.clusters_) for a, b in combinations(atlases, 2)]) < 1
    atlases[0].save(tmp_path / "digits.fsom")
    assert "no particular count" in note(load(tmp_path / "digits.fsom"))


def test_other_rows_of_the_same_kind_give_the_same_clusters():
    pixels = load_digits().data
    rng = np.random.default_rng(0)
    atlases = [Atlas("none", n_clusters=10).fit(pixels[rng.random(len(pixels)) < 0.85]) for _ in range(2)]
    assert adjusted_rand_score(*(atlas.predict(pixels) for atlas in atlases)) > 0.8


@pytest.mark.parametrize("encoder", ["none", "pca", "umap"])
def test_the_order_of_the_rows_changes_nothing(encoder):
    rows, _ = families([300, 200, 100], spacing=1)
    frame = pd.DataFrame(np.vstack([rows, rows[:50]])).add_prefix("x")
    order = np.random.default_rng(0).permutation(len(frame))
    first, second = Atlas(encoder).fit(frame), Atlas(encoder).fit(frame.iloc[order])
    np.testing.assert_array_equal(first.state_.node_map.weights, second.state_.node_map.weights)
    np.testing.assert_array_equal(first.clusters_[order], second.clusters_)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"topology": "hexagonal", "wrap": True}])
def test_sparse_families_on_any_kind_of_map(options):
    rng = np.random.default_rng(0)
    family = np.repeat(np.arange(60), 8)
    has_item = (rng.random((60, 600)) < 0.05)[family] & (rng.random((480, 600)) < 0.9)
    atlas = Atlas("none", map_options=options).fit(sparse.csr_array(has_item.astype(float)))
    assert adjusted_rand_score(family, atlas.clusters_) > 0.97


@pytest.mark.parametrize("n_rows", [600, 3000])
def test_a_rare_flag_does_not_outweigh_the_families(n_rows, new_samples):
    samples = new_samples(n_rows, seed=2)
    assert adjusted_rand_score(samples.family, Atlas(n_clusters=4).fit(samples.drop(columns="family")).clusters_) > 0.98


def test_the_order_of_a_streamed_table_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ROWS", 1000)
    frame = pd.DataFrame(families([2000, 1500, 1000, 500], spacing=0.8)[0]).add_prefix("x")
    order = np.random.default_rng(0).permutation(len(frame))
    frame.to_parquet(tmp_path / "sorted.parquet", row_group_size=700)
    frame.iloc[order].to_parquet(tmp_path / "shuffled.parquet", row_group_size=900, index=False)
    first, second = (Atlas(n_clusters=12).fit(tmp_path / f"{name}.parquet") for name in ("sorted", "shuffled"))
    np.testing.assert_array_equal(first.nodes_[order], second.nodes_)
    np.testing.assert_array_equal(first.clusters_[order], second.clusters_)


def test_many_equally_distant_families_are_not_one_cloud():
    rows, family = families([7] * 150, width=120, spacing=1.1)
    assert adjusted_rand_score(family, Atlas("none").fit(rows).clusters_) > 0.9
