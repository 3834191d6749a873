"""The contrast, saturation, elastic, pixelation and JPEG corruptions."""

from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator
from striate.benchmarks.robustness.corruptions.jpeg import recompress_as_jpeg
from striate.benchmarks.robustness.corruptions.linear_filters import SparseResampler
from striate.model_zoo.utils.transfers import copy_to_device


def apply_contrast(batch: ImageBatch, _: NoiseGenerator, factor: float) -> Tensor:
    """Multiply each channel's deviations from its mean by `factor`."""
    channel_means = batch.float_planes.mean((2, 3), keepdim=True)
    return torch.add(channel_means * (1 - factor), batch.float_planes, alpha=factor)


def apply_saturation(batch: ImageBatch, _: NoiseGenerator, factor: float, offset: float) -> Tensor:
    """Set the HSV saturation to saturation × `factor` + `offset`, by scaling each channel's gap to the maximum."""
    gaps = batch.hsv_value - batch.float_planes
    gaps[:, 1:] += 1e-6  # the hue of a grey pixel is red
    chroma = gaps.amax(1, keepdim=True)
    new_chroma = torch.minimum((chroma * factor).add_(batch.hsv_value, alpha=offset), batch.hsv_value)
    return gaps.mul_(new_chroma.div_(chroma).neg_()).add_(batch.hsv_value)


def apply_elastic_transform(
    batch: ImageBatch, noise: NoiseGenerator, unit_px: int, amplitude: float, sigma: float, corner_shift: float
) -> Tensor:
    """Apply a random affine map, and then a smooth random displacement field.

    Args:
        batch: The images.
        noise: Their random number generator.
        unit_px: The length in pixels of which the other parameters are multiples.
        amplitude: The largest displacement before smoothing.
        sigma: The standard deviation of the Gaussian that smooths the displacements.
        corner_shift: The largest shift of the three points that define the affine map.
    """
    height, width = batch.height, batch.width
    x = torch.arange(width, device=batch.device)
    y = torch.arange(height, device=batch.device)[:, None]
    affine = _draw_affine_maps(batch, noise, unit_px * corner_shift)
    x_coefficients, y_coefficients, offsets = affine[..., None, None].unbind(1)
    grid = (x_coefficients * x + offsets) + y_coefficients * y
    warped = functional.grid_sample(
        batch.float_planes, grid.movedim(1, -1), padding_mode="reflection", align_corners=True
    )
    if not amplitude:
        return warped
    row_smoother = _build_smoothing_matrix(height, unit_px * sigma, batch.device)
    column_smoother = _build_smoothing_matrix(width, unit_px * sigma, batch.device)
    displacements = noise.draw_uniform(-unit_px * amplitude, unit_px * amplitude, 2, height, width)
    grid = row_smoother @ (displacements @ column_smoother.T)
    grid[:, 0].add_(x + 0.5).mul_(2 / width).sub_(1)
    grid[:, 1].add_(y + 0.5).mul_(2 / height).sub_(1)
    return functional.grid_sample(warped, grid.movedim(1, -1), padding_mode="reflection", align_corners=False)


def _draw_affine_maps(batch: ImageBatch, noise: NoiseGenerator, max_shift_px: float) -> Tensor:
    """Return (images, 3, 2) maps from an output pixel's (x, y, 1) to its source, in `grid_sample`'s coordinates."""
    image_size = torch.tensor([batch.width, batch.height])
    corner_directions = torch.tensor([[1.0, 1], [1, -1], [-1, -1]])
    corners = image_size // 2 + min(batch.height, batch.width) // 3 * corner_directions
    shifted_corners = corners + noise.draw_uniform(-max_shift_px, max_shift_px, 3, 2, on_host=True)
    homogeneous_corners = functional.pad(shifted_corners, (0, 1), value=1).double()
    normalized_corners = (corners * 2 / (image_size - 1) - 1).double().expand(len(batch), 3, 2)
    return copy_to_device(torch.linalg.solve(homogeneous_corners, normalized_corners).float(), batch.device)


@lru_cache(maxsize=10)
def _build_smoothing_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    """Return the (length, length) matrix of a Gaussian filter that is truncated at 3σ."""
    matrix = ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0, truncate=3)
    return torch.from_numpy(matrix).to(device)


def apply_pixelation(batch: ImageBatch, _: NoiseGenerator, scale: float) -> Tensor:
    """Downscale by `scale` and upscale again, with a box filter."""
    resampler = _build_pixelation_resampler(batch.height, batch.width, scale, batch.device)
    return resampler(batch.interleaved_planes).round_()


@lru_cache(maxsize=5)
def _build_pixelation_resampler(height: int, width: int, scale: float, device: torch.device) -> SparseResampler:
    return SparseResampler([(_compute_resize_matrix(height, scale), _compute_resize_matrix(width, scale))], device)


def _compute_resize_matrix(length: int, scale: float) -> np.ndarray:
    """Return the (length, length) matrix of Pillow's box resize by `scale` and back, by applying it to the identity."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    downscaled = identity.resize((length, int(length * scale)), Image.Resampling.BOX)
    return np.asarray(downscaled.resize((length, length), Image.Resampling.BOX))


def apply_jpeg_compression(batch: ImageBatch, _: NoiseGenerator, quality: int) -> Tensor:
    """Compress at the JPEG `quality`."""
    return recompress_as_jpeg(batch.device_pixels, quality).movedim(-1, 1)
