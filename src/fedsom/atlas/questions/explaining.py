"""What sets a cluster, node, label or row apart."""

from typing import Any

import numpy as np

from fedsom.analysis.answers import Explanation
from fedsom.analysis.contrast import differences
from fedsom.analysis.rules import Cases, Rule, find_rule
from fedsom.analysis.tally import Tally
from fedsom.atlas.questions.selecting import Selection, select, selected_nodes, split_selector
from fedsom.atlas.state import AtlasState, Landmarks
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.tables.schema import Schema

_RANKED_ROWS, _RULE_ROWS, _RULE_FEATURES = 1500, 12_000, 25
_FEWEST_FOR_A_RULE = 6


def explain(state: AtlasState, what: Any, against: Any = None, n_columns: int = 8) -> Explanation:
    check_count("The number of columns", n_columns)
    by_node = all(split_selector(side)[0] in ("cluster", "node") for side in (what, against) if side is not None)
    if by_node and state.members is None and state.landmarks is not None:
        return _by_landmarks(state, state.landmarks, what, against, n_columns)
    members, chosen = state.need_members("this explanation"), select(state, what, "this explanation")
    other = (
        Selection("the rest", "", members, np.arange(len(members)))
        if against is None
        else select(state, against, "this")
    )
    if other.source is chosen.source:  # where one holds the other, it is compared with what remains
        inner, outer = sorted((chosen, other), key=lambda side: len(side.at))
        outer = Selection(outer.title, outer.kind, members, np.setdiff1d(outer.at, inner.at, assume_unique=True))
        chosen, other = (inner, outer) if inner is chosen else (outer, inner)
    if not len(chosen.at) or not len(other.at):
        raise FedsomError(f"{chosen.title} and {other.title} leave nothing to compare: they are the same rows.")
    rng, schema = np.random.default_rng(0), state.space.schema
    inside, outside = (_sample(side, side.rows(), _RANKED_ROWS, rng) for side in (chosen, other))
    found = differences(schema, inside, outside, n_columns)[0]
    labels = Tally.of(chosen.source.names.labels.take(chosen.at), np.zeros(len(chosen.at), int), 1).commonest(0)
    rule = _rule(schema, chosen, other, rng)
    return Explanation(chosen.title, other.title, len(chosen.at), len(other.at), labels, tuple(found), rule)


def _sample(side: Selection, rows: Array, size: int, rng: np.random.Generator) -> Matrix:
    return side.source.rows[rows[sample_positions(len(rows), size, rng)]]


def _rule(schema: Schema, chosen: Selection, other: Selection, rng: np.random.Generator) -> Rule | None:
    """Chosen on some distinct rows and scored on the others, so no row or copy of it is on both sides."""
    held = rng.random(max(len(side.source.nodes) for side in (chosen, other))) < 0.4
    halves = [[rows[held[rows] == out] for rows in (chosen.rows(), other.rows())] for out in (False, True)]
    if min(len(rows) for half in halves for rows in half) < _FEWEST_FOR_A_RULE / 2:
        return None
    inside, outside = (
        _sample(side, rows, _RANKED_ROWS, rng) for side, rows in zip((chosen, other), halves[0], strict=True)
    )
    features = differences(schema, inside, outside, _RULE_FEATURES)[1]

    def cases(half: list[Array]) -> Cases:
        samples = [_sample(side, rows, _RULE_ROWS, rng) for side, rows in zip((chosen, other), half, strict=True)]
        sizes = [sample.shape[0] for sample in samples]
        values = np.asfortranarray(np.vstack([schema.original(sample, features) for sample in samples]))
        return Cases(values, np.repeat([True, False], sizes), np.repeat(np.divide([*map(len, half)], sizes), sizes))

    return find_rule([schema.features[at] for at in features], cases(halves[0]), cases(halves[1]))


def _by_landmarks(
    state: AtlasState, landmarks: Landmarks, what: str, against: str | None, n_columns: int
) -> Explanation:
    """Without rows, by the shared means. A rule could not be tested."""
    nodes = selected_nodes(state, *split_selector(what))
    others = ~nodes if against is None else selected_nodes(state, *split_selector(against)) & ~nodes
    rng, sides, sizes = np.random.default_rng(0), [], []
    for side in (nodes, others):
        counts = landmarks.counts * side[landmarks.nodes]
        if not counts.any():
            raise FedsomError(f"No shared rows lie in {what if side is nodes else against or 'the rest of the map'}.")
        sides.append(landmarks.rows[rng.choice(len(counts), _RANKED_ROWS, p=counts / counts.sum())])
        sizes.append(round(float(counts.sum())))
    found = differences(state.space.schema, sides[0], sides[1], n_columns)[0]
    labels = state.labels_by_node.grouped((~nodes).astype(int)).commonest(0)
    return Explanation(what, against or "the rest", sizes[0], sizes[1], labels, tuple(found), None)
