"""From rows and class numbers to a learnt projection."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.base.pca import principal_axes
from fedsom.encoders.projection import Projection
from fedsom.encoders.spml import solvers
from fedsom.encoders.spml.batches import Batch, draw_positions, make_batch
from fedsom.encoders.spml.concentration import concentration
from fedsom.encoders.spml.space import half_whitening, starting_map, working_space
from fedsom.encoders.spml.terms import BASES, Loss, neighbors
from fedsom.neighbors.distinct import fingerprints, first_occurrences

_SAMPLE_ROWS = 4000  # labelled rows that set the space and the start; as many unlabelled ones join for the space
_BATCH_ROWS, _FIXED_BATCH_ROWS, _FIXED_BATCHES = 256, 512, 4
_NEIGHBORS_WEIGHT = 0.2


@dataclass(frozen=True)
class Settings:
    """`SPML`'s parameters, checked, with the solver chosen and the subclusters counted by class number."""

    n_components: int | None
    base: str
    structure: str | None
    structure_weight: float | None
    n_neighbors: int
    subclusters: Array
    solver: str
    max_iter: int | None


def learn_metric(rows: Matrix, classes: Array, settings: Settings, rng: np.random.Generator) -> tuple[Projection, int]:
    """The projection, its axes in falling order of variance, and the steps taken. Class -1 means unlabelled."""
    # A row's own copies would be all its neighbours. The published score, though, is defined over all rows.
    usable = np.arange(len(classes)) if settings.structure == "concentration" else _distinct(rows, classes)
    labelled, unlabelled = usable[classes[usable] >= 0], usable[classes[usable] < 0]
    sample, others = (at[sample_positions(len(at), _SAMPLE_ROWS, rng)] for at in (labelled, unlabelled))
    both = np.concatenate([sample, others])
    space = working_space(rows[both], classes[both], settings.n_components or 0)
    points = space.transform(rows[both])
    width, axis_weights = points.shape[1], half_whitening(points)
    n_components = min(settings.n_components or width, width)
    # Roots of small distances, and line searches, need the digits.
    precise = settings.solver != "adam" or settings.base == "mmc" or settings.structure == "concentration"

    def batches(size: int) -> Iterator[Batch]:
        for drawn in draw_positions(classes[labelled], size, rng):
            at = labelled[drawn]
            chosen = space.transform(rows[at]).astype(np.float64 if precise else np.float32)
            yield make_batch(chosen, classes[at], settings.n_neighbors, axis_weights)

    loss = _loss(settings, width)
    start = starting_map(points[: len(sample)], classes[sample], width)
    if settings.solver == "adam":
        n_steps = settings.max_iter or min(max(len(labelled) // 40, 100), 400)
        learnt, n_steps = solvers.adam(loss, start[:n_components], batches(_BATCH_ROWS), n_steps)
    elif settings.solver == "lbfgs":
        fixed = list(islice(batches(_FIXED_BATCH_ROWS), min(-(-len(labelled) // _FIXED_BATCH_ROWS), _FIXED_BATCHES)))
        learnt, n_steps = solvers.lbfgs(loss, start[:n_components], fixed, settings.max_iter or 50)
    else:
        learnt, n_steps = solvers.projected_descent(loss, start, batches(_BATCH_ROWS), settings.max_iter or 200)
    turn = principal_axes(points @ learnt.T, n_components)[1]
    return Projection(space.mean, turn @ learnt @ space.components), n_steps


def _distinct(rows: Matrix, classes: Array) -> Array:
    """The first position of each row within each class."""
    return first_occurrences(fingerprints(rows) + classes.astype(np.uint64))[0]


def _loss(settings: Settings, width: int) -> Loss:
    base, weight = BASES[settings.base], settings.structure_weight
    if settings.structure == "neighbors":
        return Loss(base, neighbors, _NEIGHBORS_WEIGHT if weight is None else weight)
    if settings.structure == "concentration":
        published = float(width**2 * settings.subclusters.sum())
        return Loss(base, partial(concentration, counts=settings.subclusters), published if weight is None else weight)
    return Loss(base)
