from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.encoders import ImageEncoder
from fedsom.encoders.image.gradients import describe
from fedsom.encoders.image.model import ImageModel
from fedsom.encoders.image.training import fit_image


def noise(n_images, shape, seed=0):
    return np.random.default_rng(seed).random((n_images, np.prod(shape)), np.float32)


def nmi(encoded, labels):
    found = KMeans(len(set(labels)), n_init=5, random_state=0).fit_predict(encoded)
    return normalized_mutual_info_score(labels, found)


@parametrize_with_checks([ImageEncoder(n_epochs=10), ImageEncoder(umap=False)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_histograms_equal_a_pixel_by_pixel_count():
    image = noise(1, (16, 20)).reshape(16, 20)
    framed, expected, step = np.pad(image, 1, "edge").astype(float), np.zeros((4, 5, 12)), np.pi / 6
    for y, x in np.ndindex(16, 20):
        dx, dy = framed[y + 1, x + 2] - framed[y + 1, x], framed[y + 2, x + 1] - framed[y, x + 1]
        turn, rest = divmod(np.arctan2(dy, dx), step)
        down = np.maximum(1 - abs(y - (4 * np.arange(4) + 1.5)) / 4, 0)
        across = np.maximum(1 - abs(x - (4 * np.arange(5) + 1.5)) / 4, 0)
        for side, angle in [(0, step - rest), (1, rest)]:  # the law of sines
            expected[..., int(turn + side) % 12] += np.outer(down, across) * np.hypot(dx, dy) * np.sin(angle)
    found = describe(image.reshape(1, -1), (16, 20, 1))[0]
    np.testing.assert_allclose(found**2, expected.ravel() / expected.sum(), atol=1e-7)


@pytest.mark.parametrize("shape", [(12, 9, 1), (8, 8, 3)])
def test_brightness_and_contrast_drop_out(shape):
    rows = noise(5, shape)
    np.testing.assert_allclose(describe(200 * rows + 30, shape), describe(rows, shape), atol=1e-3)


def test_shifted_strokes_are_grouped_by_direction_where_pixels_fail():
    rng = np.random.default_rng(0)
    labels, images = np.arange(300) % 2, rng.random((300, 16, 16)) * 0.05
    for image, label, (y, x) in zip(images, labels, rng.integers(3, 9, size=(300, 2)), strict=True):
        (image if label else image.T)[y + np.arange(5), x + (np.arange(5) if label else 0)] = 1
    rows = images.reshape(300, -1)
    assert nmi(fit_image(rows, (16, 16))[1], labels) > 0.9 > 0.3 > nmi(rows, labels)


def test_colour_tells_equal_shapes_apart():
    images, labels = np.zeros((90, 8, 8, 3), np.float32), np.arange(90) % 3
    images[np.arange(90), :, :, labels] = 1 + 0.2 * noise(90, (8, 8)).reshape(90, 8, 8)
    assert nmi(fit_image(images.reshape(90, -1), (8, 8, 3), umap=False)[1], labels) == 1


def test_digits_fall_into_groups():
    rows, labels = load_digits(return_X_y=True)
    assert nmi(ImageEncoder(random_state=0).fit_transform(rows), labels) > 0.85


@pytest.mark.parametrize("shape", [(9, 14), (8, 8, 3), (1, 5), (70, 40)])
@pytest.mark.parametrize("umap", [True, False])
def test_an_image_has_one_encoding(shape, umap):
    rows, new = noise(80, shape), noise(70, shape, seed=1)
    model, encoded = fit_image(rows, shape, umap=umap, n_epochs=10)
    loaded = archive.from_bytes(ImageModel, archive.to_bytes(model), "model")
    assert loaded.holds_rows == umap
    np.testing.assert_array_equal(loaded.transform(sparse.csr_array(rows)), encoded)
    np.testing.assert_array_equal([loaded.transform(line[None])[0] for line in new[::9]], model.transform(new)[::9])
    assert loaded.transform(new[:0]).shape == (0, encoded.shape[1])


def test_without_umap_the_model_does_not_grow_with_the_rows():
    sizes = {len(archive.to_bytes(fit_image(noise(n, (8, 8)), (8, 8), umap=False)[0])) for n in (100, 900)}
    assert len(sizes) == 1


@pytest.mark.parametrize("umap", [True, False])
@pytest.mark.parametrize("rows", [*(noise(n, (6, 6)) for n in (1, 2, 10)), np.zeros((20, 36)), np.eye(36)[[7] * 20]])
def test_tiny_and_blank_inputs(rows, umap):
    model, encoded = fit_image(rows, (6, 6), umap=umap)
    assert len(np.unique(encoded, axis=0)) == len(np.unique(rows, axis=0))
    assert np.isfinite(model.transform(noise(3, (6, 6), seed=1))).all()


@pytest.mark.parametrize(
    ("shape", "message"),
    [((5, 5), "5x5 have 25 values.*36 columns"), (36, "height, width"), ((-6, -6), "height"), ("6x6", "height")],
)
def test_a_wrong_shape_is_explained(shape, message):
    with pytest.raises(FedsomError, match=message):
        ImageEncoder(shape).fit(noise(5, (6, 6)))


def test_a_model_whose_parts_disagree_is_refused():
    with pytest.raises(FedsomError, match="histogram"):
        replace(fit_image(noise(9, (6, 6)), (6, 6))[0], shape=(6, 6, 3))


def test_forgotten_images_leave_the_model():
    images = noise(40, (8, 8))
    model, encoded = fit_image(images, (8, 8))
    smaller = model.without_rows(images[:15])
    assert len(smaller.umap.stages[0].points) == 25
    np.testing.assert_array_equal(smaller.transform(images[15:]), encoded[15:])
