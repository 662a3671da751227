"""All rows of an atlas with their places on the map, for other tools."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array, dense
from fedsom.base.progress import progress
from fedsom.model.state import AtlasState
from fedsom.tables.categorical import Categorical
from fedsom.tables.csv_output import Columns, write_batches
from fedsom.viz.layout import lay_out

_BATCH_CELLS = 2**23  # of the encoding, which makes a Parquet row group of 32 MB
_MAX_BATCH_ROWS = 2**17


def export_batches(state: AtlasState) -> Iterator[Columns]:
    """Each row's id, label, node and cluster, its node's x and y as drawn, and its encoding as e0, e1, and so on."""
    reference = state.need_reference("an export")
    state.warn_if_sampled()
    centres = lay_out(state.node_map.lattice).centres.astype(np.float64)
    width = state.node_map.weights.shape[1]
    step = max(1, min(_MAX_BATCH_ROWS, _BATCH_CELLS // width))
    with progress("Exporting", len(reference)) as advance:
        for start in range(0, len(reference), step):
            members = np.arange(start, min(start + step, len(reference)))
            nodes = reference.nodes[reference.row_of[members]]
            encoded = np.asfortranarray(dense(state.pipeline.encode(reference.features(members))))
            yield {
                "id": reference.metadata.id_cells(members),
                "label": reference.metadata.labels.take(members),
                "node": nodes,
                "cluster": state.clusters[nodes],
                "x": centres[nodes, 0],
                "y": centres[nodes, 1],
                **{f"e{axis}": encoded[:, axis] for axis in range(width)},
            }
            release_pages()
            advance(len(members))


def export_rows(state: AtlasState, path: PathLike) -> None:
    """Write them as Parquet or CSV, as the file's name says."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".parquet", ".pq", ".csv"):
        raise FedsomError(f"Rows are exported as Parquet or CSV, so the name must end in .parquet or .csv; got {path}.")
    state.need_reference("an export")
    with atomic_write(path) as file:
        if suffix == ".csv":
            write_batches(export_batches(state), file)
        else:
            _write_parquet(export_batches(state), file)


def _write_parquet(batches: Iterator[Columns], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    types = {"text": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}

    def to_arrow(column: Array | Categorical) -> pa.Array:
        if isinstance(column, Categorical):
            return pa.array(column.typed_values(), types[column.value_type])
        return pa.array(column)

    tables = (pa.table({name: to_arrow(column) for name, column in batch.items()}) for batch in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=["label", "node", "cluster"]) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
