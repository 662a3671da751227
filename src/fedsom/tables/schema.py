"""The schema: how a chunk becomes a float32 matrix of features."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, Matrix, dense
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import respelt
from fedsom.tables.profile import LARGEST
from fedsom.tables.scaler import Scaler

OTHER = "(other)"


class Feature(NamedTuple):
    column: str
    kind: str  # "number", "blank", "word" or "level"
    level: str = ""

    @property
    def name(self) -> str:
        endings = {"number": "", "blank": " is blank", "word": " is not a number"}
        return self.column + endings.get(self.kind, f" = {self.level or '(blank)'}")


@dataclass(frozen=True)
class Schema:
    """Features are, in order: the numeric columns, flags for their blanks and their words, and one-hot categories."""

    columns: tuple[str, ...]  # every column of the fitted table, in order
    numbers: tuple[str, ...]
    scaler: Scaler
    blank_flags: Array  # positions in `numbers`
    word_flags: Array
    categories: dict[str, tuple[str, ...]]  # the known levels; each column has one more feature for all others
    label: str | None = None
    id: str | None = None
    site: str | None = None
    annotations: tuple[str, ...] = ()  # left out, but kept to colour and search by
    left_out: dict[str, str] = field(default_factory=dict)  # and why
    is_sparse: bool = False
    extractors: tuple[str, ...] = ()
    image_shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        expect(self.scaler.unit.shape == (len(self.numbers),) and self.width > 0, "a scale for each numeric column")
        expect(self.scaler.keeps_zeros or not self.is_sparse, "a scaler that keeps sparse rows sparse")
        expect(not self.image_shape or np.prod(self.image_shape) == self.width, "a pixel for each feature")
        for flags in (self.blank_flags, self.word_flags):
            expect_indices(flags, len(self.numbers), "flagged columns")
            expect(flags.ndim == 1, "a list of flagged columns")

    @property
    def width(self) -> int:
        flags = self.blank_flags.size + self.word_flags.size
        return len(self.numbers) + flags + sum(len(levels) + 1 for levels in self.categories.values())

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return (
            *(Feature(name, "number") for name in self.numbers),
            *(Feature(self.numbers[at], "blank") for at in self.blank_flags),
            *(Feature(self.numbers[at], "word") for at in self.word_flags),
            *(Feature(name, "level", level) for name, levels in self.categories.items() for level in (*levels, OTHER)),
        )

    @cached_property
    def category_ranges(self) -> dict[str, tuple[int, int]]:
        """The features of each categorical column, as (start, stop)."""
        sizes = [len(levels) + 1 for levels in self.categories.values()]
        ends = (self.width - sum(sizes) + np.cumsum([0, *sizes])).tolist()
        return dict(zip(self.categories, pairwise(ends), strict=True))

    @property
    def naming(self) -> tuple[str, ...]:
        """The columns that are kept as text beside the features."""
        return tuple(name for name in (self.id, self.label, self.site, *self.annotations) if name is not None)

    def matched(self, chunk: Chunk, where: str) -> Chunk:
        """A chunk of new data under this schema's names. Columns that have no names go by position."""
        if bool(chunk.extractors) != bool(self.extractors):
            kinds = ("EMBER records", "an ordinary table")[:: 1 if self.extractors else -1]
            raise FedsomError(f"This map was made from {kinds[0]}, but {where} is {kinds[1]}.")
        if self.extractors:
            return chunk
        needed = {*self.numbers, *self.categories}
        if not chunk.named:
            unnamed = set(self.columns) - {self.label}
            for kept in (set(self.columns), needed, unnamed):
                if len(names := [name for name in self.columns if name in kept]) == len(chunk.names):
                    return chunk.renamed((*names, *chunk.columns[len(names) :]))
        chunk = chunk.renamed(respelt(chunk.columns, (*self.columns, *self.naming)))
        missing = [name for name in self.columns if name in needed and not chunk.has(name)]
        if not chunk.named and (missing or set(chunk.names[len(self.columns) :]) - chunk.texts.keys()):
            raise FedsomError(
                f"{where} has {len(chunk.names):,} columns and no header, but the map was made from "
                f"{len(self.columns):,}, of which {len(needed):,} are features. Give it the same columns."
            )
        if len(missing) > (len(needed) / 2 if chunk.ragged else 0):
            raise FedsomError(f"{where} lacks columns that the map needs: {listing(missing)}. Add them, even if blank.")
        return chunk

    def transform(self, chunk: Chunk) -> Matrix:
        numbers = chunk.select(self.numbers)
        numbers = sparse.csr_array(numbers) if self.is_sparse else dense(numbers)
        scaled = self.scaler.apply(numbers)
        if self.width > len(self.numbers):
            marks = self._marks(chunk, numbers)
            scaled = sparse.hstack([scaled, marks], "csr") if self.is_sparse else np.hstack([scaled, dense(marks)])
        if not isinstance(scaled, np.ndarray):
            scaled.eliminate_zeros()
            scaled.sort_indices()
        return scaled

    def original(self, rows: Matrix, at: Array) -> Array:
        """The features `at` of some rows in their own units: NaN where a number was lacking, 0 or 1 for the rest."""
        values, numeric = dense(rows[:, at]).astype(np.float64), np.flatnonzero(at < len(self.numbers))
        columns = at[numeric]
        filled = values[:, numeric] == self.scaler.fill[columns].astype(np.float32)
        x = self.scaler.original(values[:, numeric], columns)
        values[:, numeric] = np.where(self.scaler.whole[columns] & (np.abs(x - np.rint(x)) < 1e-3), np.rint(x), x)
        flagged = np.concatenate([self.blank_flags, self.word_flags])
        for flag in np.flatnonzero(np.isin(flagged, columns)):
            is_set, place = dense(rows[:, [len(self.numbers) + flag]])[:, 0] > 0, columns == flagged[flag]
            values[np.ix_(is_set & filled[:, place].any(axis=1), numeric[place])] = np.nan
        return values

    def surprises(self, chunk: Chunk, rows: Matrix) -> Counter[str]:
        """How many cells of each column are of a kind that fitting never met, given the chunk's features."""
        found = Counter[str]()
        for name, (_, stop) in self.category_ranges.items():
            found[f"{name!r} has a value that the map does not know"] = int(rows[:, [stop - 1]].sum())
        numbers = chunk.select(self.numbers)
        if (
            numbers.dtype.kind == "f"
            and not np.isfinite(numbers if isinstance(numbers, np.ndarray) else numbers.data).all()
        ):
            cells = sparse.coo_array(numbers)
            gaps = np.bincount(cells.col[~np.isfinite(cells.data)], minlength=len(self.numbers))
            gaps[self.blank_flags] = gaps[self.word_flags] = 0
            found.update(
                {f"{self.numbers[at]!r} has no number, so its mean stands in": gaps[at] for at in gaps.nonzero()[0]}
            )
        return +found

    def _marks(self, chunk: Chunk, numbers: Matrix) -> sparse.csr_array:
        """The flags and the one-hot levels."""
        blanks, words = dense(numbers[:, self.blank_flags]), dense(numbers[:, self.word_flags])
        rows, columns = ([at] for at in np.hstack([np.isnan(blanks), np.abs(words, dtype=float) >= LARGEST]).nonzero())
        for name, (start, _) in self.category_ranges.items():
            levels = self.categories[name]
            rows.append(np.arange(len(chunk)))
            columns.append(start - len(self.numbers) + chunk.text(name).as_category().codes_in(levels, len(levels)))
        cells = np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32)
        return sparse.csr_array(
            (np.ones(len(cells[0]), np.float32), cells), (len(chunk), self.width - len(self.numbers))
        )
