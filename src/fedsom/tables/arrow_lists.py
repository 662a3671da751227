"""Arrow columns that hold more than one value a row: records, embeddings and sets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsom.base.matrices import Indices
from fedsom.tables.arrow_text import arrow_indices, text_of, to_numpy
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.options import Reading

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_WRITTEN_VECTOR = rf"^\s*(\[\s*({_NUMBER}([,\s]+{_NUMBER})+)?\s*\])?\s*$"  # or an empty list, or a blank
_PROBE_ROWS = 64  # a column whose first cells hold no list is not searched further
_TEXT_TYPES = (pa.string(), pa.large_string())


def set_positions(table: pa.Table, names: tuple[str, ...], reading: Reading) -> list[int]:
    """The columns of a flattened table that hold lists of items. Lists that are wanted as text stay text."""
    lists = {at: kind for at, kind in enumerate(table.schema.types) if kind.num_fields and _is_list(kind)}
    if not lists:
        return []
    asked = reading.set_positions(names)
    as_text = reading.named_positions(names)
    return [
        at
        for at, kind in lists.items()
        if at in asked or not (at in as_text or pa.types.is_floating(kind.value_type))  # fractions are measurements
    ]


def flatten(table: pa.Table, reading: Reading) -> pa.Table:
    """With nested fields as `outer.inner`, and lists of numbers of one length, such as embeddings, as `name.0`, ..."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    kinds = table.schema.types
    candidates = [at for at, kind in enumerate(kinds) if _is_list(kind) or kind in _TEXT_TYPES]
    given_names = tuple(table.column_names)
    kept_whole = reading.named_positions(given_names) | reading.set_positions(given_names)
    vectors = {at: _vector_parts(table.column(at)) for at in candidates if at not in kept_whole}
    if not any(vectors.values()):
        return table

    names = []
    columns = []
    for at, name in enumerate(table.column_names):
        parts = vectors.get(at)
        names += [f"{name}.{number}" for number in range(len(parts))] if parts else [name]
        columns += parts or [table.column(at)]
    return pa.table(columns, names)


def sets_of(column: pa.ChunkedArray) -> ItemSets:
    """A column of lists as sets. A null is the empty set."""
    lists = column.combine_chunks()
    items = text_of(pc.list_flatten(lists)).as_category()
    rows = np.repeat(np.arange(len(lists)), _lengths(lists))
    return ItemSets.of_names(rows, items.codes, items.levels, len(lists))


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _lengths(lists: pa.Array) -> Indices:
    """The length of each list; 0 for a null."""
    lengths = pc.list_value_length(lists)
    counts = np.zeros(len(lists), np.int64)
    counts[to_numpy(pc.indices_nonzero(lengths.is_valid()))] = to_numpy(lengths.drop_null())
    return counts


def _vector_parts(column: pa.ChunkedArray) -> list[pa.Array]:
    """A column for each place in the lists, if they hold numbers and all that are not empty have one length."""
    lists = column.combine_chunks() if _is_list(column.type) else _written_vectors(column)
    if lists is None or not (pa.types.is_floating(lists.type.value_type) or pa.types.is_integer(lists.type.value_type)):
        return []
    lengths = _lengths(lists)
    filled = np.flatnonzero(lengths)
    if len(np.unique(lengths[filled])) != 1:
        return []
    # Rows without a list point past the numbers, at a null.
    width = int(lengths.max())
    numbers = pa.concat_arrays([pc.list_flatten(lists), pa.nulls(width, lists.type.value_type)])
    starts = np.full(len(lists), len(filled) * width)
    starts[filled] = np.arange(len(filled)) * width
    return [numbers.take(arrow_indices(starts + place)) for place in range(width)]


def _written_vectors(column: pa.ChunkedArray) -> pa.Array | None:
    """Cells such as "[0.1, 0.2]" as lists of numbers; None if any cell holds something else."""
    first_cells = (cell for cell in column[:_PROBE_ROWS].to_pylist() if cell)
    if not next(first_cells, "[").lstrip().startswith("["):
        return None
    texts = column.combine_chunks()
    if not pc.all(pc.match_substring_regex(texts, _WRITTEN_VECTOR)).as_py():
        return None
    spaced = pc.replace_substring(pc.utf8_trim(texts, "[] \t\r\n"), ",", " ")
    pieces = pc.ascii_split_whitespace(spaced)
    is_filled = pc.cast(pc.binary_length(spaced), pa.bool_())
    filled_pieces = pc.if_else(is_filled, pieces, pa.nulls(len(pieces), pieces.type))
    return filled_pieces.cast(pa.large_list(pa.float64()))
