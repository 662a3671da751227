"""The releases and their accounting, with OpenDP's own sampler."""

import math

import numpy as np
import pytest
from scipy import sparse, stats

import fedsom
from fedsom import FedsomError
from fedsom.federation import mechanism
from fedsom.federation.mechanism import DELTA, MAX_NAMES, Account, budget


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(mechanism, "add_noise", lambda integers, scale: integers)


@pytest.mark.parametrize("epsilon", [0.1, 1, 8, 100])
def test_the_budget_keeps_to_the_exact_curve_of_a_gaussian_and_wastes_little(epsilon):
    """Balle and Wang's formula for one Gaussian, which any number of them add up to."""

    def exact_delta(rho):
        mu = math.sqrt(2 * rho)
        return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon + stats.norm.logcdf(-mu / 2 - epsilon / mu))

    cost = budget(epsilon)
    assert exact_delta(cost.rho) <= DELTA / 2 < exact_delta(1.35 * cost.rho)
    assert cost.epsilon <= epsilon
    assert cost.delta == DELTA


def test_the_noise_has_the_stated_deviation_and_no_seed():
    def draw():
        np.random.seed(0)  # noqa: NPY002
        return Account(budget(8)).counts(np.zeros(0, int), 20_000, 0.02)

    first = draw()
    assert first.deviation == pytest.approx(1 / math.sqrt(2 * 0.02 * budget(8).rho), rel=0.003)
    assert first.values.std() == pytest.approx(first.deviation, rel=0.04)
    assert abs(np.corrcoef(first.values, draw().values)[0, 1]) < 0.05


def test_an_account_refuses_to_overspend():
    account = Account(budget(8), 0.2)
    account.counts(np.zeros(3, int), 1, 0.15)
    with pytest.raises(FedsomError, match="nothing is shared"):
        account.counts(np.zeros(3, int), 1, 0.06)


def test_a_vector_is_cut_to_length_one(no_noise):
    vectors = np.array([[30.0, 40.0], [0.3, 0.0], [0.0, -2.0]])
    found = Account(budget(8)).sums([(np.array([0, 0, 1]), vectors)], (2, 2), 1)
    np.testing.assert_allclose(found.values, [[0.9, 0.8], [0, -1]], atol=1e-6)


def test_a_unit_with_many_marks_counts_for_less_and_a_repeated_mark_once(no_noise):
    marks = sparse.csr_array(([1, 1, 1, 1, 1, 7, 7], [0, 1, 2, 3, 0, 1, 1], [0, 4, 5, 7]), (3, 4))
    np.testing.assert_allclose(Account(budget(8)).tallies(marks, 1, 1).values, [1.5, 1.5, 0.5, 0.5], atol=1e-6)


@pytest.mark.parametrize("n_keys", [1, 30, MAX_NAMES, 5000])
def test_one_units_own_keys_pass_with_less_than_their_share_of_delta(n_keys, monkeypatch):
    released = []
    monkeypatch.setattr(mechanism, "add_noise", lambda integers, scale: released.append((integers, scale)) or integers)
    common = Account(budget(8)).common(sparse.csr_array(np.ones((1, n_keys))), 0.05)
    ((totals, scale),) = released
    assert len(totals) == min(n_keys, MAX_NAMES)
    assert stats.norm.sf(common.threshold * 2**24 - totals, scale=scale).sum() <= 0.05 * DELTA / 2


@pytest.mark.parametrize("epsilon", [2, 8])
def test_all_that_a_site_draws_adds_up_to_its_epsilon_by_opendps_own_count(samples, monkeypatch, epsilon):
    scales = []
    honest = mechanism.add_noise
    monkeypatch.setattr(mechanism, "add_noise", lambda integers, scale: scales.append(scale) or honest(integers, scale))
    rows = samples(2000).assign(year=np.arange(2000) % 3 + 2015, tags=[["a", "b"], ["b"]] * 1000)
    table = fedsom.read_table(rows, label="family")
    plan = fedsom.make_plan([fedsom.describe_site(table, "A", epsilon=epsilon)])
    fedsom.train_site(plan, table, "A", share_labels=True)
    rho = sum(mechanism._gaussian(scale).map(1.002 * 2**24) for scale in scales)
    assert 0.97 * epsilon < mechanism.Cost(rho).epsilon <= epsilon * (1 + 1e-9)
