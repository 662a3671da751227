import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import expit

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.encoders import NeuralEncoder
from fedsom.encoders.neural.inputs import Inputs
from fedsom.encoders.neural.network import Network
from fedsom.encoders.neural.weights import initial_weights

GROUPS = [(2, 5), (9, 11)]
FORMS = {
    "default": {},
    "cosine": {"metric": "cosine"},
    "published": {"depth": 1, "batch_norm": True, "n_reduced": None, "metric": "euclidean", "loss": "simclr"},
    "learned reduction": {"n_reduced": 3, "seen": False},
    "numbers only": {"categorical": ()},
    "levels only": {"categorical": [(0, 5), (5, 12)]},
}


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 12))
    for start, stop in GROUPS:
        rows[:, start:stop] = 0.7 * np.eye(stop - start)[rng.integers(stop - start, size=60)]
    return rows.astype(np.float32)


def random_model(rows, categorical=GROUPS, seen=True, **options):
    """With no array left at its start, so that a gain or bias that is left out shows."""
    settings = NeuralEncoder(5, width=8, random_state=0, **options).settings()
    model, rng = initial_weights(settings, 12, categorical, rows if seen else None).model, np.random.default_rng(1)
    moved = {name: values + rng.random(values.shape, np.float32) / 4 for name, values in model.parameters.items()}
    return replace(model, parameters=moved)


@pytest.mark.parametrize("form", FORMS)
def test_numpy_equals_torch(rows, form):
    model = random_model(rows, **FORMS[form])
    numbers, levels = model.inputs.split(rows)
    batch = torch.tensor(model.inputs.reduce(numbers)), torch.tensor(levels)
    expected = Network(model, torch.device("cpu")).represent(*batch, training=False)
    np.testing.assert_allclose(model.transform(rows), expected.detach(), atol=2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_a_row_is_encoded_alike_alone_in_a_batch_and_sparse(rows, form):
    model = random_model(rows, **FORMS[form])
    together = model.transform(rows)
    assert together.dtype == np.float32
    np.testing.assert_array_equal(np.vstack([model.transform(row[None]) for row in rows]), together)
    np.testing.assert_allclose(model.transform(sparse.csr_array(rows)), together, atol=1e-6)
    assert model.transform(rows[:0]).shape == (0, 5)


def test_the_published_form_follows_the_equations(rows):
    model = random_model(rows, **FORMS["published"])
    p = model.parameters

    def branch(name, h):
        both = h @ p[f"{name}.0.gate.weight"] + p[f"{name}.0.gate.bias"]
        z = (both[:8] * expit(both[8:])) @ p[f"{name}.0.mix.weight"] + p[f"{name}.0.mix.bias"]
        return (z - z.mean()) / np.sqrt(z.var() + 1e-5) * p[f"{name}.0.norm.gain"] + p[f"{name}.0.norm.bias"]

    row = np.array([1, -2, 0, 1, 0, 3, 0, 1, 2, 1, 0, -1.0])
    standard = (row[[0, 1, 5, 6, 7, 8, 11]] - p["batch_norm.mean"]) / np.sqrt(p["batch_norm.variance"] + 1e-5)
    numeric = branch("numeric", standard * p["batch_norm.gain"] + p["batch_norm.bias"])
    categorical = branch("categorical", np.concatenate([p["levels.table"][1], p["levels.table"][3]]))
    joined = np.concatenate([numeric, categorical]) @ p["join.weight"] + p["join.bias"]
    np.testing.assert_allclose(model.transform(row[None])[0], np.where(joined > 0, joined, joined / 100), atol=1e-5)


def test_a_row_with_no_level_set_gets_the_spare_one():
    rows = np.array([[0, 0.7, 0, 9, -1, 0], [0, 0, 0, 8, 0, 0]])
    numbers, levels = Inputs.of(6, [(4, 6), (0, 3)], "euclidean").split(rows)
    assert (numbers.tolist(), levels.tolist()) == ([[9], [8]], [[1, 3], [2, 4]])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_mean_of_rows_gets_its_commonest_level(form):
    means = form(np.array([[0.2, 0.7, 0.1, 0], [0.4, 0.2, 0.4, 0]]))
    assert Inputs.of(4, [(0, 4)], "auto").split(means)[1].tolist() == [[1], [0]]


@pytest.mark.parametrize("ranges", [[(0, 3), (2, 5)], [(3, 3)], [(4, 7)], [(-1, 2)], [1, 2], [(0.5, 2)], [(1, 2, 3)]])
def test_bad_column_ranges_are_named(ranges):
    with pytest.raises(FedsomError, match="categorical must be"):
        Inputs.of(6, ranges, "euclidean")


def test_a_saved_model_answers_in_a_new_process_without_torch(rows, tmp_path):
    model = random_model(rows, tandem=(2, 3))
    archive.save(model, tmp_path / "model")
    np.save(tmp_path / "rows.npy", rows)
    script = (
        "import sys, numpy as np; from fedsom.base import archive;"
        "from fedsom.encoders.neural import model, weights;"
        "np.save('out.npy', archive.load(model.NeuralModel, 'model').transform(np.load('rows.npy')));"
        "assert not {'torch', 'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model.transform(rows))
    assert not model.holds_rows


def test_layers_that_do_not_fit_the_settings_are_refused(rows):
    model = random_model(rows)
    with pytest.raises(FedsomError, match="layers"):
        replace(model, parameters={**model.parameters, "join.bias": np.zeros(4, np.float32)})
