"""Which rows a `label` or a `remove` is about, and the change itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fedsom.base.display import from_spreadsheet, several
from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Indices
from fedsom.base.progress import log
from fedsom.fitting.label import label_rows, rename_label
from fedsom.fitting.remove import remove_rows
from fedsom.model.metadata import RowMetadata
from fedsom.model.state import AtlasState
from fedsom.query.select import NEW, Selector, expect_whole_id, parse_selector, select
from fedsom.tables.categorical import Categorical
from fedsom.tables.names import find_column, respelt, sounds_like_id
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table, as_table


class Change(NamedTuple):
    state: AtlasState
    n_rows: int


@dataclass(frozen=True)
class IdList:
    """Rows by their ids, as a file or a caller listed them."""

    source: str
    ids: Categorical
    labels: Categorical | None = None
    nodes: Categorical | None = None  # where the list says that they lie, as the output of `place` does


def parse_target(what: Any, schema: Schema, with_labels: bool) -> Selector | IdList:
    """From a selector, a list of ids, a mapping of ids to labels, or a table of ids that may have labels."""
    selector = parse_selector(what)
    if selector.kind != NEW:
        return selector
    if isinstance(what, str) and not os.path.exists(what):  # noqa: PTH110 (Path.exists raises on a very long name)
        raise FedsomError(
            f"{what[:80]!r} points at nothing. Write id:ID, label:NAME, cluster:NUMBER, node:NUMBER or site:NAME, "
            "or name a file of ids."
        )
    if isinstance(what, Mapping):
        return IdList("the mapping", _as_text(list(what)), _as_text(list(what.values())).as_category())
    if isinstance(what, list | tuple | set | range) or getattr(what, "ndim", None) == 1:
        return IdList("the list", _as_text(list(what)))
    return _read_id_list(as_table(what), schema, with_labels)


def label(state: AtlasState, target: Selector | IdList, name: object | None) -> Change:
    """Give the rows the label `name`, or none if it is "". If it is None, each gets the label that its list has."""
    given = None if name is None else _as_text([name]).as_category()
    if isinstance(target, IdList):
        members, entries = _find_listed(state, target)
        labels = _listed_labels(target, entries) if given is None else given.take(np.zeros(len(members), int))
        if given is None:  # a blank in a list says nothing
            members = members[labels.codes >= 0]
            labels = labels.take(np.flatnonzero(labels.codes >= 0))
        return Change(label_rows(state, members, labels), len(members))
    if given is None:
        raise FedsomError(f"Say which label {target.kind}:{target.value[:80]} is to get: --as NAME")
    if target.kind == "label" and state.prototypes is not None and target.value in state.label_counts.levels:
        state = rename_label(state, target.value, given.values()[0])
        if state.reference is None or target.value not in state.reference.metadata.labels.levels:
            return Change(state, 0)
    members = _find_selected(state, target)
    return Change(label_rows(state, members, given.take(np.zeros(len(members), int))), len(members))


def remove(state: AtlasState, target: Selector | IdList) -> Change:
    members = _find_listed(state, target)[0] if isinstance(target, IdList) else _find_selected(state, target)
    return Change(remove_rows(state, members), len(members))


def _find_selected(state: AtlasState, selector: Selector) -> Indices:
    selection = select(state, f"{selector.kind}:{selector.value}", "this change")
    state.warn_if_sampled()
    if selector.kind == "id":
        expect_whole_id(selection, selector.value)
    return selection.members


def _find_listed(state: AtlasState, listed: IdList) -> tuple[Indices, Indices]:
    """The members that the list names, and for each the last entry that does."""
    reference = state.need_reference("this change")
    state.warn_if_sampled()
    ids = listed.ids.levels
    last_entry = np.full(len(ids) + 1, -1)
    last_entry[listed.ids.codes] = np.arange(len(listed.ids))
    id_of = _match_ids(reference.metadata, ids)
    members = np.flatnonzero(id_of >= 0)
    entries = last_entry[id_of[members]]
    unknown = [ids[code] for code in np.setdiff1d(np.arange(len(ids)), id_of[members])]
    if not len(members):
        raise FedsomError(
            f"No id of {listed.source} is in this map (they are like {listing(ids[:2])}). "
            "If they are new rows, take them in first: fedsom add MAP DATA"
        )
    if listed.nodes is not None and not reference.metadata.has_ids:
        stated = listed.nodes.values(entries)
        if (stated != reference.nodes[reference.row_of[members]].astype(str)).any():
            raise FedsomError(
                f"The rows of {listed.source} are numbered as in another table, not as in this map, which has no "
                "ids. Fit it with --id COLUMN, or take the numbers from: fedsom export"
            )
    if unknown:
        log.warning(f"The map lacks {several(len(unknown), 'id')} of {listed.source}: {listing(unknown, 3)}.")
    return members, entries


def _match_ids(metadata: RowMetadata, ids: tuple[str, ...]) -> Indices:
    """For each member, the position of its id among `ids`, or -1. A hash matches in either case."""
    if not metadata.has_ids:
        spellings = Categorical.of_numbers(metadata.positions)
        return spellings.codes_in(ids)
    hashes = [text if len(text) >= 32 and text.isalnum() else "\0" for text in ids]
    spellings_tried = [*ids, *map(from_spreadsheet, ids), *map(str.lower, hashes), *map(str.upper, hashes), ""]
    found = metadata.id_column.positions_in(spellings_tried)
    id_of = np.where(found >= 0, found % max(len(ids), 1), -1)
    nameless = np.flatnonzero(found == len(spellings_tried) - 1)
    id_of[nameless] = Categorical.of_numbers(metadata.positions[nameless]).codes_in(ids)
    return id_of


def _listed_labels(listed: IdList, entries: Indices) -> Categorical:
    if listed.labels is None:
        raise FedsomError(f"There are no labels in {listed.source}. Name their column with --label, or give --as NAME.")
    return listed.labels.take(entries)


def _read_id_list(table: Table, schema: Schema, with_labels: bool) -> IdList:
    likely = [name for name in (schema.id, schema.label, "id", "label") if name is not None]
    table = table.expecting(likely, [*likely, "0", "1"])
    columns = table.columns
    id_column = _choose_column(table, table.options.id, [schema.id, "id", *filter(sounds_like_id, columns)])
    if id_column is None and len(columns) > 2:
        raise FedsomError(f"Which column of {table.name} has the ids? Name it with --id; there are {listing(columns)}.")
    id_column = id_column or columns[0]
    others = [name for name in columns if name != id_column]
    only_other = others[0] if len(others) == 1 else None
    label_column = _choose_column(table, table.options.label, [schema.label, "label", only_other])
    chunks = list(table.expecting(as_text=[id_column, label_column or id_column]).chunks())
    if not chunks:
        raise FedsomError(f"{table.name} has no rows that meet the conditions.")

    def read(column: str) -> Categorical:
        return Categorical.joined([chunk.text(column) for chunk in chunks])

    listed = IdList(table.name, read(id_column), nodes=read("node") if "node" in columns else None)
    if with_labels and label_column is not None:
        return replace(listed, labels=read(label_column).mapped(from_spreadsheet).as_category())
    return listed


def _choose_column(table: Table, given: str | None, likely: list[str | None]) -> str | None:
    if given is not None:
        return find_column(given, table.columns, table.name)
    spelt = respelt([name for name in likely if name is not None], table.columns)
    return next((name for name in spelt if name in table.columns), None)


def _as_text(values: Any) -> Categorical:
    if all(isinstance(value, str) for value in values):  # as from the command line, which then needs no Arrow
        return Categorical.of(values)
    from fedsom.tables.arrow import text_of

    return text_of(values)
