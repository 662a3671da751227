"""Each row's nearest among a few dense references, such as a map's nodes or the centres of cells."""

from typing import NamedTuple

from fedsom.base.matrices import Array, Floats, Indices
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import Frame, Neighbors, floats, read_only
from fedsom.neighbors.cell_kernels import tiled_in_order
from fedsom.neighbors.kernels import nearest_of_few, nearest_one, screen_terms

_COPIED_VALUES = 2**22  # rows of another type or order are converted this many values at a time
_MAX_FEW = 128  # so few references are measured in full sooner than the rows are laid out for the screen


class Screen(NamedTuple):
    """References as the kernels take them. Both kernels give the same bits."""

    frame: Frame
    references: Floats  # float32, in that frame
    prepared: Floats  # the tiles of few references, or the screen's terms of many

    @classmethod
    def of(cls, references: Array) -> "Screen":
        frame = Frame.of(references)
        return cls._within(frame, frame.apply(references))

    @classmethod
    def _within(cls, frame: Frame, references: Floats) -> "Screen":
        prepare = tiled_in_order if len(references) <= _MAX_FEW else screen_terms
        return cls(frame, references, prepare(references))

    def among(self, chosen: Indices) -> "Screen":
        """Only these references."""
        return self._within(self.frame, read_only(self.references[chosen]))

    def nearest(self, rows: Array) -> Neighbors:
        found = Neighbors.blank(len(rows), 1)
        centre, scale = self.frame

        def search(at: slice) -> None:
            answers = (found.positions[at], found.squared_distances[at])
            if len(self.references) <= _MAX_FEW:
                nearest_of_few(floats(rows[at]), centre, scale, self.prepared, *answers)
            else:
                nearest_one(floats(rows[at]), centre, scale, self.references, self.prepared, *answers)

        over_blocks(search, len(rows), self.references.size, _COPIED_VALUES // max(rows.shape[1], 1) + 1)
        return self.frame.unscale(found)
