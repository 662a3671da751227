"""What stands in for rows that stayed at their sites."""

from dataclasses import dataclass

from fedsom.base.archive import expect
from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.model.provenance import Provenance
from fedsom.tables.counts import CountTable
from fedsom.verdicts.novelty import Calibration


@dataclass(frozen=True)
class Prototypes:
    """Means of several rows each, in scaled features."""

    rows: Matrix  # (prototypes, features) float32
    nodes: Indices  # (prototypes,)
    counts: Floats  # (prototypes,) the rows behind each
    calibration: Calibration  # of a row's distance to its nearest prototype
    labels: CountTable | None = None  # by prototype; format 1 has them only by node
    provenance: Provenance | None = None  # format 1 has none; its maps were made under the count rule

    def __post_init__(self) -> None:
        expect(self.rows.ndim == 2 and self.rows.shape[0] > 0, "a matrix of prototypes")
        expect(self.nodes.shape == self.counts.shape == self.rows.shape[:1], "a node and a count for each prototype")
        expect(self.labels is None or self.labels.counts.shape[0] == len(self.nodes), "labels for each prototype")
