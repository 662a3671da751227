"""The report's two experiments, through the example that draws them."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread

from fedsom import SPML

example = SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "examples" / "spml_experiments.py"))


def nmi(rows, **options):
    X, classes, subclusters = rows
    points = SPML(base="mmc", random_state=0, **options).fit_transform(X, classes)
    return example.subcluster_nmi(points, classes, subclusters)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [2, 3])
def test_mmc_loses_the_subclusters_and_the_published_method_keeps_them(k, seed):
    rows = example.experiment(k, seed)
    assert nmi(rows, structure=None) < 0.1
    assert nmi(rows, structure="concentration", n_subclusters=k) > 0.95


@pytest.mark.parametrize("k", [2, 3])
def test_projected_descent_gives_the_same_contrast(k):
    rows, options = example.experiment(k), {"structure": "concentration", "n_subclusters": k, "solver": "projected"}
    assert nmi(rows, structure_weight=0, **options) < 0.1
    assert nmi(rows, **options) > 0.95


def test_subcluster_counts_may_differ_by_class():
    X, classes, subclusters = example.experiment(3)
    kept = (classes > 0) | (subclusters < 2)
    rows = X[kept], classes[kept], subclusters[kept]
    assert nmi(rows, structure="concentration", n_subclusters={0: 2, 1: 3, 2: 3}) > 0.95
    assert nmi(rows, structure="concentration", n_subclusters=1) < 0.1


def test_example_draws_its_picture(tmp_path):
    example.main(tmp_path / "picture.png")
    assert np.ptp(imread(tmp_path / "picture.png")) > 0.5
