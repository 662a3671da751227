"""What sets a cluster, node, label or row apart."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsom.base.display import Printable, aligned, printable, several, shares_text, shown
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.model.prototypes import Prototypes
from fedsom.model.state import AtlasState
from fedsom.query.contrast import Difference, differences
from fedsom.query.rules import Cases, Rule, find_rule
from fedsom.query.select import Selection, select, selected_nodes, split_selector
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_RANKED_ROWS, _RULE_ROWS, _RULE_FEATURES = 1500, 12_000, 25
_MIN_FOR_A_RULE = 6


@dataclass(frozen=True, repr=False)
class Explanation(Printable):
    subject: str
    against: str
    n_rows: int
    n_against: int
    labels: dict[str, float]  # the commonest among its rows, and their shares
    differences: tuple[Difference, ...]
    rule: Rule | None  # None where there are too few rows to test one

    def __str__(self) -> str:
        title = (
            f"{self.subject} ({several(self.n_rows, 'row')}) against {self.against} ({several(self.n_against, 'row')})"
        )
        rows = [(shown(d.column), d.inside, d.outside, f"{d.auc:.2f}", _folded(d.alike)) for d in self.differences]
        return "\n".join(
            [
                printable(title),
                *([f"Labels: {shares_text(self.labels)}"] if self.labels else []),
                aligned(("column", "here", "there", "AUC", "says the same"), rows) if rows else "No column differs.",
                f"Rule: {self.rule or 'none; there are too few rows to test one.'}",
            ]
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self.differences))


def explain(state: AtlasState, what: Any, against: Any = None, n_columns: int = 8) -> Explanation:
    check_count("The number of columns", n_columns)
    by_node = all(split_selector(side)[0] in ("cluster", "node") for side in (what, against) if side is not None)
    if by_node and state.reference is None and state.prototypes is not None:
        return _by_prototypes(state, state.prototypes, what, against, n_columns)
    reference, chosen = state.need_reference("this explanation"), select(state, what, "this explanation")
    other = (
        Selection("the rest", "", reference, np.arange(len(reference)))
        if against is None
        else select(state, against, "this")
    )
    if other.source is chosen.source:  # where one holds the other, it is compared with what remains
        inner, outer = sorted((chosen, other), key=lambda side: len(side.at))
        outer = Selection(outer.title, outer.kind, reference, np.setdiff1d(outer.at, inner.at, assume_unique=True))
        chosen, other = (inner, outer) if inner is chosen else (outer, inner)
    if not len(chosen.at) or not len(other.at):
        raise FedsomError(f"{chosen.title} and {other.title} leave nothing to compare: they are the same rows.")
    rng, schema = np.random.default_rng(0), state.pipeline.schema
    inside, outside = (_sample(side, side.rows(), _RANKED_ROWS, rng) for side in (chosen, other))
    found = differences(schema, inside, outside, n_columns)[0]
    labels = CountTable.of(chosen.source.metadata.labels.take(chosen.at), np.zeros(len(chosen.at), int), 1).commonest(0)
    rule = _rule(schema, chosen, other, rng)
    return Explanation(chosen.title, other.title, len(chosen.at), len(other.at), labels, tuple(found), rule)


def _sample(side: Selection, rows: Array, size: int, rng: np.random.Generator) -> Matrix:
    return side.source.rows[rows[sample_positions(len(rows), size, rng)]]


def _rule(schema: Schema, chosen: Selection, other: Selection, rng: np.random.Generator) -> Rule | None:
    """Chosen on some distinct rows and scored on the others, so no row or copy of it is on both sides."""
    held = rng.random(max(len(side.source.nodes) for side in (chosen, other))) < 0.4
    halves = [[rows[held[rows] == out] for rows in (chosen.rows(), other.rows())] for out in (False, True)]
    if min(len(rows) for half in halves for rows in half) < _MIN_FOR_A_RULE / 2:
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


def _by_prototypes(
    state: AtlasState, prototypes: Prototypes, what: str, against: str | None, n_columns: int
) -> Explanation:
    """Without rows, by the shared means. A rule could not be tested."""
    nodes = selected_nodes(state, *split_selector(what))
    others = ~nodes if against is None else selected_nodes(state, *split_selector(against)) & ~nodes
    rng, sides, sizes = np.random.default_rng(0), [], []
    for side in (nodes, others):
        counts = prototypes.counts * side[prototypes.nodes]
        if not counts.any():
            raise FedsomError(f"No shared rows lie in {what if side is nodes else against or 'the rest of the map'}.")
        sides.append(prototypes.rows[rng.choice(len(counts), _RANKED_ROWS, p=counts / counts.sum())])
        sizes.append(round(float(counts.sum())))
    found = differences(state.pipeline.schema, sides[0], sides[1], n_columns)[0]
    labels = state.labels_by_node.grouped((~nodes).astype(int)).commonest(0)
    return Explanation(what, against or "the rest", sizes[0], sizes[1], labels, tuple(found), None)


def _folded(names: tuple[str, ...]) -> str:
    return ", ".join(shown(name, 30) for name in names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
