"""Every noisy release, and the accounting. No other module draws noise or decides how much a unit may contribute.

The input of a release has one row for each unit. A row is cut to a Euclidean length of at most 1 and the rows are added
up, so adding or removing a unit moves the totals by at most 1. Gaussian noise of deviation sqrt(1 / (2 rho)) then makes
the release rho-zCDP (Bun and Steinke, 2016). The rhos of all releases add up, however each was chosen from the earlier
ones, and OpenDP turns the sum into an epsilon at half of delta. The other half of delta is the chance that a name which
only one unit has passes a threshold. docs/privacy.md lists the releases.
"""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Indices, Matrix, dense, squared_norms
from fedsom.base.threads import in_threads

EPSILON = 8.0
DELTA = 1e-6
MAX_NAMES = 1024  # for one unit in one release; the threshold rises with the logarithm of this

_GRID = 2**24  # totals are rounded to multiples of 1 / _GRID, so that the noise is drawn in exact integer arithmetic
_SLACK = (
    1.002  # the sensitivity: 1, plus that rounding in up to 2**28 cells, plus the error of float64 sums of 2e6 rows
)
_DRAWS_PER_CALL = 2**14  # a tenth of a second, so threads share the work and Ctrl-C is heard


@dataclass(frozen=True)
class Cost:
    """What some releases have spent of a unit's privacy. Costs add up."""

    rho: float = 0.0
    threshold_delta: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.rho + other.rho, self.threshold_delta + other.threshold_delta)

    def part(self, share: float) -> "Cost":
        return Cost(share * self.rho, share * self.threshold_delta)

    @property
    def epsilon(self) -> float:
        return _epsilon(self.rho)

    @property
    def delta(self) -> float:
        return DELTA / 2 + self.threshold_delta


@cache
def budget(epsilon: float) -> Cost:
    """The largest cost that is (epsilon, DELTA)-differentially private, found by bisection."""
    low = 0.0
    high = epsilon  # rho is always less than its epsilon
    for _ in range(50):
        middle = (low + high) / 2
        if _epsilon(middle) <= epsilon:
            low = middle
        else:
            high = middle
    return Cost(low, DELTA / 2)


class Noisy(NamedTuple):
    values: Floats
    deviation: float  # of the noise in each value


class Common(NamedTuple):
    keys: Indices  # those that passed the threshold
    weights: Floats  # their noisy totals
    threshold: float


class Account:
    """Makes releases until the shares that they take of `whole` reach `limit`, and refuses any more."""

    def __init__(self, whole: Cost, limit: float = 1.0) -> None:
        self._whole = whole
        self.left = limit

    def deviation(self, share: float) -> float:
        """Of the noise that a release at this share has. Asking costs nothing."""
        return _SLACK / math.sqrt(2 * share * self._whole.rho)

    def counts(self, cells: Indices, n_cells: int, share: float) -> Noisy:
        """How many units lie in each cell, given the one cell of each."""
        return self._release(np.bincount(cells, minlength=n_cells).astype(np.float64), share)

    def sums(self, blocks: Iterable[tuple[Indices, Matrix]], shape: tuple[int, int], share: float) -> Noisy:
        """Each group's sum of vectors, as (groups, width). A block gives some units' groups and their vectors."""
        totals = np.zeros(shape)
        for groups, vectors in blocks:
            lengths = np.sqrt(squared_norms(vectors))
            members = sparse.csr_array((_clip(lengths), (groups, np.arange(len(groups)))), (shape[0], len(groups)))
            totals += dense(members @ vectors)
        return self._release(totals, share)

    def tallies(self, marks: sparse.csr_array, usual: float, share: float) -> Noisy:
        """How many units mark each cell, given (units, cells). One with more than the `usual` marks counts for less."""
        marks = _as_set(marks)
        length = math.sqrt(usual)
        weights = _clip(np.sqrt(np.diff(marks.indptr)) / length) / length
        noisy = self._release(weights @ marks, share)
        return Noisy(noisy.values * length, noisy.deviation * length)

    def errors(self, pairs: Sequence[tuple[Indices, Indices]], share: float) -> Noisy:
        """For each pair of codes: the units whose second code is not the commonest among those with their first.

        A unit raises each such count by 0 or 1.
        """
        length = math.sqrt(len(pairs))
        totals = []
        for given, guessed in pairs:
            table = sparse.csr_array((np.ones(len(given)), (given, guessed)))
            totals.append(len(given) - table.max(axis=1).sum())
        noisy = self._release(np.array(totals) / length, share)
        return Noisy(noisy.values * length, noisy.deviation * length)

    def common(self, marks: sparse.csr_array, share: float) -> Common:
        """The keys that many units have, given (units, keys). The list of keys may itself come from the units.

        A unit with t keys gives each the weight 1 / sqrt(t), as in the weighted Gaussian of Gopi et al. (2020). The
        caller must sort the keys that pass by their names, since their numbers may tell of those that did not.
        """
        marks = _thinned(_as_set(marks))
        weights = _clip(np.sqrt(np.diff(marks.indptr)))
        totals = weights @ marks
        present = np.flatnonzero(totals)
        noisy = self._release(totals[present], share)
        threshold = _threshold(noisy.deviation, share * self._whole.threshold_delta)
        passes = noisy.values > threshold
        return Common(present[passes], noisy.values[passes], threshold)

    def _release(self, totals: Floats, share: float) -> Noisy:
        """The one place where figures that depend on units become figures that may be shared."""
        if not 0 < share <= self.left + 1e-12 or not np.isfinite(totals).all():
            raise FedsomError("This release would not keep the privacy guarantee, so nothing is shared.")
        self.left -= share
        deviation = self.deviation(share)
        on_grid = np.rint(totals.ravel() * _GRID).astype(np.int64)
        noisy = add_noise(on_grid, deviation * _GRID)
        return Noisy(noisy.reshape(totals.shape) / _GRID, deviation)


def add_noise(integers: Indices, scale: float) -> Indices:
    """With OpenDP's exact discrete Gaussian noise, which comes from the system's randomness and has no seed."""
    measurement = _gaussian(scale)
    parts = np.array_split(integers, 1 + len(integers) // _DRAWS_PER_CALL)
    return np.concatenate(in_threads(lambda part: np.array(measurement(part), np.int64), parts))


def secret_generator() -> np.random.Generator:
    """For choices that are no noise, such as which row stands for a unit. No seed or plan can foretell them."""
    return np.random.default_rng(secrets.randbits(128))


def _clip(lengths: Floats) -> Floats:
    """The factors that cut vectors of these lengths to a length of at most 1."""
    return 1 / np.maximum(lengths, 1.0)


def _as_set(marks: sparse.csr_array) -> sparse.csr_array:
    """With a 1 for each marked cell, however often it was marked."""
    marks = sparse.csr_array(marks, dtype=bool, copy=True)
    marks.sum_duplicates()
    marks.eliminate_zeros()
    return marks


def _thinned(marks: sparse.csr_array) -> sparse.csr_array:
    """With a random MAX_NAMES of the keys of each unit that has more."""
    rng = secret_generator()
    sizes = np.diff(marks.indptr)
    for unit in np.flatnonzero(sizes > MAX_NAMES):
        surplus = rng.choice(sizes[unit], sizes[unit] - MAX_NAMES, replace=False)
        marks.data[marks.indptr[unit] + surplus] = False
    marks.eliminate_zeros()
    return marks


def _threshold(deviation: float, delta: float) -> float:
    """The total that none of one unit's own keys reaches, except with a chance of `delta`, however many it has."""
    normal = NormalDist(0, deviation)
    return max(_SLACK / math.sqrt(n_keys) - normal.inv_cdf(delta / n_keys) for n_keys in range(1, MAX_NAMES + 1))


def _epsilon(rho: float) -> float:
    """OpenDP's conversion from zCDP, at half of DELTA."""
    from opendp.combinators import make_zCDP_to_approxDP

    if rho == 0:
        return 0.0
    measurement: Any = make_zCDP_to_approxDP(_gaussian(1 / math.sqrt(2 * rho)))
    return float(measurement.map(1.0).epsilon(DELTA / 2))


def _gaussian(scale: float) -> Any:
    """OpenDP's Gaussian mechanism on a vector of integers. Its prelude is avoided, as it imports scikit-learn."""
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    return make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="f64"), scale)
