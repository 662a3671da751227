"""Each loss against a case that is small enough to work by hand."""

from math import e, exp, log, sqrt

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from fedsom.encoders.neural import losses


def tensor(rows):
    return torch.tensor(rows, dtype=torch.float64)


def test_cauchy_by_hand():
    # Squared distances from a to b are [[1, 4], [2, 1]], so q is [[1/2, 1/5], [1/3, 1/2]].
    a, b = tensor([[0, 0], [1, 0]]), tensor([[0, 1], [2, 0]])
    expected = (log(1 / 2 + 1 / 5) + log(1 / 3 + 1 / 2)) / 2 - 3 * log(1 / 2)
    assert losses.cauchy(a, b, attraction=3).item() == pytest.approx(expected)


def test_cauchy_keeps_its_digits_far_from_the_origin():
    a, b = np.random.default_rng(0).normal(5000, 1, (2, 30, 4)).astype(np.float32)
    q = 1 / (1 + cdist(a, b, "sqeuclidean"))
    expected = -np.log(q.diagonal() / q.sum(axis=1)).mean()
    assert losses.cauchy(torch.tensor(a), torch.tensor(b), attraction=1).item() == pytest.approx(expected, rel=1e-5)


def test_simclr_by_hand():
    # Cosines are [[1, 0.6], [0, 0.8]].
    a, b = tensor([[2, 0], [0, 5]]), tensor([[1, 0], [3, 4]])
    expected = -(log(exp(2) / (exp(2) + exp(1.2))) + log(exp(1.6) / (1 + exp(1.6)))) / 2
    assert losses.simclr(a, b, temperature=0.5).item() == pytest.approx(expected)


def test_vicreg_by_hand():
    # a has variances 2 and 1/2 and covariance 1. b has variances 2 and 0 and covariance 0.
    a, b = tensor([[0, 0], [2, 1]]), tensor([[0, 1], [2, 1]])
    invariance, covariance = 1 / 4, (1 + 1) / 2
    hinge = (1 - sqrt(0.5001) + 1 - sqrt(0.0001)) / 4
    assert losses.vicreg(a, b).item() == pytest.approx(25 * invariance + 25 * hinge + covariance)


def test_c3_by_hand():
    # East, north; east, west. North's own second view is at cosine 0, below zeta, and is a positive all the same.
    a, b = tensor([[1, 0], [0, 1]]), tensor([[3, 0], [-1, 0]])
    # With gamma = log 2, a pair at cosine 0 weighs twice as much as one at 1 or -1.
    east = -log((e + e) / ((e + 2 + e + 1 / e) / 5))
    north = -log((e + 1) / ((2 + e + 2 + 2) / 7))
    west = -log((e + 1) / ((1 / e + 2 + 1 / e + e) / 5))
    assert losses.c3(a, b, zeta=0.5, gamma=log(2)).item() == pytest.approx((2 * east + north + west) / 4)


def test_c3_takes_other_rows_above_zeta_as_positives():
    views = tensor([[1, 0], [0.6, 0.8]])
    mean = (2 * e + 2 * exp(0.6)) / 4
    assert losses.c3(views, views, zeta=0.5, gamma=0).item() == pytest.approx(-log(4))
    assert losses.c3(views, views, zeta=0.7, gamma=0).item() == pytest.approx(-log(2 * e / mean))


def test_contvicreg_by_hand():
    # Two clusters, with correlations 1 and 0.8 (from 8 / sqrt(10 * 10)), and a far row that is noise.
    line = [[x, x] for x in range(5)]
    cloud = [[100 + x, y] for x, y in enumerate([0, 2, 1, 4, 3])]
    representations = tensor([*line, *cloud, [-900, 5000]])
    alike = torch.ones(11, 2, dtype=torch.float64)  # SimCLR is log 11 when all views are the same
    loss = losses.contvicreg(alike, alike, representations, temperature=0.5)
    assert loss.item() == pytest.approx(log(11) + 1 + 0.8**2, rel=1e-4)


def test_pull_to_map_by_hand():
    assert losses.pull_to_map(tensor([[0, 0], [3, 4]]), tensor([[0, 0], [0, 0]])).item() == pytest.approx(log(26) / 2)
