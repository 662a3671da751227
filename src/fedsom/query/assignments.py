"""Where rows lie on the map, without a verdict."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fedsom.base.matrices import Indices
from fedsom.model.batches import read_batches
from fedsom.model.metadata import RowMetadata
from fedsom.model.state import AtlasState
from fedsom.tables.csv_output import Columns
from fedsom.tables.table import Table

_LISTED_ROWS = 2**18  # at once, since each id becomes a Python string


class LocatedRows(NamedTuple):
    """Some rows, by their metadata, and the node of each."""

    metadata: RowMetadata
    nodes: Indices


def locate_rows(state: AtlasState, table: Table) -> Iterator[LocatedRows]:
    """The rows of the table that the state was fitted to, a batch at a time. The fit has made its notes on them."""
    for batch in read_batches(state.pipeline.schema, table, quiet=True):
        yield LocatedRows(batch.metadata.with_packed_ids(), state.locate(batch.rows)[0])


def assignment_columns(state: AtlasState, parts: Iterable[LocatedRows]) -> Iterator[Columns]:
    """Each row's id, node and cluster."""
    for part in parts:
        for start in range(0, len(part.nodes), _LISTED_ROWS):
            rows = slice(start, start + _LISTED_ROWS)
            nodes = part.nodes[rows]
            yield {"id": part.metadata.id_cells(rows), "node": nodes, "cluster": state.clusters[nodes]}
