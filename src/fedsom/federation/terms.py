"""The terms on which rows become shared figures: with noise and a guarantee, or under the count rule."""

import math
from dataclasses import dataclass
from numbers import Real

from fedsom.base.errors import FedsomError, check_count
from fedsom.federation.disclosure import MIN_COUNT
from fedsom.federation.mechanism import EPSILON, Cost, budget

PROFILE_SHARE = 0.2  # of a site's budget; a scaler needs far less than the means do
SUMMARY_SHARE = 1 - PROFILE_SHARE
_MIN_EPSILON = 0.01  # less would need tens of millions of rows for one mean
_MAX_EPSILON = 1000.0  # more protects nothing
_NOISY_GROUP = 15  # at rho 1, about the fewest units that get a mean of their own


@dataclass(frozen=True)
class Terms:
    epsilon: float | None = EPSILON  # for a profile and a summary together; None for the count rule
    min_count: int = MIN_COUNT

    def __post_init__(self) -> None:
        check_count("min_count", self.min_count)
        is_number = isinstance(self.epsilon, Real) and not isinstance(self.epsilon, bool)
        if self.epsilon is not None and not (is_number and _MIN_EPSILON <= self.epsilon <= _MAX_EPSILON):
            raise FedsomError(f"epsilon is a number from {_MIN_EPSILON} to {_MAX_EPSILON:g}; got {self.epsilon!r}.")

    @classmethod
    def of(cls, epsilon: float | None, noise: bool, min_count: int | None) -> "Terms":
        """From a user's options, where None means that one was not given."""
        if not isinstance(noise, bool):
            raise FedsomError(f"noise is true or false; got {noise!r}.")
        if epsilon is not None and not noise:
            raise FedsomError("Without noise there is no epsilon. Give either --epsilon or --no-noise.")
        if noise and epsilon is None:
            epsilon = EPSILON
        return cls(epsilon, MIN_COUNT if min_count is None else min_count)

    def tightened(self, epsilon: float | None, noise: bool | None, min_count: int | None) -> "Terms":
        """With options that were given later. They may ask for more care than these terms, but not for less."""
        wants_noise = epsilon is not None or self.epsilon is not None if noise is None else noise
        later = Terms.of(epsilon, wants_noise, self.min_count if min_count is None else min_count)
        if epsilon is None and wants_noise and self.epsilon is not None:
            later = Terms(self.epsilon, later.min_count)
        is_noisier = self.epsilon is None or (later.epsilon is not None and later.epsilon <= self.epsilon)
        if not is_noisier or later.min_count < self.min_count:
            raise FedsomError(
                f"This site was described with {self}, and that holds; {later} would share more. Leave these options "
                "out, or describe the site anew."
            )
        return later

    @property
    def budget(self) -> Cost | None:
        """What a profile and a summary may spend together. None without noise."""
        return None if self.epsilon is None else budget(float(self.epsilon))

    @property
    def group_size(self) -> float:
        """About the fewest units behind one mean."""
        if self.budget is None:
            return self.min_count
        return max(self.min_count, _NOISY_GROUP / math.sqrt(self.budget.rho))

    def __str__(self) -> str:
        noise = "no noise" if self.epsilon is None else f"epsilon {self.epsilon:g}"
        return f"{noise} and min_count {self.min_count}"
