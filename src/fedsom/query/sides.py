"""The two sides of a comparison: some rows and the others, or the shared means that stand for them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Indices, Matrix, sample_positions
from fedsom.model.prototypes import Prototypes
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.query.select import NEW, Selection, find_label, find_site, parse_selector, select, selected_nodes
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema
from fedsom.tables.set_block import SetBlock

THE_REST = "the rest"


class HeldSides(NamedTuple):
    chosen: Selection
    other: Selection


@dataclass(frozen=True)
class SharedSide:
    """Rows that stayed at their sites."""

    title: str
    counts: Floats  # (prototypes,) of its rows behind each

    def sample(self, schema: Schema, prototypes: Prototypes, size: int, rng: np.random.Generator) -> Matrix:
        """Means, drawn by the rows behind them. Each keeps an item about as often as those rows have it."""
        means = prototypes.rows[rng.choice(len(self.counts), size, p=self.counts / self.counts.sum())]
        if not schema.sets:
            return means
        rows = sparse.csr_array(means)
        features = [rows[:, : schema.sets_start]]
        for name, block in schema.sets.items():
            start, _ = schema.set_ranges[name]
            shares = _item_shares(block, rows[:, start : start + len(block.items)])
            shares.data = (rng.random(shares.nnz) < shares.data).astype(np.float32)
            features += [shares, sparse.csr_array((size, block.width - len(block.items)), dtype=np.float32)]
        return sparse.hstack(features, format="csr")


def held_sides(state: AtlasState, what: Any, against: Any) -> HeldSides:
    """Where one side holds the other, it is compared with what remains of it."""
    reference = state.need_reference("this explanation")
    chosen = select(state, what, "this explanation")
    if against is None:
        other = Selection(THE_REST, "", reference, np.arange(len(reference)))
    else:
        other = select(state, against, "this explanation")
    if other.source is chosen.source:
        if len(chosen.members) <= len(other.members):
            other = _without(other, chosen)
        else:
            chosen = _without(chosen, other)
    if not len(chosen.members) or not len(other.members):
        raise FedsomError(f"{chosen.title} and {other.title} leave nothing to compare: they are the same rows.")
    return HeldSides(chosen, other)


def sample_rows(source: ReferenceRows, rows: Indices, size: int, rng: np.random.Generator) -> Matrix:
    """The features of at most `size` of these distinct rows."""
    return source.rows[rows[sample_positions(len(rows), size, rng)]]


def can_use_prototypes(state: AtlasState, what: Any, against: Any) -> bool:
    """Sites share nothing of a single row."""
    kinds = {parse_selector(side).kind for side in (what, against) if side is not None}
    return state.prototypes is not None and not kinds & {"id", NEW}


def shared_sides(
    state: AtlasState, prototypes: Prototypes, what: str, against: str | None
) -> tuple[SharedSide, SharedSide]:
    """The rows behind each prototype that belong to `what`, and to `against` or the rest."""
    chosen = SharedSide(what, _shared_counts(state, prototypes, what))
    remaining = np.maximum(prototypes.counts - chosen.counts, 0)
    if against is None:
        other = SharedSide(THE_REST, remaining)
    else:
        other = SharedSide(against, np.minimum(_shared_counts(state, prototypes, against), remaining))
    for side in (chosen, other):
        if not side.counts.any():
            raise FedsomError(f"No shared rows lie in {side.title}.")
    return chosen, other


def _item_shares(block: SetBlock, means: sparse.csr_array) -> sparse.csr_array:
    """About which share of a mean's rows has each named item.

    A row's item is its weight times a factor that gives the row the block's length. Taking that factor to be the same
    for all rows of a mean, the squared length equals the factor times the sum of each mean item times its weight.
    """
    positive = means.maximum(0)
    inverse_factors = (positive @ block.item_weights) / block.length**2
    return sparse.csr_array(sparse.diags_array(inverse_factors) @ positive @ sparse.diags_array(1 / block.item_weights))


def _without(selection: Selection, taken: Selection) -> Selection:
    is_left = np.ones(len(selection.source), bool)
    is_left[taken.members] = False
    return replace(selection, members=selection.members[is_left[selection.members]])


def _shared_counts(state: AtlasState, prototypes: Prototypes, what: str) -> Floats:
    kind, value = parse_selector(what)
    if kind == "label" and prototypes.labels is not None and prototypes.labels.levels:
        return _level_counts(prototypes.labels, find_label(prototypes.labels.levels, value))
    if kind == "label":
        by_node = _level_counts(state.label_counts, find_label(state.label_counts.levels, value))
    elif kind == "site":
        by_node = _level_counts(state.site_counts, find_site(state.site_counts.levels, value))
    else:
        by_node = state.stats.counts * selected_nodes(state, kind, value)
    shares = np.divide(by_node, state.stats.counts, out=np.zeros(len(by_node)), where=state.stats.counts > 0)
    return np.asarray(prototypes.counts * shares[prototypes.nodes].clip(max=1))


def _level_counts(table: CountTable, level: int) -> Floats:
    return np.asarray(table.counts[:, [level]].toarray()[:, 0])
