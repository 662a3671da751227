"""Leaving whole families out, to see what a new one would meet."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsom.base.matrices import Indices, Mask, sample_positions
from fedsom.verdicts.model import Namer
from fedsom.verdicts.surroundings import Surroundings, count_labels
from fedsom.verdicts.trial import Grove, Trial
from fedsom.verdicts.votes import Names, leaders

_FAMILIES = (12, 48)  # that are tried: a quarter of the labels, within these bounds
_LABELS_PER_FAMILY = 50  # with many labels, one in this many is left out in each round; the rest hardly notice
_LEAST_ROWS = 3
_ROWS = (360, 2400)  # in all rounds
_SEARCHED_PAIRS = 2_400_000_000  # without its family, a row is compared with much of a large map
_TREES_PER_ROUND = (12, 64)
_LEAVES = 600_000  # bounds the work on the trees of all rounds
_STRAY_SEARCHES = 4


class LeftOut(NamedTuple):
    """Rows of some families, judged without any row of those."""

    truth: Indices
    around: Surroundings
    names: Names


def leave_families_out(trial: Trial, grove: Grove, namer: Namer, has_wrong_labels: bool) -> Iterator[LeftOut]:
    """A round for each of the largest families, with a smaller forest that is grown without it."""
    corpus = trial.corpus
    pool = grove.pool
    rounds = _rounds(trial)
    leaves_per_tree = len(grove.kept.features) / len(grove.kept)
    n_trees = int(np.clip(_LEAVES / (leaves_per_tree * max(len(rounds), 1)), *_TREES_PER_ROUND))
    n_trees = min(n_trees, len(grove.kept))
    n_rows = int(np.clip(_SEARCHED_PAIRS / len(corpus.rows), *_ROWS))
    pool_beliefs = _believed_labels(trial, grove, pool.positions) if has_wrong_labels else pool.labels
    for families in rounds:
        kept_in_pool = ~np.isin(pool.labels, families) & ~np.isin(pool_beliefs, families)
        if not kept_in_pool.any():
            continue
        members = _members(trial, grove, families, n_rows // len(rounds), has_wrong_labels)
        rows = trial.rows[members]
        allowed = ~np.isin(np.arange(len(corpus.levels) + 1), families)[corpus.labels]  # the last is for -1
        allowed[pool.positions[~kept_in_pool]] = False
        if trial.earlier is not None:
            allowed &= trial.earlier
        if has_wrong_labels and len(pool) < len(corpus.rows):
            _hide_strays(trial, grove, members, families, allowed)
        around = corpus.surroundings(rows, allowed)
        forest = pool.forest(pool.grow(range(n_trees), pool.positions, kept_in_pool))
        names = Namer(namer.levels, forest, namer.blend).name(rows, around, namer.levels)
        yield LeftOut(trial.truth[members], around, names)


def _rounds(trial: Trial) -> list[Indices]:
    """The labels to leave out in each round."""
    label_sizes = trial.corpus.label_sizes
    n_labels = int(np.count_nonzero(label_sizes))
    largest = np.argsort(-label_sizes, kind="stable")
    is_tried = count_labels(trial.truth, len(label_sizes))[largest] >= _LEAST_ROWS
    families = largest[is_tried][: np.clip(n_labels // 4, *_FAMILIES)]
    n_rounds = math.ceil(len(families) / max(1, n_labels // _LABELS_PER_FAMILY))
    return [families[start::n_rounds] for start in range(n_rounds)]


def _members(trial: Trial, grove: Grove, families: Indices, n_rows: int, has_wrong_labels: bool) -> Indices:
    """Some trial rows of these families. A row that only has their label by mistake is no part of them."""
    members = np.flatnonzero(np.isin(trial.truth, families))
    members = members[sample_positions(len(members), n_rows, np.random.default_rng(0))]
    if has_wrong_labels:
        members = members[_believed_labels(trial, grove, trial.positions[members]) == trial.truth[members]]
    return np.asarray(members)


def _hide_strays(trial: Trial, grove: Grove, members: Indices, families: Indices, allowed: Mask) -> None:
    """Take out of `allowed` the rows near these members that are of their families, but have another label."""
    for _ in range(_STRAY_SEARCHES):
        found = trial.corpus.rows.query(trial.rows[members], 32, allowed=allowed, exact=False)
        near = np.unique(found.positions)
        near = near[trial.corpus.labels[near] >= 0]
        strays = near[np.isin(_believed_labels(trial, grove, near), families)]
        if not len(strays):
            return
        allowed[strays] = False


def _believed_labels(trial: Trial, grove: Grove, positions: Indices) -> Indices:
    """The label of these reference rows by the majority of trees that never saw them, or else their own.

    One wrongly labelled row that stays behind would make its whole family look familiar.
    """
    corpus = trial.corpus
    believed = corpus.labels[positions]
    codes = np.arange(len(corpus.levels))
    for block in np.array_split(np.arange(len(positions)), 1 + len(positions) // 8192):
        voters = grove.strangers_to(trial.keys_of(positions[block]), believed[block])
        (votes,) = grove.whole.votes(corpus.rows[positions[block]], codes, len(codes), [1], voters)
        first = leaders(votes)
        believed[block] = np.where(first.shares[:, 0] > 0.5, first.labels[:, 0], believed[block])
    return believed
