"""The explorer as the service shows it: the same page, whose lists, values and paths come from the whole atlas."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Mask
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.query.path import describe_path
from fedsom.query.select import selected_nodes
from fedsom.query.stops import find_stops
from fedsom.tables.categorical import Categorical
from fedsom.tables.csv_output import Columns
from fedsom.tables.table import Table
from fedsom.viz.explanations import Wording
from fedsom.viz.explorer.packing import pack
from fedsom.viz.explorer.page import Badge, Page, render
from fedsom.viz.new_rows import new_rows_layer
from fedsom.viz.note_taking import collecting_notes
from fedsom.viz.report import content_of
from fedsom.viz.row_lists import central_first, list_members, member_cells
from fedsom.viz.sampling import fair_share

_BADGE = Badge("Served", "This page asks the service, which knows the whole map. Whoever has its address can too.")
_MAX_FOUND = 8  # ids, for a search
_LINES_AT_ONCE = 50_000  # of a download


@dataclass(frozen=True)
class Choice:
    """Some members, as the page points at them. With nothing set, it is all of them."""

    k: int  # the number of clusters
    cluster: int | None = None
    node: int | None = None
    cell: str | None = None  # with `value`, only the rows that have it in this column of the lists
    value: str = ""  # empty for a blank


class ServedExplorer:
    """Answers for the page of one state. Each is packed as the page's own data is."""

    def __init__(self, state: AtlasState, title: str, version: str) -> None:
        self._state = state
        self._title = title
        self._version = version
        self._page: Page | None = None
        self._wording: Wording | None = None
        self._drawing = threading.Lock()

    def page(self) -> Page:
        """Drawn once, on first use."""
        with self._drawing:
            if self._page is None:
                content = content_of(self._state, self._title, with_other_cuts=False)
                self._page = render(replace(content, badge=_BADGE, served_version=self._version))
        return self._page

    def members(self, choice: Choice, limit: int) -> str:
        """The first members of a choice, a few from each node, and how many there are in all."""
        members = self._chosen_members(choice)
        has_room = fair_share(self._reference.member_nodes[members], limit)
        return self._pack_listing(members[has_room], len(members))

    def member_batches(self, choice: Choice) -> Iterator[Columns]:
        """All members of a choice, as the lines of a download."""
        members = self._chosen_members(choice)
        clusters = self._clusters(choice.k)
        metadata = self._reference.metadata

        def batch(some: Indices) -> Columns:
            nodes = self._reference.member_nodes[some]
            cells = {name: column.take(some) for name, column in member_cells(metadata).items()}
            return {"id": metadata.id_cells(some), "node": nodes, "cluster": clusters[nodes], **cells}

        return map(batch, np.array_split(members, 1 + len(members) // _LINES_AT_ONCE))

    def find(self, text: str, node: int | None = None) -> str:
        """The first members with this id or row number, and then those whose id starts so."""
        metadata = self._reference.metadata
        equal = metadata.id_column.equal_to(text)
        if text.isdecimal() and not len(equal):
            numbered = np.flatnonzero(metadata.positions == float(text))
            equal = numbered[metadata.ids.take(numbered).codes < 0]
        similar = np.setdiff1d(metadata.id_column.starting_with(text), equal, assume_unique=True)
        members = np.append(equal, similar)
        if node is not None:
            members = members[self._reference.member_nodes[members] == node]
        return self._pack_listing(members[:_MAX_FOUND], len(members))

    def differences(self, choice: Choice) -> str:
        """What `explain` says of a cluster or a node."""
        return pack(self._words().differences(self._state, self._chosen_nodes(choice)))

    def path(self, start: int, end: int) -> str:
        """What `path` says of two nodes."""
        stops, _ = find_stops(self._state, f"node:{start}", f"node:{end}")
        path = describe_path(self._state, stops, "smooth")
        listing = list_members(self._state.pipeline.schema, self._reference, np.array([stop.member for stop in stops]))
        steps = [
            {"row": row, "node": step.node, "distance": step.distance, "shifts": self._words().shifts(step.shifts)}
            for row, step in enumerate(path.steps)
        ]
        return pack({"listing": listing, "steps": steps, "direct": path.direct_distance})

    def new_rows(self, table: Table) -> str:
        """The layer of a table or a file that was dropped on the page."""
        with collecting_notes() as notes:
            layer = new_rows_layer(self._state, table)
        return pack(replace(layer, findings=(*layer.findings, *notes)))

    @property
    def _reference(self) -> ReferenceRows:
        return self._state.need_reference("a list of rows")

    def _words(self) -> Wording:
        self._wording = self._wording or Wording(self._state.pipeline.schema)
        return self._wording

    def _clusters(self, count: int) -> Indices:
        return self._state.clusters if count == self._state.n_clusters else self._state.hierarchy.cut(count)

    def _chosen_nodes(self, choice: Choice) -> Mask:
        if choice.node is not None:
            return selected_nodes(self._state, "node", str(choice.node))
        clusters = self._clusters(choice.k)
        return np.ones(len(clusters), bool) if choice.cluster is None else np.asarray(clusters == choice.cluster)

    def _chosen_members(self, choice: Choice) -> Indices:
        is_chosen = self._chosen_nodes(choice)[self._reference.member_nodes]
        if choice.cell is not None:
            column = member_cells(self._reference.metadata).get(choice.cell)
            if not isinstance(column, Categorical):
                raise FedsomError(f"The rows that this map holds have no {choice.cell[:80]!r}.")
            is_chosen &= column.codes_in([choice.value]) == 0
        return central_first(self._reference, np.flatnonzero(is_chosen))

    def _pack_listing(self, members: Indices, total: int) -> str:
        return pack({"listing": list_members(self._state.pipeline.schema, self._reference, members), "total": total})
