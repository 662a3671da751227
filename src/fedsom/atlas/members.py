"""The rows that an atlas keeps, and where on the map they lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.analysis.routes import natural_power
from fedsom.analysis.tally import Tally
from fedsom.base.archive import expect, expect_indices
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.nearest.distinct import without_repeats
from fedsom.tables.text import Text


@dataclass(frozen=True)
class Names:
    """All that is known of some rows besides their features."""

    positions: Array  # row numbers, which stand in for missing ids
    ids: Text
    labels: Text
    sites: Text
    annotations: dict[str, Text]

    def __post_init__(self) -> None:
        texts = (self.ids, self.labels, self.sites, *self.annotations.values())
        expect({text.codes.shape for text in texts} == {self.positions.shape}, "names for each row")
        expect_indices(self.positions, 2**62, "row numbers")

    def __len__(self) -> int:
        return len(self.positions)

    @classmethod
    def joined(cls, parts: Sequence["Names"]) -> "Names":
        texts = (Text.joined([getattr(part, role) for part in parts]) for role in ("ids", "labels", "sites"))
        annotations = {name: Text.joined([part.annotations[name] for part in parts]) for name in parts[0].annotations}
        ids, labels, sites = texts
        return cls(np.concatenate([part.positions for part in parts]), ids, labels, sites, annotations)

    def take(self, at: Array) -> "Names":
        annotations = {name: text.take(at) for name, text in self.annotations.items()}
        return Names(self.positions[at], self.ids.take(at), self.labels.take(at), self.sites.take(at), annotations)

    def id_text(self, at: Array | slice = slice(None)) -> Text:
        """The ids of some rows, with row numbers where they are blank."""
        ids = self.ids.take(at)
        return ids if (ids.codes >= 0).all() else Text.where(ids.codes >= 0, ids, Text.of_numbers(self.positions[at]))

    def id_values(self, at: Array | slice = slice(None)) -> Array:
        return self.id_text(at).typed_values() if self.ids.levels else self.positions[at]


@dataclass(frozen=True)
class Members:
    """A *member* is a row of the table. Members with equal features share one entry of `rows`."""

    rows: Matrix  # (distinct, features) scaled, float32
    nodes: Array  # (distinct,)
    gaps: Array  # (distinct,) the squared distance of the encoded row to its node's weight
    row_of: Array  # (members,)
    names: Names

    def __post_init__(self) -> None:
        expect(self.rows.ndim == 2 and self.rows.dtype == np.float32, "a float32 matrix of rows")
        expect(self.nodes.shape == self.gaps.shape == self.rows.shape[:1], "a node for each row")
        expect(self.row_of.shape == self.names.positions.shape and len(self.row_of) > 0, "a row for each member")
        expect_indices(self.row_of, self.rows.shape[0], "rows")
        expect(np.bincount(self.row_of, minlength=len(self.nodes)).all(), "a member for each row")

    def __len__(self) -> int:
        return len(self.row_of)

    @classmethod
    def of(cls, rows: Matrix, names: Names, locate: Callable[[Matrix], tuple[Array, Array]]) -> "Members":
        rows, row_of = without_repeats(rows)
        nodes, gaps = locate(rows)
        return cls(rows, nodes, gaps.astype(np.float32), row_of, names)

    def __add__(self, other: "Members") -> "Members":
        rows, merged = without_repeats(stack([self.rows, other.rows]))
        first = np.unique(merged, return_index=True)[1]
        nodes, gaps = np.append(self.nodes, other.nodes)[first], np.append(self.gaps, other.gaps)[first]
        row_of = merged[np.append(self.row_of, other.row_of + len(self.nodes))]
        return Members(rows, nodes, gaps, row_of, Names.joined([self.names, other.names]))

    def take(self, at: Array) -> "Members":
        used, row_of = np.unique(self.row_of[at], return_inverse=True)
        return Members(self.rows[used], self.nodes[used], self.gaps[used], row_of.astype(np.int32), self.names.take(at))

    @cached_property
    def member_nodes(self) -> Array:
        return np.asarray(self.nodes[self.row_of])

    @cached_property
    def row_labels(self) -> Array:
        """Each distinct row's commonest label, or -1."""
        if len(self) == len(self.nodes):
            return np.asarray(self.names.labels.codes[np.argsort(self.row_of, kind="stable")])
        return Tally.of(self.names.labels, self.row_of, len(self.nodes)).majority()[0]

    @cached_property
    def first_members(self) -> Array:
        """For each distinct row, the first member that has it, with its commonest label."""
        first, fitting = np.zeros(len(self.nodes), np.intp), self.names.labels.codes == self.row_labels[self.row_of]
        at = np.flatnonzero(fitting)[::-1]
        first[self.row_of[at]] = at
        return first

    def representatives(self) -> Array:
        """For each occupied node in order, the member nearest its weight."""
        least = np.full(self.nodes.max() + 1, np.inf, self.gaps.dtype)
        np.minimum.at(least, self.nodes, self.gaps)
        nearest = np.flatnonzero(self.gaps == least[self.nodes])
        return np.asarray(self.first_members[nearest[np.unique(self.nodes[nearest], return_index=True)[1]]])

    @cached_property
    def path_power(self) -> float:
        return natural_power(self.rows[self.row_of[self.representatives()]])
