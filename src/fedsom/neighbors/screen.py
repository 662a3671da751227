"""Each row's nearest among a few dense references, such as a map's nodes or the centres of cells."""

from typing import NamedTuple

from fedsom.base.matrices import Array, Floats, Indices
from fedsom.base.threads import over_blocks
from fedsom.neighbors.arrays import Frame, Neighbors, floats, read_only
from fedsom.neighbors.kernels import nearest_one, screen_terms

_COPIED_VALUES = 2**22  # rows of another type or order are converted this many values at a time


class Screen(NamedTuple):
    """References as `kernels.nearest_one` takes them."""

    frame: Frame
    references: Floats  # float32, in that frame
    terms: Floats

    @classmethod
    def of(cls, references: Array) -> "Screen":
        frame = Frame.of(references)
        moved = frame.apply(references)
        return cls(frame, moved, screen_terms(moved))

    def among(self, chosen: Indices) -> "Screen":
        """Only these references."""
        return Screen(self.frame, read_only(self.references[chosen]), self.terms[chosen])

    def nearest(self, rows: Array) -> Neighbors:
        found = Neighbors.blank(len(rows), 1)
        centre, scale = self.frame

        def search(at: slice) -> None:
            answers = (found.positions[at], found.squared_distances[at])
            nearest_one(floats(rows[at]), centre, scale, self.references, self.terms, *answers)

        over_blocks(search, len(rows), self.references.size, _COPIED_VALUES // max(rows.shape[1], 1) + 1)
        return self.frame.unscale(found)
