"""How a map is trained: the options, and the schedule that follows from them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.som.lattice import Lattice
from fedsom.som.neighborhood import KERNELS
from fedsom.som.nodemap import METRICS

_EPOCHS = {"batch": 12, "online": 10}
_ALPHA = (0.5, 0.01)
# Rows sampled per searched node, and at least in all, as (first, last) over the epochs. The second floor
# comes to hold several rows of a family that makes up 0.1% of the table.
_ROWS_PER_NODE, _MIN_ROWS = (4, 20), (500, 10_000)
# The noise of a small sample wrinkles a large map. Narrow rows are cheap, so it gets at least this many cells,
# counting rows as 16 to 200 columns wide.
_MIN_CELLS, _NARROWEST, _WIDEST, _LARGE_MAP = (400_000, 1_400_000), 16, 200, 150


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
        check_count("n_epochs", 0 if self.n_epochs is None else self.n_epochs, low=0, high=100_000)
        check_count("batch_size", 1 if self.batch_size is None else self.batch_size)
        check_count("repeats", self.repeats, high=100_000)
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
                if np.ravel(options[name]).dtype.kind not in "iuf":
                    raise FedsomError(f"{name} must be a number or a (first, last) pair; got {options[name]!r}.")
                ends = tuple(np.ravel(options[name]).astype(float).tolist())
                options[name] = ends * 2 if len(ends) == 1 else ends
        return cls(Lattice(tuple(np.ravel(shape).tolist()), topology == "hexagonal", bool(wrap)), **options)

    @property
    def epoch_count(self) -> int:
        return _EPOCHS[self.rule] if self.n_epochs is None else self.n_epochs

    def schedule(self, width: int = 1) -> list[Epoch]:
        """The batch epochs for rows of `width` columns. A wide kernel blurs detail, so it needs few nodes and rows."""
        n_epochs, thin = self.epoch_count, not self.full_passes and self.kernel == "gaussian"
        sigmas, epochs = self.sigma or self._default_sigma(), []
        for number in range(n_epochs):
            done = number / (n_epochs - 1) if n_epochs > 1 else 1.0
            sigma = _between(sigmas, done)
            stride = max(1.0, sigma) if thin else 1.0
            n_searched = len(self.lattice.thinned(stride))
            n_rows = max(_between(_ROWS_PER_NODE, done) * n_searched, _between(_MIN_ROWS, done))
            if self.lattice.size >= _LARGE_MAP:
                n_rows = max(n_rows, _between(_MIN_CELLS, done) / min(max(width, _NARROWEST), _WIDEST))
            epochs.append(Epoch(sigma, stride, None if self.full_passes or done == 1 else int(n_rows)))
        return epochs

    def rates(self, done: float) -> tuple[float, float]:
        """Sigma and alpha when the share `done` of training has passed. Both shrink geometrically."""
        return _between(self.sigma or self._default_sigma(), done), _between(self.alpha or _ALPHA, done)

    def _default_sigma(self) -> tuple[float, float]:
        """In proportion to the map, so that a larger map is a finer drawing of the same shape."""
        sides = sorted(side for side in self.lattice.shape if side > 1) or [1]
        side = min(sides[-1], math.sqrt(self.lattice.size)) if len(sides) > 2 else sides[0] ** (len(sides) / 2)
        first, last = max(1.0, sides[-1] / 4.5), self.narrowing * (0.02 + max(side, 10) / 34)
        if self.kernel == "exponential":  # the same reach: this kernel falls off with sigma squared
            return math.sqrt(first / 4), math.sqrt(last / 2.5)
        return (2 * first, 1.5 * last) if self.kernel == "bubble" else (first, last)


def _between(ends: tuple[float, ...], done: float) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** done)
