import numpy as np
import pytest

from fedsom import Atlas, FedsomError
from fedsom.atlas.config import merge_options, read_config, write_config


def test_what_is_written_is_read_back(tmp_path):
    options = {
        "map_options": {"sigma": [4.0, 1e-05], "wrap": True, "metric": "cosine"},
        "encoder": "umap",
        "encoder_options": {"categorical": [[0, 2], [2, 5]], "min_dist": 0, "n_neighbors": 7},
        "site_options": {"site_shape": [3, 3]},
        "shape": "6\N{MULTIPLICATION SIGN}6",
        "n_clusters": 4,
    }
    write_config(options, tmp_path / "a.toml", ["a comment"])
    assert read_config(tmp_path / "a.toml") == options


def test_tuples_and_numpy_values_are_written_plainly(tmp_path):
    write_config({"shape": (3, 4), "n_clusters": np.int64(2), "map_options": {}}, tmp_path / "a.toml")
    assert (tmp_path / "a.toml").read_text() == "shape = [3, 4]\nn_clusters = 2\n"


def test_none_is_refused_rather_than_turned_into_the_default(tmp_path):
    with pytest.raises(FedsomError, match="pca_components=None"):
        write_config({"encoder_options": {"pca_components": None}}, tmp_path / "a.toml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shape = ", "as TOML"),
        ("encodr = 'pca'", "Did you mean 'encoder'"),
        ("encoder = 'tsne'", "encoder must be one of"),
        ("n_clusters = true", "n_clusters must be a whole number or text"),
        ("n_clusters = 'ten'", "number of clusters"),
        ("n_sites = 2.5", "n_sites must be a whole number"),
        ("random_state = -1", "The seed"),
        ("shape = 'big'", "like 20x20"),
        ("shape = ['a', 'b']", "shape must be"),
        ("shape = [[2, 3], [4]]", "shape must be"),
        ("shape = []", "axes"),
        ("image_shape = [28]", "image shape"),
        ("map_options = 3", "must be a table"),
        ("map_options.sigmaa = 1", "Did you mean 'sigma'"),
        ("map_options.wrap = 'no'", "wrap must be true or false"),
        ("map_options.sigma = nan", "sigma must be"),
        ("map_options.sigma = 2020-01-01", "sigma must be a number or a list"),
        ("map_options.init = 'random'", "init must be one of"),
        ("site_options.strategy = 'best'", "strategy must be one of"),
        ("site_options.site_shape = '3x3'", "site_shape must be a list"),
        ("encoder = 'none'\nencoder_options.whiten = 1", "has no options"),
        ("encoder = 'pca'\nencoder_options.n_components = '3'", "n_components must be a whole number"),
        ("encoder = 'pca'\nencoder_options.n_neighbors = 3", "not an option"),
        ("encoder = 'umap'\nencoder_options.categorical = 3", "categorical must be"),
        ("encoder_options.min_dist = [0]", "min_dist must be a number"),
    ],
)
def test_a_wrong_value_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "wrong.toml").write_text(text)
    with pytest.raises(FedsomError, match=rf"wrong\.toml.*{message}"):
        read_config(tmp_path / "wrong.toml")


@pytest.mark.parametrize("line", ["n_components = 0", "whiten = 7"])
def test_the_encoder_checks_the_range_of_its_options(tmp_path, line):
    (tmp_path / "a.toml").write_text(f"encoder = 'pca'\n[encoder_options]\n{line}")
    with pytest.raises(FedsomError, match=f"{line.split()[0]} must be"):
        Atlas(**read_config(tmp_path / "a.toml")).fit(np.random.default_rng(0).normal(size=(30, 4)))


def config(tmp_path, text):
    (tmp_path / "c.toml").write_text(text)
    return tmp_path / "c.toml"


def test_options_of_privacy_and_the_device_are_read(tmp_path):
    path = config(tmp_path, "epsilon = 4\nnoise = true\nunit = 'user'\ndevice = 'cpu'")
    options = Atlas(**read_config(path)).fit_options()
    assert (options.epsilon, options.noise, options.unit, options.device) == (4, True, "user", "cpu")


@pytest.mark.parametrize(
    ("text", "flag", "expected"),
    [
        ("site_options.min_count = 1", 50, 50),
        ("min_count = 1", 50, 50),
        ("site_options.min_count = 7", None, 7),
        ("min_count = 9\nsite_options.min_count = 1", None, 9),
    ],
)
def test_min_count_has_one_home_and_the_flag_wins(tmp_path, text, flag, expected):
    merged = merge_options(config(tmp_path, text), {"min_count": flag})
    assert merged["min_count"] == expected
    assert "min_count" not in merged.get("site_options", {})


@pytest.mark.parametrize(
    ("flag", "are_kept"),
    [(None, True), ("umap", True), (["umap"], True), ("pca", False), (["pca"], False), (["umap", "pca"], False)],
)
def test_the_options_of_one_encoder_do_not_reach_another(tmp_path, flag, are_kept):
    path = config(tmp_path, "encoder = 'umap'\nshape = '3x3'\nencoder_options.n_neighbors = 7")
    merged = merge_options(path, {"encoder": flag})
    assert (merged["encoder"], merged["shape"], "encoder_options" in merged) == (flag or "umap", "3x3", are_kept)
