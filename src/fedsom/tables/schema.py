"""The schema: how a chunk becomes a float32 matrix of features."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.archive import expect, expect_indices
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Floats, Indices, Mask, Matrix, dense
from fedsom.tables.chunk import Chunk
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.moments import LARGEST
from fedsom.tables.names import respelt
from fedsom.tables.scaler import Scaler
from fedsom.tables.set_block import SetBlock
from fedsom.tables.times import TimeFormat

OTHER = "(other)"  # the level that stands for all values without a feature of their own
_WHOLE_TOLERANCE = 1e-3  # what float32 may leave on a whole number that is scaled and brought back
_ENDINGS = {
    "number": "",
    "blank": " is blank",
    "word": " is not a number",
    "empty": " is empty",
    "hashed": " has a rare item",
}


class Feature(NamedTuple):
    column: str
    kind: str  # "number", "blank", "word" or "level"; in a set, "item", "hashed" or "empty"
    level: str = ""  # or the item

    @property
    def name(self) -> str:
        if self.kind == "level":
            return f"{self.column} = {self.level or '(blank)'}"
        if self.kind == "item":
            return f"{self.column} has {self.level}"
        return self.column + _ENDINGS[self.kind]


@dataclass(frozen=True)
class Schema:
    """Features are, in order: numeric columns, flags for their blanks and words, one-hot categories, and sets."""

    columns: tuple[str, ...]  # every column of the fitted table, in order, except those that came as lists
    numbers: tuple[str, ...]
    scaler: Scaler
    blank_flags: Indices  # positions in `numbers`
    word_flags: Indices
    categories: dict[str, tuple[str, ...]]  # the known levels; each column has one more feature for all others
    label: str | None = None
    id: str | None = None
    site: str | None = None
    annotations: tuple[str, ...] = ()  # left out, but kept to colour and search by
    left_out: dict[str, str] = field(default_factory=dict)  # and why
    is_sparse: bool = False
    extractors: tuple[str, ...] = ()
    image_shape: tuple[int, ...] = ()
    sets: dict[str, SetBlock] = field(default_factory=dict)
    details: tuple[str, ...] = ()  # left out, and kept only to be shown with a row, since they differ in most rows
    unlabelled: tuple[str, ...] = ()  # labels that mean "no label"
    time: str | None = None
    time_format: TimeFormat = field(default_factory=TimeFormat)
    choices: tuple[str, ...] = ()  # a line for each thing about the columns that was decided without being asked for

    def __post_init__(self) -> None:
        expect(self.scaler.unit.shape == (len(self.numbers),) and self.width > 0, "a scale for each numeric column")
        if self.sets:
            expect(self.is_sparse, "sparse rows for sets")
        else:
            expect(self.scaler.keeps_zeros or not self.is_sparse, "a scaler that keeps sparse rows sparse")
        expect(not self.image_shape or np.prod(self.image_shape) == self.width, "a pixel for each feature")
        for flags in (self.blank_flags, self.word_flags):
            expect_indices(flags, len(self.numbers), "flagged columns")
            expect(flags.ndim == 1, "a list of flagged columns")

    @property
    def categories_start(self) -> int:
        """The number of features for numbers and their flags."""
        return len(self.numbers) + self.blank_flags.size + self.word_flags.size

    @property
    def sets_start(self) -> int:
        """The number of features before the first set."""
        return self.categories_start + sum(len(levels) + 1 for levels in self.categories.values())

    @property
    def width(self) -> int:
        return self.sets_start + sum(block.width for block in self.sets.values())

    @cached_property
    def category_ranges(self) -> dict[str, tuple[int, int]]:
        """The features of each categorical column, as (start, stop)."""
        widths = [len(levels) + 1 for levels in self.categories.values()]
        return dict(zip(self.categories, _ranges(self.categories_start, widths), strict=True))

    @cached_property
    def set_ranges(self) -> dict[str, tuple[int, int]]:
        """The features of each set, as (start, stop)."""
        widths = [block.width for block in self.sets.values()]
        return dict(zip(self.sets, _ranges(self.sets_start, widths), strict=True))

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = [Feature(name, "number") for name in self.numbers]
        features += [Feature(self.numbers[at], "blank") for at in self.blank_flags]
        features += [Feature(self.numbers[at], "word") for at in self.word_flags]
        for name, levels in self.categories.items():
            features += [Feature(name, "level", level) for level in (*levels, OTHER)]
        for name, block in self.sets.items():
            named_items = () if block.is_opaque else block.items
            features += [Feature(name, "item", item) for item in named_items]
            features += [Feature(name, "hashed")] * (block.width - len(named_items) - 1)
            features.append(Feature(name, "empty"))
        return tuple(features)

    @cached_property
    def is_named(self) -> Mask:
        """For each feature, whether it would mean anything to a reader. The hashed ones would not."""
        is_named = np.ones(self.width, bool)
        for name, (start, stop) in self.set_ranges.items():
            block = self.sets[name]
            first_hashed = start if block.is_opaque else start + len(block.items)
            is_named[first_hashed : stop - 1] = False
        return is_named

    @property
    def naming(self) -> tuple[str, ...]:
        """The columns that are kept as text beside the features."""
        names = (self.id, self.label, self.site, self.time, *self.annotations, *self.details)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def set_columns(self) -> tuple[str, ...]:
        """The columns in which the sets are written."""
        return tuple(name for block in self.sets.values() for name in block.source.columns)

    def features_of(self, columns: Iterable[str]) -> Mask:
        """For each feature, whether it comes from one of these columns or sets."""
        wanted = set(columns)
        is_wanted = np.zeros(self.width, bool)
        is_wanted[: self.sets_start] = [feature.column in wanted for feature in self.features[: self.sets_start]]
        for name in wanted.intersection(self.sets):
            is_wanted[slice(*self.set_ranges[name])] = True
        return is_wanted

    def without_names(self, features: Indices) -> "Schema":
        """With the levels and items of these features forgotten. The features stay, and no new row sets them."""
        is_forgotten = np.zeros(self.width, bool)
        is_forgotten[features] = True
        categories = {}
        for name, levels in self.categories.items():
            start, _ = self.category_ranges[name]
            categories[name] = tuple(
                f"(removed {at})" if level and is_forgotten[start + at] else level for at, level in enumerate(levels)
            )
        sets = {name: block.without(is_forgotten[slice(*self.set_ranges[name])]) for name, block in self.sets.items()}
        return replace(self, categories=categories, sets=sets)

    def for_sharing(self) -> "Schema":
        """Without the record of which rare items fitting met, by which anyone could test for one."""
        return replace(self, sets={name: replace(block, seen=None) for name, block in self.sets.items()})

    def matched(self, chunk: Chunk, where: str) -> Chunk:
        """A chunk of new data under this schema's names. Columns that have no names go by position."""
        if self.extractors and not chunk.extractors:
            raise FedsomError(f"This map was made from EMBER records, but {where} is an ordinary table.")
        if chunk.extractors and not self.extractors:
            raise FedsomError(f"This map was made from an ordinary table, but {where} is EMBER records.")
        if self.extractors:
            return chunk
        if not chunk.named and not chunk.absent_is_zero:
            names = self._names_by_position(len(chunk.names))
            if names is not None:
                return chunk.renamed((*names, *chunk.columns[len(names) :]))
        chunk = chunk.renamed(respelt(chunk.columns, (*self.columns, *self.naming, *self.set_columns)))
        if not chunk.absent_is_zero:
            self._check_columns(chunk, where)
        return chunk

    def transform(self, chunk: Chunk) -> Matrix:
        """The features of a chunk that has this schema's names."""
        numbers = chunk.select(self.numbers)
        numbers = sparse.csr_array(numbers) if self.is_sparse and self.scaler.keeps_zeros else dense(numbers)
        parts = [self.scaler.apply(numbers)]
        if self.sets_start > len(self.numbers):
            parts.append(self._marks(chunk, numbers))
        parts += [block.transform(self._item_sets(chunk, name)) for name, block in self.sets.items()]
        if not self.is_sparse:
            return parts[0] if len(parts) == 1 else np.hstack([dense(part) for part in parts])
        rows = parts[0] if self.width == len(self.numbers) else sparse.hstack(list(map(sparse.csr_array, parts)), "csr")
        assert not isinstance(rows, np.ndarray)
        rows.eliminate_zeros()
        rows.sort_indices()
        return rows

    def original(self, rows: Matrix, at: Indices) -> Floats:
        """The features `at` of some rows in their own units: NaN where a number was lacking, 0 or 1 for the rest."""
        values = dense(rows[:, at]).astype(np.float64)
        in_set = at >= self.sets_start
        values[:, in_set] = values[:, in_set] != 0

        numeric = np.flatnonzero(at < len(self.numbers))
        columns = at[numeric]
        is_filled_in = values[:, numeric] == self.scaler.fill[columns].astype(np.float32)
        numbers = self.scaler.original(values[:, numeric], columns)
        is_whole = self.scaler.whole[columns] & (np.abs(numbers - np.rint(numbers)) < _WHOLE_TOLERANCE)
        values[:, numeric] = np.where(is_whole, np.rint(numbers), numbers)

        flagged_columns = np.concatenate([self.blank_flags, self.word_flags])
        for flag in np.flatnonzero(np.isin(flagged_columns, columns)):
            is_flagged = dense(rows[:, [len(self.numbers) + flag]])[:, 0] > 0
            is_its_column = columns == flagged_columns[flag]
            is_lacking = is_flagged & is_filled_in[:, is_its_column].any(axis=1)
            values[np.ix_(is_lacking, numeric[is_its_column])] = np.nan
        return values

    def unweighted(self, rows: Matrix) -> Matrix:
        """Rows in which an item is 1 if the row has it, so that a mean is a share. Hashed features are 0."""
        if not self.sets:
            return rows
        plain = sparse.csr_array(rows, copy=True)
        in_set = plain.indices >= self.sets_start
        features = plain.indices[in_set]
        plain.data[in_set] = (plain.data[in_set] != 0) & self.is_named[features]
        plain.eliminate_zeros()
        return plain

    def unseen_share(self, chunk: Chunk) -> Floats | None:
        """For each row, the share of its items that fitting never met. None if there is no set of named items."""
        blocks = {name: block for name, block in self.sets.items() if not block.is_opaque}
        if not blocks:
            return None
        n_unseen = np.zeros(len(chunk))
        n_items = np.zeros(len(chunk))
        for name, block in blocks.items():
            sets = self._item_sets(chunk, name)
            n_unseen += block.count_unseen(sets)
            n_items += sets.sizes
        return (n_unseen / np.maximum(n_items, 1)).astype(np.float32)

    def surprises(self, chunk: Chunk, rows: Matrix) -> Counter[str]:
        """How many cells of each column are of a kind that fitting never met, given the chunk's features."""
        found = Counter[str]()
        for name, (_, stop) in self.category_ranges.items():
            found[f"{name!r} has a value that the map does not know"] = int(rows[:, [stop - 1]].sum())
        n_lacking = _count_lacking(chunk.select(self.numbers))
        n_lacking[self.blank_flags] = 0
        n_lacking[self.word_flags] = 0
        for at in np.flatnonzero(n_lacking):
            found[f"{self.numbers[at]!r} has no number, so its mean stands in"] = int(n_lacking[at])
        return +found

    def _item_sets(self, chunk: Chunk, name: str) -> ItemSets:
        source = self.sets[name].source
        is_pooled = source.columns != (name,)
        return source.read(chunk, (*self.columns, *self.naming) if is_pooled else None)

    def _names_by_position(self, n_columns: int) -> list[str] | None:
        """Data without a header has all columns, only the features, or all but the label."""
        features = {*self.numbers, *self.categories, *self.set_columns}
        for kept in (set(self.columns), features, set(self.columns) - {self.label}):
            names = [name for name in self.columns if name in kept]
            if len(names) == n_columns:
                return names
        return None

    def _check_columns(self, chunk: Chunk, where: str) -> None:
        """Of a pooled set, one column is enough."""
        needed = {*self.numbers, *self.categories}
        missing = [name for name in self.columns if name in needed and not chunk.has(name)]
        missing += [name for name, block in self.sets.items() if not any(map(chunk.has, block.source.columns))]
        n_needed = len(needed) + len(self.sets)
        extra_numbers = set(chunk.names[len(self.columns) :]) - chunk.texts.keys()
        if not chunk.named and (missing or extra_numbers):
            raise FedsomError(
                f"{where} has {len(chunk.names):,} columns and no header, but the map was made from "
                f"{len(self.columns):,}, of which {n_needed:,} are features. Give it the same columns."
            )
        if len(missing) > (n_needed / 2 if chunk.ragged else 0):
            raise FedsomError(f"{where} lacks columns that the map needs: {listing(missing)}. Add them, even if blank.")

    def _marks(self, chunk: Chunk, numbers: Matrix) -> sparse.csr_array:
        """The flags and the one-hot levels."""
        is_blank = np.isnan(dense(numbers[:, self.blank_flags]))
        is_word = np.abs(dense(numbers[:, self.word_flags]), dtype=np.float64) >= LARGEST
        flagged_rows, flags = np.hstack([is_blank, is_word]).nonzero()
        rows = [flagged_rows]
        columns: list[Indices] = [flags]
        for name, levels in self.categories.items():
            first_column = self.category_ranges[name][0] - len(self.numbers)
            rows.append(np.arange(len(chunk)))
            columns.append(first_column + chunk.text(name).as_category().codes_in(levels, len(levels)))
        cells = (np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32))
        shape = (len(chunk), self.sets_start - len(self.numbers))
        return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)


def _ranges(start: int, widths: list[int]) -> Iterator[tuple[int, int]]:
    for width in widths:
        yield start, start + width
        start += width


def _count_lacking(numbers: Matrix) -> Indices:
    """Per column, the cells that hold no number."""
    if isinstance(numbers, np.ndarray):
        is_finite = np.isfinite(numbers)
        return np.zeros(numbers.shape[1], int) if is_finite.all() else np.count_nonzero(~is_finite, axis=0)
    return np.bincount(numbers.indices[~np.isfinite(numbers.data)], minlength=numbers.shape[1])
