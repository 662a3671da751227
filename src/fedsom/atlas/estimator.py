"""`Atlas`: the way in from Python. Each method imports what it needs, so that a saved atlas answers at once."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedsom.base import archive
from fedsom.base.display import Printable
from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.base.files import PathLike
from fedsom.base.matrices import Array
from fedsom.fitting.options import FitOptions, table_of_images
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.state import AtlasState
from fedsom.query.overview import Overview, overview
from fedsom.tables.categorical import Categorical
from fedsom.tables.table import as_table
from fedsom.verdicts.holdout import HoldoutMetrics
from fedsom.verdicts.novelty import FALSE_ALARMS

if TYPE_CHECKING:
    import pandas as pd

    from fedsom.query.evaluate import Evaluation
    from fedsom.query.explain import Explanation
    from fedsom.query.path import Path
    from fedsom.query.triage import Triage


@dataclass(eq=False, repr=False)
class Atlas(Printable):
    """A map of a table: its clusters, paths through its rows, and where new rows belong.

    A table is a pandas or polars frame, an array, a sparse matrix, a file name, or what `read_table` returns.
    Rows are pointed at as "id:…", "label:…", "cluster:…" or "node:…", or given as new rows.

    Parameters
    ----------
    encoder : "auto", "pca", "umap", "image", "neural", "spml", None, or any scikit-learn transformer.
    shape : the number of nodes along each axis. "auto" grows with the rows, up to 30 x 30.
    n_clusters : "auto" takes the cut of the hierarchy that stands out most. `cut` changes it without refitting.
    random_state : the seed.
    image_shape : (height, width) or (height, width, channels), if the rows are images.
    encoder_options, map_options, site_options : options of the named encoder, of `SOM` and of `FedSOM`.
    like : another atlas, whose schema, scaler and encoder are reused, so that the two can be glued.
    n_sites : train as this many sites would, on a random split. `fit(sites=...)` gives each row's own site.
    keep_rows : with False, the atlas holds only what a site would share, under the rule of `min_count` rows.
    public_rows : state that the rows are public, which lets an encoder that holds them into such an atlas.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris()
    >>> atlas = Atlas(n_clusters=3).fit(iris.data, y=iris.target_names[iris.target])
    >>> atlas.place([[5.0, 3.4, 1.4, 0.25]])[["label", "verdict"]].values.tolist()
    [['setosa', 'known']]
    """

    encoder: Any = "auto"
    shape: Any = "auto"
    n_clusters: int | str = "auto"
    random_state: Any = 0
    _: KW_ONLY
    image_shape: Any = None
    encoder_options: Mapping[str, Any] | None = None
    map_options: Mapping[str, Any] | None = None
    site_options: Mapping[str, Any] | None = None
    like: "Atlas | None" = None
    n_sites: int | None = None
    keep_rows: bool = True
    min_count: int | None = None
    public_rows: bool = False
    epsilon: float | None = None
    noise: bool = True
    unit: str | None = None
    device: str = "cpu"

    def fit(self, table: Any, y: Any = None, ids: Any = None, sites: Any = None) -> Self:
        """`y`, `ids` and `sites` are each a column's name or a value per row. Only SPML learns from `y`."""
        from fedsom.federation.simulation import federated_map
        from fedsom.fitting.stages import fit_state

        options = self.fit_options()
        source = table_of_images(table, options.image_shape).with_roles(label=y, id=ids, site=sites)
        if options.keep_rows:
            self._state = fit_state(source, options, federated_map)
        else:
            from fedsom.federation.without_rows import fit_without_rows

            self._state = fit_without_rows(source, options)
        self._unkept = None if self._state.holds_all_rows else source
        return self

    def fit_predict(self, table: Any, y: Any = None, ids: Any = None, sites: Any = None) -> Array:
        return self.fit(table, y, ids, sites).clusters_

    @property
    def state_(self) -> AtlasState:
        if not hasattr(self, "_state"):
            raise NotFittedError("This atlas is not fitted yet. Call fit, or open a saved one with fedsom.load.")
        return self._state

    @property
    def nodes_(self) -> Array:
        """The node of each row that was fitted or added. A loaded atlas knows only the rows that it keeps."""
        return np.concatenate([np.asarray(batch["node"]) for batch in self.assignment_batches()])

    @property
    def clusters_(self) -> Array:
        """The cluster of each of those rows. Cluster 0 is the largest."""
        return np.asarray(self.state_.clusters[self.nodes_])

    @property
    def n_clusters_(self) -> int:
        return self.state_.n_clusters

    @property
    def trust_(self) -> HoldoutMetrics | None:
        """With labels: how verdicts did on held-out rows and held-out families."""
        return self.overview().trust

    def overview(self) -> Overview:
        self._state = with_verdicts(self.state_)
        return overview(self._state)

    def assignments(self) -> "pd.DataFrame":
        """The id, node and cluster of each row in `nodes_`."""
        return _frame(self.assignment_batches())

    def assignment_batches(self) -> Iterable[Mapping[str, Array | Categorical]]:
        """The same in pieces. Rows that the atlas could not keep are read again from the fitted table."""
        from fedsom.query.place import assign, assignments

        state = self.state_
        if self._unkept is not None:
            return assign(state, self._unkept)
        reference = state.need_reference("a list of its rows")
        return [assignments(state, reference.metadata, reference.member_nodes)]

    def cut(self, n_clusters: int | str) -> Self:
        """Cut the hierarchy at another count. The map stays as it is."""
        from fedsom.fitting.map_stage import cluster_count

        if n_clusters != "auto":
            check_count("The number of clusters", n_clusters)
        self._state = replace(self.state_, n_clusters=cluster_count(self.state_.hierarchy, n_clusters))
        return self

    def predict(self, new: Any) -> Array:
        """Each new row's cluster."""
        from fedsom.query.place import assign

        return np.concatenate([np.asarray(batch["cluster"]) for batch in assign(self.state_, as_table(new))])

    def place(self, new: Any, ids: Any = None, false_alarms: float = FALSE_ALARMS) -> "pd.DataFrame":
        """For each new row: id, node, cluster, label, verdict, novelty, group and nearest_id.

        `false_alarms` is the share of rows like the map's own that will be called unfamiliar.
        """
        from fedsom.query.place import Placement

        return _frame(Placement(self.state_, as_table(new).with_roles(id=ids), false_alarms).batches())

    def triage(self, new: Any, ids: Any = None, false_alarms: float = FALSE_ALARMS) -> "Triage":
        """What `place` found, in brief: the rate of unfamiliar rows, and how each group of them differs."""
        from fedsom.query.place import Placement

        return Placement(self.state_, as_table(new).with_roles(id=ids), false_alarms).triage()

    def path(
        self, a: Any, b: Any, cost: str = "smooth", *, power: float | None = None, sparse_cost: float = 1.0
    ) -> "Path":
        """Real rows from `a` to `b`, and the columns that shift at each hop.

        "smooth" charges a hop its length to the `power`: by default 2, or more where that would not give small steps.
        "dispersion" follows the paper's graph, in which an edge at a node of two rows or fewer costs `sparse_cost`
        (the paper has 0).
        """
        from fedsom.query.path import find_path

        return find_path(self.state_, a, b, cost, power, sparse_cost)

    def neighbors(
        self, a: Any, k: int = 10, *, radius: float | None = None, other_label: bool = False
    ) -> "pd.DataFrame":
        """The nearest known rows: exactly, or only on nodes within `radius` of a's own, or only of other labels."""
        from fedsom.query.neighbors import find_neighbors

        return _frame([find_neighbors(self.state_, a, k, radius, other_label)])

    def explain(self, a: Any, vs: Any = None, n_columns: int = 8) -> "Explanation":
        """The columns that set `a` apart from `vs` or from the rest, and a short rule that picks it out."""
        from fedsom.query.explain import explain

        return explain(self.state_, a, vs, n_columns)

    def evaluate(self, table: Any, y: Any = None) -> "Evaluation":
        """Both map errors and, with labels, NMI, ARI and purity."""
        from fedsom.query.evaluate import evaluate

        return evaluate(self.state_, as_table(table).with_roles(label=y))

    def add(self, new: Any, y: Any = None, ids: Any = None) -> Self:
        """Take in new rows. No node moves, nothing is renumbered, and rows that it has are not doubled."""
        from fedsom.fitting.add import add_rows

        self._state, self._unkept = add_rows(self.state_, as_table(new).with_roles(label=y, id=ids))[0], None
        return self

    def graph(self, sparse_cost: float = 1.0) -> "pd.DataFrame":
        """The paper's weighted graph: a line for each pair of neighbouring nodes."""
        from fedsom.query.lattice_graph import edge_costs

        edges, costs = edge_costs(self.state_.node_map, self.state_.stats, sparse_cost)
        return _frame([{"source": edges[:, 0], "target": edges[:, 1], "cost": costs}])

    def plot(self, kind: str = "map", **options: Any) -> Any:
        """A Matplotlib figure; see `fedsom.viz.plot.plot` for the kinds and their options."""
        from fedsom.viz.plot import plot

        return plot(self.state_, kind, **options)

    def report(self, path: PathLike | None = None, new: Any = None, **options: Any) -> Any:
        """The explorer, one HTML page that works offline. It is written to `path`, and shows in a notebook."""
        from fedsom.viz.report import report

        return report(self.state_, path, None if new is None else as_table(new), **options)

    def save(self, path: PathLike) -> None:
        self.state_.pipeline.check_storable()
        archive.save(self.state_, path)

    def fit_options(self) -> FitOptions:
        """The parameters as one checked value."""
        return FitOptions.from_parameters(self.get_params())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **options: Any) -> Self:
        for name, value in options.items():
            check_choice("An option", name, self.get_params())
            setattr(self, name, value)
        return self

    @classmethod
    def of(cls, state: AtlasState) -> Self:
        """An atlas around a finished state."""
        atlas = cls(state.pipeline.name, state.node_map.lattice.shape, state.n_clusters)
        atlas._state, atlas._unkept = state, None
        return atlas

    def __str__(self) -> str:
        if hasattr(self, "_state"):
            return str(self.overview())
        changed = (field.name for field in fields(self) if repr(getattr(self, field.name)) != repr(field.default))
        return f"Atlas({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


class NotFittedError(FedsomError, AttributeError):
    """So that `hasattr(atlas, "clusters_")` is False before `fit`."""


def load(path: PathLike) -> Atlas:
    """Open a saved atlas. No code in the file is ever run."""
    return Atlas.of(archive.load(AtlasState, path))


def _frame(batches: Iterable[Mapping[str, Array | Categorical]]) -> "pd.DataFrame":
    import pandas as pd

    def series(column: Array | Categorical) -> Any:
        if not isinstance(column, Categorical):
            return column
        return (
            pd.array(column.typed_values(), "Int64")
            if column.value_type == "int" and (column.codes < 0).any()
            else column.typed_values()
        )

    frames = [pd.DataFrame({name: series(column) for name, column in batch.items()}) for batch in batches]
    return pd.concat(frames, ignore_index=True).infer_objects()
