"""Principal axes by subspace iteration: dense or sparse, weighted, and no d x d matrix for wide rows."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, dense


def principal_axes(
    rows: Matrix, n_axes: int, weights: Array | None = None, iterations: int = 4
) -> tuple[Array, Array, Array]:
    """The mean (d,), the unit axes (k, d) and the deviation along each (k,), with k = min(n_axes, n, d)."""
    n_rows, width = rows.shape
    share = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    mean = np.asarray(share @ rows)
    offset = mean
    if isinstance(rows, np.ndarray):  # centred once, in float64; sparse rows are centred inside each product
        rows, offset = rows - mean, np.zeros(width)

    def covariance_times(basis: Array) -> Array:
        scores = (rows @ basis - offset @ basis) * share[:, None]
        return np.asarray(rows.T @ scores - np.outer(offset, scores.sum(axis=0)))

    n_axes = min(n_axes, n_rows, width)
    size = width if width <= (n_axes + 8) * min(iterations + 1, 3) else n_axes + 8  # few columns are cheaper whole
    if n_rows <= size < width:  # so few rows are a basis themselves
        basis, iterations = np.linalg.qr((dense(rows) - offset).T)[0], 0
    else:
        basis = np.eye(width) if size == width else np.random.default_rng(0).standard_normal((width, size))
    for _ in range(iterations if size < width else 0):
        basis = np.linalg.qr(covariance_times(basis))[0]
    variances, turn = np.linalg.eigh(basis.T @ covariance_times(basis))
    axes = (basis @ turn[:, ::-1][:, :n_axes]).T
    signs = np.sign(axes[np.arange(n_axes), np.abs(axes).argmax(axis=1)])
    return mean, axes * signs[:, None], np.sqrt(np.maximum(variances[::-1][:n_axes], 0))
