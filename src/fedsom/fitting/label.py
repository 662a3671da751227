"""Giving rows of an atlas other labels."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices
from fedsom.fitting.verdict_stage import with_updated_verdicts
from fedsom.model.state import AtlasState
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable

_ROUNDING = 1e-6  # the counts of a glued map are fractions, so what is left after taking one away may not be just 0


def label_rows(state: AtlasState, members: Indices, labels: Categorical) -> AtlasState:
    """The state in which these members have these labels, a blank for none, and the verdicts follow."""
    return with_updated_verdicts(state, set_labels(state, members, labels))


def rename_label(state: AtlasState, old: str, new: str | None) -> AtlasState:
    """The state in which the counts that came from sites have `new` for `old`. Held rows are left to `label_rows`."""
    if state.prototypes is None:
        return state
    prototypes = state.prototypes
    if prototypes.labels is not None:
        prototypes = replace(prototypes, labels=_rename_level(prototypes.labels, old, new))
    return replace(state, prototypes=prototypes, label_counts=_rename_level(state.label_counts, old, new))


def set_labels(state: AtlasState, members: Indices, labels: Categorical) -> AtlasState:
    """As `label_rows`, but with the verdicts as they were."""
    reference = state.need_reference("labelling")
    old = reference.metadata.labels
    labels = _typed_like(labels, old)
    levels = Categorical.joined([replace(old, codes=old.codes[:0]), labels])  # the old levels keep their codes
    codes = old.codes.astype(np.int32)
    codes[members] = levels.codes
    all_labels = replace(levels, codes=codes)
    if not _are_in_use(np.unique(old.codes[members]), codes):
        all_labels = all_labels.take(slice(None))
    state = replace(state, reference=replace(reference, metadata=replace(reference.metadata, labels=all_labels)))
    if state.prototypes is not None:
        return state
    nodes = reference.nodes[reference.row_of[members]]
    counts = state.label_counts + CountTable.of(labels, nodes, state.node_map.lattice.size)
    return replace(state, label_counts=subtract_counts(counts, old.take(members), nodes))


def subtract_counts(table: CountTable, values: Categorical, nodes: Indices) -> CountTable:
    """The table less some rows, given each one's value and node. A level that no row has any more is dropped."""
    aligned = Categorical(values.codes_in(table.levels), table.levels)
    counts = sparse.csr_array(table.counts - CountTable.of(aligned, nodes, table.counts.shape[0]).counts)
    counts.data[counts.data < _ROUNDING] = 0
    counts.eliminate_zeros()
    used = np.unique(counts.indices)
    return CountTable(tuple(table.levels[code] for code in used), counts[:, used], table.value_type)


def _rename_level(table: CountTable, old: str, new: str | None) -> CountTable:
    cells = table.counts.tocoo()
    renamed = Categorical(cells.col, table.levels).mapped(lambda level: new if level == old else level)
    like = Categorical(cells.col, table.levels, table.value_type)
    return CountTable.of(_typed_like(renamed, like), cells.row, table.counts.shape[0], cells.data)


def _typed_like(labels: Categorical, others: Categorical) -> Categorical:
    """A label that is typed as 7 is the number 7 among labels that are whole numbers."""
    is_truth = {level.lower() for level in labels.levels} <= {"true", "false"}
    if not others.levels or (others.value_type == "bool" and not is_truth):
        return labels
    try:
        return replace(labels, value_type=others.value_type)
    except FedsomError:
        return labels


def _are_in_use(wanted: Indices, codes: Indices) -> bool:
    wanted = wanted[wanted >= 0]
    if len(wanted) == 1:  # the usual case, in one quick pass
        return bool((codes == wanted[0]).any())
    return bool(np.isin(wanted, codes).all())
