"""The space in which cells are compared: one where neither a single column, nor noise, nor a far row rules."""

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, dense, squared_norms
from fedsom.base.pca import principal_axes
from fedsom.clustering.cells import group_means, weighted_median

_NOISE_AXES = 24  # the rest hold too little of the noise to be shrunk
# Only axes noisier than this quantile of them are shrunk. Were all shrunk, flags, which have no noise, would rule.
_USUAL_NOISE = 0.65
_NO_NOISE = 0.01  # of the noisiest axis's variance
_NOISE_FLOOR = 0.1  # likewise, so that no axis gains more than about 3 times on another
_COLUMN_BOUND = 1.5  # in the deviations of a typical column
_SQUARED_ALTITUDE = 1.2  # times the median squared distance from the mean
_FEW_COLUMNS = 4  # at this many, the bounds are twice as loose
_MAX_REACH = 30  # times the median distance from the centre; farther points would set the mean and the scale


def standard_points(points: Matrix, weights: Floats, n_axes: int) -> tuple[Floats, float]:
    """Float32 points about their mean, of at most `n_axes` columns; and their unit, a typical column's deviation."""
    points = dense(points).astype(np.float64)
    points -= np.median(points[:: len(points) // 200 + 1], axis=0)
    lengths = np.sqrt(squared_norms(points))
    reach = _MAX_REACH * max(weighted_median(lengths, weights), np.median(lengths))
    if reach:
        points *= (reach / np.maximum(lengths, reach))[:, None]
    shares = weights / weights.sum()
    points -= shares @ points
    if points.shape[1] > n_axes:
        _, axes, _ = principal_axes(points, n_axes, np.sqrt(weights), iterations=1)
        points = points @ axes.T
    variances = shares @ points**2
    unit = float(np.sqrt(variances / variances.sum() @ variances)) if variances.any() else 1.0
    return (points / unit).astype(np.float32), unit


def shrink_noise(points: Floats, weights: Floats, cell_of: Indices) -> Floats:
    """The points, shrunk along the directions in which those of one cell differ most.

    What varies between close neighbours says little about families, as in Fisher's discriminant.
    """
    means, _ = group_means(points, weights, cell_of)
    residuals = points - means.astype(np.float32)[cell_of]
    lengths = squared_norms(residuals)
    if np.count_nonzero(lengths > 1e-12) < 2 * min(points.shape[1], _NOISE_AXES):  # too few to tell
        return points
    # Each residual counts about equally, however long it is.
    residuals *= np.sqrt(weights / (lengths + np.median(lengths) + 1e-12)).astype(np.float32)[:, None]
    _, axes, deviations = principal_axes(residuals, _NOISE_AXES, iterations=1)
    if not deviations[0]:
        return points
    variances = (deviations / deviations[0]) ** 2
    floor = max(_NOISE_FLOOR, np.quantile(variances[variances > _NO_NOISE], _USUAL_NOISE))
    removed_share = 1 - np.sqrt(floor / np.maximum(variances, floor))
    removed = (axes * removed_share[:, None]).astype(np.float32)
    return np.asarray(points - (points @ axes.T.astype(np.float32)) @ removed)


def bound_columns(points: Floats) -> Floats:
    """The `standard_points`, levelling off in each column: far out, more of one column adds little."""
    return np.asarray(np.tanh(points / np.float32(_COLUMN_BOUND * _leeway(points))))


def damp_far_points(points: Floats, weights: Floats) -> Floats:
    """The points on a unit sphere, as seen from above their mean. Far ones then differ by direction alone."""
    centred = points - (weights / weights.sum()).astype(np.float32) @ points
    lengths = squared_norms(centred)
    typical = weighted_median(lengths, weights) or 1.0
    altitude = _leeway(points) * np.sqrt(_SQUARED_ALTITUDE * typical)
    lifted = np.column_stack([centred, np.full(len(points), altitude, np.float32)])
    return np.asarray(lifted / np.sqrt(lengths + altitude**2).astype(np.float32)[:, None])


def _leeway(points: Floats) -> float:
    """A factor that eases both kinds of damping for few columns, where distance is most of what there is to see."""
    return float(1 + (_FEW_COLUMNS / points.shape[1]) ** 2)
