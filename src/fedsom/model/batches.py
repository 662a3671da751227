"""A table as batches of features and names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Indices, Mask, Matrix, stack
from fedsom.base.progress import log, progress
from fedsom.model.ids import IdColumn, PackedIds
from fedsom.model.metadata import RowMetadata
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.names import find_column, respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import MAX_COUNTED_LEVELS
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

_BATCH_CELLS = 2**23  # with `_BATCH_ROWS`, enough to repay setting up a search
_BATCH_ROWS = 100_000
_MAX_SURPRISES = 5  # columns that are reported by name


@dataclass(frozen=True)
class Batch:
    rows: Matrix
    metadata: RowMetadata
    unseen: Floats | None = None  # for new rows with sets, the share of each one's items that fitting never met
    unstated: dict[str, Mask] = field(default_factory=dict)  # for a column, the rows whose extractor cannot state it

    @classmethod
    def of(cls, schema: Schema, chunk: Chunk, positions: Indices, options: ColumnOptions, where: str) -> "Batch":
        """From a chunk under the schema's names. The roles in `options` go before the schema's own."""

        def column(given: str | None, stored: str | None) -> str | None:
            if given is None:
                return stored
            if chunk.ragged or chunk.extractors:  # these rows may just not have it
                return respelt([given], chunk.columns)[0]
            return find_column(given, chunk.columns, where)

        marks = unlabelled_marks((), options.unlabelled) if options.unlabelled else schema.unlabelled
        time = column(options.time, schema.time)
        metadata = RowMetadata(
            positions=positions,
            ids=_ids(chunk.lazy_text(column(options.id, schema.id))),
            labels=chunk.text(column(options.label, schema.label)).as_category().without(marks),
            sites=chunk.text(column(options.site, schema.site)).as_category(),
            annotations={name: chunk.text(name).as_category() for name in schema.annotations},
            details={name: _packed(chunk.lazy_text(name)) for name in _detail_names(schema, chunk)},
            times=schema.time_format.read(chunk, time) if time is not None and chunk.has(time) else None,
        )
        used = {*schema.numbers, *schema.sets} if chunk.unstated else set()
        unstated = {name: rows for name, rows in chunk.unstated.items() if name in used and rows.any()}
        return cls(schema.transform(chunk), metadata, unstated=unstated)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """One part after another."""
        shares = [part.unseen for part in parts if part.unseen is not None]
        unstated = {
            name: np.concatenate([part.unstated.get(name, np.zeros(len(part.metadata), bool)) for part in parts])
            for name in {name for part in parts for name in part.unstated}
        }
        return cls(
            rows=stack([part.rows for part in parts]),
            metadata=RowMetadata.joined([part.metadata for part in parts]),
            unseen=np.concatenate(shares) if len(shares) == len(parts) else None,
            unstated=unstated,
        )


def table_for_schema(schema: Schema, table: Table) -> Table:
    """The table, set to be read the way that the schema's own was."""
    as_text = (*schema.categories, *schema.naming)
    if schema.extractors:
        # A map without sets has a column for each fact, and the reader must know to give those.
        return table.for_records().expecting(() if schema.sets else schema.numbers, as_text)

    if not schema.columns and schema.set_columns == ("0",) and table.reading.header is None:
        # Its rows were bare lists of items, and the first of a few such rows can look like a header.
        table = replace(table, reading=replace(table.reading, header=False))

    # In a file without a header they go by position, with or without the label.
    wanted = set(as_text)
    without_label = [name for name in schema.columns if name != schema.label]
    positions = [
        str(at) for order in (schema.columns, without_label) for at, name in enumerate(order) if name in wanted
    ]
    known = (*schema.columns, *schema.naming, *schema.set_columns)
    return table.expecting(known, (*as_text, *positions), sets=schema.sets)


def read_batches(
    schema: Schema, table: Table, description: str = "Placing rows", *, quiet: bool = False
) -> Iterator[Batch]:
    """New data, matched to the schema by column name. Unless `quiet`, what is new to the map is told at the end."""
    surprises = Counter[str]()
    notes: dict[str, None] = {}

    def chunk_batches() -> Iterator[Batch]:
        for raw_chunk, positions in table_for_schema(schema, table).numbered_chunks():
            chunk = schema.matched(raw_chunk, table.name)
            batch = Batch.of(schema, chunk, positions, table.options, table.name)
            notes.update(dict.fromkeys((*chunk.notes, *_extractor_notes(schema, chunk))))
            surprises.update(schema.surprises(chunk, batch.rows))
            yield replace(batch, unseen=schema.unseen_share(chunk))

    n_rows = 0
    with progress(description) as advance:
        for batch in rebatched(chunk_batches()):
            yield batch
            n_rows += len(batch.metadata)
            advance(len(batch.metadata))
    if not n_rows:
        which = " that meet the conditions" if table.where else ""
        raise FedsomError(f"{table.name} has no rows{which}.")
    if quiet:
        return
    for note in (*notes, *_surprise_notes(surprises, n_rows)):
        log.warning(note)


def read_all(schema: Schema, table: Table) -> Batch:
    """All of the new data at once."""
    return Batch.joined(list(read_batches(schema, table, "Reading rows")))


def rebatched(parts: Iterable[Batch]) -> Iterator[Batch]:
    """Batches that are large enough to repay setting up a search."""
    held: list[Batch] = []
    for part in parts:
        held.append(part)
        n_cells = sum(batch.rows.size for batch in held)
        n_rows = sum(len(batch.metadata) for batch in held)
        if n_cells >= _BATCH_CELLS or n_rows >= _BATCH_ROWS:
            yield Batch.joined(held)
            held = []
    if held:
        yield Batch.joined(held)


def _ids(text: Categorical) -> Categorical | IdColumn:
    """Very many ids go from the reader's bytes to the map's, and never become Python strings."""
    return text.plain() if text.n_levels <= MAX_COUNTED_LEVELS else _packed(text)


def _packed(text: Categorical) -> IdColumn:
    cells = text.packed_cells()
    return IdColumn((PackedIds.of_bytes(cells.data, cells.lengths),), text.value_type)


def _surprise_notes(surprises: Counter[str], n_rows: int) -> Iterator[str]:
    for what, count in surprises.most_common(_MAX_SURPRISES):
        yield f"In {count:,} of {n_rows:,} rows, {what}."
    if len(surprises) > _MAX_SURPRISES:
        yield f"The same goes for {len(surprises) - _MAX_SURPRISES:,} more columns."


def _extractor_notes(schema: Schema, chunk: Chunk) -> Iterator[str]:
    others = sorted(set(chunk.extractors) - set(schema.extractors))
    if others:
        yield (
            f"The map was made from rows of {' and '.join(schema.extractors)}, but these come from "
            f"{' and '.join(others)}. Extractors differ in detail, so rows may look less familiar than they are."
        )


def _detail_names(schema: Schema, chunk: Chunk) -> tuple[str, ...]:
    """A file's id is its hash, so its path is kept even on a map whose own records had none."""
    if chunk.extractors and chunk.has("path"):
        return tuple(dict.fromkeys((*schema.details, "path")))
    return schema.details
