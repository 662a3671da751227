"""All that is known of some rows besides their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Floats, Indices
from fedsom.tables.categorical import Categorical

_MAX_ROW_NUMBER = 2**62  # leaves room to add two of them


@dataclass(frozen=True)
class RowMetadata:
    positions: Indices  # row numbers, which stand in for missing ids
    ids: Categorical
    labels: Categorical
    sites: Categorical
    annotations: dict[str, Categorical]
    times: Floats | None = None  # seconds since 1970, if the table has a time column

    def __post_init__(self) -> None:
        columns = (self.ids, self.labels, self.sites, *self.annotations.values())
        expect({(len(column),) for column in columns} == {self.positions.shape}, "names for each row")
        expect(self.times is None or self.times.shape == self.positions.shape, "a time for each row")
        expect_indices(self.positions, _MAX_ROW_NUMBER, "row numbers")

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def has_ids(self) -> bool:
        return bool(self.ids.levels)

    @classmethod
    def joined(cls, parts: Sequence["RowMetadata"]) -> "RowMetadata":
        """One part after another. They must have the same annotations."""
        annotations = {
            name: Categorical.joined([part.annotations[name] for part in parts]) for name in parts[0].annotations
        }
        return cls(
            positions=np.concatenate([part.positions for part in parts]),
            ids=Categorical.joined([part.ids for part in parts]),
            labels=Categorical.joined([part.labels for part in parts]),
            sites=Categorical.joined([part.sites for part in parts]),
            annotations=annotations,
            times=_joined_times(parts),
        )

    def take(self, at: Indices) -> "RowMetadata":
        return RowMetadata(
            positions=self.positions[at],
            ids=self.ids.take(at),
            labels=self.labels.take(at),
            sites=self.sites.take(at),
            annotations={name: column.take(at) for name, column in self.annotations.items()},
            times=None if self.times is None else self.times[at],
        )

    def id_text(self, at: Indices | slice = slice(None)) -> Categorical:
        """The ids of some rows, with row numbers where they are blank."""
        ids = self.ids.take(at)
        has_id = ids.codes >= 0
        if has_id.all():
            return ids
        return Categorical.where(has_id, ids, Categorical.of_numbers(self.positions[at]))

    def id_values(self, at: Indices | slice = slice(None)) -> Array:
        """The same as Python values, of the type that they were given in."""
        return self.id_text(at).typed_values() if self.has_ids else self.positions[at]


def _joined_times(parts: Sequence[RowMetadata]) -> Floats | None:
    """Rows that came without a time count as no older than any other."""
    known = [part.times for part in parts if part.times is not None and len(part)]
    if not known:
        return None
    latest = max(times.max() for times in known)
    return np.concatenate([np.full(len(part), latest) if part.times is None else part.times for part in parts])
