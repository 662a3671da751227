"""What the rest of the map would call each of its own labelled rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices, Matrix
from fedsom.verdicts.bursts import bursts_of_size
from fedsom.verdicts.decision import MAJORITY, novelty_limit
from fedsom.verdicts.growing import Pool
from fedsom.verdicts.model import LabelModel, Namer
from fedsom.verdicts.novelty import FALSE_ALARMS
from fedsom.verdicts.surroundings import Corpus
from fedsom.verdicts.trial import Grove
from fedsom.verdicts.votes import scaled_rows, shares_of

_BLOCK_ROWS = 8192


class SecondOpinions(NamedTuple):
    positions: Indices  # of reference rows
    votes: sparse.csr_array  # (rows, labels) without each row's own; none for a row that is far from all others


def second_opinions(corpus: Corpus, model: LabelModel, disputed: Indices) -> Iterator[SecondOpinions]:
    """In blocks: for the `disputed` rows, and for any whose label lacks a majority of trees that never saw it."""
    pool = Pool.draw(corpus.rows, corpus.labels, len(corpus.levels), np.random.default_rng(0))
    grove = Grove.grow(pool, pool.positions)
    namer = Namer(corpus.levels, grove.whole, model.namer.blend)
    codes = np.arange(len(corpus.levels))
    for start in range(0, len(corpus.rows), _BLOCK_ROWS):
        positions = start + np.flatnonzero(corpus.is_labelled[start : start + _BLOCK_ROWS])
        if not len(positions):
            continue
        rows = corpus.rows[positions]
        labels = corpus.labels[positions]
        (of_leaves,) = grove.whole.votes(rows, codes, len(codes), [1], grove.strangers_to(positions, labels))
        doubted = np.flatnonzero((shares_of(of_leaves, labels) <= MAJORITY) | np.isin(positions, disputed))
        if len(doubted):
            yield _full_vote(corpus, model, grove, namer, positions[doubted], rows[doubted])


def _full_vote(
    corpus: Corpus, model: LabelModel, grove: Grove, namer: Namer, positions: Indices, rows: Matrix
) -> SecondOpinions:
    """A remote row is a family of its own or an oddity, and the others have no say in its label."""
    themselves = bursts_of_size(corpus.rows.query(rows, 2, exact=False), np.ones(len(positions), np.int64))
    around = corpus.surroundings(rows, hidden=themselves)
    ballots = namer.ballots(rows, around, corpus.levels, grove.strangers_to(positions, corpus.labels[positions]))
    is_near = model.novelty.distances.percentile(around.label_distances) <= novelty_limit(FALSE_ALARMS / 2)
    return SecondOpinions(positions, scaled_rows(namer.blend.vote(ballots), is_near.astype(float)))
