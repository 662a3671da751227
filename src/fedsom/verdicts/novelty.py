"""How unusual a row is, as a percentile of the map's own rows when they were held out."""

from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats

FALSE_ALARMS = 0.02
_TAIL_POWER = 6  # with few known rows a step is coarse, and twice their largest distance must still be unfamiliar
_TINY = 1e-30

_OFFSET_SHARE = 0.01  # of the median distance; it keeps the logarithm finite for a near copy
_LEAST_DOUBT = 0.02  # a few dissenting trees are noise
_DOUBT_WEIGHT = 2.5  # what a unit of log doubt is worth, in standard deviations of log distance
_MAX_DOUBT_POWER = 10.0  # keeps scores within floating point
_REMOTE = (99.0, 99.8)  # between these percentiles of distance the trees' agreement loses its worth


@dataclass(frozen=True)
class Calibration:
    """What rows of the fitted table scored when they were left out."""

    nn_distances: Floats  # distances to the nearest other row, rising: the quantiles at evenly spaced shares
    least_confidence: float = 0.6  # stored by format 1, and no longer read

    def __post_init__(self) -> None:
        expect(self.nn_distances.ndim == 1 and self.nn_distances.size > 0, "a list of distances")
        expect((np.diff(self.nn_distances, prepend=0) >= 0).all(), "rising distances")

    @classmethod
    def of(cls, distances: Floats) -> "Calibration":
        """From distances in any order. Without a finite one, every distance above 0 is unfamiliar."""
        finite = np.sort(distances[np.isfinite(distances)])
        return cls(finite if len(finite) else np.zeros(1))

    def percentile(self, nn_distances: Floats) -> Floats:
        """The percentage of known rows that are less remote. It keeps rising, towards 100, beyond the last of them."""
        known = np.append(0, self.nn_distances)
        step = 100 / len(known)
        largest = known[-1]
        within = np.interp(nn_distances, known, step * np.arange(len(known)))
        beyond = 100 - step * (largest / np.maximum(nn_distances, max(largest, _TINY))) ** _TAIL_POWER
        return np.asarray(np.where(nn_distances > largest, beyond, within))


@dataclass(frozen=True)
class NoveltyScale:
    """Novelty among labelled rows, from the distance to the nearest one and from the trees' doubt about the label.

    A new family often lies close to known rows, but splits the trees. A row far outside all data does the opposite:
    every tree sends it to the same edge. So the score is a distance that shrinks as the trees agree, unless the
    distance is itself remote.
    """

    offset: float
    doubt_power: float
    distances: Calibration
    scores: Calibration

    def __post_init__(self) -> None:
        expect(self.offset >= 0 and 0 <= self.doubt_power <= _MAX_DOUBT_POWER, "a scale of novelty")

    @classmethod
    def fit(cls, distances: Floats, doubts: Floats) -> "NoveltyScale":
        """From held-out rows of known labels."""
        offset = _OFFSET_SHARE * float(np.median(distances))
        spread = float(np.log(distances + offset + _TINY).std())
        doubt_power = min(_DOUBT_WEIGHT * spread, _MAX_DOUBT_POWER)
        by_distance = Calibration.of(distances)
        scores = cls(offset, doubt_power, by_distance, by_distance)._scores(distances, doubts)
        return cls(offset, doubt_power, by_distance, Calibration.of(scores))

    @classmethod
    def by_distance(cls, calibration: Calibration) -> "NoveltyScale":
        """For a map that has too few rows of any one label to hold some out."""
        return cls(0.0, 0.0, calibration, calibration)

    def percentile(self, distances: Floats, doubts: Floats) -> Floats:
        return self.scores.percentile(self._scores(distances, doubts))

    def _scores(self, distances: Floats, doubts: Floats) -> Floats:
        worth_of_agreement = np.interp(self.distances.percentile(distances), _REMOTE, (1.0, 0.0))
        shrinkage = np.clip(doubts + _LEAST_DOUBT, _LEAST_DOUBT, 1) ** (self.doubt_power * worth_of_agreement)
        return np.asarray((distances + self.offset) * shrinkage)
