"""Detection of the y and x axes of an opaque function of the image, by changing one half of the image at a time.

It serves where no operator can be followed: a preprocessing function, a black box, or a layer that leaves torch. It
needs local receptive fields.
"""

from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.model_zoo.utils.images import ImageLoader

BLOCK_COUNT = 32
BLOCK_SIZE_PX = 7
# How far the centroid of the change must move along a spatial axis, as a fraction of its length. The ideal is 0.5.
MIN_SPATIAL_SHIFT = 0.15
MAX_OTHER_SHIFT_RATIO = 0.3


def create_perturbed_images() -> list[ImageLoader]:
    """Return a noise image, and then copies with other noise in the top, bottom, left and right half."""
    base, replacement = np.random.default_rng(0).integers(0, 256, (2, BLOCK_COUNT, BLOCK_COUNT, 3), dtype=np.uint8)
    middle = BLOCK_COUNT // 2
    images = [base]
    for half in (np.s_[:middle], np.s_[middle:], np.s_[:, :middle], np.s_[:, middle:]):
        image = base.copy()
        image[half] = replacement[half]
        images.append(image)
    return [partial(Image.fromarray, image.repeat(BLOCK_SIZE_PX, 0).repeat(BLOCK_SIZE_PX, 1)) for image in images]


def find_spatial_axes(responses: Tensor) -> tuple[int, int] | None:
    """Return the y and x axes of one image's response, or None unless both are clear and distinct.

    Args:
        responses: Array of shape (5, …). The responses to the images of `create_perturbed_images`.
    """
    responses = responses.to("cpu", torch.float32)
    top, bottom, left, right = (responses[1:] - responses[0]).abs().nan_to_num(posinf=0)
    y_axis = _find_shifted_axis(top, bottom)
    x_axis = _find_shifted_axis(left, right)
    if y_axis is None or x_axis is None or y_axis == x_axis:
        return None
    return y_axis, x_axis


def _find_shifted_axis(first_change: Tensor, second_change: Tensor) -> int | None:
    """Return the one axis along which the centroids of two changes clearly differ, or None."""
    if first_change.dim() < 2 or not (first_change.any() and second_change.any()):
        return None
    shifts = []
    for axis in range(first_change.dim()):
        shifts.append(abs(_compute_centroid(first_change, axis) - _compute_centroid(second_change, axis)))
    second_largest, largest = sorted(shifts)[-2:]
    if largest < MIN_SPATIAL_SHIFT or second_largest > MAX_OTHER_SHIFT_RATIO * largest:
        return None
    return shifts.index(largest)


def _compute_centroid(change: Tensor, axis: int) -> float:
    """Return the centroid of `change` along `axis`, as a fraction of the axis's length."""
    profile = change.movedim(axis, 0).flatten(1).sum(1)
    return float(profile @ torch.arange(len(profile), dtype=profile.dtype) / profile.sum()) / len(profile)
