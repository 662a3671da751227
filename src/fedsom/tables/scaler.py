"""Putting numeric columns on one scale, and back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks
from fedsom.base.threads import in_threads
from fedsom.tables.moments import LARGEST, LOG, LOG1P, PLAIN
from fedsom.tables.profile import Profile

_HEAVY = 3  # root mean square over geometric mean: 1.9 for a bell curve, 2.5 for an exponential
_COUNT_FLOOR = 0.5  # or a rare indicator would outweigh everything else in the rows that have it
_MIN_ALIKE = 24  # fewer columns of like size may be so by chance
_FARTHEST = 1e9  # scaled values stop here, so that their squares fit a float32
_LARGEST_EXPONENT = 340  # its exponential is just under `LARGEST`
_BLOCK_CELLS = 2**17  # stays in the processor's cache
_FLOAT32_ERROR = 2e-7  # relative

# Sums differ in their last bits with the order of the rows. Figures are rounded well above that, in these many bits.
_SPREAD_BITS = 20
_CENTRE_BITS = 36  # of a centre that is far larger than its spread


@dataclass(frozen=True)
class Scaler:
    """`(f(x) - centre) / spread` for each column, where f(x) is x, or sign(x) log(1 + |x| / unit) if it has a unit."""

    unit: Floats
    centre: Floats
    spread: Floats
    fill: Floats  # the scaled value of a cell that holds no number
    whole: Mask  # whether the column held only whole numbers
    keeps_zeros: bool = False  # a zero stays 0, whatever the centre
    common: bool = False  # all columns share one spread

    def __post_init__(self) -> None:
        expect({a.shape for a in (self.centre, self.spread, self.fill, self.whole)} == {self.unit.shape}, "a scaler")
        expect(self.whole.dtype == bool, "a flag for each whole-number column")
        expect(self.unit.ndim == 1 and (self.spread > 0).all() and (self.unit >= 0).all(), "positive spreads")

    def apply(self, numbers: Matrix) -> Matrix:
        """As float32. Sparse rows stay sparse, so their scaler must keep zeros."""
        if not isinstance(numbers, np.ndarray):
            data = self._scale(numbers.data, numbers.indices).astype(np.float32)
            return sparse.csr_array((data, numbers.indices.copy(), numbers.indptr.copy()), numbers.shape)
        scaled = np.empty(numbers.shape, np.float32)

        def scale_block(block: slice) -> None:
            scaled[block] = self._scale(numbers[block], slice(None))

        in_threads(scale_block, blocks(numbers, _BLOCK_CELLS))
        return scaled

    def original(self, scaled: Floats, columns: Indices) -> Floats:
        """Scaled values of these columns in their own units, to about seven digits."""
        unit = self.unit[columns]
        centre = self.centre[columns]
        values = scaled * self.spread[columns] + centre
        unlogged = np.sign(values) * np.expm1(np.minimum(np.abs(values), _LARGEST_EXPONENT) * (unit > 0)) * unit
        values = np.where(unit > 0, unlogged, values)
        noise = _FLOAT32_ERROR * np.where(unit > 0, unit, 1) * np.abs(centre)
        was_zero = (np.abs(values) <= noise) | (self.keeps_zeros & (scaled == 0))
        return np.where(was_zero, 0.0, values)

    def _scale(self, cells: Array, columns: Indices | slice) -> Floats:
        values = cells.astype(np.float64)
        largest = max(values.max(initial=0), -values.min(initial=0)) if cells.dtype.kind == "f" else 0
        is_lacking = None if largest < LARGEST else ~(np.abs(values) < LARGEST)
        if is_lacking is not None:
            values[is_lacking] = 0

        unit = self.unit[columns]
        logged = np.flatnonzero(unit)
        if len(logged):
            values[..., logged] = _signed_log(values[..., logged] / unit[logged])
        if self.centre.any():
            values -= self.centre[columns] * (cells != 0) if self.keeps_zeros else self.centre[columns]
        values *= 1 / self.spread[columns]
        values.clip(-_FARTHEST, _FARTHEST, out=values)
        return values if is_lacking is None else np.where(is_lacking, self.fill[columns], values)


class _Figures(NamedTuple):
    """Each column's unit, or 0 if it takes no log, and its mean and deviation after that."""

    unit: Floats
    mean: Floats
    deviation: Floats


def fit_scaler(profile: Profile, scale: str, keep_zeros: bool) -> Scaler:
    """For every column of `profile`. See `read_table` for `scale`."""
    if scale == "nonzero":
        return _non_zero_scaler(profile)
    if scale in ("none", "common") or (scale == "auto" and _are_alike(profile)):
        return _common_scaler(profile, scale == "none", keep_zeros)

    whole = profile.numbers.whole
    unit, mean, deviation = _figures(profile, scale)
    if scale == "auto":
        deviation = np.maximum(deviation, _COUNT_FLOOR * whole)
    # A constant column is kept, so that a new value in it still shows.
    size = _typical_size(profile)
    varies = deviation > 1e-12 * np.abs(mean)  # less than that is rounding
    spread = _round_spread(np.where(varies, deviation, np.where(size > 0, size / 2, 1)))
    mean = _round_centre(mean, spread)
    centre = np.zeros(len(mean)) if keep_zeros else mean
    return Scaler(_round_spread(unit), centre, spread, (mean - centre) / spread, whole, keep_zeros)


def scaled_variance(profile: Profile, scaler: Scaler) -> float:
    """The summed variance that the columns of `profile` have once they are scaled."""
    plain = profile.numbers.moments(PLAIN, profile.n_numbers).deviation
    deviation = np.where(scaler.unit > 0, _log_figures(profile).deviation, plain)
    variances = _round_centre((deviation / scaler.spread) ** 2, np.ones(len(plain)))
    return float(variances.sum())


def _common_scaler(profile: Profile, is_identity: bool, keep_zeros: bool) -> Scaler:
    mean, deviation = profile.numbers.moments(PLAIN, profile.n_numbers)
    zeros = np.zeros(len(mean))
    common_deviation = float(np.sqrt(np.mean(deviation**2))) if len(mean) else 0.0
    spread = _round_spread(zeros + (1.0 if is_identity else common_deviation or 1.0))
    mean = _round_centre(mean, np.minimum(spread, common_deviation or 1.0))
    needs_centre = np.abs(mean) > 100 * spread  # or float32 would lose the digits that differ
    centre = zeros if is_identity or keep_zeros else np.where(needs_centre, mean, 0)
    return Scaler(zeros, centre, spread, (mean - centre) / spread, profile.numbers.whole, keep_zeros, common=True)


def _non_zero_scaler(profile: Profile) -> Scaler:
    """The paper's z-score over the non-zero cells."""
    mean, deviation = profile.numbers.moments(PLAIN)
    size = _typical_size(profile)
    varies = deviation > 1e-9 * size  # less than that is rounding
    spread = _round_spread(np.where(varies, deviation, np.where(size > 0, size, 1)))
    centre = _round_centre(np.where(varies, mean, 0), spread)
    zeros = np.zeros(len(mean))
    return Scaler(zeros, centre, spread, zeros, profile.numbers.whole, keeps_zeros=True)


def _figures(profile: Profile, scale: str) -> _Figures:
    mean, deviation = profile.numbers.moments(PLAIN, profile.n_numbers)
    if scale != "auto":
        return _Figures(np.zeros(len(mean)), mean, deviation)
    takes_log = _has_heavy_tail(profile)
    if profile.extractors:  # sizes and counts, even where the files so far have had few or none
        takes_log |= profile.numbers.whole
    logged = _log_figures(profile)
    return _Figures(
        unit=np.where(takes_log, logged.unit, 0),
        mean=np.where(takes_log, logged.mean, mean),
        deviation=np.where(takes_log, logged.deviation, deviation),
    )


def _log_figures(profile: Profile) -> _Figures:
    """The figures that each column would have after a log.

    Counts have the unit 1. Any other column takes a unit in proportion to its values, so that metres and miles scale
    alike; that unit was not known while profiling, so its moments are those of a log-normal with the same log |x|.
    """
    numbers = profile.numbers
    n_cells = np.maximum(profile.n_numbers, 1)
    log_mean, log_deviation = numbers.moments(LOG)
    share_negative = numbers.negative / np.maximum(numbers.non_zero, 1)
    units_in_typical = np.where(share_negative > 0.1, 1, 10)  # near-linear around zero where values cross it

    points, weights = np.polynomial.hermite_e.hermegauss(9)  # integrates over a bell curve
    weights = weights / weights.sum()
    logs = np.log1p(units_in_typical * np.exp(np.minimum(points[:, None] * log_deviation, _LARGEST_EXPONENT)))
    share_non_zero = numbers.non_zero / n_cells
    mean = share_non_zero * (weights @ logs) * (1 - 2 * share_negative)
    variance = share_non_zero * (weights @ logs**2) - mean**2

    exact = numbers.moments(LOG1P, n_cells)
    return _Figures(
        unit=np.where(numbers.whole, 1.0, np.exp(log_mean) / units_in_typical),
        mean=np.where(numbers.whole, exact.mean, mean),
        deviation=np.where(numbers.whole, exact.deviation, np.sqrt(np.maximum(variance, 0))),
    )


def _typical_size(profile: Profile) -> Floats:
    """The root mean square of each column's non-zero numbers."""
    return np.hypot(*profile.numbers.moments(PLAIN))


def _has_heavy_tail(profile: Profile) -> Mask:
    geometric_mean = np.exp(profile.numbers.means[LOG])
    return np.asarray((_typical_size(profile) > _HEAVY * geometric_mean) & (profile.numbers.non_zero > 1))


def _are_alike(profile: Profile) -> bool:
    """Whether the columns look like pixels or an embedding: many, of one size, and none that stands out."""
    non_zero = profile.numbers.non_zero
    is_used = non_zero > 0
    if profile.extractors or is_used.sum() < _MIN_ALIKE or _has_heavy_tail(profile)[is_used].mean() > 0.5:
        return False
    sizes = _typical_size(profile)[is_used]
    if sizes.max() > 6 * np.median(sizes):
        return False
    # Pixels at the edge are seldom set, and so vary little; only the busy columns must vary alike.
    deviations = profile.numbers.moments(PLAIN, profile.n_numbers).deviation
    busy = deviations[(non_zero > 0.2 * profile.n_rows) & (deviations > 1e-12 * _typical_size(profile))]
    if not len(busy):
        return True
    usual = np.median(busy)
    return bool(usual / 10 < busy.min() and busy.max() < 6 * usual)


def _signed_log(values: Floats) -> Floats:
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))


def _round_spread(values: Floats) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, _SPREAD_BITS)), exponents - _SPREAD_BITS))


def _round_centre(centre: Floats, spread: Floats) -> Floats:
    """To a small share of the spread. A centre of 0 thus stays 0, whatever noise its sum had."""
    coarsest = np.maximum(np.ldexp(spread, -_SPREAD_BITS), np.ldexp(np.abs(centre), -_CENTRE_BITS))
    _, exponents = np.frexp(coarsest * 1.1)  # off the powers of two, where noise could tip the exponent
    step = np.ldexp(1.0, exponents - 1)
    return np.asarray(np.rint(centre / step) * step + 0.0)  # adding 0 turns -0.0 into 0.0
