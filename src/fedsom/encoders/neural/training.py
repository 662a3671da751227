"""Training in one place, at one site, and across sites in one process."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count, import_extra
from fedsom.base.matrices import Matrix, check_finite, sample_positions
from fedsom.base.progress import Advance, progress
from fedsom.base.threads import single_blas_thread
from fedsom.encoders.neural.pairs import Pairs
from fedsom.encoders.neural.weights import NeuralWeights, average
from fedsom.neighbors.distinct import unique_rows

_MAP_ROWS = 50_000


def train(weights: NeuralWeights, rows: Matrix, device: str = "cpu") -> NeuralWeights:
    """All of training, on rows that are in one place."""
    return _train_together(weights, [_Site(weights, rows, None, device, n_rounds=1, min_count=1)], n_rounds=1)


def train_locally(
    weights: NeuralWeights, rows: Matrix, round_number: int, device: str = "cpu", landmarks: Matrix | None = None
) -> NeuralWeights:
    """A site's part of one round, counted from 0. It keeps nothing between rounds, so each may be a new process.

    `landmarks` are node means that the sites have shared, the same at each site. Without them, sites that hold
    different families do not learn one space.
    """
    settings = weights.model.settings
    check_count("round_number", round_number, low=0, high=settings.n_rounds - 1)
    site = _Site(weights, rows, landmarks, device, settings.n_rounds, settings.min_count)
    with progress("Training the network", len(site.steps(round_number))) as advance:
        return site.train(weights, round_number, advance)


def train_across(
    weights: NeuralWeights, parts: Sequence[Matrix], device: str = "cpu", landmarks: Matrix | None = None
) -> NeuralWeights:
    """Each round, `train_locally` on every part and then `average`; but neighbours are searched only once."""
    settings = weights.model.settings
    sites = [_Site(weights, rows, landmarks, device, settings.n_rounds, settings.min_count) for rows in parts]
    if not any(site.n_steps for site in sites):
        raise FedsomError(f"No site has min_count={settings.min_count} distinct rows to train on. Use fewer sites.")
    return _train_together(weights, sites, settings.n_rounds)


def _train_together(weights: NeuralWeights, sites: Sequence["_Site"], n_rounds: int) -> NeuralWeights:
    with progress("Training the network", sum(site.n_steps for site in sites)) as advance:
        for number in range(n_rounds):
            weights = average([site.train(weights, number, advance) for site in sites], [site.n_rows for site in sites])
    return weights


class _Site:
    """One holder of rows. With fewer than `min_count` distinct ones, it hands the weights back as they came."""

    def __init__(
        self, weights: NeuralWeights, rows: Matrix, landmarks: Matrix | None, device: str, n_rounds: int, min_count: int
    ) -> None:
        check_choice("device", device, ("auto", "cpu", "cuda"))
        import_extra("torch", "neural")
        landmarks = rows[:0] if landmarks is None else landmarks
        for matrix in (rows, landmarks):
            weights.model.inputs.check(matrix)
            check_finite(matrix)
        self.rows = unique_rows(rows)[0]  # duplicates would be each other's only neighbours
        n_distinct = self.rows.shape[0]
        self.device, self.n_rounds, self.min_count, self.n_rows = device, n_rounds, min_count, rows.shape[0]
        self.n_steps = weights.model.settings.steps_for(n_distinct) if n_distinct >= max(2, min_count) else 0
        with single_blas_thread():
            self.pairs = Pairs(self.rows, landmarks, weights.model) if self.n_steps else None

    def steps(self, round_number: int) -> range:
        return range(self.n_steps * round_number // self.n_rounds, self.n_steps * (round_number + 1) // self.n_rounds)

    def train(self, weights: NeuralWeights, round_number: int, advance: Advance) -> NeuralWeights:
        from fedsom.encoders.neural.descent import Descent

        if self.pairs is None:
            return replace(weights, map=weights.map and replace(weights.map, support=0 * weights.map.support))
        rng = np.random.default_rng([weights.model.settings.seed, round_number])
        trained = Descent(weights, self.pairs, self.device, rng).run(self.steps(round_number), self.n_steps, advance)
        if weights.map is None or trained.map is None:
            return trained
        # During descent a node may have followed a single row, so such nodes go back to where the round found them.
        rows = self.rows[sample_positions(self.pairs.n_rows, _MAP_ROWS, rng)]
        final = trained.map.updated(trained.model.transform(rows), (round_number + 1) / self.n_rounds, self.min_count)
        nodes = np.where(final.support[:, None] > 0, final.weights, weights.map.weights)
        return replace(trained, map=replace(final, weights=nodes))
