"""The passes over a table that is too large for memory, here or on the workers of a cluster."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np

from fedsom.base import archive
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import counted, progress
from fedsom.base.scratch import scratch_folder, writing_scratch
from fedsom.fitting.assignment import NodeAssignment
from fedsom.model.batches import Batch
from fedsom.model.index_parts import matrix_bytes
from fedsom.model.metadata import RowMetadata
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.reference import DistinctRows
from fedsom.neighbors.device import on_torch_device, torch_device
from fedsom.som.nodemap import NodeMap, gather
from fedsom.som.rows import LocalRows, Sample
from fedsom.som.stats import NodeStats
from fedsom.tables.table import Table

# Rows are kept in parts of up to this size. Making one takes three times its bytes, and a search visits every part.
PART_ROWS = 2**20
PART_BYTES = 2**28
_SPARSE_PART_BYTES = 2**27  # sparse rows take about twice as much again while their index is built


@dataclass(frozen=True)
class StreamedRows:
    """A table as rows to train on: a sample is at hand, and a full pass reads the table again."""

    sampled: LocalRows
    pipeline: FeaturePipeline
    table: Table
    starts: dict[int, int]  # for each of the table's parts that has rows, the number of rows before it

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.sampled.sample(size, rng)

    def gather(self, weights: Array, metric: str, approximate: bool = False) -> NodeStats:
        work = partial(_gather_part, self._reader(), weights, metric, approximate)
        with progress("Training on all rows", len(self.table.parts)) as advance:
            totals = counted(self.table.over_parts(work), advance)
            return reduce(add, (total for total in totals if total is not None))

    def assign(self, node_map: NodeMap) -> NodeAssignment:
        """Put every row on the map and keep it, on disk. A worker writes its own rows, if it can reach our folder."""
        return_freed_memory()
        with (
            writing_scratch(),
            tempfile.TemporaryDirectory(".part", ".fedsom-", scratch_folder(), ignore_cleanup_errors=True) as folder,
            progress("Keeping all rows", len(self.table.parts)) as advance,
        ):
            work = partial(_assign_group, self._reader(), node_map, Path(folder))
            parts = [_take_over(part) for group in counted(self.table.over_parts(work), advance) for part in group]
        whole = NodeAssignment.joined(parts)
        return replace(whole, reference=whole.reference.on_disk())

    def _reader(self) -> "_PartReader":
        return _PartReader(self.pipeline, self.starts, torch_device())


def large_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same rows in batches that are as large as a kept part may be."""
    matrices: list[Matrix] = []
    metadata: list[RowMetadata] = []

    def take_held() -> Batch:
        joined = Batch(stack(matrices), RowMetadata.joined(metadata))
        matrices.clear()
        metadata.clear()
        return joined

    for batch in batches:
        matrices.append(batch.rows)
        metadata.append(batch.metadata.with_packed_ids())
        max_bytes = PART_BYTES if isinstance(batch.rows, np.ndarray) else _SPARSE_PART_BYTES
        if sum(map(len, metadata)) >= PART_ROWS or sum(map(matrix_bytes, matrices)) >= max_bytes:
            yield take_held()
    if matrices:
        yield take_held()


@dataclass(frozen=True)
class _PartReader:
    """What a worker needs in order to read parts of the table as features."""

    pipeline: FeaturePipeline
    starts: dict[int, int]
    device: str | None

    def batches(self, table: Table, parts: Iterable[int]) -> Iterator[Batch]:
        schema = self.pipeline.schema
        for part in (part for part in parts if part in self.starts):
            start = self.starts[part]
            for chunk in table.part_chunks(part, start):
                positions, start = chunk.row_numbers(start)
                if len(chunk):
                    yield Batch.of(schema, schema.matched(chunk, table.name), positions, table.options, table.name)

    def group_led_by(self, part: int) -> list[int]:
        """Small parts are read together, so that a thousand daily files do not make a thousand kept parts."""
        groups: dict[int, list[int]] = {}
        leader = None
        for other, start in self.starts.items():
            if leader is None or start - self.starts[leader] >= PART_ROWS // 2:
                leader = other
            groups.setdefault(leader, []).append(other)
        return groups.get(part, [])


def _gather_part(
    reader: _PartReader, weights: Array, metric: str, approximate: bool, table: Table, part: int
) -> NodeStats | None:
    total = None
    for batch in reader.batches(table, [part]):
        with on_torch_device(reader.device):
            stats = gather(reader.pipeline.encode(batch.rows), weights, metric, approximate=approximate)
        total = stats if total is None else total + stats
    return total


def _assign_group(
    reader: _PartReader, node_map: NodeMap, folder: Path, table: Table, part: int
) -> list[NodeAssignment | Path]:
    """The rows of the group that this part leads, if any: in files, or themselves if `folder` is out of reach."""
    results: list[NodeAssignment | Path] = []
    for batch in large_batches(reader.batches(table, reader.group_led_by(part))):
        distinct = DistinctRows.of(batch.rows)
        metadata = batch.metadata
        del batch  # each of these is as large as a part, so none outlives its use
        with on_torch_device(reader.device):
            assignment = NodeAssignment.of(node_map, distinct, reader.pipeline.encode(distinct.rows), metadata)
        del distinct
        results.append(_hand_over(assignment, folder))
        del assignment
        return_freed_memory()
    return results


def _hand_over(assignment: NodeAssignment, folder: Path) -> NodeAssignment | Path:
    if not folder.is_dir():
        return assignment
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        archive.write(assignment, file.file)  # type: ignore[arg-type]
    return Path(file.name)


def _take_over(result: NodeAssignment | Path) -> NodeAssignment:
    """A worker's result, mapped from a file that no longer has a name."""
    if isinstance(result, NodeAssignment):
        return result.spilled()
    assignment = archive.load(NodeAssignment, result)
    release_pages()
    with suppress(PermissionError):  # Windows keeps a mapped file
        result.unlink()
    return assignment


def return_freed_memory() -> None:
    """The allocators keep hundreds of megabytes that earlier chunks took, and cannot use them for large arrays."""
    import pyarrow as pa

    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()
