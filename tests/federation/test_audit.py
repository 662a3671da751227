"""An audit: run the mechanism on two tables that differ in one unit, and bound epsilon by telling them apart.

Whatever test tells them apart, its true and false alarms obey TPR <= exp(epsilon) FPR + delta. The test is chosen on
half of the runs and scored on the other half, with Clopper-Pearson bounds at 95%.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fedsom
from fedsom.federation import mechanism, rules
from fedsom.federation.mechanism import DELTA, Account, budget
from fedsom.federation.terms import Terms
from fedsom.federation.units import Units, with_unit

pytestmark = pytest.mark.usefixtures("seeded_noise")


def bound(n_true, n_false, n_runs):
    least_true = np.nan_to_num(stats.beta.ppf(0.025, n_true, n_runs - n_true + 1))
    most_false = np.nan_to_num(stats.beta.ppf(0.975, n_false + 1, n_runs - n_false), nan=1.0)
    return np.log(np.maximum(least_true - DELTA, 1e-12) / most_false)


def epsilon_lower_bound(without, planted):
    """From (runs, statistics) of each table, where the planted unit should raise every statistic."""
    half = len(without) // 2
    thresholds = np.quantile(without[:half], np.linspace(0.5, 1, 51), axis=0)[:, None]
    n_false, n_true = ((runs[:half] > thresholds).sum(axis=1) for runs in (without, planted))
    best, statistic = np.unravel_index(bound(n_true, n_false, half).argmax(), n_true.shape)
    n_false, n_true = ((runs[half:, statistic] > thresholds[best, 0, statistic]).sum() for runs in (without, planted))
    return max(float(bound(n_true, n_false, len(without) - half)), 0.0)


def cut_noise(monkeypatch, factor):
    honest = mechanism.add_noise
    monkeypatch.setattr(mechanism, "add_noise", lambda integers, scale: honest(integers, factor * scale))


def remove_clipping(monkeypatch):
    monkeypatch.setattr(mechanism, "_clip", lambda lengths: np.ones(len(lengths)))


def marks(is_planted, width=64):
    """Many units with one mark, which every threshold passes, and the planted one with all."""
    return sparse.csr_array(np.vstack([np.eye(1, width).repeat(100, axis=0), np.ones((is_planted, width))]))


MARKS = marks(0), marks(1)
RELEASES = {
    "counts": lambda account, n: account.counts(np.zeros(10 + n, int), 1, 1).values[0],
    "sums": lambda account, n: account.sums([(np.zeros(n, int), np.full((n, 1), 50.0))], (1, 1), 1).values[0, 0],
    "tallies": lambda account, n: account.tallies(MARKS[n], 4, 1).values.sum(),
    "errors": lambda account, n: account.errors([(np.zeros(3 + n, int), np.arange(3 + n) // 3)], 1).values[0],
}


def audit_release(name, epsilon, n_runs):
    release = RELEASES[name]
    without, planted = ([[release(Account(budget(epsilon)), n)] for _ in range(n_runs)] for n in (0, 1))
    return epsilon_lower_bound(np.array(without), np.array(planted))


@pytest.mark.parametrize("name", RELEASES)
def test_each_kind_of_release_passes_with_the_whole_budget_and_the_worst_unit(name):
    assert 0.5 < audit_release(name, 8, 600) < 8


@pytest.mark.parametrize("name", RELEASES)
def test_it_fails_with_a_tenth_of_the_noise(name, monkeypatch):
    cut_noise(monkeypatch, 0.1)
    assert audit_release(name, 2, 200) > 2


@pytest.mark.parametrize("name", ["sums", "tallies"])
def test_it_fails_without_clipping(name, monkeypatch):
    remove_clipping(monkeypatch)
    assert audit_release(name, 4 if name == "tallies" else 2, 1200 if name == "tallies" else 200) > 2


def audit_site(unit="patient", epsilon=1.0, n_runs=40):
    """Both of a site's steps. The planted patient has 400 rows, far out, with a level, label and column of her own."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(5, 1, 1200), "y": rng.normal(9, 2, 1200), "ward": "east", "family": "a"})
    table = table.assign(patient=[f"p{number}" for number in range(1200)])
    own = pd.DataFrame({"x": 1e6, "y": 9.0, "ward": "own", "family": "own", "patient": "her", "hers": 1}, range(400))
    tables = [table, pd.concat([table, own], ignore_index=True).fillna({"hers": 0})]
    tables = [with_unit(fedsom.read_table(rows, label="family", drop="patient"), unit) for rows in tables]
    public = fedsom.Atlas(None, (2, 2), keep_rows=False, noise=False).fit(table.drop(columns="patient"), "family")
    request = rules.SummaryRequest(fedsom.make_plan(like=public), "A", share_labels=True)
    rule = rules.rule_for(Terms(epsilon))

    def statistics(source, units):
        profile = rule.describe(source, units, "A").profile
        (summary,) = rule.summarize(source, units, request)
        names = {*profile.names, *summary.labels.levels}.union(*(levels.counts for levels in profile.levels.values()))
        return profile.n_rows, summary.counts.sum(), summary.means[:, 0].max(), len(names & {"own", "hers"})

    runs = [[statistics(source, units) for _ in range(n_runs)] for source in tables for units in [Units.of(source)]]
    return epsilon_lower_bound(*map(np.array, runs))


@pytest.fixture
def no_advice(monkeypatch):
    """It takes half of the time, and goes into no message."""
    monkeypatch.setattr(rules, "advise_on_columns", lambda *_: None)


def test_a_site_passes(no_advice):
    assert audit_site() < 1


@pytest.mark.parametrize("fault", ["noise", "clipping", "unit"])
def test_a_site_fails_with_the_noise_cut_or_a_bound_removed(fault, no_advice, monkeypatch):
    if fault == "noise":
        cut_noise(monkeypatch, 0.001)
    if fault == "clipping":
        remove_clipping(monkeypatch)
    assert audit_site("row" if fault == "unit" else "patient") > 1
