import numpy as np
import pytest
from scipy import sparse

from fedsom.encoders import NeuralEncoder
from fedsom.encoders.neural.perturbation import Perturbation, sparsity


def perturbation(table, levels=False, **options):
    return Perturbation(table, NeuralEncoder(**options).settings(), levels=levels)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("draws", ["uniform", "observed"])
def test_the_share_of_redrawn_cells_is_p_or_p_times_q(form, draws):
    rng = np.random.default_rng(0)
    table = rng.random((400, 40))
    table[:, 20:] *= rng.random((400, 20)) < 0.1
    perturb = perturbation(form(table), perturb_columns=0.3, perturb_cells=0.4, sparse_above=0.7, draws=draws)
    batch = np.full((50, 40), -1.0)  # no draw can equal it
    changed = np.array([perturb(batch, rng) != batch for _ in range(600)])
    assert changed[..., :20].mean() == pytest.approx(0.3, abs=0.015)
    assert changed[..., 20:].mean() == pytest.approx(0.3 * 0.4, abs=0.006)
    assert set(changed[..., :20].mean(axis=1).ravel()) == {0, 1}  # a dense column changes in every row or none
    assert (batch == -1).all()


def test_uniform_draws_fill_the_range_and_observed_draws_follow_the_values():
    table, rng = np.repeat([[2.0, 2.0], [6.0, 6.0]], [75, 25], axis=0), np.random.default_rng(0)
    uniform = perturbation(table, perturb_columns=1)(np.zeros((4000, 2)), rng)
    assert np.quantile(uniform, [0, 0.25, 0.5, 1]) == pytest.approx([2, 3, 4, 6], abs=0.1)
    observed = perturbation(table, perturb_columns=1, draws="observed")(np.zeros((4000, 2)), rng)
    assert set(observed.ravel()) == {2, 6}
    assert (observed == 6).mean() == pytest.approx(0.25, abs=0.02)
    assert abs(np.corrcoef(observed.T)[0, 1]) < 0.06  # each column is drawn on its own


def test_levels_are_drawn_evenly_from_those_that_occur():
    table = np.repeat([[0], [3], [4]], [80, 10, 10], axis=0)
    drawn = perturbation(table, levels=True, perturb_columns=1)(np.zeros((3000, 1), int), np.random.default_rng(0))
    assert np.bincount(drawn.ravel()) / 3000 == pytest.approx([1 / 3, 0, 0, 1 / 3, 1 / 3], abs=0.03)


def test_sparsity_survives_scaling():
    table = np.array([[0, 1], [0, 2], [0, 3], [7, 4]], float)
    assert sparsity((table - table.mean(axis=0)) / table.std(axis=0)).tolist() == [0.75, 0.25]
