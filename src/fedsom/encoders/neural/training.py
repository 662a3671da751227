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

_MAP_ROWS = 50_000  # the most that a tandem map's last epoch of a round reads; more would not move its means


def train(weights: NeuralWeights, rows: Matrix, device: str = "cpu") -> NeuralWeights:
    """All of training, on rows that are in one place."""
    site = _Site(weights, rows, None, device, n_rounds=1, min_count=1)
    return _train_together(weights, [site], n_rounds=1)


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
    row_counts = [site.n_rows for site in sites]
    with progress("Training the network", sum(site.n_steps for site in sites)) as advance:
        for number in range(n_rounds):
            replies = [site.train(weights, number, advance) for site in sites]
            weights = average(replies, row_counts)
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
        self.device = device
        self.n_rounds = n_rounds
        self.min_count = min_count
        self.n_rows = rows.shape[0]
        self.rows, _ = unique_rows(rows)  # duplicates would be each other's only neighbours
        n_distinct = self.rows.shape[0]
        self.n_steps = weights.model.settings.steps_for(n_distinct) if n_distinct >= max(2, min_count) else 0
        with single_blas_thread():
            self.pairs = Pairs(self.rows, landmarks, weights.model) if self.n_steps else None

    def steps(self, round_number: int) -> range:
        """This round's share of the site's steps."""
        start = self.n_steps * round_number // self.n_rounds
        stop = self.n_steps * (round_number + 1) // self.n_rounds
        return range(start, stop)

    def train(self, weights: NeuralWeights, round_number: int, advance: Advance) -> NeuralWeights:
        """The weights after this site's part of a round."""
        from fedsom.encoders.neural.descent import Descent

        if self.pairs is None:
            return _without_support(weights)
        rng = np.random.default_rng([weights.model.settings.seed, round_number])
        descent = Descent(weights, self.pairs, self.device, rng)
        trained = descent.run(self.steps(round_number), self.n_steps, advance)
        if weights.map is None or trained.map is None:
            return trained
        sample = self.rows[sample_positions(self.pairs.n_rows, _MAP_ROWS, rng)]
        done = (round_number + 1) / self.n_rounds
        final_map = trained.map.update(trained.model.transform(sample), done, self.min_count)
        # During descent a node may have followed a single row, so such nodes go back to where the round found them.
        is_supported = final_map.support[:, None] > 0
        node_weights = np.where(is_supported, final_map.weights, weights.map.weights)
        return replace(trained, map=replace(final_map, weights=node_weights))


def _without_support(weights: NeuralWeights) -> NeuralWeights:
    """The same weights, with a map that has no say in the average."""
    if weights.map is None:
        return weights
    return replace(weights, map=replace(weights.map, support=np.zeros_like(weights.map.support)))
