"""Linear filters and resampling of (images, channels, height, width) tensors.

The operations that are identical for all images interleave the planes in memory, so that one SIMD instruction
processes a pixel of many planes.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy import ndimage, sparse
from torch import Tensor
from torch.nn import functional

from striate.model_zoo.utils.transfers import copy_to_device

NEGLIGIBLE_WEIGHT = 1e-5  # it cannot change a pixel by a hundredth of a grey level


def interleave_planes(planes: Tensor) -> Tensor:
    """Return `planes` as one channels-last image of shape (1, images × channels, height, width)."""
    return planes.reshape(1, -1, *planes.shape[2:]).contiguous(memory_format=torch.channels_last)


def correlate_planes(planes: Tensor, kernels: Sequence[np.ndarray], padding_mode: str) -> Tensor:
    """Apply the 2-D `kernels`, of odd size, in sequence. `padding_mode` is "replicate" or "reflect"."""
    y_padding = sum(kernel.shape[0] // 2 for kernel in kernels)
    x_padding = sum(kernel.shape[1] // 2 for kernel in kernels)
    values = functional.pad(interleave_planes(planes), (x_padding, x_padding, y_padding, y_padding), mode=padding_mode)
    plane_count = values.shape[1]
    for kernel in kernels:
        weights = copy_to_device(torch.tensor(kernel, dtype=torch.float32), planes.device)
        values = functional.conv2d(values, weights.repeat(plane_count, 1, 1, 1), groups=plane_count)
    return values.view(planes.shape)


def build_gaussian_kernel(sigma: float, radius: int) -> np.ndarray:
    """Return the (2 × radius + 1,) weights of a Gaussian, which sum to 1."""
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def apply_gaussian_filter(planes: Tensor, sigma: float) -> Tensor:
    """Apply scikit-image's Gaussian filter: truncated at 4σ, with replicate padding."""
    kernel = build_gaussian_kernel(sigma, int(4 * sigma + 0.5))
    return correlate_planes(planes, [kernel[:, None], kernel[None]], "replicate")


def apply_motion_filter(planes: Tensor, radius: int, sigma: float, angles: Tensor) -> Tensor:
    """Apply ImageMagick's motion blur: a one-sided Gaussian along a line, at the (images,) `angles` in degrees."""
    weights = build_gaussian_kernel(sigma, 2 * radius)[2 * radius :]
    weights = (weights / weights.sum())[weights > NEGLIGIBLE_WEIGHT]
    padding = len(weights)
    height, width = planes.shape[2:]
    padded_images = functional.pad(planes, (padding,) * 4, mode="replicate").contiguous()
    output = torch.zeros_like(planes, memory_format=torch.contiguous_format)
    for padded_image, output_image, angle in zip(padded_images, output, angles.deg2rad().tolist(), strict=True):
        for distance, weight in enumerate(weights.tolist()):
            top = padding + math.ceil(distance * math.sin(angle) - 0.5)
            left = padding + math.ceil(distance * math.cos(angle) - 0.5)
            output_image.add_(padded_image[:, top : top + height, left : left + width], alpha=weight)
    return output


@cache
def build_zoom_matrix(length: int, factor: float) -> np.ndarray:
    """Return the (length, length) matrix that enlarges the centre of an axis by `factor`, by linear interpolation."""
    crop_length = math.ceil(length / factor)
    crop_start = (length - crop_length) // 2
    enlarged = ndimage.zoom(np.eye(length)[crop_start : crop_start + crop_length], (factor, 1), order=1)
    trim_start = (len(enlarged) - length) // 2
    return enlarged[trim_start:][:length].astype(np.float32)


class SparseResampler:
    """The mean of separable linear maps, as one sparse matrix over pixels.

    Args:
        matrix_pairs: The (height, height) and (width, width) matrices of each map.
        device: The device of the images.
    """

    def __init__(self, matrix_pairs: Sequence[tuple[np.ndarray, np.ndarray]], device: torch.device) -> None:
        matrices = [
            sparse.kron(sparse.csr_array(y_matrix), sparse.csr_array(x_matrix), "csr")
            for y_matrix, x_matrix in matrix_pairs
        ]
        mean_matrix = sum(matrices[1:], matrices[0]) / len(matrices)
        self._column_indices = torch.tensor(mean_matrix.indices, dtype=torch.int32).to(device)
        self._row_offsets = torch.tensor(mean_matrix.indptr, dtype=torch.int32).to(device)
        self._weights = torch.tensor(mean_matrix.data, dtype=torch.float32).to(device)

    def __call__(self, planes: Tensor) -> Tensor:
        """Return the resampled `planes`, in the same shape."""
        pixel_rows = interleave_planes(planes)[0].flatten(1).T
        resampled = functional.embedding_bag(
            self._column_indices,
            pixel_rows,
            self._row_offsets,
            mode="sum",
            per_sample_weights=self._weights,
            include_last_offset=True,
        )
        return resampled.T.view(planes.shape)
