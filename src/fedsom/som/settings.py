"""How a map is trained: the options, and the schedule that follows from them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import KERNELS
from fedsom.som.nodemap import METRICS

_EPOCHS = {"batch": 12, "online": 10}  # by rule; enough for sigma to shrink in small steps
_MAX_REPEATS = 100_000  # of epochs, or of passes over a batch; more is surely a mistake

# These pairs are (first, last) over the epochs.
_ALPHA = (0.5, 0.01)
_ROWS_PER_NODE = (4, 20)  # in a sample, for each node that is searched
_MIN_ROWS = (500, 10_000)  # late samples hold several rows of a family that makes up 0.1% of the table
# The noise of a small sample wrinkles a large map. Narrow rows are cheap, so it gets at least this many cells.
_MIN_CELLS = (400_000, 1_400_000)
_LARGE_MAP = 150  # nodes
_NARROWEST = 16  # columns; a narrower row costs about as much as this
_WIDEST = 200  # a wider row is not allowed to shrink the sample further

_SIDES_PER_FIRST_SIGMA = 4.5  # wide enough to unfold the map
_SIDES_PER_LAST_SIGMA = 34  # narrow enough for detail, with the map still ordered
_LAST_SIGMA_EXTRA = 0.02
_SHORTEST_SIDE = 10  # a smaller map keeps this one's last sigma, or its nodes would ignore each other


class Rates(NamedTuple):
    sigma: float
    alpha: float


class Epoch(NamedTuple):
    sigma: float
    stride: float  # rows choose among nodes this far apart
    n_rows: int | None  # the size of the sample; None for all rows


@dataclass(frozen=True)
class MapSettings:
    """The options of `SOM`, checked. `sigma` and `alpha` are (first, last); None picks the default."""

    lattice: Lattice
    rule: str = "batch"
    kernel: str = "gaussian"
    metric: str = "euclidean"
    sigma: tuple[float, ...] | None = None
    alpha: tuple[float, ...] | None = None
    n_epochs: int | None = None
    full_passes: bool = False
    batch_size: int | None = None
    repeats: int = 1
    narrowing: float = 1.0  # of the default last sigma, for rows that are means and so are smooth already

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, _EPOCHS)
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("metric", self.metric, METRICS)
        check_count("n_epochs", self.epoch_count, low=0, high=_MAX_REPEATS)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        check_count("repeats", self.repeats, high=_MAX_REPEATS)
        if not 0.1 <= self.narrowing <= 1:
            raise FedsomError(f"narrowing must be from 0.1 to 1; got {self.narrowing}.")
        if self.sigma is not None and not (len(self.sigma) == 2 and all(1e-9 < s < 1e9 for s in self.sigma)):
            raise FedsomError(f"sigma must be a positive number or a (first, last) pair; got {self.sigma}.")
        if self.alpha is not None and not (len(self.alpha) == 2 and all(0 < a <= 1 for a in self.alpha)):
            raise FedsomError(f"alpha must be above 0 and at most 1, or a pair of such numbers; got {self.alpha}.")

    @classmethod
    def from_options(
        cls, shape: Any, topology: str = "rectangular", wrap: bool = False, **options: Any
    ) -> "MapSettings":
        """From options as users write them: a shape may be one number, and so may `sigma` and `alpha`."""
        check_choice("topology", topology, ("rectangular", "hexagonal"))
        for name in ("sigma", "alpha"):
            if options.get(name) is not None:
                options[name] = _first_and_last(name, options[name])
        lattice = Lattice(tuple(np.ravel(shape).tolist()), topology == "hexagonal", bool(wrap))
        return cls(lattice, **options)

    @property
    def epoch_count(self) -> int:
        return _EPOCHS[self.rule] if self.n_epochs is None else self.n_epochs

    def schedule(self, width: int = 1) -> list[Epoch]:
        """The batch epochs for rows of `width` columns. A wide kernel blurs detail, so it needs few nodes and rows."""
        n_epochs = self.epoch_count
        skips_nodes = not self.full_passes and self.kernel == "gaussian"
        sigmas = self.sigma or self._default_sigma()
        epochs = []
        for number in range(n_epochs):
            done = number / (n_epochs - 1) if n_epochs > 1 else 1.0
            sigma = _between(sigmas, done)
            stride = max(1.0, sigma) if skips_nodes else 1.0
            uses_all_rows = self.full_passes or done == 1
            epochs.append(Epoch(sigma, stride, None if uses_all_rows else self._sample_size(done, stride, width)))
        return epochs

    def rates(self, done: float) -> Rates:
        """Sigma and alpha when the share `done` of training has passed. Both shrink geometrically."""
        return Rates(_between(self.sigma or self._default_sigma(), done), _between(self.alpha or _ALPHA, done))

    def _sample_size(self, done: float, stride: float, width: int) -> int:
        n_searched = len(self.lattice.thinned(stride))
        n_rows = max(_between(_ROWS_PER_NODE, done) * n_searched, _between(_MIN_ROWS, done))
        if self.lattice.size >= _LARGE_MAP:
            n_rows = max(n_rows, _between(_MIN_CELLS, done) / min(max(width, _NARROWEST), _WIDEST))
        return int(n_rows)

    def _default_sigma(self) -> tuple[float, float]:
        """In proportion to the map, so that a larger map is a finer drawing of the same shape."""
        sides = sorted(side for side in self.lattice.shape if side > 1) or [1]
        if len(sides) == 1:
            side = math.sqrt(sides[0])  # that of a square with as many nodes
        elif len(sides) == 2:
            side = sides[0]
        else:
            side = min(sides[-1], math.sqrt(self.lattice.size))
        first = max(1.0, sides[-1] / _SIDES_PER_FIRST_SIGMA)
        last = self.narrowing * (_LAST_SIGMA_EXTRA + max(side, _SHORTEST_SIDE) / _SIDES_PER_LAST_SIGMA)
        # The other kernels get the sigmas at which they reach about as far as the Gaussian.
        if self.kernel == "exponential":  # it falls off with sigma squared
            return math.sqrt(first / 4), math.sqrt(last / 2.5)
        if self.kernel == "bubble":
            return 2 * first, 1.5 * last
        return first, last


def _first_and_last(name: str, value: Any) -> tuple[float, ...]:
    """A pair as it is, and one number twice."""
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "iuf":
        raise FedsomError(f"{name} must be a number or a (first, last) pair; got {value!r}.")
    ends = tuple(numbers.astype(float).tolist())
    return ends * 2 if len(ends) == 1 else ends


def _between(ends: tuple[float, ...], done: float) -> float:
    """The value that lies the share `done` of the way from the first end to the last, geometrically."""
    first, last = ends
    return float(first * (last / first) ** done)
