"""The coordinates that a metric is learnt in: dense, few and of about unit size, whatever the rows are like."""

import numpy as np
from scipy import linalg, sparse

from fedsom.base.matrices import Floats, Indices, Matrix, squared_norms
from fedsom.base.pca import principal_axes
from fedsom.encoders.projection import Projection

_PRINCIPAL_AXES = 128  # a step's cost grows with the axes, and fainter ones add little
_CLASS_AXES = 32  # so that a faint difference between classes is not lost with the faint axes
_MIN_NEW_LENGTH = 1e-3  # of a unit direction, outside the known axes; any less is rounding
_START_SIZE = 3.0  # the median row then lies beyond the reach of the affinities, so they tell near from far
_CLASS_EMPHASIS = 10.0  # with few components, the start should favour the axes that part the classes
_WIDE_AXES = 8  # the first axes, whose deviation stands for the signal
_MAX_RAISE = 8  # axes this many times fainter than those are mostly noise, and are raised no further


def class_means(rows: Matrix, classes: Indices) -> tuple[Matrix, Indices]:
    """The mean row of each class that occurs, and for each row the position of its mean."""
    _, mean_of, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array((1 / sizes[mean_of], (mean_of, np.arange(len(classes)))))
    return averaging @ rows, mean_of


def working_space(rows: Matrix, classes: Indices, min_axes: int) -> Projection:
    """Orthogonal axes of equal length, in which the median row lies at distance 1 from the origin.

    Narrow rows are only turned. Wide rows keep their principal axes and the directions in which class means differ.
    """
    mean, axes, deviations = principal_axes(rows, max(min_axes, _PRINCIPAL_AXES), iterations=2)
    if len(axes) < min(rows.shape):
        is_labelled = classes >= 0
        axes = np.vstack([axes, _class_axes(rows[is_labelled], classes[is_labelled], axes)])
    unit = deviations[0] or 1.0
    points = Projection(mean, axes / unit).transform(rows)
    # Medians, so that a few far rows do not squeeze all the others into a dot.
    centre = np.median(points, axis=0).astype(np.float64)
    squared_radii = squared_norms(points - centre)
    radius = np.sqrt(np.median(squared_radii[squared_radii > 0])) if squared_radii.any() else 1.0
    origin = mean + unit * centre @ axes
    # Column-major, or projecting each batch would copy the axes.
    return Projection(origin, np.asfortranarray(axes / (unit * radius)))


def _class_axes(rows: Matrix, classes: Indices, known_axes: Floats) -> Floats:
    """The directions between class means that the known axes leave out."""
    means, mean_of = class_means(rows, classes)
    n_axes = min(_CLASS_AXES, means.shape[0] - 1)
    _, between_axes, _ = principal_axes(means, n_axes, np.bincount(mean_of))
    left_out = between_axes - (between_axes @ known_axes.T) @ known_axes
    _, lengths, directions = linalg.svd(left_out, full_matrices=False)
    return np.asarray(directions[lengths > _MIN_NEW_LENGTH])


def starting_map(points: Floats, classes: Indices, n_components: int) -> Floats:
    """The principal axes of labelled points, with the spread between classes counted many times over."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    means, mean_of = class_means(centred, classes)
    own_means = means[mean_of]
    scatter = centred.T @ centred + _CLASS_EMPHASIS * own_means.T @ own_means
    _, eigenvectors = np.linalg.eigh(scatter)
    widest_first = eigenvectors.T[::-1]
    return np.asarray(_START_SIZE * widest_first[:n_components])


def half_whitening(points: Floats) -> Floats:
    """A weight per axis for finding neighbours. It keeps the few widest axes from deciding alone."""
    deviations = points.std(axis=0, dtype=np.float64)
    floor = np.median(deviations[:_WIDE_AXES]) / _MAX_RAISE or 1.0
    return np.asarray(np.maximum(deviations / floor, 1) ** -0.5, np.float32)
