"""Judging rows by the prototypes that sites shared, alone or together with a site's own rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Floats, Indices, Mask, Matrix
from fedsom.model.state import AtlasState
from fedsom.neighbors.search import nearest
from fedsom.tables.counts import CountTable
from fedsom.verdicts.decision import KNOWN, MAJORITY, NO_LIMITS, Evidence, Limits, Opinion, decide, novelty_limit
from fedsom.verdicts.model import MOST_LABEL_NOVELTY, translation
from fedsom.verdicts.surroundings import NEIGHBORS, closeness, favour_nearest
from fedsom.verdicts.votes import leaders, normalised

# Fixed, as no rows are at hand to hold out.
_LIMITS = Limits(least_confidence=0.9, most_label_novelty=MOST_LABEL_NOVELTY, most_unlabelled=MAJORITY)
_OUT_OF_REACH = 99.99  # the novelty from which a row is no mere outlier of the prototypes' families
_ENOUGH_OWN_ROWS = 20  # of a label, for a site's own rows to know it
_ENOUGH_OWN_SHARE = 0.5  # or this much of all sites' rows of it


class SharedOpinion(NamedTuple):
    opinion: Opinion
    votes: sparse.csr_array  # (rows, levels) shares of the labelled rows around each
    label_sizes: Floats  # (levels,) at all sites
    closest: Indices  # prototype
    distances: Floats


def shared_opinion(state: AtlasState, rows: Matrix, nodes: Indices, levels: tuple[str, ...]) -> SharedOpinion:
    """What the prototypes say of rows on these nodes, with labels as positions in `levels`."""
    prototypes = state.prototypes
    assert prototypes is not None
    found, squared = nearest(rows, prototypes.rows, NEIGHBORS)
    if prototypes.labels is None:
        table = state.label_counts
        # Prototypes are few, so many nodes have none. A row there takes the labels of its nearest one's node.
        voters = np.where(table.majority().codes[nodes] < 0, prototypes.nodes[found[:, 0]], nodes)
        shares = _label_shares(table, state.stats.counts, levels)[voters]
    else:
        table = prototypes.labels
        weights = favour_nearest(closeness(squared))
        starts = np.arange(0, found.size + 1, found.shape[1])
        by_prototype = sparse.csr_array((weights.ravel(), found.ravel(), starts), (len(found), len(prototypes.nodes)))
        shares = by_prototype @ _label_shares(table, prototypes.counts, levels)

    labelled_shares = shares.sum(axis=1)
    votes = normalised(shares, labelled_shares)
    first_two = leaders(votes)
    distances = np.sqrt(squared[:, 0])
    novelty = prototypes.calibration.percentile(distances)
    evidence = Evidence(
        labels=first_two.labels[:, 0],
        confidences=first_two.shares[:, 0].clip(max=1),
        backings=first_two.shares[:, 0],
        second_labels=first_two.labels[:, 1],
        novelty=novelty,
        label_novelty=novelty,
        risks=np.zeros(len(novelty)),
        unlabelled_shares=1 - labelled_shares,
        is_copy=np.zeros(len(novelty), bool),
    )
    label_sizes = np.append(table.counts.sum(axis=0), 0.0)[translation(levels, table.levels)]
    return SharedOpinion(
        Opinion(evidence, _LIMITS if levels else NO_LIMITS), votes, label_sizes, found[:, 0], distances
    )


def join_opinions(own: Opinion, shared: SharedOpinion, own_sizes: Indices, false_alarms: float) -> Opinion:
    """For each row the opinion that knows more. `own_sizes` counts the own rows of each of the first levels.

    Own rows are finer than prototypes, but would give a partner's family the nearest name that they know. So they
    speak only where the prototypes have nothing to say, or choose among labels that the own rows know too.
    """
    if len(shared.label_sizes) and not own_sizes.any():
        own = Opinion(own.evidence._replace(unlabelled_shares=np.ones(len(shared.closest))), _LIMITS)
    mine = own.evidence
    theirs = shared.opinion.evidence
    limit = novelty_limit(false_alarms)
    fits_better = mine.novelty <= np.maximum(limit, theirs.novelty)
    they_cannot_say = (theirs.novelty > _OUT_OF_REACH) | (theirs.unlabelled_shares > MAJORITY)
    has_a_say = (decide(mine, own.limits, false_alarms) == KNOWN) | (fits_better & (theirs.novelty > limit))
    is_labelled_copy = mine.is_copy & (mine.labels >= 0) & (mine.confidences == 1)
    knows_better = _own_rows_know_better(mine, shared, own_sizes)
    uses_own = is_labelled_copy | (fits_better & they_cannot_say) | (has_a_say & knows_better)

    evidence = Evidence(*(np.where(uses_own, *columns) for columns in zip(mine, theirs, strict=True)))
    evidence = evidence._replace(
        labels=np.where(evidence.labels < 0, np.where(uses_own, theirs.labels, mine.labels), evidence.labels),
        novelty=np.minimum(mine.novelty, theirs.novelty),
        is_copy=mine.is_copy,
    )
    limits = Limits(*(np.where(uses_own, *pair) for pair in zip(own.limits, shared.opinion.limits, strict=True)))
    return Opinion(evidence, limits)


def _own_rows_know_better(mine: Evidence, shared: SharedOpinion, own_sizes: Indices) -> Mask:
    """Where they know all labels that the prototypes vote for, or fit better with a label that no site shared."""
    own_sizes = np.pad(own_sizes, (0, len(shared.label_sizes) - len(own_sizes)))
    is_well_known = own_sizes >= np.clip(_ENOUGH_OWN_SHARE * shared.label_sizes, 1, _ENOUGH_OWN_ROWS)
    knows_the_choices = shared.votes @ is_well_known.astype(float) >= _LIMITS.least_confidence
    is_unshared = np.append(shared.label_sizes == 0, False)[mine.labels]
    return np.asarray(knows_the_choices | (is_unshared & (mine.novelty < shared.opinion.evidence.novelty)))


def _label_shares(table: CountTable, n_rows: Floats, levels: tuple[str, ...]) -> sparse.csr_array:
    """Each label's share of all `n_rows` rows behind each line of the table, with a column for each of `levels`."""
    totals = np.maximum(table.counts.sum(axis=1), n_rows)
    shares = normalised(table.counts, totals)
    columns = translation(table.levels, levels)[shares.indices]
    return sparse.csr_array((shares.data, columns, shares.indptr), (len(totals), len(levels)))
