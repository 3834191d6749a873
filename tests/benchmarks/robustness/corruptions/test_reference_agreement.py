"""All 95 variants against `imagecorruptions-imaug`, or against the original steps where that package deviates."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

from striate.benchmarks.robustness.corruptions import weather
from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS, SEVERITIES, get_parameters
from tests.support.corrupted_images import CPU, DETERMINISTIC_CORRUPTIONS, corrupt_images, parametrize_corruptions
from tests.support.environment import needs_opencv

PHOTO = np.ascontiguousarray(load_sample_image("china.jpg")[100:324, 150:374])
RANDOM_CORRUPTIONS = [name for name in CORRUPTIONS if name not in (*DETERMINISTIC_CORRUPTIONS, "elastic_transform")]
# Corruptions in which a few random draws affect the whole image need more samples.
SAMPLE_COUNTS = {"fog": 24, "motion_blur": 12, "snow": 8, "spatter": 6, "frost": 40}

pytestmark = needs_opencv


@pytest.fixture
def corrupt_with_package(monkeypatch):
    """The package's corruption of `PHOTO`, patched to crop a zoom centrally, as the original code does."""
    import imagecorruptions

    clipped_zoom = imagecorruptions.corruptions.clipped_zoom
    seeds = itertools.count()

    def zoom_centrally(image, factor):
        enlarged = clipped_zoom(image, factor)
        margin = (len(enlarged) - len(image)) // 2
        return enlarged[margin : margin + len(image), margin : margin + len(image)]

    def corrupt_photo(corruption, severity):
        options = {"seed": next(seeds)} if corruption in ("impulse_noise", "glass_blur") else {}
        return imagecorruptions.corrupt(PHOTO, severity, corruption, **options)

    monkeypatch.setattr(imagecorruptions.corruptions, "clipped_zoom", zoom_centrally)
    np.random.seed(0)
    return corrupt_photo


def compute_image_statistics(images):
    """Return (images, 5): the mean, SD and mean magnitude of the change, and the mean gradient along each axis."""
    images = np.array(images, dtype=np.float32)
    change = images - PHOTO
    pixel_axes = (1, 2, 3)
    gradients = [np.abs(np.diff(images, axis=axis)).mean(pixel_axes) for axis in (1, 2)]
    return np.stack([change.mean(pixel_axes), change.std(pixel_axes), np.abs(change).mean(pixel_axes), *gradients], 1)


def assert_similar_statistics(actual_images, reference_images):
    actual = compute_image_statistics(actual_images)
    reference = compute_image_statistics(reference_images)
    standard_error = np.sqrt((actual.var(0, ddof=1) + reference.var(0, ddof=1)) / len(actual))
    tolerance = 3.5 * standard_error + 0.02 * np.abs(reference.mean(0)) + 0.6
    assert (np.abs(actual.mean(0) - reference.mean(0)) < tolerance).all()


@parametrize_corruptions(DETERMINISTIC_CORRUPTIONS)
def test_deterministic_corruptions_match_within_one_grey_level(corruption, corrupt_with_package):
    for severity in SEVERITIES:
        expected = corrupt_with_package(corruption, severity)
        if corruption == "pixelate":  # the package upscales by nearest neighbour, and the original with a box filter
            (scale,) = get_parameters(corruption, severity, 224)
            downscaled = Image.fromarray(PHOTO).resize((int(224 * scale),) * 2, Image.BOX)
            expected = np.asarray(downscaled.resize((224, 224), Image.BOX))
        (actual,) = corrupt_images([PHOTO], corruption, severity)
        assert np.abs(actual - expected.astype(float)).mean() < 1, severity


@parametrize_corruptions(RANDOM_CORRUPTIONS)
def test_random_corruptions_match_in_distribution(corruption, corrupt_with_package, monkeypatch):
    if corruption == "frost":  # the package also selects a sixth texture, and enlarges each by a tenth
        randint = np.random.randint
        monkeypatch.setattr(np.random, "randint", lambda *limits: randint(5) if limits == (6,) else randint(*limits))
        enlarged_textures = weather._load_scaled_textures(1.1, 224, CPU)
        monkeypatch.setattr(weather, "_load_scaled_textures", lambda *_: enlarged_textures)
    seeds = range(SAMPLE_COUNTS.get(corruption, 3))
    for severity in SEVERITIES:
        actual = [corrupt_images([PHOTO], corruption, severity, seed=seed)[0] for seed in seeds]
        reference = [corrupt_with_package(corruption, severity) for _ in seeds]
        assert_similar_statistics(actual, reference)


@pytest.mark.parametrize("severity", SEVERITIES)
def test_elastic_transform_matches_opencv_and_scipy_for_the_same_draws(severity):
    """The package omits the affine step and has other parameters, so it cannot be the reference."""
    import cv2

    unit_px, *relative_parameters = get_parameters("elastic_transform", severity, 224)
    amplitude, sigma, corner_shift = (unit_px * value for value in relative_parameters)
    noise = NoiseGenerator(ImageBatch(torch.from_numpy(PHOTO[None]), CPU), f"elastic_transform {severity} 0")
    corners = np.float32([[186, 186], [186, 38], [38, 38]])
    shifted_corners = corners + noise.draw_uniform(-corner_shift, corner_shift, 3, 2)[0].numpy()
    affine = cv2.getAffineTransform(corners, shifted_corners)
    warped = cv2.warpAffine(PHOTO.astype(np.float32), affine, (224, 224), borderMode=cv2.BORDER_REFLECT_101)
    displacements = noise.draw_uniform(-amplitude, amplitude, 2, 224, 224)[0].numpy()
    coordinates = np.indices((224, 224)) + ndimage.gaussian_filter(displacements, (0, sigma, sigma), truncate=3)[::-1]
    channels = [ndimage.map_coordinates(warped[..., index], coordinates, order=1, mode="reflect") for index in range(3)]
    (actual,) = corrupt_images([PHOTO], "elastic_transform", severity)
    assert np.abs(actual - np.floor(np.dstack(channels))).mean() < 1
