"""How far a new row usually lies from the nearest mean of any site, from what each site found among its own means."""

import math
from collections.abc import Sequence

import numpy as np

from fedsom.base.matrices import Floats
from fedsom.federation.collection import Collected
from fedsom.federation.messages import BINS_PER_OCTAVE, DistanceCounts
from fedsom.federation.overlap import Overlap
from fedsom.verdicts.novelty import Calibration

_QUANTILES = 1000
_NOISY_QUANTILES = 400
_CLEAR_DEVIATIONS = 2.0  # a run of bins whose total is less clearly above zero is taken for noise


def merged_calibration(shared: Collected, overlap: Overlap) -> Calibration:
    """Noisy histograms are added up before they are read, since their noise then partly cancels."""
    plain = [summary for summary in shared.summaries if summary.distance_counts is None]
    quantiles = [summary.nn_distances for summary in plain]
    sizes = [float(summary.counts.sum()) for summary in plain]
    histograms = [summary.distance_counts for summary in shared.summaries if summary.distance_counts is not None]
    if histograms:
        quantiles.append(noisy_quantiles(histograms))
        sizes.append(max(float(shared.counts.sum()) - sum(sizes), 1))
    return Calibration(mixed_quantiles(quantiles, sizes) * _nearness(shared, overlap))


def mixed_quantiles(quantiles: Sequence[Floats], sizes: Sequence[float]) -> Floats:
    """The evenly spaced quantiles of several populations taken together, from those of each."""
    values = np.concatenate(quantiles)
    weights = np.concatenate([np.full(len(own), size / len(own)) for own, size in zip(quantiles, sizes, strict=True)])
    order = np.argsort(values, kind="stable")
    shares = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    n_quantiles = min(_QUANTILES, len(values))
    return np.asarray(np.interp(np.arange(1, n_quantiles + 1) / (n_quantiles + 1), shares, values[order]))


def noisy_quantiles(histograms: Sequence[DistanceCounts]) -> Floats:
    """The evenly spaced quantiles of the sum of noisy histograms. Beyond the median, the counts are made to fall."""
    first = min(histogram.first_bin for histogram in histograms)
    stop = max(histogram.first_bin + len(histogram.counts) for histogram in histograms)
    counts = np.zeros(stop - first)
    for histogram in histograms:
        start = histogram.first_bin - first
        counts[start : start + len(histogram.counts)] += histogram.counts
    deviation = math.hypot(*(histogram.deviation for histogram in histograms))

    running = np.cumsum(np.where(counts > _CLEAR_DEVIATIONS * deviation, counts, 0))
    median = int(np.searchsorted(running, running[-1] / 2))
    counts[median + 1 :] = _falling(counts[median + 1 :], deviation)
    counts[:median] = np.where(counts[:median] > deviation, counts[:median], 0)
    counts[median] = max(counts[median], 1)

    ends = np.append(0, np.cumsum(counts))
    ranks = np.arange(1, _NOISY_QUANTILES + 1) / (_NOISY_QUANTILES + 1) * ends[-1]
    bins = np.interp(ranks, ends, np.arange(first, stop + 1))
    return np.asarray(2 ** (bins / BINS_PER_OCTAVE))


def _falling(counts: Floats, deviation: float) -> Floats:
    """The nearest counts that never rise, with zeros for each level run that may be only noise."""
    from scipy.optimize import isotonic_regression

    if not len(counts):
        return counts
    fitted = isotonic_regression(counts, increasing=False)
    run_lengths = np.repeat(fitted.weights, np.diff(fitted.blocks))
    return np.where(fitted.x * np.sqrt(run_lengths) > _CLEAR_DEVIATIONS * deviation, fitted.x, 0)


def _nearness(shared: Collected, overlap: Overlap) -> float:
    """How much nearer a row is to the nearest mean of all sites than to that of one, as a factor.

    Each mean stands in for a row, at its scatter from it. One site's distance is the usual one to a rival, and that of
    all sites is the least. The remote rows, which set the limit for `unfamiliar`, gain more than these usual ones do,
    since the kind of row that one site lacks another may have. In logarithms they gain about twice as much, so the
    factor is the ratio of the squared distances.
    """
    to_one = np.average(overlap.usual_rival + shared.scatter, weights=shared.counts)
    to_all = np.average(overlap.closest_rival + shared.scatter, weights=shared.counts)
    return float(to_all / to_one) if to_one > 0 else 1.0
