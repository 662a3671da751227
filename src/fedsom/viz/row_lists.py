"""Rows by name, as the explorer lists, searches and downloads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedsom.base.matrices import Array, Indices
from fedsom.model.ids import IdColumn, PackedIds
from fedsom.model.metadata import RowMetadata
from fedsom.model.reference import ReferenceRows
from fedsom.tables.categorical import Categorical
from fedsom.tables.csv_output import Columns
from fedsom.tables.schema import Schema
from fedsom.viz.pixels import THUMBNAIL_SIDE, Pictures, pixels_of, thumbnails_within
from fedsom.viz.sampling import fair_share

MAX_ID_BYTES = 32_000_000  # 500,000 SHA-256 ids, which make a page of about 25 MB
MAX_LISTED = 1_000_000  # however short the ids are: the page scans its list at each key that is pressed
MAX_ANNOTATION_BYTES = 8_000_000  # of all annotations' distinct values together
PICTURE_BYTES = 3_000_000
_OWN_CELLS = ("id", "node", "cluster", "label", "site")


@dataclass(frozen=True)
class Utf8Texts:
    """Strings end to end in UTF-8, which a page can search without making a string of each."""

    data: NDArray[np.uint8]
    lengths: Indices

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Utf8Texts":
        packed = PackedIds.of(texts)
        return cls(packed.data, np.diff(packed.offsets))


@dataclass(frozen=True)
class TextCells:
    codes: Indices  # positions in `levels`; -1 for a blank
    levels: Utf8Texts

    @classmethod
    def of(cls, column: Categorical) -> "TextCells":
        return cls(column.codes, Utf8Texts.of(column.levels))


@dataclass(frozen=True)
class Listing:
    """Some rows by name. Those of one node are in the order in which to show them."""

    ids: Utf8Texts
    nodes: Indices
    cells: tuple[tuple[str, TextCells | Array], ...]  # whatever else is known of them, by name
    pictures: Pictures | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    @classmethod
    def of(cls, ids: Categorical, nodes: Indices, cells: Columns) -> "Listing":
        packed = {name: TextCells.of(cell) if isinstance(cell, Categorical) else cell for name, cell in cells.items()}
        return cls(Utf8Texts.of(ids.values().tolist()), nodes, tuple(packed.items()))


def annotation_cell(name: str) -> str:
    """The name under which an annotation is listed, which is never that of one of the map's own columns."""
    return f"{name}_" if name.rstrip("_") in _OWN_CELLS else name


def member_cells(metadata: RowMetadata) -> dict[str, Categorical | IdColumn]:
    """The label, the site and the annotations of all members, less those that are blank throughout."""
    columns = {"label": metadata.labels, "site": metadata.sites}
    columns |= {annotation_cell(name): column for name, column in metadata.annotations.items()}
    cells: dict[str, Categorical | IdColumn] = {name: column for name, column in columns.items() if column.levels}
    return cells | {annotation_cell(name): column for name, column in metadata.details.items() if column.has_any}


def rows_within_limit(id_bytes: int, n_rows: int) -> int:
    """How many rows a page lists, if `n_rows` have ids of this many bytes in all."""
    return min(MAX_LISTED, MAX_ID_BYTES * n_rows // max(id_bytes, 1))


def members_to_list(reference: ReferenceRows, needed: Indices) -> Indices:
    """All members, by node and the most central first. Past the limit, the `needed` and each node's most central."""
    id_bytes = _text_bytes(reference.metadata.id_column)
    members = central_first(reference, np.arange(len(reference)))
    has_room = fair_share(reference.member_nodes[members], rows_within_limit(id_bytes, len(reference)))
    return members[has_room | np.isin(members, needed)]


def central_first(reference: ReferenceRows, members: Indices) -> Indices:
    """The members in order of their node, and then of their distance from its weight."""
    rows = reference.row_of[members]
    return members[np.lexsort((reference.squared_errors[rows], reference.nodes[rows]))]


def list_members(schema: Schema, reference: ReferenceRows, members: Indices) -> Listing:
    """These members in this order, with the annotations that fit and, for images, the first few of each node."""
    columns = member_cells(reference.metadata)
    cells = {name: columns[name].take(members) for name in _cells_that_fit(columns, len(members) / len(reference))}
    nodes = reference.member_nodes[members]
    listing = Listing.of(reference.metadata.id_text(members), nodes, cells)
    if not schema.image_shape or not len(members):
        return listing
    by_node = np.argsort(nodes, kind="stable")
    owners = np.sort(by_node[fair_share(nodes[by_node], thumbnails_within(schema, PICTURE_BYTES))])
    pixels = pixels_of(schema, reference.features(members[owners]), THUMBNAIL_SIDE)
    return replace(listing, pictures=Pictures(pixels, owners))


def _cells_that_fit(cells: dict[str, Categorical | IdColumn], share_listed: float) -> list[str]:
    """The names of the label and the site, and of the annotations from the shortest up, in their own order."""
    sizes = {name: _text_bytes(column, share_listed) for name, column in cells.items() if name not in _OWN_CELLS}
    shortest_first = sorted(sizes, key=sizes.__getitem__)
    running_sizes = np.cumsum([sizes[name] for name in shortest_first])
    too_long = {name for name, size in zip(shortest_first, running_sizes, strict=True) if size > MAX_ANNOTATION_BYTES}
    return [name for name in cells if name not in too_long]


def _text_bytes(column: Categorical | IdColumn, share_listed: float = 1) -> int:
    """About the size of the distinct texts that this share of a column's rows has."""
    if isinstance(column, IdColumn):
        return round(share_listed * sum(len(part.data) for part in column.parts))
    n_listed = share_listed * len(column)
    return round(sum(map(len, column.levels)) * min(1, n_listed / len(column.levels)))
