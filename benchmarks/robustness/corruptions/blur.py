"""The blur corruptions. Lengths are in pixels."""

from functools import cache, lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator, gather_values
from striate.benchmarks.robustness.corruptions.linear_filters import (
    NEGLIGIBLE_WEIGHT,
    SparseResampler,
    apply_gaussian_filter,
    apply_motion_filter,
    build_gaussian_kernel,
    build_zoom_matrix,
    correlate_planes,
)


def apply_gaussian_blur(batch: ImageBatch, _: NoiseGenerator, sigma: float) -> Tensor:
    """Blur with a Gaussian of standard deviation `sigma`."""
    return apply_gaussian_filter(batch.interleaved_planes, sigma)


def apply_defocus_blur(batch: ImageBatch, _: NoiseGenerator, radius: float, antialias_sigma: float) -> Tensor:
    """Blur with a disc of `radius`, whose edge is smoothed by a Gaussian."""
    return correlate_planes(batch.interleaved_planes, [_build_disc_kernel(radius, antialias_sigma)], "reflect")


@cache
def _build_disc_kernel(radius: float, antialias_sigma: float) -> np.ndarray:
    """Return the kernel. As in the reference, a wide disc is smoothed with mirrored edges, so its sum exceeds 1."""
    half_size = max(radius, 8)
    offsets = np.arange(-half_size, half_size + 1)
    disc = (offsets[:, None] ** 2 + offsets**2 <= radius**2).astype(float)
    gaussian = build_gaussian_kernel(antialias_sigma, 1 if radius <= 8 else 2)
    kernel = ndimage.correlate(disc / disc.sum(), np.outer(gaussian, gaussian), mode="mirror")
    is_in_support = kernel.sum(0) > NEGLIGIBLE_WEIGHT
    return kernel[np.ix_(is_in_support, is_in_support)]


def apply_motion_blur(batch: ImageBatch, noise: NoiseGenerator, radius: int, sigma: float) -> Tensor:
    """Blur each image along a random direction within 45° of horizontal."""
    angles = noise.draw_uniform(-45, 45, on_host=True)
    return apply_motion_filter(batch.float_planes, radius, sigma, angles).round_()


def apply_zoom_blur(batch: ImageBatch, _: NoiseGenerator, max_zoom: float, zoom_step: float) -> Tensor:
    """Average each image with its enlargements by factors from 1 to `max_zoom`."""
    resampler = _build_zoom_resampler(batch.height, batch.width, max_zoom, zoom_step, batch.device)
    return resampler(batch.interleaved_planes)


@lru_cache(maxsize=5)
def _build_zoom_resampler(
    height: int, width: int, max_zoom: float, zoom_step: float, device: torch.device
) -> SparseResampler:
    # As in the reference, floating-point rounding includes `max_zoom` for some steps.
    factors = [1, *np.arange(1, max_zoom, zoom_step)]
    matrix_pairs = [(build_zoom_matrix(height, factor), build_zoom_matrix(width, factor)) for factor in factors]
    return SparseResampler(matrix_pairs, device)


def apply_glass_blur(batch: ImageBatch, noise: NoiseGenerator, sigma: float, max_shift: int, pass_count: int) -> Tensor:
    """Blur, replace each pixel with a random neighbour `pass_count` times, and blur again."""
    source_indices = _draw_source_indices(batch, noise, max_shift)
    for _ in range(pass_count - 1):
        source_indices = gather_values(source_indices, _draw_source_indices(batch, noise, max_shift))
    blurred = apply_gaussian_filter(batch.interleaved_planes, sigma).add_(1e-3).floor_()
    pixel_rows = blurred.permute(2, 3, 0, 1).reshape(-1, 3)
    shuffled = pixel_rows.index_select(0, source_indices).view(batch.height, batch.width, -1, 3)
    return apply_gaussian_filter(shuffled.permute(2, 3, 0, 1), sigma)


def _draw_source_indices(batch: ImageBatch, noise: NoiseGenerator, max_shift: int) -> Tensor:
    """Return the index that each of (height × width × images) pixels copies in one pass of the reference's loop.

    That loop runs backwards through the image and gives each pixel the current value of a random neighbour, since its
    swap of two NumPy views only copies. A later neighbour has been overwritten already, so the copies form chains.
    """
    height, width = batch.height, batch.width
    image_count = len(batch)
    shifts = torch.arange(-max_shift, max_shift, dtype=torch.int32)
    neighbour_offsets = (shifts[:, None] * width + shifts).flatten() * image_count
    choices = noise.draw_integers(len(neighbour_offsets), height - 2 * max_shift, width - 2 * max_shift)
    offsets = torch.zeros(height, width, image_count, dtype=torch.int32, device=batch.device)
    interior = (slice(max_shift + 1, height - max_shift + 1), slice(max_shift + 1, width - max_shift + 1))
    offsets[interior] = gather_values(neighbour_offsets, choices.movedim(0, -1))
    pixel_indices = torch.arange(offsets.numel(), dtype=torch.int32, device=batch.device)
    chain_ends = pixel_indices + offsets.flatten().clamp_min(0)
    while True:  # pointer jumping: each iteration doubles the number of links followed
        next_ends = gather_values(chain_ends, chain_ends)
        if torch.equal(chain_ends, next_ends):
            return gather_values(pixel_indices.add_(offsets.flatten()), chain_ends)
        chain_ends = next_ends
