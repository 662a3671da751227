"""Each measure against SciPy, scikit-learn or a hand-worked case."""

import numpy as np

from fedsom.query.rules import Cases, find_rule
from fedsom.tables.schema import Feature


def test_a_planted_rule_is_found_and_noise_scores_as_noise():
    rng, features = np.random.default_rng(0), [Feature(name, "number") for name in "abc"]
    halves = rng.integers(10, size=(2, 500, 3)).astype(float)
    rule = find_rule(features, *(Cases(v, (v[:, 0] > 6) & (v[:, 2] <= 3), np.ones(500)) for v in halves))
    assert (sorted(map(str, rule.terms)), rule.precision, rule.recall) == (["a > 6", "c <= 3"], 1, 1)
    assert find_rule(features, *(Cases(v, rng.random(500) < 0.1, np.ones(500)) for v in halves)).precision < 0.25
