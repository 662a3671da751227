"""PCA of sets keeps more families apart than it has axes."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from fedsom import Atlas
from fedsom.encoders.projection import fit_pca, kept_variance, with_random_axes


def test_distances_off_the_principal_axes_are_kept():
    rows = np.random.default_rng(0).normal(size=(60, 2000))
    rows[:, :4] *= 20
    principal = fit_pca(rows, 4)
    encoded = with_random_axes(principal, 4, 96).transform(rows)
    ratios = pdist(encoded) / pdist(rows)
    np.testing.assert_allclose(encoded[:, :4], principal.transform(rows), rtol=1e-5)
    assert kept_variance(principal, rows) == pytest.approx(PCA(4).fit(rows).explained_variance_ratio_.sum(), abs=0.01)
    assert abs(ratios.mean() - 1) < 0.02
    assert np.abs(ratios - 1).max() < 0.3


def test_two_hundred_families_of_sets_get_a_cluster_each():
    rng = np.random.default_rng(0)
    families = np.repeat(np.arange(200), 4)
    calls = [[f"call {family} {number}" for number in rng.choice(12, 10, replace=False)] for family in families]
    table = pd.DataFrame({"calls": calls})
    assert adjusted_rand_score(families, Atlas(n_clusters=200).fit(table).clusters_) > 0.95
    assert Atlas(encoder="pca", encoder_options={"n_components": 5}).fit(table).transform(table).shape[1] == 5


def test_sets_that_the_principal_axes_hold_get_no_random_ones():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"calls": [[f"call {n}" for n in rng.choice(70, 10, replace=False)] for _ in range(300)]})
    assert Atlas().fit(table).transform(table).shape[1] == 64
