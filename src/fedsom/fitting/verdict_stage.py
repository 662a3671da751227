"""The last stage of a fit: learning to judge new rows by the reference rows, and keeping up as those change."""

from dataclasses import replace

import numpy as np

from fedsom.base.matrices import Floats, Indices
from fedsom.base.progress import progress
from fedsom.model.reference import ReferenceRows
from fedsom.model.state import AtlasState
from fedsom.verdicts.model import translation
from fedsom.verdicts.surroundings import Corpus

_ALWAYS_RELEARNT = 50_000  # distinct rows; a map of no more learns again in a few seconds
_MOST_CHANGED = 0.1  # of a larger map's rows, or of its labelled rows, before it learns again


def with_verdicts(state: AtlasState) -> AtlasState:
    """The state with a verdict model, which is learnt now if it holds rows and has none."""
    reference = state.reference
    if reference is None or state.verdicts is not None:
        return state
    from fedsom.verdicts.learning import learn_verdicts

    with progress("Testing on held-out rows"):
        verdicts = learn_verdicts(corpus_of(reference), reference.copies, _first_times(reference))
    return replace(state, verdicts=verdicts)


def with_updated_verdicts(before: AtlasState, after: AtlasState) -> AtlasState:
    """`after`, with verdicts that follow what `add`, `label` or `remove` did to the rows of `before`.

    A large map that changed little keeps its forest and thresholds, and notes which rows they know nothing of.
    After `remove` it always learns again, so that nothing learnt from the removed rows stays behind.
    """
    old = before.reference
    new = after.reference
    verdicts = before.verdicts
    if new is old:
        return after
    if old is None or new is None or verdicts is None or len(new) < len(old) or len(new.rows) <= _ALWAYS_RELEARNT:
        return with_verdicts(replace(after, verdicts=None))

    relabelled = _relabelled_rows(old, new)
    verdicts = replace(verdicts, n_added=verdicts.n_added + len(new.rows) - len(old.rows))
    if verdicts.labels is None:
        is_outdated = len(relabelled) > 0
    else:
        namer = replace(verdicts.labels.namer, recent=np.union1d(verdicts.labels.namer.recent, relabelled))
        verdicts = replace(verdicts, labels=replace(verdicts.labels, namer=namer))
        is_outdated = len(namer.recent) > _MOST_CHANGED * int(np.count_nonzero(new.row_labels >= 0))
    if is_outdated or verdicts.n_added > _MOST_CHANGED * len(new.rows):
        return with_verdicts(replace(after, verdicts=None))
    return replace(after, verdicts=verdicts)


def corpus_of(reference: ReferenceRows) -> Corpus:
    """The reference rows as verdicts see them."""
    return Corpus(reference.rows, reference.row_labels, reference.metadata.labels.levels)


def _first_times(reference: ReferenceRows) -> Floats | None:
    """When each distinct row was first seen, if the rows have times."""
    if reference.metadata.times is None:
        return None
    times = np.full(len(reference.rows), np.inf)
    np.minimum.at(times, reference.row_of, reference.metadata.times)
    return times


def _relabelled_rows(old: ReferenceRows, new: ReferenceRows) -> Indices:
    """The distinct rows that have another label than they had, and the added ones that have any."""
    n_old = len(old.rows)
    codes = translation(old.metadata.labels.levels, new.metadata.labels.levels)
    vanished = -2  # equal to no code, not even to a blank
    codes = np.append(np.where(codes < 0, vanished, codes), -1).astype(np.int32)
    changed = np.flatnonzero(codes[old.row_labels] != new.row_labels[:n_old])
    return np.append(changed, n_old + np.flatnonzero(new.row_labels[n_old:] >= 0))
