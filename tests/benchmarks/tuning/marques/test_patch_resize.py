"""The resizing of a screen that is grey outside one patch."""

import numpy as np
import pytest
from PIL import Image

import striate
from striate.benchmarks.tuning.marques.patch_resize import load_resized_screen


@pytest.mark.parametrize(
    ("screen_px", "size_px"), [(448, 224), (448, 256), (448, 299), (112, 32), (112, 224), (56, 384), (224, 224)]
)
def test_pixels_equal_those_of_resizing_the_entire_screen(screen_px, size_px):
    rng = np.random.default_rng(0)
    for _ in range(20):
        pixels = np.full((screen_px, screen_px), 128, np.uint8)
        top, left = rng.integers(-5, screen_px, 2).clip(0)
        height, width = rng.integers(0, screen_px // 3, 2)
        patch = pixels[top : top + height, left : left + width]
        patch[:] = rng.choice([0, 255], patch.shape)
        screen = Image.fromarray(pixels)
        actual = load_resized_screen(screen.copy, striate.Preprocessing(size_px))
        np.testing.assert_array_equal(actual, screen.resize((size_px, size_px), Image.Resampling.BILINEAR))
