"""Placing a whole table: a verdict for each row, and the unfamiliar rows in groups."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Indices, Matrix, stack
from fedsom.base.progress import log
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.completion import read_completed
from fedsom.model.metadata import RowMetadata
from fedsom.model.state import AtlasState
from fedsom.neighbors.index import NeighborIndex
from fedsom.query.judge import VerdictBatch, all_labels, judge
from fedsom.query.label_moves import NamedCounts, label_moves
from fedsom.query.novel_rows import SMALLEST_GROUP, drifted_column, group_novel_rows
from fedsom.query.shifts import feature_shifts
from fedsom.query.triage import Group, Triage
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.csv_output import Columns
from fedsom.tables.table import Table
from fedsom.verdicts.decision import DUPLICATE, UNFAMILIAR, UNLABELLED, VERDICTS
from fedsom.verdicts.novelty import FALSE_ALARMS

_SPOOLED_BYTES = 2**27  # of answers, which wait on disk if they are more
_GROUPED_ROWS = 100_000
_GROUPED_CELLS = 2**25
_DESCRIBED_GROUPS = 30
_DESCRIBING_ROWS = 500  # of a group
_ALARMING_RATE = 0.3  # of unfamiliar rows, from which one column is suspected
_ALARMING_ROWS = 5


@dataclass
class _NovelRows:
    """The first of the unfamiliar rows, in a part for each batch."""

    rows: list[Matrix] = field(default_factory=list)
    metadata: list[RowMetadata] = field(default_factory=list)
    closest: list[Indices] = field(default_factory=list)
    distances: list[Floats] = field(default_factory=list)
    labels: list[Categorical] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.closest))

    def take_from(self, rows: Matrix, judged: VerdictBatch) -> None:
        novel = np.flatnonzero(judged.verdicts == UNFAMILIAR)
        has_room = len(self) < _GROUPED_ROWS and sum(part.size for part in self.rows) < _GROUPED_CELLS
        if len(novel) and has_room:
            self.rows.append(rows[novel])
            self.metadata.append(judged.metadata.take(novel))
            self.closest.append(judged.closest[novel])
            self.distances.append(judged.distances[novel])
            self.labels.append(judged.labels.take(novel))

    def groups(self) -> Indices:
        if len(self) < SMALLEST_GROUP:
            return np.full(len(self), -1)
        return group_novel_rows(stack(self.rows), np.concatenate(self.distances))


class _WaitingAnswers:
    """Judged batches in their order. All but the last are packed, and go to disk if they are many."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115 (closed with this object)
        self._sizes: list[int] = []
        self._last: VerdictBatch | None = None

    def __del__(self) -> None:
        self._file.close()

    def append(self, judged: VerdictBatch) -> None:
        if self._last is not None:
            self._sizes.append(self._file.write(archive.to_bytes(self._last)))
        self._last = judged

    def __iter__(self) -> Iterator[VerdictBatch]:
        self._file.seek(0)
        for size in self._sizes:
            yield archive.from_bytes(VerdictBatch, self._file.read(size), "a temporary file")
        if self._last is not None:
            yield self._last


class Placement:
    """The groups are known only once every row is judged, so until then the answers wait."""

    def __init__(self, state: AtlasState, table: Table, false_alarms: float = FALSE_ALARMS) -> None:
        if not 0 < false_alarms < 1:
            raise FedsomError(f"false_alarms is a share between 0 and 1, such as 0.02; got {false_alarms}.")
        state.warn_if_sampled()
        self._state = with_verdicts(state)
        self._false_alarms = false_alarms
        self._levels = all_labels(state).levels
        self._novel_rows = _NovelRows()
        self._answers = _WaitingAnswers()
        self._verdict_counts = np.zeros(len(VERDICTS), int)
        self._label_counts = np.zeros(len(self._levels), int)
        self._unseen_sums: list[float] = []
        for batch in read_completed(state, table):
            judged = judge(self._state, batch, false_alarms)
            self._count(judged)
            self._novel_rows.take_from(batch.rows, judged)
            self._answers.append(judged)
        self._groups = self._novel_rows.groups()
        if len(self._groups) < self._verdict_counts[UNFAMILIAR]:
            log.warning(f"Only the first {len(self._groups):,} unfamiliar rows were grouped.")

    def batches(self) -> Iterator[Columns]:
        """The answers, in the order of the input."""
        n_grouped = 0
        for judged in self._answers:
            novel = np.flatnonzero(judged.verdicts == UNFAMILIAR)[: len(self._groups) - n_grouped]
            groups = np.full(len(judged), -1)
            groups[novel] = self._groups[n_grouped : n_grouped + len(novel)]
            n_grouped += len(novel)
            yield self._columns(judged, groups)

    def triage(self, max_groups: int = _DESCRIBED_GROUPS) -> Triage:
        """The findings, with a description of the `max_groups` largest groups."""
        n_rows = int(self._verdict_counts.sum())
        n_unfamiliar = int(self._verdict_counts[UNFAMILIAR])
        rate = n_unfamiliar / max(n_rows - int(self._verdict_counts[DUPLICATE]), 1)
        is_alarming = rate > max(_ALARMING_RATE, 3 * self._false_alarms) and n_unfamiliar >= _ALARMING_ROWS
        n_groups = int(self._groups.max(initial=-1)) + 1
        named = NamedCounts(self._label_counts, n_rows - n_unfamiliar, n_rows)
        return Triage(
            n_rows=n_rows,
            verdicts=dict(zip(VERDICTS, self._verdict_counts.tolist(), strict=True)),
            expected_rate=self._false_alarms,
            observed_rate=rate,
            n_groups=n_groups,
            groups=tuple(self._describe_groups(min(n_groups, max_groups))),
            n_lone=n_unfamiliar - int(np.count_nonzero(self._groups >= 0)),
            culprit=self._drifted_column() if is_alarming else None,
            moved_labels=label_moves(self._state, self._levels, named),
            unseen_items=sum(self._unseen_sums) / n_rows if self._unseen_sums else None,
        )

    def _count(self, judged: VerdictBatch) -> None:
        self._verdict_counts += np.bincount(judged.verdicts, minlength=len(VERDICTS))
        codes = judged.labels.codes_in(self._levels)
        is_named = (judged.verdicts != UNFAMILIAR) & (judged.verdicts != UNLABELLED) & (codes >= 0)
        self._label_counts += np.bincount(codes[is_named], minlength=len(self._levels))
        if judged.unseen is not None:
            self._unseen_sums.append(float(judged.unseen.sum()))

    def _columns(self, judged: VerdictBatch, groups: Indices) -> Columns:
        reference = self._state.reference
        nearest_ids: Array | Categorical = Categorical.blank(len(judged))
        if reference is not None:
            nearest_ids = reference.metadata.id_cells(reference.first_members[judged.closest])
        columns: dict[str, Array | Categorical] = {
            "id": judged.metadata.id_cells(),
            "node": judged.nodes,
            "cluster": self._state.clusters[judged.nodes],
            "label": judged.labels,
            "verdict": Categorical(judged.verdicts, VERDICTS),
            "novelty": judged.novelty,
            "group": Categorical(groups, tuple(map(str, range(groups.max() + 1))), "int"),
            "nearest_id": nearest_ids,
            "confidence": np.where(judged.labels.codes >= 0, judged.confidences, np.nan),
            "second_label": judged.second_labels,
            "distance": judged.distances,
        }
        if judged.unseen is not None:
            columns["unseen_items"] = judged.unseen
        if self._state.pipeline.schema.extractors:  # a file's id is its hash, which does not say where it lies
            paths = judged.metadata.details.get("path")
            no_paths = Categorical(np.full(len(judged), -1), ())
            columns["path"] = no_paths if paths is None else paths.take(slice(None))
        return columns

    def _describe_groups(self, n_groups: int) -> Iterator[Group]:
        if not n_groups:
            return
        novel = self._novel_rows
        rows = stack(novel.rows)
        closest = np.concatenate(novel.closest)
        metadata = RowMetadata.joined(novel.metadata)
        labels = self._nearest_labels(closest)
        for number in range(n_groups):
            members = np.flatnonzero(self._groups == number)
            some = members[:: 1 + len(members) // _DESCRIBING_ROWS]
            counts = CountTable.of(labels.take(members), np.zeros(len(members), int), 1)
            yield Group(
                number=number,
                n_rows=len(members),
                example_id=metadata.id_values(members[:1]).tolist()[0],
                nearest_labels=counts.commonest(0, 2, n_rows=len(members)),
                shifts=feature_shifts(self._state.pipeline.schema, self._known_rows()[closest[some]], rows[some]),
            )

    def _nearest_labels(self, closest: Indices) -> Categorical:
        """Those of the closest held rows. On a map from sites, those that the unfamiliar rows were given."""
        reference = self._state.reference
        if reference is None or self._state.prototypes is not None:
            return Categorical.joined(self._novel_rows.labels)
        return Categorical(reference.row_labels[closest], reference.metadata.labels.levels)

    def _known_rows(self) -> NeighborIndex:
        """What `VerdictBatch.closest` points into."""
        if self._state.reference is not None:
            return self._state.reference.rows
        assert self._state.prototypes is not None
        return NeighborIndex.over(self._state.prototypes.rows)

    def _drifted_column(self) -> str | None:
        judged_by = self._state.verdicts or self._state.prototypes
        assert judged_by is not None
        reach = float(np.quantile(judged_by.calibration.nn_distances, 1 - self._false_alarms))
        rows = stack(self._novel_rows.rows)
        return drifted_column(self._state.pipeline.schema, rows, self._known_rows(), reach, self._false_alarms)
