"""What sets a cluster, node, label or row apart."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from fedsom.base.display import Printable, aligned, printable, several, shares_text, shown
from fedsom.base.errors import FedsomError, check_count
from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.model.prototypes import Prototypes
from fedsom.model.state import AtlasState
from fedsom.query.contrast import Difference, differences
from fedsom.query.rules import Cases, Rule, find_rule
from fedsom.query.select import parse_selector, selected_nodes
from fedsom.query.sides import HeldSides, SharedSide, can_use_prototypes, held_sides, sample_rows, shared_sides
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

    from fedsom.query.rule_formats import RuleFormat

_RANKED_ROWS = 1500  # of each side, which gives an AUC to within about 0.02
_RULE_ROWS = 12_000  # of each side; a rule's precision needs more rows where its subject is rare
_RULE_FEATURES = 25  # the most telling, among which a rule is sought
_HELD_OUT_SHARE = 0.4
_MIN_RULE_ROWS = 8  # of each side; with fewer, a rule's scores say little
_MIN_PROGRAM_ROWS = 3  # a family of files is often this small, and whoever asks for YARA wants a rule all the same


@dataclass(frozen=True, repr=False)
class Explanation(Printable):
    subject: str
    against: str
    n_rows: int
    n_against: int
    labels: dict[str, float]  # the commonest among its rows, and their shares
    differences: tuple[Difference, ...]
    rule: Rule | None  # None where there are too few rows to test one
    program: str | None = None  # the rule in SQL or YARA, if one was asked for

    def __str__(self) -> str:
        if self.program is not None:
            return self.program.rstrip()
        subject = f"{self.subject} ({several(self.n_rows, 'row')})"
        lines = [printable(f"{subject} against {self.against} ({several(self.n_against, 'row')})")]
        if self.labels:
            lines.append(f"Labels: {shares_text(self.labels)}")
        rows = [(shown(d.column), d.inside, d.outside, f"{d.auc:.2f}", _folded(d.alike)) for d in self.differences]
        lines.append(
            aligned(("column", "here", "there", "AUC", "says the same"), rows) if rows else "No column differs."
        )
        lines.append(f"Rule: {self.rule or 'none; there are too few rows to test one.'}")
        return "\n".join(lines)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self.differences))


def explain(state: AtlasState, what: Any, against: Any = None, n_columns: int = 8, format: str = "text") -> Explanation:
    """By the held rows. Where a map from sites holds none of a side, by the means that they shared."""
    check_count("The number of columns", n_columns)
    form = None
    if format != "text":
        from fedsom.query.rule_formats import rule_format

        form = rule_format(format)
    try:
        sides = held_sides(state, what, against)
    except FedsomError:
        if form is not None or state.prototypes is None or not can_use_prototypes(state, what, against):
            raise
        return _explain_shared(state, state.prototypes, what, against, n_columns)
    state.warn_if_sampled()

    chosen, other = sides
    schema = state.pipeline.schema
    rng = np.random.default_rng(0)
    chosen_rows = chosen.rows()
    other_rows = other.rows()
    inside = sample_rows(chosen.source, chosen_rows, _RANKED_ROWS, rng)
    outside = sample_rows(other.source, other_rows, _RANKED_ROWS, rng)
    found, _ = differences(schema, inside, outside, n_columns)
    n_rows = len(chosen.members)
    labels = CountTable.of(chosen.source.metadata.labels.take(chosen.members), np.zeros(n_rows, int), 1)
    rule = _find_rule(schema, sides, (chosen_rows, other_rows), form, rng)
    if form is not None and rule is None:
        raise FedsomError(
            f"There is no {format} rule for {chosen.title}: it needs {_MIN_PROGRAM_ROWS} different rows on each side, "
            f"and a difference between the sides that {format} can test."
        )
    return Explanation(
        subject=chosen.title,
        against=other.title,
        n_rows=n_rows,
        n_against=len(other.members),
        labels=labels.commonest(0, n_rows=n_rows),
        differences=tuple(found),
        rule=rule,
        program=None if form is None or rule is None else form.write(rule, schema, chosen.title),
    )


def node_differences(state: AtlasState, nodes: Mask, n_columns: int) -> tuple[Difference, ...]:
    """The differences that `explain` lists for the rows on these nodes, and no more. None if a side has no rows."""
    rng = np.random.default_rng(0)
    reference = state.reference
    is_inside = np.zeros(0, bool) if reference is None else nodes[reference.nodes]
    if reference is not None and is_inside.any() and not is_inside.all():
        inside = sample_rows(reference, np.flatnonzero(is_inside), _RANKED_ROWS, rng)
        outside = sample_rows(reference, np.flatnonzero(~is_inside), _RANKED_ROWS, rng)
    elif state.prototypes is not None and len(set(nodes[state.prototypes.nodes])) == 2:
        counts = state.prototypes.counts
        chosen = counts * nodes[state.prototypes.nodes]
        inside = SharedSide("", chosen).sample(state.pipeline.schema, state.prototypes, _RANKED_ROWS, rng)
        outside = SharedSide("", counts - chosen).sample(state.pipeline.schema, state.prototypes, _RANKED_ROWS, rng)
    else:
        return ()
    found, _ = differences(state.pipeline.schema, inside, outside, n_columns)
    return tuple(found)


def _find_rule(
    schema: Schema,
    sides: HeldSides,
    rows: tuple[Indices, Indices],
    form: "RuleFormat | None",
    rng: np.random.Generator,
) -> Rule | None:
    """Chosen on some distinct rows and scored on the others, so no row or copy of it is on both sides."""
    testable = None if form is None else form.testable(schema)
    if min(map(len, rows)) < (_MIN_RULE_ROWS if form is None else _MIN_PROGRAM_ROWS):
        return None
    lots = rng.random(max(len(side.source.rows) for side in sides), np.float32)
    splits = [_split(own, lots[own]) for own in rows]
    training = splits[0].training, splits[1].training
    held_out = splits[0].held_out, splits[1].held_out
    samples = [sample_rows(side.source, own, _RANKED_ROWS, rng) for side, own in zip(sides, training, strict=True)]
    if testable is not None:  # or a feature that it cannot test could hide its testable twin
        samples = [sample @ sparse.diags_array(testable.astype(np.float32)) for sample in samples]
    _, features = differences(schema, samples[0], samples[1], _RULE_FEATURES)
    return find_rule(
        [schema.features[at] for at in features],
        _cases(schema, features, sides, training, rng),
        _cases(schema, features, sides, held_out, rng),
        *([] if form is None else [form.may_negate]),
    )


class _Split(NamedTuple):
    training: Indices
    held_out: Indices


def _split(rows: Indices, lots: Floats) -> _Split:
    """The rows with the lowest lots are held out."""
    last = max(1, int(_HELD_OUT_SHARE * len(rows))) - 1
    is_held_out = lots <= np.partition(lots, last)[last]
    return _Split(rows[~is_held_out], rows[is_held_out])


def _cases(
    schema: Schema, features: Indices, sides: HeldSides, rows: tuple[Indices, Indices], rng: np.random.Generator
) -> Cases:
    """A sample of each side's rows in the columns' own units, each weighing as many as it stands for."""
    samples = [sample_rows(side.source, own, _RULE_ROWS, rng) for side, own in zip(sides, rows, strict=True)]
    sizes = [sample.shape[0] for sample in samples]
    values = np.asfortranarray(np.vstack([schema.original(sample, features) for sample in samples]))
    weights = np.divide([len(own) for own in rows], sizes)
    return Cases(values, np.repeat([True, False], sizes), np.repeat(weights, sizes))


def _explain_shared(
    state: AtlasState, prototypes: Prototypes, what: str, against: str | None, n_columns: int
) -> Explanation:
    """A rule could not be tested on means, so there is none."""
    chosen, other = shared_sides(state, prototypes, what, against)
    rng = np.random.default_rng(0)
    inside = chosen.sample(state.pipeline.schema, prototypes, _RANKED_ROWS, rng)
    outside = other.sample(state.pipeline.schema, prototypes, _RANKED_ROWS, rng)
    found, _ = differences(state.pipeline.schema, inside, outside, n_columns)
    return Explanation(
        subject=chosen.title,
        against=other.title,
        n_rows=round(float(chosen.counts.sum())),
        n_against=round(float(other.counts.sum())),
        labels=_shared_labels(state, what),
        differences=tuple(found),
        rule=None,
    )


def _shared_labels(state: AtlasState, what: str) -> dict[str, float]:
    """Labels are counted by node, so only a cluster or a node has a mix of them."""
    kind, value = parse_selector(what)
    if kind not in ("cluster", "node"):
        return {}
    nodes = selected_nodes(state, kind, value)
    return state.labels_by_node.grouped(np.where(nodes, 0, 1)).commonest(0, n_rows=state.stats.counts[nodes].sum())


def _folded(names: tuple[str, ...]) -> str:
    first = ", ".join(shown(name, 30) for name in names[:2])
    return f"{first} and {len(names) - 2} more" if len(names) > 2 else first
