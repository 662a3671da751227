"""`Atlas`: the way in from Python. Each method imports what it needs, so that a saved atlas answers at once."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedsom.atlas.edits import Edit, History, save_state
from fedsom.atlas.frames import to_frame
from fedsom.atlas.protocol import EstimatorProtocol
from fedsom.atlas.questions import Questions
from fedsom.base.files import PathLike
from fedsom.base.matrices import Array, Matrix
from fedsom.base.progress import log
from fedsom.fitting.options import FitOptions, remembered_parameters, table_of_images
from fedsom.model.file import AtlasFile
from fedsom.model.state import AtlasState
from fedsom.neighbors.device import on_device
from fedsom.query.assignments import LocatedRows, assignment_columns, locate_rows
from fedsom.tables.csv_output import Columns
from fedsom.tables.table import as_table

if TYPE_CHECKING:
    import pandas as pd

    from fedsom.fitting.refit import RefitChanges
    from fedsom.verdicts.holdout import HoldoutMetrics

_editing = threading.RLock()  # edits are rare and brief beside the rest, so all atlases share it


@dataclass(eq=False, repr=False)
class Atlas(EstimatorProtocol, Questions):
    """A map of a table: its clusters, paths through its rows, and where new rows belong.

    A table is a pandas or polars frame, an array, a sparse matrix, a file name, or what `read_table` returns.
    Rows are pointed at as "id:…", "label:…", "cluster:…", "node:…" or "site:…", or given as new rows.

    Parameters
    ----------
    encoder : "auto", "pca", "umap", "image", "neural", "spml", None, or any scikit-learn transformer.
    shape : the number of nodes along each axis. "auto" grows with the rows and with the groups among them.
    n_clusters : "auto" takes the cut of the hierarchy that the data support best. `cut` changes it without refitting.
    random_state : the seed.
    image_shape : (height, width) or (height, width, channels), if the rows are images.
    encoder_options, map_options, site_options : options of the named encoder, of `SOM` and of `FedSOM`.
    like : another atlas, whose schema, scaler and encoder are reused, so that the two can be glued.
    n_sites : train as this many sites would, on a random split. `fit(sites=...)` gives each row's own site.
    keep_rows : with False, the atlas holds only what a site would share.
    epsilon, unit : without rows, the privacy budget (8), and the column of the people or customers that it protects.
    noise, min_count : without rows and with `noise=False`, each figure rests on `min_count` rows (5) instead.
    public_rows : state that the rows are public, which lets an encoder that holds them into an atlas without rows.
    device : "cpu", or "cuda" to search on a GPU.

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

    def fit(self, table: Any, y: Any = None, ids: Any = None, sites: Any = None, time: Any = None) -> Self:
        """Make the map. `y`, `ids`, `sites` and `time` are each a column's name or a value for each row.

        Labels name new rows. They shape the map only through an encoder that learns from them, such as SPML.
        With `time`, trust is measured on the latest rows, from the earlier ones.
        """
        from fedsom.atlas.fit import fit_table

        options = self.fit_options()
        source = table_of_images(table, options.image_shape).with_roles(label=y, id=ids, site=sites, time=time)
        state = fit_table(source, options)
        self._start(state, unheld=[] if options.keep_rows else list(locate_rows(state, source)))
        return self

    def fit_predict(self, table: Any, y: Any = None, ids: Any = None, sites: Any = None) -> Array:
        """Fit, and give each row's cluster."""
        return self.fit(table, y, ids, sites).clusters_

    def fit_transform(self, table: Any, y: Any = None, ids: Any = None, sites: Any = None) -> Matrix:
        """Fit, and give the rows in the space of the map."""
        return self.fit(table, y, ids, sites).transform(table)

    @property
    def nodes_(self) -> Array:
        """The node of each row that was fitted or added. A loaded atlas knows only the rows that it holds."""
        return np.concatenate([part.nodes for part in self._located()])

    @property
    def clusters_(self) -> Array:
        """The cluster of each of those rows. After `fit`, cluster 0 is the largest."""
        return np.asarray(self.state_.clusters[self.nodes_])

    @property
    def labels_(self) -> Array:
        """`clusters_`, by scikit-learn's name for them."""
        return self.clusters_

    @property
    def n_clusters_(self) -> int:
        return self.state_.n_clusters

    @property
    def trust_(self) -> "HoldoutMetrics | None":
        """With labels: how verdicts did on held-out rows and held-out families."""
        verdicts = self._judging_state().verdicts
        return None if verdicts is None else verdicts.metrics

    def assignments(self) -> "pd.DataFrame":
        """The id, node and cluster of each row in `nodes_`."""
        return to_frame(self.assignment_batches())

    def assignment_batches(self) -> Iterator[Columns]:
        """The same in pieces."""
        return assignment_columns(self.state_, self._located())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        return np.array([f"e{axis}" for axis in range(self.state_.node_map.weights.shape[1])], object)

    def cut(self, n_clusters: int | str) -> Self:
        """Cut the hierarchy at another count, or at "auto". The map stays as it is."""
        from fedsom.fitting.cut import cut_state

        return self._edit(lambda state: cut_state(state, n_clusters))

    def add(self, new: Any, y: Any = None, ids: Any = None) -> Self:
        """Take in new rows. No node moves, nothing is renumbered, and rows that it has are not doubled."""
        from fedsom.fitting.add import add_rows, read_new_rows

        batches = read_new_rows(self.state_, as_table(new).with_roles(label=y, id=ids))
        return self._edit(lambda state: add_rows(state, batches).state)

    def label(self, what: Any, name: Any = None) -> Self:
        """Give held rows the label `name`, or none if it is "". Verdicts follow at once.

        `what` is a selector or a list of ids. Without `name`, it is a mapping of ids to labels, or a table of both.
        """
        from fedsom.query import changes

        target = changes.parse_target(what, self.state_.pipeline.schema, with_labels=name is None)
        return self._edit(lambda state: changes.label(state, target, name).state)

    def remove(self, what: Any) -> Self:
        """Forget the rows of a selector, a list of ids or a table of ids. `save` then leaves no trace of them."""
        from fedsom.query import changes

        target = changes.parse_target(what, self.state_.pipeline.schema, with_labels=False)
        return self._edit(lambda state: changes.remove(state, target).state, erasing=True)

    def refit(self) -> Self:
        """Train again on the held rows, keeping the layout and the cluster numbers where it can.

        `refit_changes_` then lists the clusters that split or merged.
        """
        from fedsom.fitting.refit import refit_state

        def refit(state: AtlasState) -> AtlasState:
            state, changes = refit_state(state, self.encoder, self.device)
            self.refit_changes_: RefitChanges = changes
            for line in str(changes).splitlines():
                log.info(line)
            return state

        return self._edit(refit)

    def save(self, path: PathLike) -> None:
        """Write one file. If it is this atlas's own, and another program has changed it, the changes of both stay."""
        with _editing:
            self._state, self._history = save_state(self.state_, path, self._history)

    def fit_options(self) -> FitOptions:
        """The parameters as one checked value."""
        return FitOptions.from_parameters(self.get_params(deep=False))

    @classmethod
    def of(cls, state: AtlasState) -> Self:
        """An atlas around a finished state, with the parameters that it was fitted with."""
        atlas = cls().set_params(**remembered_parameters(state))
        atlas._start(state, unheld=[])
        return atlas

    def _start(self, state: AtlasState, unheld: list[LocatedRows]) -> None:
        self._state = state
        self._unheld = unheld  # what a fit without rows found
        self._history = None

    def _edit(self, edit: Edit, erasing: bool = False) -> Self:
        with _editing, on_device(self.device):
            self._state = edit(self.state_)
            if self._history is not None:
                self._history = self._history.followed_by(edit, erasing)
        return self

    def _located(self) -> list[LocatedRows]:
        state = self.state_
        if self._unheld and state.reference is None:
            return self._unheld
        reference = state.need_reference("a list of its rows")
        state.warn_if_sampled()
        return [*self._unheld, LocatedRows(reference.metadata, reference.member_nodes)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds what a file would: nothing of rows that were not kept, or that were removed."""
        return vars(self) | ({"_unheld": [], "_history": None} if hasattr(self, "_state") else {})

    def __str__(self) -> str:
        return str(self.overview()) if hasattr(self, "_state") else f"Atlas({self.changed_parameters()})"


def load(path: PathLike) -> Atlas:
    """Open a saved atlas. No code in the file is ever run, and the rows of a large one stay on disk."""
    origin = AtlasFile.open(path)
    atlas = Atlas.of(origin.state)
    atlas._history = History(origin)
    return atlas
