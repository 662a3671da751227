"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
from scipy import stats

from fedsom.query.contrast import centred_ranks
from fedsom.query.shifts import kolmogorov_smirnov


def test_ks_and_ranks_equal_scipys():
    a, b = np.random.default_rng(0).poisson(3, (50, 4)), np.random.default_rng(1).poisson(4, (31, 4))
    np.testing.assert_allclose(kolmogorov_smirnov(a, b), stats.ks_2samp(a, b, method="asymp").statistic)
    np.testing.assert_allclose(centred_ranks(a).T, stats.rankdata(a, axis=0) - 25.5)
