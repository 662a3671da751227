"""A table as batches of features and names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log, progress
from fedsom.model.metadata import RowMetadata
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import find_column, respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

_BATCH_CELLS, _BATCH_ROWS = 2**23, 100_000


@dataclass(frozen=True)
class Batch:
    rows: Matrix
    metadata: RowMetadata

    @classmethod
    def of(cls, schema: Schema, chunk: Chunk, positions: Array, options: ColumnOptions, where: str) -> "Batch":
        """From a chunk under the schema's names. The roles in `options` go before the schema's own."""

        def column(role: str) -> str | None:
            given: str | None = getattr(options, role)
            if given is not None and (chunk.ragged or chunk.extractors):
                return respelt([given], chunk.columns)[0]
            return getattr(schema, role) if given is None else find_column(given, chunk.columns, where)

        labels, sites = (chunk.text(column(role)).as_category() for role in ("label", "site"))
        annotations = {name: chunk.text(name).as_category() for name in schema.annotations}
        return cls(
            schema.transform(chunk), RowMetadata(positions, chunk.text(column("id")), labels, sites, annotations)
        )

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(stack([part.rows for part in parts]), RowMetadata.joined([part.metadata for part in parts]))


def table_for_schema(schema: Schema, table: Table) -> Table:
    """The table, set to be read the way that the schema's own was."""
    as_text = (*schema.categories, *schema.naming)
    if schema.extractors:
        return table.expecting((), as_text)
    # In a file without a header they go by position, with or without the label.
    orders = schema.columns, [name for name in schema.columns if name != schema.label]
    positions = [str(order.index(name)) for order in orders for name in as_text if name in order]
    return table.expecting((*schema.columns, *schema.naming), (*as_text, *positions))


def read_batches(schema: Schema, table: Table, description: str = "Placing rows") -> Iterator[Batch]:
    """New data, matched to the schema by column name. What the map has never met is reported at the end."""
    surprises, notes, n_rows = dict[str, int](), dict[str, None](), 0

    def parts() -> Iterator[Batch]:
        nonlocal n_rows
        for chunk, positions in table_for_schema(schema, table).numbered_chunks():
            chunk = schema.matched(chunk, table.name)
            batch = Batch.of(schema, chunk, positions, table.options, table.name)
            n_rows += len(chunk)
            notes.update(dict.fromkeys((*chunk.notes, *_extractor_notes(schema, chunk))))
            for what, count in schema.surprises(chunk, batch.rows).items():
                surprises[what] = surprises.get(what, 0) + count
            yield batch

    with progress(description) as advance:
        for batch in rebatched(parts()):
            yield batch
            advance(len(batch.metadata))
    if not n_rows:
        raise FedsomError(f"{table.name} has no rows{' that meet the conditions' * bool(table.where)}.")
    ranked = sorted(surprises.items(), key=lambda item: -item[1])
    notes.update({f"In {count:,} of {n_rows:,} rows, {what}.": None for what, count in ranked[:5]})
    for note in (*notes, *[f"The same goes for {len(ranked) - 5:,} more columns."] * (len(ranked) > 5)):
        log.warning(note)


def read_all(schema: Schema, table: Table) -> Batch:
    return Batch.joined(list(read_batches(schema, table, "Reading rows")))


def rebatched(parts: Iterable[Batch]) -> Iterator[Batch]:
    """Batches that are large enough to repay setting up a search."""
    held: list[Batch] = []
    for part in parts:
        held.append(part)
        if sum(b.rows.size for b in held) >= _BATCH_CELLS or sum(len(b.metadata) for b in held) >= _BATCH_ROWS:
            yield Batch.joined(held)
            held = []
    if held:
        yield Batch.joined(held)


def _extractor_notes(schema: Schema, chunk: Chunk) -> Iterator[str]:
    if others := sorted(set(chunk.extractors) - set(schema.extractors)):
        yield (
            f"The map was made from rows of {' and '.join(schema.extractors)}, but these come from "
            f"{' and '.join(others)}. Extractors differ in detail, so rows may look less familiar than they are."
        )
