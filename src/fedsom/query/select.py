"""What the user points at: `id:…`, `label:…`, `cluster:…`, `node:…`, `site:…`, or rows that are new to the map."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, listing, suggestion
from fedsom.base.matrices import Indices, Mask
from fedsom.model.batches import Batch, read_all
from fedsom.model.completion import complete, read_completed
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.tables.table import Table, as_table

NEW = "new"  # the kind of a selection of rows that the map does not hold
_KINDS = ("id", "label", "cluster", "node", "site")
_FORMS = (
    "Write id:ID, label:NAME, cluster:NUMBER, node:NUMBER or site:NAME, "
    "or name a file of rows (FILE, or FILE#ID for one)."
)
_HASH = re.compile(r"[0-9a-fA-F]{32,}")
_MAX_DIGITS = 18  # of a row number: more would not fit 64 bits
_COMPARED_IDS = 1000  # of those that start alike; among so many, two differ


class Selector(NamedTuple):
    kind: str  # one of `_KINDS`, or `NEW`
    value: str


@dataclass(frozen=True)
class Selection:
    title: str
    kind: str
    source: ReferenceRows  # the atlas's own, or the new rows
    members: Indices  # positions among its members, rising

    def central(self) -> int:
        """The member that stands for the rest: the one nearest the weight of their fullest node."""
        if self.kind == "id":
            return int(self.members[0])
        rows = self.source.row_of[self.members]
        nodes = self.source.nodes[rows]
        on_fullest = np.flatnonzero(nodes == np.bincount(nodes).argmax())
        errors = self.source.squared_errors[rows[on_fullest]]
        nearest = on_fullest[errors == errors.min()]
        return int(self.members[nearest[rows[nearest].argmin()]])  # a tie falls as among the representatives

    def rows(self) -> Indices:
        """Its distinct rows' positions in `source.rows`."""
        is_chosen = np.zeros(len(self.source.rows), bool)
        is_chosen[self.source.row_of[self.members]] = True
        return np.flatnonzero(is_chosen)


def select(state: AtlasState, what: Any, purpose: str) -> Selection:
    """The rows that a selector, a row number or a table stands for. `purpose` is for the message if there are none."""
    kind, value = parse_selector(what)
    if kind == NEW:
        return _new_rows(state, what)
    reference = state.need_reference(purpose)
    metadata = reference.metadata
    if kind == "id":
        members = find_id(metadata, value, "this map")
    elif kind == "label":
        members = np.flatnonzero(metadata.labels.codes == find_label(metadata.labels.levels, value))
    elif kind == "site":
        members = np.flatnonzero(metadata.sites.codes == _find_held_site(state, metadata, value))
    else:
        members = np.flatnonzero(selected_nodes(state, kind, value)[reference.member_nodes])
    title = what if isinstance(what, str) else f"{kind}:{value}"
    if not len(members):
        raise FedsomError(f"The map holds no row in {title}. Choose an occupied one; fedsom report shows them.")
    return Selection(title, kind, reference, members)


def parse_selector(what: Any) -> Selector:
    if isinstance(what, Integral):
        return Selector("id", str(what))
    if isinstance(what, str):
        kind, colon, value = what.partition(":")
        if colon and kind.strip().lower() in _KINDS:
            return Selector(kind.strip().lower(), value.strip())
    return Selector(NEW, "")


def selected_nodes(state: AtlasState, kind: str, value: str) -> Mask:
    """For each node, whether it is in this "cluster" or is this "node". A node may be given as row,column."""
    lattice = state.node_map.lattice
    parts = [part.strip() for part in value.strip("()").split(",")]
    if kind == "cluster":
        limits: tuple[int, ...] = (state.n_clusters,)
    else:
        limits = lattice.shape if len(parts) > 1 else (lattice.size,)
    numbers = [_whole_number(part) for part in parts]
    if len(numbers) != len(limits) or not all(0 <= n < limit for n, limit in zip(numbers, limits, strict=True)):
        first = ",".join("0" for _ in limits)
        last = ",".join(str(limit - 1) for limit in limits)
        raise FedsomError(f"There is no {kind} {value[:80]!r}. They run from {first} to {last}.")
    numbered = state.clusters if kind == "cluster" else np.arange(lattice.size)
    return np.asarray(numbered == np.ravel_multi_index(numbers, limits))


def find_label(levels: tuple[str, ...], value: str) -> int:
    """The position of a label, which may be typed in another case."""
    if not levels:
        raise FedsomError("This map has no labels. Fit it with --label COLUMN, or point at a cluster:NUMBER.")
    return _find_level(levels, value, "label")


def find_site(levels: tuple[str, ...], value: str) -> int:
    if not levels:
        raise FedsomError("This map has no sites. Fit it with --site COLUMN, or point at a cluster:NUMBER.")
    return _find_level(levels, value, "site")


def find_id(metadata: RowMetadata, value: str, where: str) -> Indices:
    """The members with this id or, failing that, with the one id that starts so."""
    members = _members_with_id(metadata, value)
    if len(members):
        return members
    members = metadata.id_column.starting_with(value)
    _check_one_id(metadata, members, value, where)
    return members


def expect_whole_id(selection: Selection, value: str) -> None:
    """Before a change: the start of a hash is as good as the hash, but "row1" must never stand for "row10"."""
    found = str(selection.source.metadata.id_text(selection.members[:1]).values()[0])
    if found != value and not _HASH.fullmatch(found):
        raise FedsomError(f"There is no id {value[:80]!r} in this map. Did you mean {found[:80]!r}?")


def _members_with_id(metadata: RowMetadata, value: str) -> Indices:
    """A row that has no id goes by its number."""
    members = metadata.id_column.equal_to(value) if value else np.zeros(0, int)
    if len(members) or _whole_number(value) < 0:
        return members
    numbered = np.flatnonzero(metadata.positions == _whole_number(value))
    return numbered[metadata.ids.take(numbered).codes < 0]


def _check_one_id(metadata: RowMetadata, members: Indices, start: str, where: str) -> None:
    ids = metadata.ids.take(members[:_COMPARED_IDS]).levels
    if len(ids) > 1:
        count = f"{len(ids):,}" if len(members) <= _COMPARED_IDS else f"About {len(members):,}"
        raise FedsomError(f"{count} ids start with {start[:80]!r}, such as {listing(ids[:3])}. Give more of it.")
    if not ids:
        examples = listing(metadata.id_values(slice(2)))
        raise FedsomError(f"There is no id {start[:80]!r} in {where}. Its ids are like {examples}.")


def _find_level(levels: tuple[str, ...], value: str, kind: str) -> int:
    matches = [value] if value in levels else [level for level in levels if level.casefold() == value.casefold()]
    if len(matches) != 1:
        raise FedsomError(f"There is no {kind} {value[:80]!r}. {suggestion(value, levels)}")
    return levels.index(matches[0])


def _find_held_site(state: AtlasState, metadata: RowMetadata, value: str) -> int:
    if value in state.site_counts.levels and value not in metadata.sites.levels:
        raise FedsomError(f"The rows of site {value[:80]!r} stayed there. Only explain can use what it shared.")
    return find_site(metadata.sites.levels, value)


def _whole_number(text: str) -> int:
    """Or -1."""
    return int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else -1


def _new_rows(state: AtlasState, what: Any) -> Selection:
    wanted_id = None
    if isinstance(what, str) and not os.path.exists(what):  # noqa: PTH110 (Path.exists raises on a very long name)
        path, _, wanted_id = what.rpartition("#")
        if not os.path.exists(path):  # noqa: PTH110
            raise FedsomError(f"{what[:80]!r} points at nothing. {_FORMS}")
        what = path
    table = _as_rows(what)
    title = table.name if table.files else "the new data"
    if wanted_id is None:
        batch = complete(read_all(state.pipeline.schema, table), state)
    else:
        batch = _row_with_id(read_completed(state, table, "Reading rows"), wanted_id, table.name)
        title += f"#{wanted_id}"
    source = ReferenceRows.of(batch.rows, batch.metadata, state.locate)
    return Selection(title, NEW, source, np.arange(len(source)))


def _as_rows(what: Any) -> Table:
    """One row may be given as its bare values."""
    is_sequence = isinstance(what, np.ndarray | list | tuple) and len(what) > 0
    is_bare_row = is_sequence and all(cell is None or np.isscalar(cell) for cell in what)
    names_files = is_bare_row and all(isinstance(cell, bytes) or os.path.exists(str(cell)) for cell in what)  # noqa: PTH110
    return as_table([list(what)] if is_bare_row and (isinstance(what, np.ndarray) or not names_files) else what)


def _row_with_id(batches: Iterable[Batch], value: str, where: str) -> Batch:
    """Reading stops at the row. Until then, only the rows whose id starts so are held, and one for a message."""
    held: list[Batch] = []
    for batch in batches:
        exact = _members_with_id(batch.metadata, value)
        if len(exact):
            return _take(batch, exact[:1])
        similar = batch.metadata.id_column.starting_with(value)[:_COMPARED_IDS]
        if not held:
            held.append(_take(batch, np.setdiff1d([0], similar)))
        if len(similar):
            held.append(_take(batch, similar))
    candidates = Batch.joined(held)
    return _take(candidates, find_id(candidates.metadata, value, where)[:1])


def _take(batch: Batch, members: Indices) -> Batch:
    return Batch(batch.rows[members], batch.metadata.take(members))
