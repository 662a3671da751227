"""From rows and class numbers to a learnt projection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, sample_positions
from fedsom.base.pca import principal_axes
from fedsom.encoders.projection import Projection, used_columns
from fedsom.encoders.spml import solvers
from fedsom.encoders.spml.batches import PointBatch, draw_positions, make_batch
from fedsom.encoders.spml.concentration import concentration
from fedsom.encoders.spml.space import half_whitening, starting_map, working_space
from fedsom.encoders.spml.terms import BASES, Loss, neighbors
from fedsom.neighbors.distinct import fingerprints, first_occurrences

_SAMPLE_ROWS = 4000  # labelled rows that set the space and the start; as many unlabelled ones join for the space
_BATCH_ROWS = 256  # a step costs the square of this
_FIXED_BATCH_ROWS = 512  # L-BFGS sees the same batches throughout, so they are larger,
_MAX_FIXED_BATCHES = 4  # and several
_NEIGHBORS_WEIGHT = 0.2  # keeps subgroups, and still lets the base term part the classes
_ROWS_PER_ADAM_STEP = 40  # each labelled row is then drawn about six times
_MIN_ADAM_STEPS = 100  # however few the rows, the map has as far to move
_MAX_ADAM_STEPS = 400  # so that time stops growing with the rows
_LBFGS_STEPS = 50  # each reads all the fixed batches, and goes much further than a stochastic one
_PROJECTED_STEPS = 200  # each costs an eigendecomposition


@dataclass(frozen=True)
class Settings:
    """`SPML`'s parameters, checked, with the solver chosen and the subclusters counted by class number."""

    n_components: int | None
    base: str
    structure: str | None
    structure_weight: float | None
    n_neighbors: int
    subclusters: Indices  # (classes,)
    solver: str
    max_iter: int | None

    @property
    def float_type(self) -> type:
        """Roots of small distances, and line searches, need the digits of float64."""
        takes_roots = self.base == "mmc" or self.structure == "concentration"
        return np.float64 if takes_roots or self.solver != "adam" else np.float32


@dataclass(frozen=True)
class _BatchSource:
    """Draws batches of labelled rows, in the working space."""

    rows: Matrix
    classes: Indices  # (rows,)
    labelled: Indices  # the positions that may be drawn
    space: Projection
    axis_weights: Floats
    settings: Settings
    rng: np.random.Generator

    def draw(self, size: int) -> Iterator[PointBatch]:
        """Endless batches of about `size` rows."""
        for drawn in draw_positions(self.classes[self.labelled], size, self.rng):
            positions = self.labelled[drawn]
            points: Floats = self.space.transform(self.rows[positions]).astype(self.settings.float_type)
            yield make_batch(points, self.classes[positions], self.settings.n_neighbors, self.axis_weights)


def learn_metric(
    rows: Matrix, classes: Indices, settings: Settings, rng: np.random.Generator
) -> tuple[Projection, int]:
    """The projection, its axes in falling order of variance, and the steps taken. Class -1 means unlabelled."""
    columns = used_columns(rows)
    if columns is None:
        return _learn_on_all_columns(rows, classes, settings, rng)
    projection, n_steps = _learn_on_all_columns(rows[:, columns], classes, settings, rng)
    return replace(projection, columns=columns, n_columns=rows.shape[1]), n_steps


def _learn_on_all_columns(
    rows: Matrix, classes: Indices, settings: Settings, rng: np.random.Generator
) -> tuple[Projection, int]:
    labelled, unlabelled = _usable_rows(rows, classes, settings)
    labelled_sample = labelled[sample_positions(len(labelled), _SAMPLE_ROWS, rng)]
    unlabelled_sample = unlabelled[sample_positions(len(unlabelled), _SAMPLE_ROWS, rng)]
    sample = np.concatenate([labelled_sample, unlabelled_sample])

    space = working_space(rows[sample], classes[sample], settings.n_components or 0)
    points = space.transform(rows[sample])
    width = points.shape[1]
    n_components = min(settings.n_components or width, width)

    start = starting_map(points[: len(labelled_sample)], classes[labelled_sample], width)
    source = _BatchSource(rows, classes, labelled, space, half_whitening(points), settings, rng)
    solution = _solve(_loss(settings, width), start, n_components, source)
    _, rotation, _ = principal_axes(points @ solution.linear_map.T, n_components)
    return Projection(space.mean, rotation @ solution.linear_map @ space.components), solution.n_steps


def _usable_rows(rows: Matrix, classes: Indices, settings: Settings) -> tuple[Indices, Indices]:
    """The positions of the labelled rows, and of the unlabelled ones.

    A row counts once in a class, or its own copies would be all its neighbours. The published score, though, is
    defined over all rows.
    """
    if settings.structure == "concentration":
        usable = np.arange(len(classes))
    else:
        usable, _ = first_occurrences(fingerprints(rows) + classes.astype(np.uint64))
    is_labelled = classes[usable] >= 0
    return usable[is_labelled], usable[~is_labelled]


def _solve(loss: Loss, start: Floats, n_components: int, source: _BatchSource) -> solvers.Solution:
    """Run the chosen solver. The projected one works on the whole square metric, so it keeps every axis."""
    settings = source.settings
    n_labelled = len(source.labelled)
    if settings.solver == "adam":
        usual_steps = min(max(n_labelled // _ROWS_PER_ADAM_STEP, _MIN_ADAM_STEPS), _MAX_ADAM_STEPS)
        return solvers.adam(loss, start[:n_components], source.draw(_BATCH_ROWS), settings.max_iter or usual_steps)
    if settings.solver == "lbfgs":
        n_batches = min(math.ceil(n_labelled / _FIXED_BATCH_ROWS), _MAX_FIXED_BATCHES)
        batches = list(islice(source.draw(_FIXED_BATCH_ROWS), n_batches))
        return solvers.lbfgs(loss, start[:n_components], batches, settings.max_iter or _LBFGS_STEPS)
    return solvers.projected_descent(loss, start, source.draw(_BATCH_ROWS), settings.max_iter or _PROJECTED_STEPS)


def _loss(settings: Settings, width: int) -> Loss:
    base = BASES[settings.base]
    weight = settings.structure_weight
    if settings.structure == "neighbors":
        return Loss(base, neighbors, _NEIGHBORS_WEIGHT if weight is None else weight)
    if settings.structure == "concentration":
        published_weight = float(width**2 * settings.subclusters.sum())
        structure = partial(concentration, counts=settings.subclusters)
        return Loss(base, structure, published_weight if weight is None else weight)
    return Loss(base)
