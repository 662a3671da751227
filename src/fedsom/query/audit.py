"""The rows whose label is probably wrong."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Floats, Indices, stack
from fedsom.base.progress import progress
from fedsom.fitting.verdict_stage import corpus_of, with_verdicts
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.verdicts.second_opinion import SecondOpinions, second_opinions
from fedsom.verdicts.votes import leaders, scaled_rows, shares_of

_VOTE_WEIGHT = 3.0  # the vote of the trees and neighbours counts as much as this many equal rows' labels
_LEAST_LEAD = 0.3  # of the suggested label over the given one; below it they merely overlap


class _Suspects(NamedTuple):
    members: Indices
    suggested: Indices
    leads: Floats


def audit(state: AtlasState) -> dict[str, Array | Categorical]:
    """Columns with a line for each suspect row, the most suspect first.

    Each row is named by the trees that never saw it, its neighbours and its equals. `confidence` is the lead of the
    suggested label over the given one in that vote.
    """
    reference = state.need_reference("an audit of labels")
    state.warn_if_sampled()
    verdicts = with_verdicts(state).verdicts
    if verdicts is None or verdicts.labels is None or not reference.metadata.labels.levels:
        raise FedsomError("This map's rows have no labels to audit. Fit it with --label COLUMN.")
    labels = reference.metadata.labels
    disagrees = (labels.codes >= 0) & (labels.codes != reference.row_labels[reference.row_of])
    with progress("Testing each label"):
        opinions = list(second_opinions(corpus_of(reference), verdicts.labels, np.unique(reference.row_of[disagrees])))
    suspects = _suspects(reference, opinions)
    order = np.argsort(-suspects.leads, kind="stable")
    members = suspects.members[order]
    return {
        "id": reference.metadata.id_cells(members),
        "label": labels.take(members),
        "suggested": replace(labels, codes=suspects.suggested[order]),
        "confidence": suspects.leads[order],
    }


def _suspects(reference: ReferenceRows, opinions: list[SecondOpinions]) -> _Suspects:
    """Among the labelled members of the distinct rows that have a second opinion."""
    if not opinions:
        return _Suspects(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    positions = np.concatenate([opinion.positions for opinion in opinions])
    labels = reference.metadata.labels
    members = reference.members_of(positions)
    members = members[labels.codes[members] >= 0]
    given = labels.codes[members]
    row_of = np.searchsorted(positions, reference.row_of[members])
    numbers = np.arange(len(members))

    of_equals = CountTable.of(replace(labels, codes=given), row_of, len(positions)).counts
    all_votes = (stack([opinion.votes for opinion in opinions]) * _VOTE_WEIGHT + of_equals)[row_of]
    own_votes = sparse.csr_array((np.ones(len(members)), (numbers, given)), all_votes.shape)
    n_equals = np.bincount(row_of)[row_of] - 1
    votes = scaled_rows(all_votes - own_votes, 1 / (_VOTE_WEIGHT + n_equals))
    first = leaders(votes)
    leads = first.shares[:, 0] - shares_of(votes, given)
    is_suspect = leads >= _LEAST_LEAD
    return _Suspects(members[is_suspect], first.labels[is_suspect, 0], leads[is_suspect])
