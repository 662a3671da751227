"""Putting numeric columns on one scale, and back."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.base.threads import in_threads
from fedsom.tables.profile import LARGEST, LOG, LOG1P, PLAIN, Profile

_HEAVY = 3  # root mean square over geometric mean: 1.9 for a bell curve, 2.5 for an exponential
_COUNT_FLOOR = 0.5  # or a rare indicator would outweigh everything else in the rows that have it
_MIN_ALIKE = 24
_FARTHEST = 1e9


@dataclass(frozen=True)
class Scaler:
    """`(f(x) - centre) / spread` for each column, where f(x) is x, or sign(x) log(1 + |x| / unit) if it has a unit."""

    unit: Array
    centre: Array
    spread: Array
    fill: Array  # the scaled value of a cell that holds no number
    whole: Array  # whether the column held only whole numbers
    keeps_zeros: bool = False  # a zero stays 0, whatever the centre
    common: bool = False  # all columns share one spread

    def __post_init__(self) -> None:
        expect({a.shape for a in (self.centre, self.spread, self.fill, self.whole)} == {self.unit.shape}, "a scaler")
        expect(self.whole.dtype == bool, "a flag for each whole-number column")
        expect(self.unit.ndim == 1 and (self.spread > 0).all() and (self.unit >= 0).all(), "positive spreads")

    def apply(self, numbers: Matrix) -> Matrix:
        """As float32. Sparse rows stay sparse, so their scaler must keep zeros."""
        if not isinstance(numbers, np.ndarray):
            data = self._scaled(numbers.data, numbers.indices).astype(np.float32)
            return sparse.csr_array((data, numbers.indices.copy(), numbers.indptr.copy()), numbers.shape)
        scaled = np.empty(numbers.shape, np.float32)
        in_threads(lambda at: np.copyto(scaled[at], self._scaled(numbers[at], slice(None))), blocks(numbers, 2**17))
        return scaled

    def original(self, scaled: Array, columns: Array) -> Array:
        """Scaled values of these columns in their own units, to about seven digits."""
        x, unit = scaled * self.spread[columns] + self.centre[columns], self.unit[columns]
        x = np.where(unit > 0, np.sign(x) * np.expm1(np.minimum(np.abs(x), 300)) * unit, x)
        noise = 2e-7 * np.where(unit > 0, unit, 1) * np.abs(self.centre[columns])
        return np.where((np.abs(x) <= noise) | (self.keeps_zeros & (scaled == 0)), 0.0, x)

    def _scaled(self, cells: Array, columns: Array | slice) -> Array:
        x, unit = cells.astype(np.float64), self.unit[columns]
        has_gaps = cells.dtype.kind == "f" and not max(x.max(initial=0), -x.min(initial=0)) < LARGEST
        if has_gaps:
            gaps = ~(np.abs(x) < LARGEST)
            x[gaps] = 0
        if len(logged := np.flatnonzero(unit)):
            x[..., logged] = _signed_log(x[..., logged] / unit[logged])
        if self.centre.any():
            x -= self.centre[columns] * (cells != 0) if self.keeps_zeros else self.centre[columns]
        x *= 1 / self.spread[columns]
        x.clip(-_FARTHEST, _FARTHEST, out=x)
        return np.where(gaps, self.fill[columns], x) if has_gaps else x


def fit_scaler(profile: Profile, scale: str, keep_zeros: bool) -> Scaler:
    """For every column of `profile`. See `read_table` for `scale`."""
    numbers, none = profile.numbers, np.zeros(len(profile.names))
    mean, deviation = numbers.moments(PLAIN, profile.n_numbers)
    size = np.hypot(*numbers.moments(PLAIN))
    heavy = (size > _HEAVY * np.exp(numbers.means[LOG])) & (numbers.non_zero > 1)
    if scale == "none":
        return Scaler(none, none, none + 1, mean, numbers.whole, keep_zeros, common=True)
    if scale == "common" or (scale == "auto" and _alike(profile, size, deviation, heavy)):
        spread = none + (float(np.sqrt(np.mean(deviation**2))) or 1.0)
        centre = np.where((np.abs(mean) > 100 * spread) & (not keep_zeros), mean, 0)  # only where digits need it
        return Scaler(none, centre, spread, (mean - centre) / spread, numbers.whole, keep_zeros, common=True)
    if scale == "nonzero":
        mean, deviation = numbers.moments(PLAIN)
        varies = deviation > 1e-9 * size
        spread = np.where(varies, deviation, np.where(size > 0, size, 1))
        return Scaler(none, mean * varies, spread, none, numbers.whole, keeps_zeros=True)
    unit = none
    if scale == "auto":
        unit, log_mean, log_deviation = _logged(profile)
        unit, mean, deviation = unit * heavy, np.where(heavy, log_mean, mean), np.where(heavy, log_deviation, deviation)
        deviation = np.maximum(deviation, _COUNT_FLOOR * numbers.whole)
    # A constant column is kept, so that a new value in it still shows.
    spread = np.where(deviation > 1e-12 * np.abs(mean), deviation, np.where(size > 0, size / 2, 1))
    centre = none if keep_zeros else mean
    return Scaler(unit, centre, spread, (mean - centre) / spread, numbers.whole, keep_zeros)


def _signed_log(x: Array) -> Array:
    return np.asarray(np.copysign(np.log1p(np.abs(x)), x))


def _logged(profile: Profile) -> tuple[Array, Array, Array]:
    """Each column's unit, and its mean and deviation after the log.

    Counts have the unit 1. Any other column takes a unit in proportion to its values, so that metres and miles scale
    alike; that unit was not known while profiling, so its moments are those of a log-normal with the same log |x|.
    """
    numbers, n_cells = profile.numbers, np.maximum(profile.n_numbers, 1)
    typical, log_deviation = numbers.moments(LOG)
    negative = numbers.negative / np.maximum(numbers.non_zero, 1)
    units_in_typical = np.where(negative > 0.1, 1, 10)  # near-linear around zero where values cross it
    points, weights = np.polynomial.hermite_e.hermegauss(9)
    logs = np.log1p(units_in_typical * np.exp(np.minimum(points[:, None] * log_deviation, 300)))
    first, second = (numbers.non_zero / n_cells * (weights @ logs**power) / weights.sum() for power in (1, 2))
    mean = first * (1 - 2 * negative)
    estimated = np.exp(typical) / units_in_typical, mean, np.sqrt(np.maximum(second - mean**2, 0))
    exact = np.ones(len(mean)), *numbers.moments(LOG1P, n_cells)
    unit, mean, deviation = (np.where(numbers.whole, a, b) for a, b in zip(exact, estimated, strict=True))
    return unit, mean, deviation


def _alike(profile: Profile, size: Array, deviation: Array, heavy: Array) -> bool:
    """Whether the columns look like pixels or an embedding: many, of one size, and none that stands out."""
    used = profile.numbers.non_zero > 0
    if used.sum() < _MIN_ALIKE or heavy[used].mean() > 0.5 or size.max() > 6 * np.median(size[used]):
        return False
    busy = deviation[profile.numbers.non_zero > 0.2 * profile.n_rows]
    busy = busy[busy > 0]
    return not len(busy) or bool(np.median(busy) / 10 < busy.min() and busy.max() < 6 * np.median(busy))
