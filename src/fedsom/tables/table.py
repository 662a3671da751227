"""`Table`: files or rows in memory as a source of chunks that can be read again and again."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Indices, Mask
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.conditions import Condition, all_of, as_texts, parse_conditions
from fedsom.tables.frames import to_frame
from fedsom.tables.label_file import Join, LabelFile, Matches, join_by_id, join_by_position
from fedsom.tables.names import find_column, respelt
from fedsom.tables.options import HEADER_ADVICE, ColumnOptions, Reading, added_up
from fedsom.tables.readers.inputs import Input
from fedsom.tables.readers.part import FileChunk, Part, Stamp
from fedsom.tables.same_columns import Columns

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R")


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `read_table`. Nothing is read until it is needed, and never all at once unless it fits."""

    input: Input
    reading: Reading = field(default_factory=Reading)
    options: ColumnOptions = field(default_factory=ColumnOptions)
    where: tuple[Condition, ...] = ()
    given: dict[str, Categorical] = field(default_factory=dict)  # labels, ids or sites that came beside the table
    labels: LabelFile | None = None
    run: Callable[..., Iterable[Any]] = map  # how a function is applied to parts: here, or on a cluster
    is_on_worker: bool = False  # then the caller checks the files, which may be copies there, and reports
    _joins: dict[tuple[Any, ...], Join] = field(default_factory=dict)  # shared by copies, so that each is made once

    def __repr__(self) -> str:
        return f"Table({self.name}: {listing(self.columns, 12)})"

    def __len__(self) -> int:
        return sum(map(len, self.chunks()))

    def __getitem__(self, column: str) -> "pd.Series":
        return self.to_pandas([find_column(str(column), self.columns, self.name)]).iloc[:, 0]

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def files(self) -> tuple[Path, ...]:
        """The files and folders as they were named; none for rows in memory."""
        return tuple(file for file in self.input.files if isinstance(file, Path))

    @property
    def parts(self) -> tuple[Part, ...]:
        """Each can be read on its own."""
        return self.input.plan(self.reading).parts

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the first chunk, and those of the label file."""
        joined = () if self.labels is None else respelt(tuple(self._join().labels.columns), self._first.names)
        return tuple(dict.fromkeys((*self._first.names, *joined)))

    @property
    def header_doubt(self) -> str | None:
        """A sentence for the user, if the row that names the columns may be data, or the reverse."""
        return next((note for note in self._first.notes if note.endswith(HEADER_ADVICE)), None)

    @property
    def where_texts(self) -> tuple[str, ...]:
        """The conditions, as `read_table` takes them."""
        return tuple(text for condition in self.where for text in condition.texts)

    @property
    def conditions_text(self) -> str:
        return " and ".join(map(str, self.where))

    def to_pandas(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """All rows in memory. A column with any word in it, or that names rows, is text."""
        return to_frame(list(self.chunks()), columns, self.reading)

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk, _ in self.numbered_chunks())

    def numbered_chunks(self) -> Iterator[tuple[Chunk, Indices]]:
        """Those that have rows, each with its row numbers."""
        n_rows = 0
        next_number = 0
        for part in range(len(self.parts)):
            for chunk in self.part_chunks(part, n_rows):
                numbers, next_number = chunk.row_numbers(next_number)
                n_rows += len(chunk)
                if len(chunk):
                    yield chunk, numbers
        self.check_length(n_rows)

    def over_parts(self, function: Callable[["Table", int], R]) -> Iterator[R]:
        """`function(table, part)` for each part in order, wherever this table's parts are read."""
        parts = range(len(self.parts))
        if self.run is map:
            yield from map(partial(function, self), parts)
            return
        join = None if self.labels is None else self._join()
        remote = replace(self, run=map, is_on_worker=True)
        for part, (result, matches) in enumerate(self.run(partial(_run_on_worker, function, remote), parts)):
            self.parts[part].check_unchanged()
            if join is not None and matches is not None:
                join.matches[part] = matches
                join.report()
            yield result

    def part_chunks(self, part: int, start: int = 0) -> Iterator[Chunk]:
        """Some may be empty. `start` is the number of rows in earlier parts, which only `given` columns need."""
        chunks = self._read_part(part)
        if self.labels is not None:
            chunks = self._join().attach(chunks, part, self.options.naming)
        for number, chunk in enumerate(chunks):
            chunk = self._filter(chunk, is_first=part == 0 and number == 0)
            rows = slice(start, start + len(chunk))
            start = rows.stop
            if any(start > len(text) for text in self.given.values()):
                self.check_length(len(replace(self, given={})))
            given = {name: text.take(rows) for name, text in self.given.items()}
            yield replace(chunk, texts=chunk.texts | given)
        if self.labels is not None and not self.is_on_worker:
            self._join().report()

    def check_length(self, n_rows: int) -> None:
        for name, text in self.given.items():
            if len(text) != n_rows:
                raise FedsomError(f"There are {len(text):,} values of {name} for the {n_rows:,} rows of {self.name}.")

    def expecting(self, known: Iterable[str] = (), as_text: Iterable[str] = (), sets: Iterable[str] = ()) -> "Table":
        """The same table, read with the help of names that it is likely to have."""
        reading = added_up(self.reading, Reading(as_text=tuple(as_text), sets=tuple(sets)))
        return replace(self, reading=replace(reading, known=tuple(known) or reading.known))

    def for_records(self) -> "Table":
        """The same table, read for a map of file records: a file that holds no table is then a sample."""
        return replace(self, reading=replace(self.reading, records=True))

    def subset(self, rows: Mask) -> "Table":
        """Some rows, as a table that reads the whole one again each time."""
        if rows.all():
            return self
        return Table(Input(self.name, self.files, (_SomeRows(self, rows),)), self.reading, self.options)

    def with_roles(self, **roles: Any) -> "Table":
        """`label`, `id`, `site`, `time` or `unit`, each as the name of a column or as a value for each row."""
        table = self
        for role, values in roles.items():
            if values is None:
                continue
            if isinstance(values, str | int):
                name = str(values)
            else:
                text = _text_of_values(values)
                name = self._column_that_holds(text, getattr(values, "name", None)) or f"<{role}>"
                table = replace(table, given=table.given | {name: text})
            named: dict[str, Any] = {role: name}
            table = replace(table.expecting(as_text=[name]), options=replace(table.options, **named))
        return table

    @cached_property
    def _first(self) -> Columns:
        return Columns.of(*self._first_chunk())

    def _first_chunk(self) -> FileChunk:
        for part in self.parts:
            for found in part.read(self.reading):
                return found
        raise FedsomError(f"{self.name} has no rows.")

    def _read_part(self, number: int) -> Iterator[Chunk]:
        """Its chunks, with their columns spelt as the map and the first file spell them."""
        part = self.parts[number]
        notes = self.input.plan(self.reading).notes
        self._check_unchanged(part)
        try:
            for file, chunk in part.read(self.reading):
                if number == 0:
                    self.__dict__.setdefault("_first", Columns.of(file, chunk))  # spares `_first` a second reading
                if not chunk.extractors:
                    chunk = chunk.renamed(respelt(chunk.columns, self.reading.known))
                if file != self._first.file:
                    chunk = self._first.conform(file, chunk, self.reading, self.options)
                yield replace(chunk, notes=(*notes, *chunk.notes))
        except FedsomError:
            self._check_unchanged(part)  # a file that is being written looks damaged
            raise
        self._check_unchanged(part)

    def _check_unchanged(self, part: Part) -> None:
        if not self.is_on_worker:
            part.check_unchanged()

    def _join(self) -> Join:
        assert self.labels is not None
        key = (self.labels, self.input, self.reading.records, self.options.id, self.where)
        if key not in self._joins:
            join = join_by_id(self.labels, self._first_chunk().chunk, self.options.id, len(self.parts))
            if join is None:
                sizes = [part.count(self.reading) for part in self.parts]
                join = join_by_position(self.labels, sizes, self.where, self.name)
            self._joins[key] = join
        return self._joins[key]

    def _filter(self, chunk: Chunk, is_first: bool) -> Chunk:
        """The rows that meet all conditions. Only the first chunk must have their columns, since records may not."""
        if not self.where:
            return chunk
        selected = np.ones(len(chunk), bool)
        for condition in self.where:
            column = respelt([condition.column], chunk.columns)[0]
            if is_first:
                find_column(column, chunk.columns, self.name)
            selected &= condition.holds_for(chunk, column)
        # Values that came beside the table go by the rows that it yields, and then so do row numbers.
        return replace(chunk.take(np.flatnonzero(selected)), selected=None if self.given else selected)

    def _column_that_holds(self, text: Categorical, name: object) -> str | None:
        """A frame's own column may be passed beside it, even with some values blanked, and is then no feature."""
        column = str(name)
        if name is None or column not in self.columns:
            return None
        chunks = replace(self, given={}).expecting(as_text=[column]).chunks()
        own = Categorical.joined([chunk.text(column) for chunk in chunks] or [Categorical.blank(0)]).as_category()
        if len(own) != len(text):
            return None
        passed = text.as_category()
        is_blank = (passed.codes < 0) | (passed.codes_in(["-1"]) == 0)
        is_same = passed.codes_in(own.levels, otherwise=-2) == own.codes
        return column if (is_same | is_blank).all() else None


@dataclass(frozen=True, eq=False)
class _SomeRows(Part):
    table: Table
    rows: Mask
    stamps: tuple[Stamp, ...] = ()

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        start = 0
        for chunk in replace(self.table, reading=reading).chunks():
            kept = np.flatnonzero(self.rows[start : start + len(chunk)])
            start += len(chunk)
            yield FileChunk(self.table.name, chunk.take(kept))
        if start != len(self.rows):
            raise FedsomError(f"{self.table.name} changed while it was in use. Start again.")


def read_table(
    source: Any,
    *,
    label: str | int | None = None,
    id: str | int | None = None,
    site: str | int | None = None,
    time: str | int | None = None,
    unit: str | int | None = None,
    labels: Any = None,
    drop: Iterable[str | int] = (),
    keep: Iterable[str | int] = (),
    sets: Iterable[str | int] = (),
    unlabelled: Any = (),
    where: Mapping[str, Any] | str | Iterable[str] | None = None,
    categorical: Iterable[str | int] = (),
    numeric: Iterable[str | int] = (),
    scale: str = "auto",
    integers_as_categories: bool = False,
    max_sparsity: float = 1.0,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    member: str | None = None,
    width: int | None = None,
) -> Table:
    """A table for `Atlas`, from files or folders, a frame, an array, a sparse matrix, records or a file's bytes.

    If `source` is already a table, the options are added to its own.

    Parameters
    ----------
    label, id, site : the columns that name rows. They are never features.
    time : the column that dates each row.
    unit : the column that says whom a row is about, where one person or sample has several rows.
    labels : a second file or frame with labels, ids and annotations. It is joined by id, or else by position.
    drop, keep : columns to leave out, or the only ones to be features. Both take patterns with *.
    sets : columns whose cells are sets of items. The columns that one pattern matches are pooled into one set.
    unlabelled : labels that mean "no label".
    where : keep only the rows where each of these columns has this value, or one of these values. Or conditions
        as text, such as "size>100", "seen<2020-03" or "family!=zbot".
    categorical, numeric : columns to read so, whatever they look like.
    scale : "auto" takes the log of heavy tails before a z-score, and keeps pixels and embeddings on their one scale.
        The others apply to every column: "standard" (z-score), "nonzero" (the paper's z-score over non-zero cells),
        "common" (one factor) and "none".
    integers_as_categories, max_sparsity : the paper's other two column rules. The second leaves out the columns
        whose share of blanks and zeros is above it.
    header, separator, decimal, encoding, sheet : how to read a file, where its look is not enough.
    member : the files to read in a folder or archive (a pattern), the array in an .npz, or the table in a database.
    width : the numbers in a row, for a file of raw float32.
    """
    table = as_table(source)
    conditions = parse_conditions(where)
    options = ColumnOptions(
        drop=as_texts(drop),
        keep=as_texts(keep),
        sets={pattern: (pattern,) for pattern in as_texts(sets)},
        unlabelled=as_texts(unlabelled),
        categorical=as_texts(categorical),
        numeric=as_texts(numeric),
        scale=scale,
        integers_as_categories=integers_as_categories,
        max_sparsity=max_sparsity,
    )
    as_text = (*options.categorical, *(condition.column for condition in conditions if not condition.is_comparison))
    reading = Reading(
        header, separator, decimal, encoding, sheet, as_text, sets=tuple(options.sets), member=member, width=width
    )
    table = replace(
        table,
        reading=added_up(table.reading, reading),
        options=added_up(table.options, options),
        where=all_of(table.where, conditions),
    )
    table = table.with_roles(label=label, id=id, site=site, time=time, unit=unit)
    return table if labels is None else _with_label_file(table, labels)


def as_table(source: Any) -> Table:
    return source if isinstance(source, Table) else Table(Input.of(source))


def _with_label_file(table: Table, source: Any) -> Table:
    """Its label is the table's, unless the table has been given one."""
    second = as_table(source)
    reading = Reading(as_text=table.options.naming, width=1, all_as_text=True)
    second = replace(second, reading=added_up(reading, second.reading))
    labels = LabelFile.of(second.name if second.files else "the labels", second.chunks())
    table = replace(table, labels=labels)
    return table.with_roles(label=labels.label) if table.options.label is None else table


def _text_of_values(values: Any) -> Categorical:
    from fedsom.tables.arrow import text_of

    is_one_column = np.ndim(values) == 2 and np.shape(values)[1] == 1
    if is_one_column:
        values = values.iloc[:, 0] if hasattr(values, "iloc") else np.ravel(values)
    return text_of(values)


def _run_on_worker(function: Callable[[Table, int], R], table: Table, part: int) -> tuple[R, Matches | None]:
    """The result, and what the part's rows found in the label file."""
    result = function(table, part)
    return result, None if table.labels is None else table._join().matches.get(part)
