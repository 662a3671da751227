"""Placing a whole table: a verdict for each row, and the unfamiliar rows in groups."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fedsom.analysis.answers import Group, Triage
from fedsom.analysis.novelty import FALSE_ALARMS
from fedsom.analysis.shifts import feature_shifts
from fedsom.analysis.strangers import culprit, group_strangers
from fedsom.analysis.tally import Tally
from fedsom.atlas.batches import read_batches
from fedsom.atlas.members import Names
from fedsom.atlas.questions.verdicts import DUPLICATE, UNFAMILIAR, VERDICTS, Judged, judge, known_rows
from fedsom.atlas.state import AtlasState
from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.tables.table import Table
from fedsom.tables.text import Text

Columns = dict[str, Array | Text]

_GROUPED_ROWS, _GROUPED_CELLS, _DESCRIBED_GROUPS = 100_000, 2**25, 30


@dataclass
class _Strangers:
    """The first of the unfamiliar rows."""

    rows: list[Matrix] = field(default_factory=list)
    judged: list[Judged] = field(default_factory=list)

    def take_from(self, rows: Matrix, judged: Judged) -> None:
        at = np.flatnonzero(judged.verdicts == UNFAMILIAR)
        has_room = (
            sum(len(j.nodes) for j in self.judged) < _GROUPED_ROWS and sum(r.size for r in self.rows) < _GROUPED_CELLS
        )
        if len(at) and has_room:
            self.rows.append(rows[at])
            arrays = {name: value[at] for name, value in vars(judged).items() if isinstance(value, np.ndarray)}
            self.judged.append(replace(judged, names=judged.names.take(at), labels=judged.labels.take(at), **arrays))

    def column(self, name: str) -> Array:
        return np.concatenate([getattr(judged, name) for judged in self.judged])


class Placement:
    """The groups are known only once every row is judged, so until then the answers wait, on disk if they are many."""

    def __init__(self, state: AtlasState, table: Table, false_alarms: float = FALSE_ALARMS) -> None:
        if not 0 < false_alarms < 1:
            raise FedsomError(f"false_alarms is a share between 0 and 1, such as 0.02; got {false_alarms}.")
        self._state, self._false_alarms, self._strangers = state, false_alarms, _Strangers()
        self._waiting, self._sizes = tempfile.SpooledTemporaryFile(2**27), []  # noqa: SIM115 (closed with this object)
        self._counts = np.zeros(len(VERDICTS), int)
        for batch in read_batches(state.space.schema, table):
            judged = judge(state, batch, false_alarms)
            self._counts += np.bincount(judged.verdicts, minlength=len(VERDICTS))
            self._strangers.take_from(batch.rows, judged)
            self._sizes.append(self._waiting.write(archive.to_bytes(judged)))
        self._groups = np.zeros(0, int)
        if self._strangers.rows:
            self._groups = group_strangers(stack(self._strangers.rows), self._strangers.column("distances"))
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
            judged = archive.from_bytes(Judged, self._waiting.read(size), "a temporary file")
            strange, group = (
                np.flatnonzero(judged.verdicts == UNFAMILIAR)[: len(groups)],
                np.full(len(judged.nodes), -1),
            )
            group[strange], groups = groups[: len(strange)], groups[len(strange) :]
            known = state.members
            yield assignments(state, judged.names, judged.nodes) | {
                "label": judged.labels,
                "verdict": Text(judged.verdicts, VERDICTS),
                "novelty": judged.novelty,
                "group": Text(group, tuple(map(str, range(group.max() + 1))), integers=True),
                "nearest_id": Text.blank(len(group))
                if known is None
                else _ids(known.names, known.first_members[judged.closest]),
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
        state, strangers = self._state, self._strangers
        rows, closest = stack(strangers.rows), strangers.column("closest")
        names, labels = (
            Names.joined([j.names for j in strangers.judged]),
            Text.joined([j.labels for j in strangers.judged]),
        )
        for number in range(n_groups):
            everyone = np.flatnonzero(self._groups == number)
            at = everyone[:: 1 + len(everyone) // 500]
            shifts = feature_shifts(state.space.schema, known_rows(state)[closest[at]], rows[at])
            nearest = Tally.of(labels.take(everyone), np.zeros(len(everyone), int), 1).commonest(0, 2)
            yield Group(number, len(everyone), names.id_values(at[:1]).tolist()[0], nearest, shifts)

    def _culprit(self) -> str | None:
        state = self._state
        calibration = state.calibration or (state.landmarks.calibration if state.landmarks else None)
        assert calibration is not None
        reach = float(np.quantile(calibration.remoteness, 1 - self._false_alarms))
        return culprit(state.space.schema, stack(self._strangers.rows), known_rows(state), reach)


def assignments(state: AtlasState, names: Names, nodes: Array) -> Columns:
    return {"id": _ids(names, slice(None)), "node": nodes, "cluster": state.clusters[nodes]}


def assign(state: AtlasState, table: Table) -> Iterator[Columns]:
    """Each row's id, node and cluster, without a verdict."""
    for batch in read_batches(state.space.schema, table):
        yield assignments(state, batch.names, state.locate(batch.rows)[0])


def _ids(names: Names, at: Array | slice) -> Array | Text:
    return names.id_text(at) if names.ids.levels else names.positions[at]
