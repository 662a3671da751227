"""The search for a rule."""

import numpy as np

from fedsom.query.rules import Cases, Term, find_rule
from fedsom.tables.schema import Feature


def test_a_planted_rule_is_found_and_noise_scores_as_noise():
    rng = np.random.default_rng(0)
    features = [Feature(name, "number") for name in "abc"]
    halves = rng.integers(10, size=(2, 500, 3)).astype(float)
    rule = find_rule(features, *(Cases(v, (v[:, 0] > 6) & (v[:, 2] <= 3), np.ones(500)) for v in halves))
    assert (sorted(map(str, rule.terms)), rule.precision, rule.recall) == (["a > 6", "c <= 3"], 1, 1)
    assert find_rule(features, *(Cases(v, rng.random(500) < 0.1, np.ones(500)) for v in halves)).precision < 0.25


def test_an_item_is_missed_only_where_that_can_be_tested():
    features = [Feature("calls", "item", name) for name in ("open", "send")]
    halves = np.random.default_rng(0).integers(2, size=(2, 200, 2)).astype(float)
    cases = [Cases(v, (v[:, 0] == 1) & (v[:, 1] == 0), np.ones(200)) for v in halves]
    assert sorted(map(str, find_rule(features, *cases).terms)) == ["calls has open", "calls lacks send"]
    assert list(map(str, find_rule(features, *cases, may_negate=lambda feature: False).terms)) == ["calls has open"]


def test_long_names_can_be_copied_from_a_rule():
    assert str(Term("c" * 300, "==", "v" * 300 + "\x1b")) == f"{'c' * 300} == {'v' * 300}\\x1b"
