"""Agreement of the tensor JPEG round trip with Pillow's codec."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from striate.benchmarks.robustness.corruptions.jpeg import compute_round_trip
from tests.support.synthetic_data import make_textures


def recompress_with_pillow(pixels, quality):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


@pytest.mark.parametrize("quality", [7, 10, 15, 18, 25, 40, 50, 58, 65, 80, 85])
@pytest.mark.parametrize(("height", "width"), [(16, 16), (48, 96)])
def test_round_trip_equals_pillow(quality, height, width):
    noise = np.random.default_rng(quality).integers(0, 256, (4, height, width, 3), dtype=np.uint8)
    saturated_noise = np.where(noise > 127, 255, 0).astype(np.uint8)
    textures = make_textures(4, width, seed=quality)[:, :height]
    images = np.concatenate([noise, saturated_noise, saturated_noise[..., [0, 0, 0]], textures])
    expected = np.stack([recompress_with_pillow(image, quality) for image in images])
    np.testing.assert_array_equal(compute_round_trip(torch.from_numpy(images), quality).numpy(), expected, strict=True)
