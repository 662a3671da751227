"""Growing trees on a bounded pool of rows, in which rare labels have more than their share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask, Matrix, blocks, dense, sample_positions
from fedsom.base.threads import in_threads
from fedsom.neighbors.index import NeighborIndex
from fedsom.verdicts.forest import TREE_TYPES, Forest, Trees
from fedsom.verdicts.surroundings import count_labels
from fedsom.verdicts.tree_kernels import grow_tree

_POOL_ROWS = 100_000
_POOL_CELLS = 2**26  # 256 MB of values
_POOL_WIDTH = 2048  # a wider table gives up its rarest features, and not more of its rows
_SURVEYED_CELLS = 2**23  # stored values that are read to rank the features
_READ_ROWS = 2048
_TREE_ROWS = 32_000
_TREE_SHARE = 0.8  # of the pool at most, so that a fifth of the trees has not seen any given row
_LABEL_FLOOR = 1000  # rows of one label; more would tilt the vote against common labels, and add little
_MAX_UINT16 = 2**16 - 1


def sampling_rates(label_sizes: Indices, budget: float, floor: float = _LABEL_FLOOR) -> Floats:
    """The share of each label's rows to draw: `budget` rows in proportion, and up to half as many for rare labels."""
    n_labels = max(int(np.count_nonzero(label_sizes)), 1)
    floor = min(floor, budget / (2 * n_labels))
    in_proportion = budget / max(label_sizes.sum(), 1)
    return np.asarray(np.maximum(floor / np.maximum(label_sizes, 1), in_proportion).clip(max=1))


def draw_by_label(labels: Indices, rates: Floats, rng: np.random.Generator) -> Indices:
    """Rising positions of labelled rows, each drawn at its label's rate."""
    rate_of_code = np.append(rates, 0).astype(np.float32)  # the last is for -1
    is_drawn = np.empty(len(labels), bool)
    for block in blocks(labels):
        is_drawn[block] = rng.random(block.stop - block.start, np.float32) < rate_of_code[labels[block]]
    return np.flatnonzero(is_drawn)


@dataclass(frozen=True)
class Pool:
    """The rows that trees draw from, sorted by label."""

    positions: Indices  # (rows,) among the reference rows
    labels: Indices  # (rows,) int32
    n_labels: int
    columns: Indices  # (features,) the reference rows' features that the pool holds
    values: Floats  # (features, rows) float32
    cell_starts: Indices  # (rows + 1,) with the next: the features in which each row differs from most rows
    cell_features: Indices  # uint16

    @classmethod
    def draw(cls, rows: NeighborIndex, labels: Indices, n_labels: int, rng: np.random.Generator) -> "Pool":
        """From the rows whose label is not -1, of which there must be one."""
        label_sizes = count_labels(labels, n_labels)
        budget = min(_POOL_ROWS, _POOL_CELLS // min(rows.shape[1], _POOL_WIDTH) / 1.5)
        positions = draw_by_label(labels, sampling_rates(label_sizes, budget), rng)
        positions = positions[np.argsort(labels[positions], kind="stable")]
        columns, usual = _varying_features(rows, positions, rng)

        values = np.empty((len(columns), len(positions)), np.float32)
        cell_counts = [np.zeros(1, np.int64)]
        cell_features = []
        for start in range(0, len(positions), _READ_ROWS):
            block = dense(rows[positions[start : start + _READ_ROWS]][:, columns])
            values[:, start : start + len(block)] = block.T
            differs = block != usual
            cell_counts.append(differs.sum(axis=1))
            cell_features.append(np.nonzero(differs)[1].astype(np.uint16))
        cell_starts = np.cumsum(np.concatenate(cell_counts))
        pool_labels = labels[positions].astype(np.int32)
        return cls(positions, pool_labels, n_labels, columns, values, cell_starts, np.concatenate(cell_features))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def tree_rates(self) -> Floats:
        """For each label, the share of its rows in the pool that a tree sees."""
        label_sizes = np.bincount(self.labels, minlength=self.n_labels)
        return np.asarray(sampling_rates(label_sizes, _TREE_ROWS).clip(max=_TREE_SHARE))

    def forest(self, trees: Sequence[Trees]) -> Forest:
        return Forest.of(trees, self.columns, self.n_labels)

    def grow(self, seeds: Sequence[int], keys: Indices, allowed: Mask | None = None) -> list[Trees]:
        """A tree for each seed, on a share of the `allowed` rows. Rows of one key are seen or left out together."""
        rates = self.tree_rates[self.labels]
        candidates = np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)
        candidate_keys = keys[candidates]
        candidate_rates = rates[candidates]

        def grow_one(seed: int) -> Trees:
            seen = candidates[lots(candidate_keys, seed) < candidate_rates]
            return self._tree(seen if len(seen) else candidates, seed)

        return in_threads(grow_one, seeds)

    def _tree(self, rows: Indices, seed: int) -> Trees:
        rows = rows[:: 1 + len(rows) // _MAX_UINT16].astype(np.uint32)
        slots = tuple(np.zeros(len(rows) + 1, dtype) for dtype in TREE_TYPES)
        state = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        n_leaves = grow_tree((self.values, self.labels, self.cell_starts, self.cell_features), rows, state, slots)
        return Trees._make(array[: n_leaves + 1].copy() for array in slots)


def lots(keys: Indices, seed: int) -> Floats:
    """A number in [0, 1) for each key, by SplitMix64. The tree of this seed sees the rows whose lot is below a rate."""
    bits = (keys.astype(np.uint64) + np.uint64((seed + 1) << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return (bits >> np.uint64(40)).astype(np.float32) / np.float32(2**24)


def _varying_features(rows: NeighborIndex, positions: Indices, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """As many features as a pool of these rows can hold, those that vary in most rows, and the usual value of each."""
    first_rows = rows[positions[:: 1 + len(positions) // _READ_ROWS]]
    cells_per_row = max(first_rows.size / first_rows.shape[0], 1)
    surveyed = rows[positions[sample_positions(len(positions), int(_SURVEYED_CELLS / cells_per_row) + 1, rng)]]
    usual = _usual_values(first_rows)
    if sparse.issparse(surveyed):
        n_differing = np.bincount(sparse.csr_array(surveyed).indices, minlength=rows.shape[1])
    else:
        n_differing = (surveyed != usual).sum(axis=0)
    room = min(_MAX_UINT16, _POOL_CELLS // len(positions))
    if surveyed.shape[0] == len(positions):  # then a feature that never differs is known to be of no use
        room = min(room, max(int(np.count_nonzero(n_differing)), 1))
    columns = np.sort(np.argsort(-n_differing, kind="stable")[:room])
    return columns, usual[columns]


def _usual_values(rows: Matrix) -> Floats:
    """Zero for sparse rows. For dense ones the median, which is where centring has moved the zeros."""
    if isinstance(rows, np.ndarray):
        return np.asarray(np.quantile(rows, 0.5, axis=0, method="lower"), np.float32)
    return np.zeros(rows.shape[1], np.float32)
