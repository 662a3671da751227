"""The methods of `Atlas` that change nothing. Each imports what it needs, so that an atlas answers at once."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsom.atlas.edits import History
from fedsom.atlas.frames import to_frame
from fedsom.atlas.protocol import NotFittedError
from fedsom.base.display import Printable
from fedsom.base.files import PathLike
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.completion import read_completed
from fedsom.model.state import AtlasState
from fedsom.neighbors.device import on_device
from fedsom.query.overview import Overview, overview
from fedsom.tables.table import as_table
from fedsom.verdicts.novelty import FALSE_ALARMS

if TYPE_CHECKING:
    import pandas as pd

    from fedsom.query.evaluate import Evaluation
    from fedsom.query.explain import Explanation
    from fedsom.query.path import Path
    from fedsom.query.triage import Triage


class Questions(Printable):
    device: str
    _state: AtlasState
    _history: History | None  # if it was read from a file

    @property
    def state_(self) -> AtlasState:
        """All that the fitted atlas knows, as one frozen value."""
        if not hasattr(self, "_state"):
            raise NotFittedError("This atlas is not fitted yet. Call fit, or open a saved one with fedsom.load.")
        return self._state

    def overview(self) -> Overview:
        """What `fit` prints: the clusters, and how far to trust the verdicts."""
        return overview(self._judging_state())

    def predict(self, new: Any) -> Array:
        """Each new row's cluster, (rows,)."""
        state = self.state_
        batches = read_completed(state, as_table(new))
        with on_device(self.device):
            return np.concatenate([state.clusters[state.locate(batch.rows)[0]] for batch in batches])

    def transform(self, new: Any) -> Matrix:
        """The rows in the space of the map, as float32 (rows, d). Without an encoder, sparse rows stay sparse."""
        state = self.state_
        with on_device(self.device):
            return stack([state.pipeline.encode(batch.rows) for batch in read_completed(state, as_table(new))])

    def place(self, new: Any, ids: Any = None, false_alarms: float = FALSE_ALARMS) -> "pd.DataFrame":
        """A line for each new row, with its id, node, cluster, label and verdict, and how sure those are.

        `false_alarms` is the share of rows like the map's own that will be called unfamiliar.
        """
        from fedsom.query.place import Placement

        with on_device(self.device):
            placement = Placement(self._judging_state(), as_table(new).with_roles(id=ids), false_alarms)
        return to_frame(placement.batches(), like=new)

    def triage(self, new: Any, ids: Any = None, false_alarms: float = FALSE_ALARMS) -> "Triage":
        """What `place` found, in brief: the rate of unfamiliar rows, and how each group of them differs."""
        from fedsom.query.place import Placement

        with on_device(self.device):
            return Placement(self._judging_state(), as_table(new).with_roles(id=ids), false_alarms).triage()

    def path(
        self,
        a: Any,
        b: Any,
        cost: str = "smooth",
        *,
        power: float | None = None,
        sparse_cost: float = 1.0,
        within: str | None = None,
        show: str | Iterable[str] = (),
    ) -> "Path":
        """Real rows from `a` to `b`, and the columns that shift at each hop.

        "smooth" charges a hop its length to the `power`: by default 2, or more where that would not give small steps.
        "dispersion" follows the paper's graph, in which an edge at a node of two rows or fewer costs `sparse_cost`
        (the paper has 0). `within` keeps to the rows of a label, cluster or site, and compares the rows themselves
        and not their nodes. `show` names annotations to give for each step.
        """
        from fedsom.query.path import find_path

        return find_path(self.state_, a, b, cost, power, sparse_cost, within, show)

    def neighbors(
        self,
        a: Any,
        k: int = 10,
        *,
        radius: float | None = None,
        other_label: bool = False,
        show: str | Iterable[str] = (),
    ) -> "pd.DataFrame":
        """The `k` nearest held rows: of all, or of those on nodes within `radius` of a's own, or of other labels.

        `show` names annotations to add as columns.
        """
        from fedsom.query.neighbors import find_neighbors

        with on_device(self.device):
            return to_frame([find_neighbors(self.state_, a, k, radius, other_label, show)])

    def explain(self, a: Any, vs: Any = None, n_columns: int = 8, format: str = "text") -> "Explanation":
        """The columns that set `a` apart from `vs` or from the rest, and a short rule that picks it out.

        With the `format` "sql" or "yara", the result's `program` is that rule, ready to run.
        """
        from fedsom.query.explain import explain

        return explain(self.state_, a, vs, n_columns, format)

    def evaluate(self, table: Any, y: Any = None) -> "Evaluation":
        """Both map errors and, with labels, scores of the clusters and of the verdicts."""
        from fedsom.query.evaluate import evaluate

        with on_device(self.device):
            return evaluate(self._judging_state(), as_table(table).with_roles(label=y))

    def audit(self) -> "pd.DataFrame":
        """The held rows whose label is probably wrong: id, label, suggested and confidence, the most suspect first."""
        from fedsom.query.audit import audit

        return to_frame([audit(self._judging_state())])

    def score(self, table: Any, y: Any = None) -> float:
        """For scikit-learn's searches: the clusters' NMI against `y` or, without it, minus the quantization error."""
        scores = self.evaluate(table, y)
        return -scores.quantization_error if y is None or scores.nmi is None else scores.nmi

    def graph(self, sparse_cost: float = 1.0) -> "pd.DataFrame":
        """The paper's weighted graph: a line of source, target and cost for each pair of neighbouring nodes."""
        from fedsom.query.lattice_graph import edge_costs

        edges, costs = edge_costs(self.state_.node_map, self.state_.stats, sparse_cost)
        return to_frame([{"source": edges[:, 0], "target": edges[:, 1], "cost": costs}])

    def export(self, path: PathLike | None = None) -> "pd.DataFrame | None":
        """Each held row's id, label, node, cluster, x, y and encoding: as a frame, or in a .parquet or .csv file."""
        from fedsom.atlas.export import export_batches, export_rows

        if path is None:
            return to_frame(export_batches(self.state_))
        export_rows(self.state_, path)
        return None

    def plot(self, kind: str = "map", **options: Any) -> Any:
        """Matplotlib axes; see `fedsom.viz.plot.plot` for the kinds and their options."""
        from fedsom.viz.plot import plot

        return plot(self.state_, kind, **options)

    def report(self, path: PathLike | None = None, new: Any = None, **options: Any) -> Any:
        """The explorer, one HTML page that works offline. It is written to `path`, and shows in a notebook."""
        from fedsom.viz.report import report

        return report(self._judging_state(), path, None if new is None else as_table(new), **options)

    def _judging_state(self) -> AtlasState:
        """A file of format 1 has its verdicts learnt on their first use."""
        state = self.state_
        judging = with_verdicts(state)
        if self._state is state:  # unless another thread has changed it meanwhile
            self._state = judging
        return judging
