"""The snow, frost, fog and brightness corruptions."""

import math
from functools import cache, lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator
from striate.benchmarks.robustness.corruptions.linear_filters import apply_motion_filter, build_zoom_matrix
from striate.model_zoo.utils.downloads import DataFile, build_github_url
from striate.model_zoo.utils.transfers import copy_to_device

LUMA_WEIGHTS = (0.299, 0.587, 0.114)
REFERENCE_COMMIT = "8190fe329f5f072a06e3a2aea02bb5dda69aed9f"
# The reference has a sixth texture, which its code never selects.
FROST_DIGESTS = {
    "frost1.png": "ff9f907860bd7a835d459e32f9d588062b7f61ee267343cc7222b56753a14755",
    "frost2.png": "fe211a89b336999c207a852ce05818d4545d0b57c5beadd824b4cc9d9a9b6137",
    "frost3.png": "2d0d50b4a9bb213f38b024ef7768731bb83cc08d2f26b5766bbc167cdfa0e504",
    "frost4.jpg": "3f8b91ca1a9fa7167b09e773da53f5ae60d0a1fd88f02a783f6e328a72887f6e",
    "frost5.jpg": "5fc6a19df4a429ba68abdcc8f8a4278d4c9f81c9ccafd2c92ab0c8cf8992ebd2",
}
FROST_TEXTURES = tuple(
    DataFile(
        f"frost/{name}",
        digest,
        build_github_url("hendrycks/robustness", REFERENCE_COMMIT, f"ImageNet-C/create_c/{name}"),
    )
    for name, digest in FROST_DIGESTS.items()
)


def apply_snow(
    batch: ImageBatch,
    noise: NoiseGenerator,
    mean: float,
    std: float,
    zoom: float,
    threshold: float,
    radius: int,
    sigma: float,
    image_weight: float,
) -> Tensor:
    """Whiten the images, and add motion-blurred snowflakes.

    Args:
        batch: The images.
        noise: Their random number generator.
        mean: The mean of the Gaussian noise field.
        std: Its standard deviation.
        zoom: The factor by which the field is enlarged.
        threshold: The value above which the field is a snowflake.
        radius: The radius of the motion blur, in pixels.
        sigma: Its standard deviation, in pixels.
        image_weight: The weight of the original image in the blend with the whitened one.
    """
    y_zoom = _build_trimmed_zoom_matrix(batch.height, zoom, batch.device)
    x_zoom = _build_trimmed_zoom_matrix(batch.width, zoom, batch.device)
    field = noise.draw_normal(1, y_zoom.shape[1], x_zoom.shape[1]).mul_(std).add_(mean)
    flakes = torch.threshold_(y_zoom @ field @ x_zoom.T, threshold, 0).clamp_max_(1).mul_(255).floor_()
    flakes = apply_motion_filter(flakes, radius, sigma, noise.draw_uniform(-135, -45, on_host=True)).round_()
    red, green, blue = batch.float_planes.split(1, dim=1)
    luma = (red * LUMA_WEIGHTS[0]).add_(green, alpha=LUMA_WEIGHTS[1]).add_(blue, alpha=LUMA_WEIGHTS[2])
    whitened = torch.maximum(batch.float_planes, luma.mul_(1.5).add_(127.5))
    return whitened.lerp_(batch.float_planes, image_weight).add_(flakes + flakes.flip(2, 3))


def _build_trimmed_zoom_matrix(length: int, zoom: float, device: torch.device) -> Tensor:
    """Return the zoom matrix without its zero columns, so that no noise is drawn for pixels that it discards."""
    matrix = build_zoom_matrix(length, zoom)
    return copy_to_device(torch.from_numpy(matrix[:, matrix.any(0)]), device)


def apply_frost(
    batch: ImageBatch, noise: NoiseGenerator, image_weight: float, frost_weight: float, texture_scale: float
) -> Tensor:
    """Blend each image with a random crop of a random frost texture."""
    textures = _load_scaled_textures(texture_scale, max(batch.height, batch.width), batch.device)
    output = batch.float_planes * image_weight
    random_values = noise.draw_uniform(0, 1, 3, on_host=True).tolist()
    for image, (texture_fraction, y_fraction, x_fraction) in zip(output, random_values, strict=True):
        texture = textures[int(texture_fraction * len(textures))]
        top = int(y_fraction * (texture.shape[1] - batch.height))
        left = int(x_fraction * (texture.shape[2] - batch.width))
        image.add_(texture[:, top : top + batch.height, left : left + batch.width], alpha=frost_weight)
    return output


@lru_cache(maxsize=2)
def _load_scaled_textures(scale: float, size_px: int, device: torch.device) -> list[Tensor]:
    """Return the (3, height, width) frost textures, resized by `scale` or as needed to exceed `size_px`."""
    textures = []
    for texture in _load_textures():
        factor = max(scale, (size_px + 1) / min(texture.shape[2:]))
        resized = functional.interpolate(texture, scale_factor=factor, mode="bilinear")
        textures.append(resized[0].round().to(device))
    return textures


@cache
def _load_textures() -> list[Tensor]:
    """Return the (1, 3, height, width) frost textures, downloading them if necessary."""
    textures = []
    for file in FROST_TEXTURES:
        pixels = np.array(Image.open(file.fetch()).convert("RGB"))
        textures.append(torch.from_numpy(pixels).movedim(-1, 0)[None].float().contiguous())
    return textures


def apply_fog(batch: ImageBatch, noise: NoiseGenerator, density: float, decay: float) -> Tensor:
    """Add a plasma fractal of amplitude `density`, and rescale so that no image's maximum increases."""
    fog = _generate_plasma(batch, noise, decay)[:, None, : batch.height, : batch.width]
    max_values = batch.hsv_value.amax((2, 3), keepdim=True)
    return batch.float_planes.add(fog, alpha=255 * density).mul_(max_values / (max_values + 255 * density))


def _generate_plasma(batch: ImageBatch, noise: NoiseGenerator, decay: float) -> Tensor:
    """Return (images, size, size) diamond-square fractals on a torus, from 0 to 1, where size is a power of 2.

    Each level doubles the resolution, and divides the noise amplitude by `decay`².
    """
    level_count = math.ceil(math.log2(max(batch.height, batch.width)))
    sample_counts = [3 * 4**level for level in range(level_count)]
    samples_by_level = noise.draw_uniform(-1, 1, sum(sample_counts)).split(sample_counts, dim=1)
    grid = torch.zeros(len(batch), 1, 1, device=batch.device)
    for level, samples in enumerate(samples_by_level):
        scaled_samples = samples.mul_(decay ** (-2 * level)).unflatten(1, (3, *grid.shape[1:]))
        centre_noise, top_noise, left_noise = scaled_samples.unbind(1)
        vertical_sums = grid + grid.roll(-1, 1)
        horizontal_sums = grid + grid.roll(-1, 2)
        centres = centre_noise.add(vertical_sums + vertical_sums.roll(-1, 2), alpha=0.25)
        refined = grid.new_empty(len(batch), 2 * grid.shape[1], 2 * grid.shape[2])
        refined[:, ::2, ::2] = grid
        refined[:, 1::2, 1::2] = centres
        refined[:, ::2, 1::2] = top_noise.add_(horizontal_sums.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
        refined[:, 1::2, ::2] = left_noise.add_(vertical_sums.add_(centres).add_(centres.roll(1, 2)), alpha=0.25)
        grid = refined
    grid -= grid.amin((1, 2), keepdim=True)
    return grid.div_(grid.amax((1, 2), keepdim=True))


def apply_brightness(batch: ImageBatch, _: NoiseGenerator, offset: float) -> Tensor:
    """Add `offset`, a fraction of the full range, to the HSV value. That scales the three channels equally."""
    epsilon = 1e-4  # turns black into a grey, which scaling can brighten
    gain = (batch.hsv_value + 255 * offset).clamp_max_(255).div_(batch.hsv_value + epsilon)
    return (batch.float_planes + epsilon).mul_(gain)
