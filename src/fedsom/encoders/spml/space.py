"""The coordinates that a metric is learnt in: dense, few and of about unit size, whatever the rows are like."""

import numpy as np
from scipy import linalg, sparse

from fedsom.base.matrices import Array, Matrix, squared_norms
from fedsom.base.pca import principal_axes
from fedsom.encoders.projection import Projection

_PRINCIPAL_AXES, _CLASS_AXES = 128, 32
_START_SIZE = 3.0
_CLASS_EMPHASIS = 10.0


def class_means(rows: Matrix, classes: Array) -> tuple[Matrix, Array]:
    """The mean row of each class that occurs, and for each row the position of its mean."""
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    return sparse.csr_array((1 / sizes[members], (members, np.arange(len(classes))))) @ rows, members


def working_space(rows: Matrix, classes: Array, least_axes: int) -> Projection:
    """Orthogonal axes of equal length, in which the median row lies at distance 1 from the origin.

    Narrow rows are only turned. Wide rows keep their principal axes and the directions in which class means differ.
    """
    mean, axes, deviations = principal_axes(rows, max(least_axes, _PRINCIPAL_AXES), iterations=2)
    if len(axes) < min(rows.shape):
        axes = np.vstack([axes, _class_axes(rows[classes >= 0], classes[classes >= 0], axes)])
    unit = deviations[0] or 1.0
    points = Projection(mean, axes / unit).transform(rows)
    # Medians, so that a few far rows do not squeeze all the others into a dot.
    centre = np.median(points, axis=0).astype(np.float64)
    squares = squared_norms(points - centre)
    radius = np.sqrt(np.median(squares[squares > 0])) if squares.any() else 1.0
    # Column-major, or projecting each batch would copy the axes.
    return Projection(mean + unit * centre @ axes, np.asfortranarray(axes / (unit * radius)))


def _class_axes(rows: Matrix, classes: Array, known: Array) -> Array:
    """The directions between class means that the `known` axes leave out."""
    means, members = class_means(rows, classes)
    between = principal_axes(means, min(_CLASS_AXES, means.shape[0] - 1), np.bincount(members))[1]
    _, lengths, directions = linalg.svd(between - (between @ known.T) @ known, full_matrices=False)
    return np.asarray(directions[lengths > 1e-3])


def starting_map(points: Array, classes: Array, n_components: int) -> Array:
    """The principal axes of labelled points, with the spread between classes counted many times over."""
    points = points - points.mean(axis=0, dtype=np.float64)
    means, members = class_means(points, classes)
    between = means[members]
    axes = np.linalg.eigh(points.T @ points + _CLASS_EMPHASIS * between.T @ between)[1]
    return np.asarray(_START_SIZE * axes.T[::-1][:n_components])


def half_whitening(points: Array) -> Array:
    """A weight per axis for finding neighbours. It keeps the few widest axes from deciding alone."""
    deviations = points.std(axis=0, dtype=np.float64)
    floor = np.median(deviations[:8]) / 8 or 1.0  # fainter axes are mostly noise, and are raised no further
    return np.asarray(np.maximum(deviations / floor, 1) ** -0.5, np.float32)
