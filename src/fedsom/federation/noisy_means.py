"""Private means: k-means whose centres split round by round, and see the rows only through noisy releases.

Each round releases, for every centre, its count, the mean logarithm of its rows' distances, and the sum of their
offsets from it. An offset is cut to the centre's own radius, so a tight group gets little noise wherever it lies.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsom.base.matrices import Floats, Indices, Matrix, dense
from fedsom.federation.mechanism import Account, secret_generator
from fedsom.neighbors.search import nearest

_MIN_ROUNDS = 12
_SETTLING_ROUNDS = 2  # the last ones, after which nothing is split
_GROWTH = 1.5  # each round has this many times the budget of the one before, as its groups are smaller
_SIZE_SHARE = 0.28  # of a round, for counts and radii; the rest is for the offsets
_COUNT_WEIGHT = 0.8  # with _RADIUS_WEIGHT, a vector of length 1
_RADIUS_WEIGHT = 0.6
_OCTAVES = 2.0  # how far a radius can move in one round
CLIP = 0.7  # times the radius; cutting most offsets moves a centre towards the median, and needs less noise
OVERSHOOT = 1.2  # makes up for what the cutting takes from a step
_KEPT_DEVIATIONS = 2.0  # a centre whose count is less clearly above zero is dropped
_SPLIT_DEVIATIONS = 0.75  # half a group must outweigh this many deviations of the noise, times sqrt(width)
_NUDGE = 0.05  # of the radius, between a centre and each of its halves
_POWERS = 16  # the first radius is sought from 4**-16 to 4**16
_CLEAR_DEVIATIONS = 4.0  # noise alone seldom gets this far in so few cells
_MAX_DRAWS = 2**18  # in one round: about two seconds of the exact sampler
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Centres:
    """Made of released figures alone."""

    points: Floats  # (centres, width)
    radii: Floats  # (centres,) the geometric mean of the rows' distances
    counts: Floats  # (centres,)

    def take(self, kept: Indices) -> "Centres":
        return Centres(self.points[kept], self.radii[kept], self.counts[kept])


def noisy_means(
    rows: Matrix, start: Floats, n_units: float, most: int, min_count: int, account: Account, share: float
) -> Centres:
    """At most `most` centres of rows that are one for each unit.

    `start` is a public guess at their mean, and `n_units` a released estimate of their number.
    """
    width = rows.shape[1]
    most = max(1, min(most, _MAX_DRAWS // width))
    offset_deviation = account.deviation(share * (1 - 1 / _GROWTH) * (1 - _SIZE_SHARE))
    least_half = max(_SPLIT_DEVIATIONS * offset_deviation * math.sqrt(width), min_count)
    # Uneven splits need about two rounds more than halving would.
    n_halvings = math.log2(max(min(most, n_units / least_half), 1))
    n_rounds = max(_MIN_ROUNDS, math.ceil(n_halvings) + _SETTLING_ROUNDS + 2)
    shares = _GROWTH ** np.arange(n_rounds)
    shares *= share / shares.sum()

    radius = _first_radius(rows, start, account, shares[0])
    centres = Centres(start[None], np.array([radius]), np.array([n_units]))
    rng = secret_generator()
    for number in range(1, n_rounds):
        count_deviation = account.deviation(shares[number] * _SIZE_SHARE) / _COUNT_WEIGHT
        centres = _move(rows, centres, account, shares[number])
        is_real = centres.counts > _KEPT_DEVIATIONS * count_deviation
        is_real[centres.counts.argmax()] = True
        centres = centres.take(np.flatnonzero(is_real))
        if number < n_rounds - _SETTLING_ROUNDS:
            least = 2 * max(least_half, (_KEPT_DEVIATIONS + 1) * count_deviation)
            centres = _split(centres, least, most, rng)
    return centres


def nearest_centres(rows: Matrix, centres: Centres) -> Indices:
    found, _ = nearest(rows, centres.points)
    return found[:, 0]


def _first_radius(rows: Matrix, start: Floats, account: Account, share: float) -> float:
    """The commonest distance from `start`, to a factor of four. Unless one stands out, that of standard features."""
    _, squared = nearest(rows, start[None])
    powers = np.log2(np.maximum(squared[:, 0], 1e-300)) / 4  # of 4, in the distance
    cells = np.floor(powers).clip(-_POWERS, _POWERS).astype(np.intp) + _POWERS
    counts = account.counts(cells, 2 * _POWERS + 1, share)
    if counts.values.max() < _CLEAR_DEVIATIONS * counts.deviation:
        return math.sqrt(rows.shape[1])
    return float(4.0 ** (counts.values.argmax() - _POWERS + 0.5))


def _move(rows: Matrix, centres: Centres, account: Account, share: float) -> Centres:
    """One round of k-means."""
    found, squared = nearest(rows, centres.points)
    groups = found[:, 0]
    n_centres = len(centres.points)

    relative = np.sqrt(squared[:, 0]) / centres.radii[groups]
    ratios = np.log2(relative.clip(2**-_OCTAVES, 2**_OCTAVES)) / _OCTAVES
    vectors = np.column_stack([np.full(len(groups), _COUNT_WEIGHT), _RADIUS_WEIGHT * ratios])
    sizes = account.sums([(groups, vectors)], (n_centres, 2), share * _SIZE_SHARE)
    counts = np.maximum(sizes.values[:, 0] / _COUNT_WEIGHT, 1)
    # A mean over few rows is mostly noise, so it is drawn towards no change.
    mean_ratios = sizes.values[:, 1] / _RADIUS_WEIGHT * counts / (counts**2 + (2 * sizes.deviation) ** 2)
    radii = centres.radii * 2 ** (_OCTAVES * mean_ratios.clip(-1, 1))

    reach = CLIP * radii
    offsets = offset_blocks(rows, groups, centres.points, reach)
    sums = account.sums(offsets, centres.points.shape, share * (1 - _SIZE_SHARE))
    steps = denoise(sums.values / sums.deviation) * sums.deviation
    steps *= (OVERSHOOT * reach / np.maximum(counts, _KEPT_DEVIATIONS * sizes.deviation))[:, None]
    return Centres(centres.points + steps, radii, counts)


def offset_blocks(rows: Matrix, groups: Indices, points: Floats, reach: Floats) -> Iterator[tuple[Indices, Floats]]:
    """In blocks: each row's group, and its offset from that centre in units of the centre's `reach`."""
    step = max(1, _BLOCK_CELLS // rows.shape[1])
    for start in range(0, len(groups), step):
        own = groups[start : start + step]
        offsets = dense(rows[start : start + step]) - points[own]
        offsets /= reach[own, None]
        yield own, offsets


def denoise(scores: Floats) -> Floats:
    """Estimates of the true values, from (centres, width) values that have noise of deviation 1.

    It is a Wiener filter, whose signal for a cell is that of its centre times that of its column. A cell that noise
    alone would hardly reach is kept nearly whole.
    """
    n_centres, width = scores.shape
    squares = scores**2
    # Half a standard error is added to each estimate, so that none is zero by chance.
    of_centre = np.maximum(squares.mean(axis=1, keepdims=True) - 1, 0) + math.sqrt(0.5 / width)
    of_column = np.maximum(squares.mean(axis=0) - 1, 0) + math.sqrt(0.5 / n_centres)
    signal = of_centre * of_column / of_column.mean()
    largest_noise = 2 * math.log(width + 1)  # the square of the largest of `width` draws
    standing_out = 1 - (largest_noise / np.maximum(squares, largest_noise)) ** 2
    return np.asarray(scores * np.maximum(signal / (1 + signal), standing_out))


def _split(centres: Centres, least: float, most: int, rng: np.random.Generator) -> Centres:
    """With each centre of more than `least` rows made two, on a random line. The widest go first, up to `most`."""
    large = np.flatnonzero(centres.counts > least)
    widest_first = np.argsort(-centres.counts[large] * centres.radii[large])
    chosen = large[widest_first[: most - len(centres.points)]]
    nudges = rng.normal(size=(len(chosen), centres.points.shape[1]))
    nudges *= (_NUDGE * centres.radii[chosen] / np.linalg.norm(nudges, axis=1))[:, None]
    doubled = centres.take(np.append(np.arange(len(centres.points)), chosen))
    doubled.points[chosen] -= nudges
    doubled.points[len(centres.points) :] += nudges
    return doubled
