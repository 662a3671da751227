"""The losses. Row i of `a` and row i of `b` are two views of one sample; every other pair is a negative."""

import numpy as np
import torch
from sklearn.cluster import HDBSCAN
from torch import Tensor
from torch.nn import functional

from fedsom.base.matrices import Floats, Indices

_MIN_CLUSTER = 5  # rows; HDBSCAN's own default
_EPSILON = 1e-4  # added to a variance, as in VICReg, so that its root has a slope at 0


def cauchy(a: Tensor, b: Tensor, attraction: float) -> Tensor:
    """mean_i [log sum_j q_ij - attraction * log q_ii], where q_ij = 1 / (1 + |a_i - b_j|^2).

    The heavy tail lets groups drift far apart, and an attraction above 1 draws each group tight.
    """
    centre = a.detach().mean(0)  # the expansion below keeps more digits near the origin
    a = a - centre
    b = b - centre
    one_plus_lengths = (1 + a.square().sum(1, keepdim=True)) + b.square().sum(1)
    one_plus_distances = torch.addmm(one_plus_lengths, a, b.T, alpha=-2)
    similarities = one_plus_distances.clamp(min=1).reciprocal()
    push = similarities.sum(1).log()
    pull = (a - b).square().sum(1).log1p()
    return (push + attraction * pull).mean()


def simclr(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    """The paper's equation 5 on unit vectors, averaged over the batch."""
    logits = functional.normalize(a) @ functional.normalize(b).T / temperature
    return (logits.logsumexp(1) - logits.diagonal()).mean()


def vicreg(a: Tensor, b: Tensor) -> Tensor:
    """25 x invariance + 25 x the variance hinge + covariance, scaled as in the code of VICReg's authors."""
    deviations = torch.stack([(view.var(0) + _EPSILON).sqrt() for view in (a, b)])
    hinge = (1 - deviations).relu().mean()
    covariance = _off_diagonal(_covariance(a)) + _off_diagonal(_covariance(b))
    return 25 * functional.mse_loss(a, b) + 25 * hinge + covariance


def c3(a: Tensor, b: Tensor, zeta: float, gamma: float) -> Tensor:
    """Every row with a cosine of `zeta` or more is a positive; `gamma` stresses the rows that are hard to call.

    The paper's formula lacks the minus sign. A row's own second view is always a positive.
    """
    views = functional.normalize(torch.cat([a, b]))
    cosines = views @ views.T
    own = torch.eye(len(a), dtype=torch.bool, device=a.device).repeat(2, 2)
    positives = cosines.masked_fill((cosines < zeta) & ~own, -torch.inf)
    log_weights = (gamma * (1 - cosines.detach().abs())).log_softmax(1)
    return ((cosines + log_weights).logsumexp(1) - positives.logsumexp(1)).mean()


def contvicreg(a: Tensor, b: Tensor, representations: Tensor, temperature: float) -> Tensor:
    """SimCLR, plus the mean squared correlation between columns in each HDBSCAN cluster of the representations."""
    loss = simclr(a, b, temperature)
    for members in _clusters(representations.detach().cpu().numpy()):
        covariance = _covariance(representations[members])
        deviations = (covariance.diagonal() + _EPSILON).sqrt()
        loss = loss + _off_diagonal(covariance / deviations.outer(deviations)) / max(len(covariance) - 1, 1)
    return loss


def pull_to_map(representations: Tensor, targets: Tensor) -> Tensor:
    """The tandem term. The logarithm keeps a row that is far from every node from swamping the others."""
    return (representations - targets).square().sum(1).log1p().mean()


def _clusters(points: Floats) -> list[Indices]:
    """The members of each of HDBSCAN's clusters."""
    if len(points) < 2 * _MIN_CLUSTER:
        return []
    labels = HDBSCAN(_MIN_CLUSTER, copy=True).fit_predict(points)
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def _covariance(rows: Tensor) -> Tensor:
    return rows.T.cov().reshape(rows.shape[1], -1)  # a matrix even for one column


def _off_diagonal(matrix: Tensor) -> Tensor:
    """The sum of the squares off the diagonal, per column."""
    return 2 * matrix.triu(1).square().sum() / len(matrix)
