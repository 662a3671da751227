import subprocess
import sys
import types
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs

from fedsom import Atlas, FedsomError, load, read_table, tune
from fedsom.atlas.config import read_config
from fedsom.base.matrices import Floats
from fedsom.encoders import registry
from fedsom.encoders.interface import EncoderEntry, FittedEncoder, IntRange
from fedsom.fitting.encoding import fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import find_schema

X, Y = make_blobs(150, 6, centers=3, random_state=0)


@dataclass(frozen=True)
class FirstColumns:
    scales: Floats
    holds_rows: bool = False

    def transform(self, rows):
        return (rows[:, : len(self.scales)] * self.scales).astype(np.float32)


class ToyEntry(EncoderEntry):
    model_class = "toy_encoder:FirstColumns"

    def fit(self, given, options):
        ToyEntry.last_given = given
        model = FirstColumns(np.full(options.get("n_kept", 1), 2.0))
        return FittedEncoder(model, model.transform(given.rows))

    def option_types(self):
        return {"n_kept": {int}}

    def search_space(self, schema):
        return {"n_kept": IntRange(2, schema.width)}


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy_encoder", types.SimpleNamespace(ToyEntry=ToyEntry, FirstColumns=FirstColumns))
    monkeypatch.setitem(registry.ENTRIES, "toy", "toy_encoder:ToyEntry")


@pytest.mark.usefixtures("toy")
def test_a_registered_encoder_is_fitted_saved_and_loaded(tmp_path):
    atlas = Atlas("toy", encoder_options={"n_kept": 3}).fit(X, Y)
    atlas.save(tmp_path / "toy.fsom")
    loaded = load(tmp_path / "toy.fsom")
    assert loaded.state_.pipeline.encoder.scales.tolist() == [2, 2, 2]
    np.testing.assert_array_equal(loaded.predict(X), atlas.clusters_)
    with pytest.raises(FedsomError, match=r"no option 'n_kep'.*n_kept"):
        Atlas("toy", encoder_options={"n_kep": 3}).fit(X)

    del registry.ENTRIES["toy"]
    with pytest.raises(FedsomError, match="FirstColumns"):
        load(tmp_path / "toy.fsom")


@pytest.mark.usefixtures("toy")
def test_a_registered_encoder_is_tuned_and_configured(tmp_path):
    pytest.importorskip("optuna")
    result = tune(X, encoder="toy", trials=4)
    assert result.options["encoder_options"]["n_kept"] > 1
    result.save(tmp_path / "toy.toml")
    assert Atlas(**read_config(tmp_path / "toy.toml")).fit(X).state_.pipeline.name == "toy"
    (tmp_path / "toy.toml").write_text("encoder = 'toy'\nencoder_options.n_kept = 'two'")
    with pytest.raises(FedsomError, match="n_kept must be a whole number"):
        read_config(tmp_path / "toy.toml")


@pytest.mark.usefixtures("toy")
@pytest.mark.parametrize("used", ["labels", "sites", "weights"])
def test_an_encoder_is_given_only_what_it_uses(monkeypatch, used):
    monkeypatch.setattr(ToyEntry, f"uses_{used}", True)
    schema, _ = find_schema(read_table(X), FitOptions())
    offered = {"labels": Y, "sites": Y % 2, "weights": Y + 1.0}
    fit_pipeline(schema, X, options=FitOptions("toy"), **offered)
    for name, values in offered.items():
        assert getattr(ToyEntry.last_given, name) is (values if name == used else None)


def test_a_file_builds_no_other_type_in_place_of_a_model(tmp_path):
    Atlas("pca").fit(X).save(tmp_path / "good.fsom")
    with zipfile.ZipFile(tmp_path / "good.fsom") as good, zipfile.ZipFile(tmp_path / "bad.fsom", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b'"Projection"', b'"PCAEntry"'))
    with pytest.raises(FedsomError, match="PCAEntry"):
        load(tmp_path / "bad.fsom")


@pytest.mark.parametrize("name", [name for name in registry.encoder_names() if name not in ("none", "neural")])
def test_an_entry_describes_the_model_that_it_fits(name):
    digits = load_digits()
    pipeline = Atlas(name, image_shape=(8, 8)).fit(digits.data[:80], digits.target[:80]).state_.pipeline
    entry = registry.encoder_entry(name)
    assert registry.model_type(type(pipeline.encoder).__name__) is type(pipeline.encoder)
    assert pipeline.holds_rows == entry.holds_rows
    assert entry.search_space(pipeline.schema).keys() <= entry.option_types().keys()


def test_fitting_and_opening_a_map_import_no_other_encoder(tmp_path):
    program = (
        "import sys, numpy, fedsom\n"
        "fedsom.Atlas().fit(numpy.random.default_rng(0).normal(size=(60, 130))).save('map.fsom')\n"
        "assert fedsom.load('map.fsom').state_.pipeline.name == 'pca'\n"
        "print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = set(output.stdout.split())
    assert not imported & {"sklearn", "torch", "optuna", "fedsom.encoders.umap.model", "fedsom.encoders.image.model"}
