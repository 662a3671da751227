"""The options of `NeuralEncoder`, checked. They are stored with the weights, so every site trains alike."""

import math
from dataclasses import dataclass
from numbers import Real

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import METRICS

LOSSES = ("cauchy", "simclr", "vicreg", "c3", "contvicreg")

# The lowest and highest value of each option. Settings also arrive in files, which must not ask for unbounded work.
_COUNTS = {
    "n_components": (1, 1024),
    "n_neighbors": (0, 1000),
    "width": (2, 8192),
    "depth": (1, 16),
    "batch_size": (2, 8192),
    "n_rounds": (1, 10_000),
    "min_count": (1, 10**9),
    "seed": (0, 2**63 - 1),
}
_RANGES = {
    "learning_rate": (1e-6, 1),
    "attraction": (0.1, 100),
    "temperature": (0.001, 100),
    "zeta": (-1, 1),
    "gamma": (0, 100),
    "perturb_columns": (0, 1),
    "perturb_cells": (0, 1),
    "sparse_above": (0, 1),
    "tandem_weight": (0, 100),
}
_STEPS_PER_ROOT_ROW = 12  # more rows need more steps, but each row needs fewer
_MAX_STEPS = 6000  # reached at 250,000 rows, so that time stops growing


@dataclass(frozen=True)
class NeuralSettings:
    """See `NeuralEncoder` for what each field means; its `settings()` builds one."""

    n_components: int
    loss: str
    n_neighbors: int
    metric: str
    n_reduced: int | None
    width: int
    depth: int
    batch_norm: bool
    n_steps: int | None
    batch_size: int
    learning_rate: float
    attraction: float
    temperature: float
    zeta: float
    gamma: float
    perturb_columns: float
    perturb_cells: float
    sparse_above: float
    draws: str
    tandem: Lattice | None
    tandem_weight: float
    n_rounds: int
    min_count: int
    seed: int

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("metric", self.metric, ("auto", *METRICS))
        check_choice("draws", self.draws, ("uniform", "observed"))
        check_choice("batch_norm", self.batch_norm, (False, True))
        for name, (low, high) in _COUNTS.items():
            check_count(name, getattr(self, name), low, high)
        for name in ("n_reduced", "n_steps"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), high=10**7)
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
                raise FedsomError(f"{name} must be a number from {least} to {most}; got {value!r}.")
        if not self.n_neighbors and not self.perturb_columns:
            raise FedsomError("A row needs a second view to learn from: set n_neighbors or perturb_columns above 0.")

    @property
    def has_head(self) -> bool:
        """The published losses read a projection head. The Cauchy loss shapes the representation itself."""
        return self.loss != "cauchy"

    def steps_for(self, n_rows: int) -> int:
        """The steps of all rounds together, for this many distinct rows."""
        return self.n_steps or min(_MAX_STEPS, math.ceil(_STEPS_PER_ROOT_ROW * math.sqrt(n_rows)))
