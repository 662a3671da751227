"""The first noisy release of a profile or a summary: how large the table is, and so which units are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.matrices import Floats
from fedsom.federation.mechanism import Account, secret_generator
from fedsom.federation.units import Units
from fedsom.tables.chunk import Chunk
from fedsom.tables.table import Table

SIZE_SHARE = 0.01
MAX_CELLS = 2**26  # of the rows that are held at once
_MAX_OCTAVES = 14  # of a row's number of cells
# They make a vector of length at most 1, in binary fractions that add up exactly however many units there are.
_COUNT_WEIGHT = 3 / 4
_OCTAVE_WEIGHT = 3 / 64


@dataclass(frozen=True)
class NoisySample:
    table: Table  # one row for each unit that was drawn
    n_drawn: int  # how many that is; it is exact, and must reach no message
    n_units: float  # the released estimate of the same
    rate: float  # the chance that a unit had
    usual_cells: float  # the released geometric mean of the cells that a row sets

    @cached_property
    def chunks(self) -> list[Chunk]:
        return list(self.table.chunks())


def draw_sample(table: Table, units: Units, most_units: int, account: Account) -> NoisySample:
    """Each unit is drawn on its own, at a rate that follows from released figures alone."""
    rng = secret_generator()
    is_chosen = units.one_row_each(rng)
    octaves = np.rint(4 * np.log2(1 + units.sizes[is_chosen])).clip(max=4 * _MAX_OCTAVES) / 4
    blocks = [(np.zeros(len(octaves), np.intp), _vectors(octaves))]
    count, octave_sum = account.sums(blocks, (1, 2), SIZE_SHARE).values[0]
    n_units = max(float(count) / _COUNT_WEIGHT, 1.0)
    usual_cells = 2 ** np.clip(octave_sum / _OCTAVE_WEIGHT / n_units, 0, _MAX_OCTAVES)

    rate = min(1.0, min(most_units, MAX_CELLS / usual_cells) / n_units)
    is_chosen &= rng.random(len(is_chosen)) < rate
    return NoisySample(table.subset(is_chosen), int(is_chosen.sum()), rate * n_units, rate, float(usual_cells))


def _vectors(octaves: Floats) -> Floats:
    return np.column_stack([np.full(len(octaves), _COUNT_WEIGHT), _OCTAVE_WEIGHT * octaves])
