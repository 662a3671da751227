"""Units: the people or samples that rows are about. One row stands for each, so that all units weigh the same."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Mask
from fedsom.base.progress import log, progress
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.hashing import Hashes, hash_texts, scramble
from fedsom.tables.names import find_column, loose, respelt
from fedsom.tables.table import Table

EVERY_ROW = "row"  # in place of a column: each row is a unit of its own
PLAIN_ID = re.compile(r"(^|[\W_])(id|uuid|guid)$|^(sha-?(1|256|512)|md5)(_?hash)?$", re.IGNORECASE)


def check_header(table: Table) -> None:
    """Refuse a table whose first row may be either a header or a row, since a header is shared as names."""
    if table.header_doubt is not None:
        raise FedsomError(f"{table.header_doubt} Nothing is shared until that is settled.")


def with_unit(table: Table, unit: str | None) -> Table:
    """The table with its unit column named, or with none if each row is a unit.

    It is `unit`, or else the table's own unit or id, or else a column whose name says that it is an id.
    """
    unit = table.options.unit if unit is None else str(unit)
    if unit == EVERY_ROW and EVERY_ROW not in table.columns:
        return replace(table, options=replace(table.options, unit=None))
    return table.with_roles(unit=unit or table.options.id or _plain_id(table))


def _plain_id(table: Table) -> str | None:
    """The first column that is named like an id. Its values are not judged, or one unit could sway the choice."""
    options = table.options
    taken = {loose(name) for name in (*options.naming, *options.categorical, *options.numeric)}
    names = [name for name in table.columns if PLAIN_ID.search(name) and loose(name) not in taken]
    chunk = next(table.chunks(), None) if names else None
    if chunk is not None and chunk.ragged:  # there, one row can bring a field, and bring it first
        names = sorted(name for name in names if np.mean(chunk.text(name).codes >= 0) > 0.5)
    return names[0] if names else None


def has_column(table: Table, column: str | None) -> bool:
    """Whether the table's first rows have this column, in any spelling."""
    return column is not None and respelt([column], table.columns)[0] in table.columns


def own_text(chunk: Chunk, column: str | None) -> Categorical:
    """A column as text, however the chunk spells its name. It is blank if it is absent."""
    name = None if column is None else respelt([column], chunk.columns)[0]
    return chunk.text(name).as_category()


@dataclass(frozen=True)
class Units:
    """Whose each row of a table is."""

    column: str | None
    keys: Hashes  # (rows,) of the unit's name; 0 where the row is a unit of its own
    contents: Hashes  # (rows,) of all its cells, by which the row is known again
    sizes: Indices  # (rows,) its cells that are neither zero nor blank

    @classmethod
    def of(cls, table: Table) -> "Units":
        """From one pass over a table whose unit has been settled by `with_unit`."""
        column = table.options.unit
        keys = []
        contents = []
        sizes = []
        columns: dict[str, None] = {}
        with progress(f"Reading {table.name}") as advance:
            for chunk in table.chunks():
                cells = set_cells(chunk)
                keys.append(_text_keys(own_text(chunk, column)))
                contents.append(_contents(chunk, cells))
                sizes.append(np.diff(cells.indptr))
                if column is not None:
                    columns.update(dict.fromkeys(chunk.columns))
                advance(len(chunk))
        if not keys:
            raise FedsomError(f"{table.name} has no rows{f' where {table.conditions_text}' if table.where else ''}.")
        if column is not None:
            column = find_column(column, columns, table.name)
        return cls(column, np.concatenate(keys), np.concatenate(contents), np.concatenate(sizes))

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.keys)

    @property
    def marks(self) -> Hashes:
        """What a later table can be compared with: the sorted hashes of all units and all rows."""
        return np.union1d(self.keys[self.keys != 0], self.contents)

    def among(self, marks: Hashes) -> Mask:
        """The rows whose unit, or whose content, is among the `marks` of another table."""
        return np.isin(self.keys, marks) | np.isin(self.contents, marks)

    def take(self, rows: Mask) -> "Units":
        return Units(self.column, self.keys[rows], self.contents[rows], self.sizes[rows])

    def one_row_each(self, rng: np.random.Generator) -> Mask:
        """One row of each unit, drawn at random."""
        is_chosen: Mask = self.keys == 0
        shuffled = rng.permutation(np.flatnonzero(~is_chosen))
        _, first = np.unique(self.keys[shuffled], return_index=True)
        is_chosen[shuffled[first]] = True
        return is_chosen

    def tell(self) -> None:
        """Say, at the site alone, where rows and units are not one to one."""
        n_unnamed = np.count_nonzero(self.keys == 0)
        n_units = n_unnamed + len(np.unique(self.keys[self.keys != 0]))
        if n_units < len(self):
            log.info(f"By {self.column!r}, the {len(self):,} rows are {n_units:,} units. One row stands for each.")
        if self.column is not None and n_unnamed:
            log.warning(f"{n_unnamed:,} rows have no {self.column!r}, so each is protected only as a single row.")

    def too_few(self, message: str) -> "TooFewUnitsError":
        """The error for a table that has too few units, with the remedy if it is a column that makes them so few."""
        if self.column is not None and len(np.unique(self.keys)) < len(self):
            message += f" Rows with one {self.column!r} count as one unit; if that is no unit, say --unit {EVERY_ROW}."
        return TooFewUnitsError(message)


class TooFewUnitsError(FedsomError):
    """With noise, this too is an answer that follows from a release."""


def set_cells(chunk: Chunk) -> sparse.csr_array:
    """The chunk's numbers and words, without its zeros and blanks."""
    cells = sparse.csr_array(chunk.numbers, dtype=np.float64, copy=True)
    cells.data[np.isnan(cells.data)] = 0
    cells.eliminate_zeros()
    return cells


def _text_keys(text: Categorical) -> Hashes:
    """A hash of each row's text, and 0 for a blank."""
    return np.append(hash_texts(text.levels), np.uint64(0))[text.codes]


def _contents(chunk: Chunk, cells: sparse.csr_array) -> Hashes:
    """A hash of each row's numbers, words and items that does not depend on the order of the columns."""
    salts = dict(zip(chunk.columns, hash_texts([loose(name) for name in chunk.columns]), strict=True))
    column_salts = np.array([salts[name] for name in chunk.names], np.uint64)
    total = _row_sums(scramble(cells.data.view(np.uint64) ^ column_salts[cells.indices]), cells.indptr)
    for name, text in chunk.texts.items():
        if name in chunk.position:  # a number counts once, whether or not it was also kept as text
            is_word = np.isinf(cells[:, [chunk.position[name]]].toarray()[:, 0])
            total += np.where(is_word, scramble(_text_keys(text) ^ salts[name]), np.uint64(0))
    for name, sets in chunk.sets.items():
        total += _row_sums(scramble(sets.keys ^ salts[name])[sets.membership.indices], sets.membership.indptr)
    return total | np.uint64(1)  # never 0, which marks a row without a unit


def _row_sums(values: Hashes, starts: Indices) -> Hashes:
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(values)])
    return np.diff(running[starts])
