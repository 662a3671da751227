"""`Table`: files or rows in memory as a source of chunks that can be read again and again."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, dense, stack
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import find_column, respelt
from fedsom.tables.options import ColumnOptions, Reading
from fedsom.tables.readers.memory import read_memory

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R")


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `read_table`. Nothing is read until it is needed, and never all at once unless it fits."""

    name: str
    parts: tuple[Callable[[Reading], Iterator[Chunk]], ...]  # each can be read on its own
    files: tuple[Path, ...] = ()  # the file of each part; none for rows in memory
    reading: Reading = field(default_factory=Reading)
    options: ColumnOptions = field(default_factory=ColumnOptions)
    where: tuple[tuple[str, str], ...] = ()
    given: dict[str, Categorical] = field(default_factory=dict)  # labels, ids or sites that came beside the table
    run: Callable[..., Iterable[Any]] = map  # how a function is applied to parts: here, or on a cluster

    def __repr__(self) -> str:
        return f"Table({self.name}: {listing(self.columns, 12)})"

    def __len__(self) -> int:
        return sum(map(len, self.chunks()))

    def __getitem__(self, column: str) -> "pd.Series":
        return self.to_pandas([find_column(str(column), self.columns, self.name)]).iloc[:, 0]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns of the first chunk."""
        for chunk in self.parts[0](self.reading):
            return chunk.columns
        raise FedsomError(f"{self.name} has no rows.")

    def to_pandas(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """All rows in memory. A column with any word in it, or that names rows, is text."""
        import pandas as pd

        chunks = list(self.chunks())
        names = tuple(columns or dict.fromkeys(name for chunk in chunks for name in chunk.columns))
        numbers = dense(stack([chunk.select(names) for chunk in chunks])) if chunks else np.empty((0, len(names)))
        frame = pd.DataFrame(numbers, columns=names)
        as_text = self.reading.text_positions(names)
        for at, name in enumerate(names):
            is_text = any(name in chunk.texts for chunk in chunks)
            if is_text and (at in as_text or np.isinf(numbers[:, at]).any() or name not in chunks[0].position):
                frame[name] = Categorical.joined([chunk.text(name) for chunk in chunks]).values()
        return frame

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk, _ in self.numbered_chunks())

    def numbered_chunks(self) -> Iterator[tuple[Chunk, Array]]:
        """Those that have rows, each with its row numbers."""
        n_rows = start = 0
        for part in range(len(self.parts)):
            for chunk in self.part_chunks(part, n_rows):
                (numbers, start), n_rows = chunk.row_numbers(start), n_rows + len(chunk)
                if len(chunk):
                    yield chunk, numbers
        self.check_length(n_rows)

    def over_parts(self, function: Callable[["Table", int], R]) -> Iterable[R]:
        """`function(table, part)` for each part in order, wherever this table's parts are read."""
        table = self if self.run is map else replace(self, run=map)
        return self.run(partial(function, table), range(len(self.parts)))

    def part_chunks(self, part: int, start: int = 0) -> Iterator[Chunk]:
        """Some may be empty. `start` is the number of rows in earlier parts, which only `given` columns need."""
        for number, chunk in enumerate(self.parts[part](self.reading)):
            if not chunk.extractors:
                chunk = chunk.renamed(respelt(chunk.columns, self.reading.known))
            if part and self.files[part] != self.files[0]:
                chunk = self._like_first_file(chunk, self.files[part])
            chunk = self._filtered(chunk, first=not part and not number)
            at, start = slice(start, start + len(chunk)), start + len(chunk)
            if any(start > len(text) for text in self.given.values()):
                self.check_length(sum(map(len, replace(self, given={}).chunks())))
            yield replace(chunk, texts=chunk.texts | {name: text.take(at) for name, text in self.given.items()})

    def check_length(self, n_rows: int) -> None:
        for name, text in self.given.items():
            if len(text) != n_rows:
                raise FedsomError(f"There are {len(text):,} values of {name} for the {n_rows:,} rows of {self.name}.")

    def expecting(self, known: Iterable[str] = (), as_text: Iterable[str] = ()) -> "Table":
        """The same table, read with the help of names that it is likely to have."""
        known, as_text = tuple(known) or self.reading.known, (*self.reading.as_text, *as_text)
        return replace(self, reading=replace(self.reading, known=known, as_text=as_text))

    def for_records(self) -> "Table":
        """The same table, read for a map of file records: a file that holds no table is then a sample."""
        return replace(self, reading=replace(self.reading, records=True))

    def with_roles(self, **roles: Any) -> "Table":
        """`label`, `id`, `site`, `time` or `unit`, each as the name of a column or as a value for each row."""
        table = self
        for role, values in roles.items():
            if values is None:
                continue
            name = str(values) if isinstance(values, str | int) else None
            if name is None:
                from fedsom.tables.arrow import text_of

                values = np.ravel(values) if np.ndim(values) == 2 and np.shape(values)[1] == 1 else values
                # A frame's own column may be passed beside it, and must then not be a feature as well.
                own = getattr(values, "name", None)
                name = str(own) if own is not None and str(own) in self.columns else f"<{role}>"
                table = replace(table, given=table.given | {name: text_of(values)})
            table = replace(table.expecting(as_text=[name]), options=replace(table.options, **{role: name}))  # type: ignore[arg-type]
        return table

    def _like_first_file(self, chunk: Chunk, path: Path) -> Chunk:
        """All files must have the same columns. Only JSON records may leave some out."""
        if chunk.extractors or chunk.ragged:
            return chunk
        first = respelt(self.columns, self.reading.known)
        chunk = chunk.renamed(respelt(chunk.columns, first))
        differing = sorted(name for name in set(chunk.columns) ^ set(first) if not name.startswith("Unnamed"))
        if differing:
            raise FedsomError(f"{path} and {self.files[0]} differ in the columns {listing(differing)}.")
        return chunk

    def _filtered(self, chunk: Chunk, first: bool) -> Chunk:
        """Several values for one column mean any of them."""
        if not self.where:
            return chunk
        selected = np.ones(len(chunk), bool)
        for name in dict(self.where):
            column = find_column(name, chunk.columns, self.name) if first else respelt([name], chunk.columns)[0]
            wanted = Categorical.of(value.strip() for other, value in self.where if other == name).as_category()
            selected &= chunk.text(column).as_category().codes_in([value or "" for value in wanted.values()]) >= 0
        # Values that came beside the table go by the rows that it yields, and then so do row numbers.
        return replace(chunk.take(np.flatnonzero(selected)), selected=None if self.given else selected)


def read_table(
    source: Any,
    *,
    label: str | int | None = None,
    id: str | int | None = None,
    site: str | int | None = None,
    time: str | int | None = None,
    unit: str | int | None = None,
    drop: Iterable[str | int] = (),
    keep: Iterable[str | int] = (),
    sets: Iterable[str | int] = (),
    unlabelled: Any = (),
    where: Mapping[str, Any] | None = None,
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
) -> Table:
    """A table for `Atlas`, from a file, several files, a frame, an array or a sparse matrix.

    Parameters
    ----------
    label, id, site : the columns that name rows. They are never features.
    time : the column that dates each row.
    unit : the column that says whom a row is about, where one person or sample has several rows.
    drop, keep : columns to leave out, or the only ones to be features. Both take patterns with *.
    sets : columns whose cells are sets of items. The columns that one pattern matches are pooled into one set.
    unlabelled : labels that mean "no label".
    where : keep only the rows where each of these columns has this value, or one of these values.
    categorical, numeric : columns to read so, whatever they look like.
    scale : "auto" takes the log of heavy tails before a z-score, and keeps pixels and embeddings on their one scale.
        The others apply to every column: "standard" (z-score), "nonzero" (the paper's z-score over non-zero cells),
        "common" (one factor) and "none".
    integers_as_categories, max_sparsity : the paper's other two column rules. The second leaves out the columns
        whose share of blanks and zeros is above it.
    header, separator, decimal, encoding, sheet : how to read a file, where its look is not enough.
    """
    conditions = tuple((str(name), value) for name, values in (where or {}).items() for value in _names(values))
    options = ColumnOptions(
        drop=_names(drop),
        keep=_names(keep),
        sets={pattern: (pattern,) for pattern in _names(sets)},
        unlabelled=_names(unlabelled),
        categorical=_names(categorical),
        numeric=_names(numeric),
        scale=scale,
        integers_as_categories=integers_as_categories,
        max_sparsity=max_sparsity,
    )
    as_text = (*options.categorical, *dict(conditions))
    reading = Reading(header, separator, decimal, encoding, sheet, as_text, sets=tuple(options.sets))
    table = replace(as_table(source), reading=reading, options=options, where=conditions)
    return table.with_roles(label=label, id=id, site=site, time=time, unit=unit)


def as_table(source: Any) -> Table:
    if isinstance(source, Table):
        return source
    paths = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        return Table("the table", (partial(read_memory, source),))
    from fedsom.tables.readers.formats import readers_of

    files, parts = zip(*((Path(p), read) for p in paths for read in readers_of(Path(p))), strict=True)
    return Table(str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else ""), parts, files)


def _names(names: Any) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int | float) else tuple(map(str, names))
