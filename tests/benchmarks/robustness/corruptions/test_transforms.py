"""The reproducibility of the corruptions, and the inputs of `striate.Corrupt`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_sample_image

import striate
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS
from tests.support.corrupted_images import DETERMINISTIC_CORRUPTIONS, corrupt_images, parametrize_corruptions
from tests.support.synthetic_data import make_textures

PHOTO = np.array(load_sample_image("china.jpg")[100:150, 150:220])


@parametrize_corruptions(CORRUPTIONS)
@pytest.mark.parametrize("size_px", [32, 64])
def test_corruption_does_not_depend_on_the_batch(corruption, size_px):
    images = make_textures(5, size_px)
    for severity in (1, 5):
        expected = corrupt_images(images, corruption, severity, size_px).astype(int)
        reversed_batch = corrupt_images(images[::-1], corruption, severity, size_px)
        np.testing.assert_allclose(reversed_batch[::-1], expected, atol=1)
        (single_image,) = corrupt_images(images[2:3], corruption, severity, size_px)
        assert np.abs(single_image - expected[2]).mean() < 0.01


@parametrize_corruptions(CORRUPTIONS)
@pytest.mark.parametrize("size_px", [32, 64])
def test_seed_affects_only_random_corruptions(corruption, size_px):
    images = make_textures(5, size_px)
    corrupted = corrupt_images(images, corruption, 5, size_px)
    assert (corrupted != images).any()
    is_unchanged = (corrupt_images(images, corruption, 5, size_px, seed=1) == corrupted).all()
    assert is_unchanged == (corruption in DETERMINISTIC_CORRUPTIONS)


@pytest.mark.parametrize(("size_px", "expected_std"), [(32, 0.08), (64, 0.12), (224, 0.18)])
def test_image_size_selects_the_parameters(size_px, expected_std):
    noisy = striate.Corrupt("gaussian_noise", 3, jpeg=False)(torch.full((3, size_px, size_px), 0.5))
    assert noisy.std().item() == pytest.approx(expected_std, rel=0.04)


@given(st.sampled_from([name for name in CORRUPTIONS if name != "frost"]), st.integers(16, 70), st.integers(1, 5))
def test_pil_images_and_tensors_of_any_shape_give_the_same_result(corruption, width, severity):
    transform = striate.Corrupt(corruption, severity)
    pixels = PHOTO[:, :width]
    expected = torch.from_numpy(np.array(transform(Image.fromarray(pixels)))).movedim(-1, 0)
    tensor = torch.from_numpy(pixels).movedim(-1, 0)
    assert expected.shape == (3, 50, width)
    assert torch.equal(transform(tensor), expected)
    torch.testing.assert_close(transform(tensor / 255), expected / 255)
