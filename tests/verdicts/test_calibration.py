"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedsom.verdicts.holdout import calibrate
from fedsom.verdicts.novelty import Calibration, least_confidence


def test_percentiles_keep_rising():
    percentiles = Calibration(np.array([1.0, 2, 3])).percentile(np.array([0, 1, 2.5, 3, 6, 60]))
    assert percentiles[:4].tolist() == [0, 25, 62.5, 75]
    assert 98 < percentiles[4] < percentiles[5] < 100


def test_nothing_is_known_where_labels_are_noise():
    rng = np.random.default_rng(0)
    assert least_confidence(rng.random(1000), rng.random(1000) < 0.5) > 1


def test_trust_equals_leaving_each_row_out():
    rng = np.random.default_rng(0)
    labels = rng.integers(15, size=400)
    rows = (rng.normal(size=(15, 5))[labels] * 2 + rng.normal(size=(400, 5))).astype(np.float32)
    apart = cdist(rows, rows) + np.diag(np.full(400, np.inf))
    calibration, trust = calibrate(rows, labels)
    np.testing.assert_allclose(calibration.nn_distances, np.sort(apart.min(axis=1)), rtol=1e-5)
    assert trust.accuracy == (labels[apart.argmin(axis=1)] == labels).mean()
    limit, largest = (
        np.quantile(apart.min(axis=1), 0.98, method="weibull"),
        np.argsort(-np.bincount(labels), kind="stable")[:12],
    )
    caught = [(apart[labels == family][:, labels != family].min(axis=1) > limit).mean() for family in largest]
    assert trust.caught == pytest.approx(np.mean(caught))
