"""Placing a whole table: a verdict for each row, and the unfamiliar rows in groups."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.batches import read_batches
from fedsom.model.metadata import RowMetadata
from fedsom.model.state import AtlasState
from fedsom.query.judge import DUPLICATE, UNFAMILIAR, VERDICTS, VerdictBatch, judge, known_rows
from fedsom.query.novel_rows import culprit, group_novel_rows
from fedsom.query.shifts import feature_shifts
from fedsom.query.triage import Group, Triage
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.table import Table
from fedsom.verdicts.novelty import FALSE_ALARMS

Columns = dict[str, Array | Categorical]

_GROUPED_ROWS, _GROUPED_CELLS, _DESCRIBED_GROUPS = 100_000, 2**25, 30


@dataclass
class _NovelRows:
    """The first of the unfamiliar rows."""

    rows: list[Matrix] = field(default_factory=list)
    judged: list[VerdictBatch] = field(default_factory=list)

    def take_from(self, rows: Matrix, judged: VerdictBatch) -> None:
        at = np.flatnonzero(judged.verdicts == UNFAMILIAR)
        has_room = (
            sum(len(j.nodes) for j in self.judged) < _GROUPED_ROWS and sum(r.size for r in self.rows) < _GROUPED_CELLS
        )
        if len(at) and has_room:
            self.rows.append(rows[at])
            arrays = {name: value[at] for name, value in vars(judged).items() if isinstance(value, np.ndarray)}
            self.judged.append(
                replace(judged, metadata=judged.metadata.take(at), labels=judged.labels.take(at), **arrays)
            )

    def column(self, name: str) -> Array:
        return np.concatenate([getattr(judged, name) for judged in self.judged])


class Placement:
    """The groups are known only once every row is judged, so until then the answers wait, on disk if they are many."""

    def __init__(self, state: AtlasState, table: Table, false_alarms: float = FALSE_ALARMS) -> None:
        if not 0 < false_alarms < 1:
            raise FedsomError(f"false_alarms is a share between 0 and 1, such as 0.02; got {false_alarms}.")
        state = with_verdicts(state)
        self._state, self._false_alarms, self._novel_rows = state, false_alarms, _NovelRows()
        self._waiting, self._sizes = tempfile.SpooledTemporaryFile(2**27), []  # noqa: SIM115 (closed with this object)
        self._counts = np.zeros(len(VERDICTS), int)
        for batch in read_batches(state.pipeline.schema, table):
            judged = judge(state, batch, false_alarms)
            self._counts += np.bincount(judged.verdicts, minlength=len(VERDICTS))
            self._novel_rows.take_from(batch.rows, judged)
            self._sizes.append(self._waiting.write(archive.to_bytes(judged)))
        self._groups = np.zeros(0, int)
        if self._novel_rows.rows:
            self._groups = group_novel_rows(stack(self._novel_rows.rows), self._novel_rows.column("distances"))
        if len(self._groups) < self._counts[UNFAMILIAR]:
            log.warning(f"Only the first {len(self._groups):,} unfamiliar rows were grouped.")

    def __del__(self) -> None:
        if hasattr(self, "_waiting"):
            self._waiting.close()

    def batches(self) -> Iterator[Columns]:
        """The answers, in the order of the input."""
        state, groups = self._state, self._groups
        self._waiting.seek(0)
        for size in self._sizes:
            judged = archive.from_bytes(VerdictBatch, self._waiting.read(size), "a temporary file")
            strange, group = (
                np.flatnonzero(judged.verdicts == UNFAMILIAR)[: len(groups)],
                np.full(len(judged.nodes), -1),
            )
            group[strange], groups = groups[: len(strange)], groups[len(strange) :]
            known = state.reference
            yield assignments(state, judged.metadata, judged.nodes) | {
                "label": judged.labels,
                "verdict": Categorical(judged.verdicts, VERDICTS),
                "novelty": judged.novelty,
                "group": Categorical(group, tuple(map(str, range(group.max() + 1))), "int"),
                "nearest_id": Categorical.blank(len(group))
                if known is None
                else _ids(known.metadata, known.first_members[judged.closest]),
            }

    def triage(self) -> Triage:
        counts, groups = self._counts, self._groups
        rate = counts[UNFAMILIAR] / max(counts.sum() - counts[DUPLICATE], 1)
        n_groups, alarming = (
            int(groups.max(initial=-1)) + 1,
            rate > max(0.3, 3 * self._false_alarms) and len(groups) >= 5,
        )
        return Triage(
            n_rows=int(counts.sum()),
            verdicts=dict(zip(VERDICTS, counts.tolist(), strict=True)),
            expected_rate=self._false_alarms,
            observed_rate=float(rate),
            n_groups=n_groups,
            groups=tuple(self._described(min(n_groups, _DESCRIBED_GROUPS))) if n_groups else (),
            n_lone=int(counts[UNFAMILIAR] - np.count_nonzero(groups >= 0)),
            culprit=self._culprit() if alarming else None,
        )

    def _described(self, n_groups: int) -> Iterator[Group]:
        state, novel_rows = self._state, self._novel_rows
        rows, closest = stack(novel_rows.rows), novel_rows.column("closest")
        metadata, labels = (
            RowMetadata.joined([j.metadata for j in novel_rows.judged]),
            Categorical.joined([j.labels for j in novel_rows.judged]),
        )
        for number in range(n_groups):
            everyone = np.flatnonzero(self._groups == number)
            at = everyone[:: 1 + len(everyone) // 500]
            shifts = feature_shifts(state.pipeline.schema, known_rows(state)[closest[at]], rows[at])
            nearest = CountTable.of(labels.take(everyone), np.zeros(len(everyone), int), 1).commonest(0, 2)
            yield Group(number, len(everyone), metadata.id_values(at[:1]).tolist()[0], nearest, shifts)

    def _culprit(self) -> str | None:
        state = self._state
        judged_by = state.verdicts or state.prototypes
        assert judged_by is not None
        reach = float(np.quantile(judged_by.calibration.nn_distances, 1 - self._false_alarms))
        return culprit(state.pipeline.schema, stack(self._novel_rows.rows), known_rows(state), reach)


def assignments(state: AtlasState, metadata: RowMetadata, nodes: Array) -> Columns:
    return {"id": _ids(metadata, slice(None)), "node": nodes, "cluster": state.clusters[nodes]}


def assign(state: AtlasState, table: Table) -> Iterator[Columns]:
    """Each row's id, node and cluster, without a verdict."""
    for batch in read_batches(state.pipeline.schema, table):
        yield assignments(state, batch.metadata, state.locate(batch.rows)[0])


def _ids(metadata: RowMetadata, at: Array | slice) -> Array | Categorical:
    return metadata.id_text(at) if metadata.has_ids else metadata.positions[at]
