"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
import pytest
from sklearn import metrics

from fedsom.clustering.scores import agreement
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable


@pytest.mark.parametrize(("n_groups", "n_labels"), [(7, 4), (1, 3), (1, 1), (60, 2)])
def test_scores_equal_scikit_learns(n_groups, n_labels):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=300)
    labels = (groups + (rng.random(300) < 0.3) * rng.integers(9, size=300)) % n_labels
    scores = agreement(CountTable.of(Categorical.of_numbers(labels), groups, n_groups + 2).counts)
    assert scores.nmi == pytest.approx(metrics.normalized_mutual_info_score(labels, groups))
    assert scores.ari == pytest.approx(metrics.adjusted_rand_score(labels, groups))
    assert scores.purity == metrics.cluster.contingency_matrix(labels, groups).max(axis=0).sum() / 300
