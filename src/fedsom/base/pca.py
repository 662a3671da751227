"""Principal axes by subspace iteration: dense or sparse, weighted, and no d x d matrix for wide rows."""

from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Array, Floats, Matrix, dense

_SPARE_AXES = 8  # iterated beside those that are wanted, which makes the last of them converge
_WHOLE_COST = 3  # the whole covariance is worth forming if it is as narrow as up to this many iterations together


class PrincipalAxes(NamedTuple):
    mean: Array  # (d,)
    axes: Array  # (k, d) of unit length, each with its largest entry positive
    deviations: Array  # (k,) along each, falling


class _Covariance:
    """Multiplies by the covariance matrix of some rows, without forming it."""

    def __init__(self, rows: Matrix, weights: Array | None) -> None:
        n_rows, width = rows.shape
        self.shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        self.mean = np.asarray(self.shares @ rows)
        # Dense rows are centred once, in float64. Sparse rows keep their zeros, and are centred inside each product.
        is_dense = isinstance(rows, np.ndarray)
        self.rows = rows - self.mean if is_dense else rows
        self.offset = np.zeros(width) if is_dense else self.mean

    def times(self, basis: Floats) -> Floats:
        scores = (self.rows @ basis - self.offset @ basis) * self.shares[:, None]
        return np.asarray(self.rows.T @ scores - np.outer(self.offset, scores.sum(axis=0)))

    def leading_basis(self, n_axes: int, iterations: int) -> Floats:
        """Orthonormal columns whose span holds about the first `n_axes` axes."""
        n_rows, width = self.rows.shape
        size = n_axes + _SPARE_AXES
        if width <= size * min(iterations + 1, _WHOLE_COST):
            return np.eye(width)
        if n_rows <= size:  # so few rows are a basis themselves
            return np.linalg.qr((dense(self.rows) - self.offset).T).Q
        basis: Floats = np.random.default_rng(0).standard_normal((width, size))
        for _ in range(iterations):
            basis = np.linalg.qr(self.times(basis)).Q
        return basis


def principal_axes(rows: Matrix, n_axes: int, weights: Array | None = None, iterations: int = 4) -> PrincipalAxes:
    """The mean, and the k = min(n_axes, n, d) directions in which the weighted rows spread most."""
    n_axes = min(n_axes, *rows.shape)
    covariance = _Covariance(rows, weights)
    basis = covariance.leading_basis(n_axes, iterations)

    rising_variances, rising_turn = np.linalg.eigh(basis.T @ covariance.times(basis))
    variances = rising_variances[::-1][:n_axes]
    turn = rising_turn[:, ::-1][:, :n_axes]
    axes = (basis @ turn).T

    largest_entries = axes[np.arange(n_axes), np.abs(axes).argmax(axis=1)]
    axes = axes * np.sign(largest_entries)[:, None]
    return PrincipalAxes(covariance.mean, axes, np.sqrt(np.maximum(variances, 0)))
