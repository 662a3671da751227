"""`report --no-rows`: an atlas as a page for others may show it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Indices, Matrix, dense
from fedsom.federation.chunk_table import chunk_table
from fedsom.federation.units import EVERY_ROW
from fedsom.federation.without_rows import fit_without_rows
from fedsom.fitting.options import FitOptions
from fedsom.model.metadata import RowMetadata
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import CHUNK_CELLS, Chunk
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.names import respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

_NAME = "This map"
_KEPT_PARAMETERS = ("shape", "n_clusters", "random_state", "map_options")  # as the user gave them, so no secret
_RARE_LEVEL = "(rare)"  # stands for the values that the map has no feature for


def without_rows(
    state: AtlasState,
    min_count: int | None = None,
    *,
    epsilon: float | None = None,
    noise: bool = True,
    unit: str | None = None,
) -> AtlasState:
    """A state that holds only shared figures.

    A map from sites is given as they shared it. The rows of any other map go through `fit --no-rows`, so the result
    has a scaler, nodes and clusters of its own: those of `state` were fitted to the rows, and can reveal them.
    """
    if state.prototypes is not None:
        if min_count is not None or epsilon is not None or not noise or unit is not None:
            raise FedsomError(
                "This map was made under its sites' own terms, which cannot be changed now. Leave out min_count, "
                "epsilon, noise and unit."
            )
        return _as_shared(state, state.prototypes)
    remembered = json.loads(state.parameters)
    parameters = {name: remembered[name] for name in _KEPT_PARAMETERS if name in remembered}
    terms = {"min_count": min_count, "epsilon": epsilon, "noise": noise}
    options = FitOptions.from_parameters(parameters | terms | {"keep_rows": False})
    table = _held_table(state.pipeline.schema, state.need_reference("sharing"), unit)
    return fit_without_rows(table, replace(options, unit=table.options.unit or EVERY_ROW))


def _as_shared(state: AtlasState, prototypes: Prototypes) -> AtlasState:
    """A map from sites, less the rows that were added to it."""
    shared_counts = np.bincount(prototypes.nodes, prototypes.counts, state.node_map.lattice.size)
    if state.reference is not None and not np.allclose(state.stats.counts, shared_counts, rtol=1e-9, atol=1e-6):
        raise FedsomError(
            "This map was glued from some with rows and some without, so its counts cannot be shared. "
            "Glue only maps that were made with --no-rows."
        )
    return replace(state, reference=None, verdicts=None)


def _held_table(schema: Schema, reference: ReferenceRows, unit: str | None) -> Table:
    """The rows that a map holds, as a table in their own units."""
    metadata = reference.metadata
    id_column = (schema.id or "<id>") if metadata.has_ids else None
    site_column = (schema.site or "<site>") if metadata.sites.levels else None
    choices = [name for name in (id_column, site_column, *metadata.annotations) if name is not None]
    unit = id_column if unit is None else respelt([unit], choices)[0]
    if unit not in (None, EVERY_ROW, *choices):
        raise FedsomError(
            f"This map does not keep {unit!r} beside its rows; it has {listing(choices) or 'no such column'}. "
            "Make the map from its table: fedsom fit DATA --no-rows --unit COLUMN"
        )
    options = ColumnOptions(
        label=schema.label or "<label>",
        id=id_column,
        site=site_column,
        unit=unit if unit in choices else None,
        categorical=tuple(schema.categories),
        numeric=schema.numbers,
        image_shape=schema.image_shape,
    )
    return chunk_table(_NAME, _HeldRows(schema, reference, options).chunks, options)


@dataclass(frozen=True)
class _HeldRows:
    schema: Schema
    reference: ReferenceRows
    options: ColumnOptions

    def chunks(self) -> Iterator[Chunk]:
        step = max(1, CHUNK_CELLS // max(self.schema.sets_start, 1))
        for start in range(0, len(self.reference), step):
            members = np.arange(start, min(start + step, len(self.reference)))
            yield self._chunk(members)

    def _chunk(self, members: Indices) -> Chunk:
        schema = self.schema
        rows = self.reference.features(members)
        numbers = schema.original(rows, np.arange(len(schema.numbers)))
        texts = {name: _category(schema, rows, name) for name in schema.categories}
        words = np.array([np.where(text.codes >= 0, np.inf, np.nan) for text in texts.values()])
        cells = np.hstack([numbers, words.reshape(len(texts), len(members)).T])
        sets = {name: _named_items(schema, rows, name) for name, block in schema.sets.items() if not block.is_opaque}
        naming = self._naming(self.reference.metadata.take(members))
        return Chunk((*schema.numbers, *texts), cells, texts | naming, sets=sets)

    def _naming(self, metadata: RowMetadata) -> dict[str, Categorical]:
        options = self.options
        texts = {name: text for name, text in metadata.annotations.items() if name == options.unit}
        roles = {options.label: metadata.labels, options.site: metadata.sites, options.id: metadata.id_text()}
        return texts | {name: text for name, text in roles.items() if name is not None}


def _category(schema: Schema, rows: Matrix, name: str) -> Categorical:
    levels = Categorical.of((*schema.categories[name], _RARE_LEVEL))
    start, stop = schema.category_ranges[name]
    return Categorical(levels.codes[dense(rows[:, start:stop]).argmax(axis=1)], levels.levels)


def _named_items(schema: Schema, rows: Matrix, name: str) -> ItemSets:
    items = schema.sets[name].items
    start, _ = schema.set_ranges[name]
    cells = sparse.coo_array(rows[:, start : start + len(items)])
    return ItemSets.of_names(cells.row, cells.col, items, rows.shape[0])
