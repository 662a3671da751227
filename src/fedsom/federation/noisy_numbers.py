"""What a scaler needs to know of numeric columns, read off noisy histograms. No bounds are assumed.

A column's rough size is known from the release that named it. Its cells are counted by octave around that size, and a
column that lies within one or two octaves, such as a year or a latitude, is counted again in ever narrower bins.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.federation.mechanism import Account
from fedsom.tables.chunk import Chunk
from fedsom.tables.profile import LARGEST, Numbers, Profile

OCTAVES_PER_CLASS = 6  # so most of a column's numbers fall into one or two classes of size
_OCTAVES = 3 * OCTAVES_PER_CLASS  # a column's own class, and the one on each side; the outer bins take all beyond
_NUMBER_BINS = 4 * _OCTAVES  # negative or not, whole or not
_BLANK_BIN = _NUMBER_BINS
_WORD_BIN = _NUMBER_BINS + 1
_BINS = _NUMBER_BINS + 2
_LONE_DEVIATIONS = 5.0  # a far bin that is only noise would spoil the column's scale, and there are many bins
_ADJOINING_DEVIATIONS = 2.0  # beside a real bin, a false one does little harm
_CLEAR_DEVIATIONS = 4.0  # for a single figure of each column
_UNSEEN_SHARE = 0.02  # of the cells; this many may lie in bins too thin to see, and are not taken for zeros
# Each zoom is about twelve times narrower, so a deviation of a millionth of the mean is still found. Most columns
# need only the first.
_ZOOM_SHARES = (0.4, 0.2, 0.14, 0.13, 0.13)
_ZOOM_BINS = 64
_RUNS = (1, 4, 16)  # of bins that are added up, where single ones are too thin to see
_MOST = 0.75  # of a column's numbers
_CONSTANT = 1e-6  # of a column's size; the last zoom's bins are narrower than this
_QUANTILES = 256  # the made-up cells whose moments stand for a histogram's
_HISTOGRAM_SHARE = 0.06  # of the whole budget


@dataclass(frozen=True)
class _Histogram:
    """One column's released figures, with the noise thresholded away."""

    lows: Floats  # (bins,) of the non-zero numbers
    highs: Floats
    counts: Floats
    is_whole: bool
    n_blank: float
    n_words: float
    has_zeros: bool

    @property
    def is_narrow(self) -> bool:
        """Whether the bins are so few that they tell nothing of the deviation."""
        if self.has_zeros or not len(self.counts):
            return False
        widest = (self.highs - self.lows).max()
        if self.is_whole and widest <= 1:
            return False
        return bool(self.highs.max() - self.lows.min() <= 2.001 * widest)

    def quantiles(self) -> Floats:
        """Evenly spaced ones, as if each bin's numbers were spread evenly over it."""
        if not len(self.counts):
            return np.zeros(_QUANTILES)
        ends = np.cumsum(self.counts)
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * ends[-1]
        bins = np.searchsorted(ends, ranks)
        within = 1 - (ends[bins] - ranks) / self.counts[bins]
        values = self.lows[bins] + within * (self.highs - self.lows)[bins]
        return np.asarray(np.trunc(values) if self.is_whole else values)


def size_classes(numbers: Floats) -> Indices:
    """Each non-zero number's class: 0 from 1 to 64, 1 from 64 to 4,096, and so on both ways."""
    return np.asarray(_octaves(numbers) // OCTAVES_PER_CLASS)


def noisy_numbers(
    cells: sparse.csr_array, classes: Indices, n_rows: int, usual: float, account: Account, reserved: float
) -> Numbers:
    """The figures of (units, columns) cells, scaled to `n_rows` rows.

    `classes` has each column's commonest class, and `usual` is about how many cells a unit sets. Both were released.
    At least the share `reserved` is left in the account.
    """
    histograms = _octave_histograms(cells, classes, n_rows, usual, account)
    narrow = [column for column, histogram in enumerate(histograms) if histogram.is_narrow]
    for share in (account.left - reserved) * np.array(_ZOOM_SHARES):
        if not narrow:
            break
        finer = _zoom(cells[:, narrow], [histograms[column] for column in narrow], account, share)
        found = {column: histogram for column, histogram in zip(narrow, finer, strict=True) if histogram}
        histograms = [found.get(column, histogram) for column, histogram in enumerate(histograms)]
        narrow = [column for column, histogram in found.items() if histogram.is_narrow]
    for column in narrow:
        if np.ptp(histograms[column].quantiles()) > _CONSTANT * np.abs(histograms[column].lows).max():
            continue
        # No bin was fine enough to part its numbers, so it is a constant.
        middle = np.median(histograms[column].quantiles()) + np.zeros_like(histograms[column].lows)
        histograms[column] = replace(histograms[column], lows=middle, highs=middle)
    return _numbers(histograms, n_rows)


def _octaves(numbers: Floats) -> Indices:
    """floor(log2 |x|)"""
    return np.asarray(np.frexp(np.abs(numbers).clip(1 / LARGEST, LARGEST))[1] - 1)


def _octave_histograms(
    cells: sparse.csr_array, classes: Indices, n_rows: int, usual: float, account: Account
) -> list[_Histogram]:
    n_units, n_columns = cells.shape
    first_octaves = (classes - 1) * OCTAVES_PER_CLASS
    values = np.nan_to_num(cells.data, nan=1.0, posinf=LARGEST, neginf=LARGEST)
    octaves = (_octaves(values) - first_octaves[cells.indices]).clip(0, _OCTAVES - 1)
    series = 2 * (values < 0) + (values != np.rint(values))
    bins = np.where(np.abs(values) >= LARGEST, _WORD_BIN, series * _OCTAVES + octaves)
    bins[np.isnan(cells.data)] = _BLANK_BIN
    keys = cells.indices.astype(np.int64) * _BINS + bins
    marks = sparse.csr_array((np.ones(len(keys), bool), keys, cells.indptr), (n_units, n_columns * _BINS))
    # Units with many cells count for less, so the units themselves are counted by the same weights.
    everyone = sparse.csr_array(np.ones((n_units, 1), bool))
    noisy = account.tallies(sparse.hstack([marks, everyone], "csr"), usual + 1, _HISTOGRAM_SHARE)
    factor = n_rows / max(noisy.values[-1], n_rows / 2)
    counts = factor * noisy.values[:-1].reshape(n_columns, _BINS)
    deviation = factor * noisy.deviation
    return [_histogram(own, first, n_rows, deviation) for own, first in zip(counts, first_octaves, strict=True)]


def _histogram(counts: Floats, first_octave: int, n_rows: int, deviation: float) -> _Histogram:
    by_series = counts[:_NUMBER_BINS].reshape(4, _OCTAVES).copy()
    by_series[::2, : max(-first_octave, 0)] = 0  # no whole number is less than 1, so these bins are only noise
    in_own_class = np.arange(_OCTAVES) // OCTAVES_PER_CLASS == 1
    is_real = _real_bins(by_series, deviation, in_own_class)
    n_blank, n_words = (count if count > _CLEAR_DEVIATIONS * deviation else 0.0 for count in counts[_NUMBER_BINS:])
    if not is_real.any() and not n_words:
        likeliest = np.where(in_own_class, by_series, 0)  # it was named, so it has numbers in this class
        is_real.flat[likeliest.argmax()] = likeliest.max() > 0
    series, octaves = np.nonzero(is_real)
    lows = np.where(series >= 2, -1.0, 1.0) * 2.0 ** (first_octave + octaves)
    kept = by_series[is_real]

    n_seen = kept.sum() + n_blank + n_words
    error = deviation * math.sqrt(len(kept) + 2)
    has_zeros = bool(n_rows - n_seen > _CLEAR_DEVIATIONS * error + _UNSEEN_SHARE * n_rows)
    factor = 1.0 if has_zeros else n_rows / max(n_seen, 1)
    return _Histogram(
        lows=np.minimum(lows, 2 * lows),
        highs=np.maximum(lows, 2 * lows),
        counts=factor * kept,
        is_whole=not (series % 2).any(),
        n_blank=factor * n_blank,
        n_words=factor * n_words,
        has_zeros=has_zeros,
    )


def _real_bins(counts: Floats, deviation: float, is_likely: Mask | bool = True) -> Mask:
    """Of (series, bins): those far above the noise, and the runs of fairly high ones that adjoin them."""
    is_high = counts > _ADJOINING_DEVIATIONS * deviation
    is_real = counts > _LONE_DEVIATIONS * deviation
    likely = np.where(is_likely, counts, 0)  # the highest of these needs to stand out less
    is_real.flat[likely.argmax()] |= likely.max() > _CLEAR_DEVIATIONS * deviation
    runs = np.cumsum(~is_high, axis=1) + (1 + counts.shape[1]) * np.arange(len(counts))[:, None]
    return np.asarray(is_high & np.isin(runs, runs[is_real]))


def _zoom(
    cells: sparse.csr_array, histograms: list[_Histogram], account: Account, share: float
) -> list[_Histogram | None]:
    """For each column, finer bins over the span of its histogram; None if they show nothing."""
    n_units, n_columns = cells.shape
    lows = np.array([histogram.lows.min() for histogram in histograms])
    steps = (np.array([histogram.highs.max() for histogram in histograms]) - lows) / (_ZOOM_BINS - 2)
    lows -= steps  # a bin more on each side, for numbers on the edge
    is_whole = np.array([histogram.is_whole for histogram in histograms])
    lows = np.where(is_whole, np.floor(lows), lows)
    steps = np.where(is_whole, np.ceil(steps), steps)

    bins = np.floor((cells.data - lows[cells.indices]) / steps[cells.indices])
    is_inside = (bins >= 0) & (bins < _ZOOM_BINS)
    keys = cells.indices * _ZOOM_BINS + np.where(is_inside, bins, 0).astype(np.int64)
    marks = sparse.csr_array((is_inside, keys, cells.indptr), (n_units, n_columns * _ZOOM_BINS))
    noisy = account.tallies(marks, n_columns, share)

    columns = zip(histograms, noisy.values.reshape(n_columns, -1), lows, steps, strict=True)
    return [_finer(histogram, counts, low, step, noisy.deviation) for histogram, counts, low, step in columns]


def _finer(histogram: _Histogram, counts: Floats, low: float, step: float, deviation: float) -> _Histogram | None:
    """With the finest bins, or runs of bins, in which most of the column's numbers can be seen."""
    n_numbers = histogram.counts.sum()
    for run in _RUNS:
        joined = counts.reshape(-1, run).sum(axis=1)
        real = np.flatnonzero(_real_bins(joined[None], deviation * math.sqrt(run)))
        if joined[real].sum() >= _MOST * n_numbers:
            lows = low + step * run * real
            scaled = joined[real] * n_numbers / joined[real].sum()
            return replace(histogram, lows=lows, highs=lows + step * run, counts=scaled)
    return None


def _numbers(histograms: list[_Histogram], n_rows: int) -> Numbers:
    """The profile of made-up cells that follow the histograms."""
    cells = np.column_stack([histogram.quantiles() for histogram in histograms])
    made_up = Profile.of(Chunk(tuple(map(str, range(len(histograms)))), cells)).numbers
    n_blank = np.floor([histogram.n_blank for histogram in histograms]).clip(max=n_rows)
    n_words = np.floor([histogram.n_words for histogram in histograms]).clip(max=n_rows - n_blank)
    n_numbers = n_rows - n_blank - n_words
    n_seen = np.rint([histogram.counts.sum() for histogram in histograms])
    is_full = np.array([not histogram.has_zeros and len(histogram.counts) > 0 for histogram in histograms])
    non_zero = np.where(is_full, n_numbers, np.minimum(n_seen, n_numbers))
    factors = non_zero / np.maximum(made_up.non_zero, 1)
    counts = np.vstack([non_zero, np.rint(factors * made_up.counts[1:3]), n_blank, n_words])
    return replace(made_up, counts=counts, squares=factors * made_up.squares)
