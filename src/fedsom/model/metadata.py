"""All that is known of some rows besides their features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedsom.base.archive import expect, expect_indices
from fedsom.base.mapped import concatenate
from fedsom.base.matrices import Array, Floats, Indices, Mask
from fedsom.model.ids import IdColumn
from fedsom.tables.categorical import Categorical

_MAX_ROW_NUMBER = 2**62  # leaves room to add two of them


@dataclass(frozen=True)
class RowMetadata:
    positions: Indices  # row numbers, which stand in for missing ids
    ids: Categorical | IdColumn  # as they were read while rows pass through, and packed once rows are kept
    labels: Categorical
    sites: Categorical
    annotations: dict[str, Categorical]
    times: Floats | None = None  # seconds since 1970, if the table has a time column
    details: dict[str, IdColumn] = field(default_factory=dict)  # annotations that differ in most rows, such as a path

    def __post_init__(self) -> None:
        lengths = {len(self.ids), len(self.labels), len(self.sites)}
        lengths |= {*map(len, self.annotations.values()), *map(len, self.details.values())}
        expect(self.positions.ndim == 1 and lengths == {len(self.positions)}, "names for each row")
        expect(self.times is None or self.times.shape == self.positions.shape, "a time for each row")
        expect_indices(self.positions, _MAX_ROW_NUMBER, "row numbers")

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def has_ids(self) -> bool:
        return self.ids.has_any if isinstance(self.ids, IdColumn) else bool(self.ids.levels)

    @cached_property
    def id_column(self) -> IdColumn:
        """The ids in the form that can be searched."""
        return IdColumn.of(self.ids)

    def with_packed_ids(self) -> "RowMetadata":
        return self if isinstance(self.ids, IdColumn) else replace(self, ids=self.id_column)

    @classmethod
    def joined(cls, parts: Sequence["RowMetadata"]) -> "RowMetadata":
        """One part after another. They must have the same annotations."""
        if len(parts) == 1:
            return parts[0]
        unpacked = [part.ids for part in parts if isinstance(part.ids, Categorical)]
        ids: Categorical | IdColumn
        if len(unpacked) == len(parts):
            ids = Categorical.joined(unpacked)
        else:
            ids = IdColumn.joined([part.id_column for part in parts])
        annotations = {
            name: Categorical.joined([part.annotations[name] for part in parts]) for name in parts[0].annotations
        }
        return cls(
            positions=concatenate([part.positions for part in parts]),
            ids=ids,
            labels=Categorical.joined([part.labels for part in parts]),
            sites=Categorical.joined([part.sites for part in parts]),
            annotations=annotations,
            times=_joined_times(parts),
            details=_joined_details(parts),
        )

    def take(self, at: Indices) -> "RowMetadata":
        """Some rows, in any order."""
        details = {name: IdColumn.of(column.take(at)) for name, column in self.details.items()}
        return self._select(at, self.ids.take(at), details)

    def subset(self, kept: Mask) -> "RowMetadata":
        """Most of the rows, in their order, and with their ids still packed."""
        details = {name: column.subset(kept) for name, column in self.details.items()}
        return self._select(np.flatnonzero(kept), self.id_column.subset(kept), details)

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

    def id_cells(self, at: Indices | slice = slice(None)) -> Array | Categorical:
        """The same as a column of an answer."""
        return self.id_text(at) if self.has_ids else self.positions[at]

    def _select(self, at: Indices, ids: Categorical | IdColumn, details: dict[str, IdColumn]) -> "RowMetadata":
        return RowMetadata(
            positions=self.positions[at],
            ids=ids,
            labels=self.labels.take(at),
            sites=self.sites.take(at),
            annotations={name: column.take(at) for name, column in self.annotations.items()},
            times=None if self.times is None else self.times[at],
            details=details,
        )


def _joined_times(parts: Sequence[RowMetadata]) -> Floats | None:
    """Rows that came without a time count as no older than any other."""
    known = [part.times for part in parts if part.times is not None and len(part)]
    if not known:
        return None
    latest = max(times.max() for times in known)
    return concatenate([np.full(len(part), latest) if part.times is None else part.times for part in parts])


def _joined_details(parts: Sequence[RowMetadata]) -> dict[str, IdColumn]:
    """A part that lacks one is blank there."""
    names = dict.fromkeys(name for part in parts for name in part.details)
    return {
        name: IdColumn.joined([part.details.get(name) or IdColumn.of(Categorical.blank(len(part))) for part in parts])
        for name in names
    }
