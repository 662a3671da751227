"""Transformers, ours and others', given to an atlas in place of an encoder's name."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from fedsom import SPML, Atlas, FedsomError, read_table

X, Y = make_blobs(400, 6, centers=3, random_state=0)
X = X.astype(np.float32)


def encoding(encoder, y=Y, **options):
    return Atlas(encoder, "3x3", **options).fit(read_table(X, scale="none"), y).state_.pipeline.encode(X)


def test_our_transformer_takes_the_seed_and_the_options_of_the_atlas():
    spml = SPML(max_iter=3)
    options = {"random_state": 4, "encoder_options": {"n_components": 2}}
    by_object = encoding(spml, **options)
    by_name = encoding("spml", random_state=4, encoder_options={"n_components": 2, "max_iter": 3})
    np.testing.assert_array_equal(by_object, by_name)
    assert by_object.shape == (400, 2)
    assert not np.array_equal(by_object, encoding(spml, **options | {"random_state": 5}))
    np.testing.assert_array_equal(by_object, encoding(SPML(2, max_iter=3, random_state=4), random_state=5))
    assert spml.get_params() == SPML(max_iter=3).get_params()


def test_a_foreign_transformer_takes_them_too():
    steps = make_pipeline(GaussianRandomProjection())
    found = encoding(steps, random_state=4, encoder_options={"gaussianrandomprojection__n_components": 2})
    np.testing.assert_allclose(found, GaussianRandomProjection(2, random_state=4).fit_transform(X), atol=1e-4)


@pytest.mark.parametrize("encoder", [SPML(), StandardScaler()])
def test_an_option_that_a_transformer_lacks_is_refused(encoder):
    with pytest.raises(FedsomError, match="no option 'colour'"):
        encoding(encoder, encoder_options={"colour": 1})


def test_a_supervised_transformer_learns_from_the_labelled_rows_alone():
    labels = [f"class {label}" if at < 200 else None for at, label in enumerate(Y)]
    expected = LinearDiscriminantAnalysis().fit(X[:200], Y[:200]).transform(X)
    np.testing.assert_allclose(abs(encoding(LinearDiscriminantAnalysis(), labels)), abs(expected), atol=1e-3)
    with pytest.raises(FedsomError, match="learns from labels"):
        encoding(LinearDiscriminantAnalysis(), None)


def test_a_supervised_step_of_a_pipeline_is_given_labels():
    pipeline = Atlas(make_pipeline(StandardScaler(), SelectKBest(k=2))).fit(X, Y).state_.pipeline
    assert pipeline.uses_labels
    assert pipeline.encode(X).shape == (400, 2)


def test_a_transformer_that_only_accepts_labels_never_sees_them():
    class Spy(FunctionTransformer):
        def fit(self, X, y=None):
            assert y is None
            return super().fit(X)

    assert not Atlas(Spy()).fit(X, Y).state_.pipeline.uses_labels
