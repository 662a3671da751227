"""What the user points at: `id:…`, `label:…`, `cluster:…`, `node:…`, or rows that are new to the map."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, listing, suggestion
from fedsom.base.matrices import Array
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState

_FORMS = "Write id:ID, label:NAME, cluster:NUMBER or node:NUMBER, or name a file of rows (FILE, or FILE#ID for one)."


@dataclass(frozen=True)
class Selection:
    title: str
    kind: str  # "id", "label", "cluster", "node" or "new"
    source: ReferenceRows  # the atlas's own, or the new rows
    at: Array  # positions among those members

    def central(self) -> int:
        """The member that stands for the rest: the one nearest the weight of their fullest node."""
        nodes = self.source.member_nodes[self.at]
        there = self.at[nodes == np.bincount(nodes).argmax()]
        return int(there[self.source.squared_errors[self.source.row_of[there]].argmin()])

    def rows(self) -> Array:
        """Its distinct rows' positions in `source.rows`."""
        return np.flatnonzero(np.bincount(self.source.row_of[self.at]))


def select(state: AtlasState, what: Any, purpose: str) -> Selection:
    what = f"id:{what}" if isinstance(what, Integral) else what
    kind, value = split_selector(what)
    if kind == "new":
        return _new_rows(state, what)
    reference = state.need_reference(purpose)
    if kind == "id":
        at = find_id(reference.metadata, value, "this map")
    elif kind == "label":
        at = np.flatnonzero(reference.metadata.labels.codes == find_label(reference.metadata.labels.levels, value))
    else:
        at = np.flatnonzero(selected_nodes(state, kind, value)[reference.member_nodes])
    if not len(at):
        raise FedsomError(f"The map holds no row in {what}. Choose an occupied one; fedsom report shows them.")
    return Selection(what, kind, reference, at)


def split_selector(what: Any) -> tuple[str, str]:
    kind, colon, value = what.partition(":") if isinstance(what, str) else ("", "", "")
    known = colon and kind.strip().lower() in ("id", "label", "cluster", "node")
    return (kind.strip().lower(), value.strip()) if known else ("new", "")


def selected_nodes(state: AtlasState, kind: str, value: str) -> Array:
    """For each node, whether it is in this "cluster" or is this "node". A node may be given as row,column."""
    lattice, parts = state.node_map.lattice, [part.strip() for part in value.strip("()").split(",")]
    limits = (state.n_clusters,) if kind == "cluster" else lattice.shape if len(parts) > 1 else (lattice.size,)
    numbers = [int(part) if part.isdecimal() and len(part) < 12 else -1 for part in parts]
    if len(numbers) != len(limits) or not all(0 <= n < limit for n, limit in zip(numbers, limits, strict=True)):
        last = ",".join(str(limit - 1) for limit in limits)
        raise FedsomError(f"There is no {kind} {value[:80]!r}. They run from {','.join('0' * len(limits))} to {last}.")
    numbered = state.clusters if kind == "cluster" else np.arange(lattice.size)
    return np.asarray(numbered == np.ravel_multi_index(numbers, limits))


def find_label(levels: tuple[str, ...], value: str) -> int:
    if not levels:
        raise FedsomError("This map has no labels. Fit it with --label COLUMN, or point at a cluster:NUMBER.")
    matches = [value] if value in levels else [level for level in levels if level.casefold() == value.casefold()]
    if len(matches) != 1:
        raise FedsomError(f"There is no label {value[:80]!r}. {suggestion(value, levels)}")
    return levels.index(matches[0])


def find_id(names: RowMetadata, value: str, where: str) -> Array:
    """The one member with this id or, failing that, whose id starts so."""
    ids = names.ids
    if value in ids.levels:
        return np.flatnonzero(ids.codes == ids.levels.index(value))[:1]
    number = int(value) if value.isdecimal() and len(value) < 19 else -1
    if len(numbered := np.flatnonzero((names.positions == number) & (ids.codes < 0))):
        return numbered[:1]
    start = value.casefold()
    matches = [code for code, level in enumerate(ids.levels) if level.casefold().startswith(start)]
    if len(matches) == 1:
        return np.flatnonzero(ids.codes == matches[0])[:1]
    if matches:
        some = listing(ids.levels[code] for code in matches[:3])
        raise FedsomError(f"{len(matches):,} ids start with {value[:80]!r}, such as {some}. Give more of it.")
    raise FedsomError(
        f"There is no id {value[:80]!r} in {where}. Its ids are like {listing(names.id_values(slice(2)))}."
    )


def _new_rows(state: AtlasState, what: Any) -> Selection:
    from fedsom.model.batches import read_all
    from fedsom.tables.table import as_table

    wanted = None
    if isinstance(what, str) and not os.path.isfile(what):  # noqa: PTH113 (Path.is_file raises on a very long name)
        path, _, wanted = what.rpartition("#")
        if not os.path.isfile(path):  # noqa: PTH113
            raise FedsomError(f"{what[:80]!r} points at nothing. {_FORMS}")
        what = path
    is_bare_row = isinstance(what, np.ndarray | list | tuple) and np.ndim(what) == 1
    table = as_table([list(what)] if is_bare_row else what)
    batch = read_all(state.pipeline.schema, table)
    at = np.arange(len(batch.metadata)) if wanted is None else find_id(batch.metadata, wanted, table.name)
    reference = ReferenceRows.of(batch.rows[at], batch.metadata.take(at), state.locate)
    title = table.name + ("" if wanted is None else f"#{wanted}") if table.files else "the new data"
    return Selection(title, "new", reference, np.arange(len(at)))
