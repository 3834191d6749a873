"""Corruption of a batch by name and severity, and of single images as a torchvision transform."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.benchmarks.robustness.corruptions import blur, digital, noise, spatter, weather
from striate.benchmarks.robustness.corruptions.batch import ImageBatch, NoiseGenerator
from striate.benchmarks.robustness.corruptions.constants import (
    CORRUPTIONS,
    RELEASE_JPEG_QUALITY,
    SEVERITIES,
    get_parameters,
)
from striate.benchmarks.robustness.corruptions.jpeg import recompress_as_jpeg
from striate.model_zoo.utils.devices import use_full_precision
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.images import convert_to_8_bit

CORRUPTION_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "gaussian_noise": noise.apply_gaussian_noise,
    "shot_noise": noise.apply_shot_noise,
    "impulse_noise": noise.apply_impulse_noise,
    "defocus_blur": blur.apply_defocus_blur,
    "glass_blur": blur.apply_glass_blur,
    "motion_blur": blur.apply_motion_blur,
    "zoom_blur": blur.apply_zoom_blur,
    "snow": weather.apply_snow,
    "frost": weather.apply_frost,
    "fog": weather.apply_fog,
    "brightness": weather.apply_brightness,
    "contrast": digital.apply_contrast,
    "elastic_transform": digital.apply_elastic_transform,
    "pixelate": digital.apply_pixelation,
    "jpeg_compression": digital.apply_jpeg_compression,
    "speckle_noise": noise.apply_speckle_noise,
    "gaussian_blur": blur.apply_gaussian_blur,
    "spatter": spatter.apply_spatter,
    "saturate": digital.apply_saturation,
}
MIN_SIZE_PX = 16
MAX_SIZE_PX = 2048


def corrupt_batch(batch: ImageBatch, corruption: str, severity: int, size_px: int, seed: int = 0) -> Tensor:
    """Return the corrupted (images, height, width, 3) uint8 pixels, without the release's JPEG compression.

    `size_px` is 224, 64 or 32, and selects the published parameters.
    """
    generator = NoiseGenerator(batch, f"{corruption} {severity} {seed}")
    parameters = get_parameters(corruption, severity, size_px)
    with use_full_precision():
        values = CORRUPTION_FUNCTIONS[corruption](batch, generator, *parameters)
    if values.is_floating_point():
        # The reference truncates. The offset keeps float32's 127.99999 from becoming 127.
        values = values.add_(1e-3).clamp_(0, 255).to(torch.uint8)
    return values.movedim(1, -1).contiguous()


def apply_release_compression(pixels: Tensor, size_px: int) -> Tensor:
    """Apply the JPEG compression of the release for `size_px`, if it has any, to (images, height, width, 3)."""
    quality = RELEASE_JPEG_QUALITY[size_px]
    return recompress_as_jpeg(pixels, quality) if quality else pixels


@dataclass(frozen=True)
class Corrupt:
    """A transform for a PIL image, or a (…, 3, height, width) tensor of uint8, uint16 or floats from 0 to 1.

    It uses the published parameters for the nearest of 32, 64 and 224 pixels.

    Args:
        corruption: The name of one of the 19 corruptions, such as "fog".
        severity: From 1 to 5.
        seed: The seed of the noise. The same image and seed always give the same result.
        jpeg: Whether to add the release's JPEG compression.
    """

    corruption: str
    severity: int
    seed: int = 0
    jpeg: bool = True

    def __post_init__(self) -> None:
        """Validate `corruption` and `severity`."""
        if self.corruption not in CORRUPTIONS:
            raise make_unknown_name_error("corruption", self.corruption, CORRUPTIONS)
        if self.severity not in SEVERITIES:
            raise StriateError(f"`severity` must be 1, 2, 3, 4 or 5; got {self.severity!r}.")

    def __call__(self, image: Image.Image | Tensor) -> Image.Image | Tensor:
        """Return the corrupted `image`: an RGB image, or a tensor of the same shape, dtype and device."""
        if isinstance(image, Image.Image):
            rgb_image = convert_to_8_bit(image, "the image").convert("RGB")
            pixels = torch.from_numpy(np.array(rgb_image))[None]
            return Image.fromarray(self._corrupt_pixels(pixels, pixels.device)[0].numpy())
        if not isinstance(image, Tensor) or image.shape[-3:-2] != (3,):
            actual = f"shape {tuple(image.shape)}" if isinstance(image, Tensor) else type(image).__name__
            raise StriateError(f"`image` must be a PIL image or a (…, 3, height, width) tensor; got {actual}.")
        return self._corrupt_tensor(image)

    def _corrupt_tensor(self, image: Tensor) -> Tensor:
        max_integer = 65535 if image.dtype == torch.uint16 else 255
        max_value = 1 if image.is_floating_point() else max_integer
        values = image.float()
        if values.min() < 0 or values.max() > max_value:
            raise StriateError(
                f"`image` must have values from 0 to {max_value}; got {values.min():g} to {values.max():g}. "
                "Apply Corrupt before Normalize."
            )
        levels = (values * (255 / max_value)).round().byte()
        pixels = levels.reshape(-1, *image.shape[-3:]).movedim(1, -1)
        corrupted = self._corrupt_pixels(pixels.cpu(), image.device).to(image.device)
        corrupted = corrupted.movedim(-1, 1).reshape(image.shape)
        return (corrupted.float() * max_value / 255).to(image.dtype)

    def _corrupt_pixels(self, pixels: Tensor, device: torch.device) -> Tensor:
        """Corrupt (images, height, width, 3) uint8 `pixels` on `device`."""
        height, width = pixels.shape[1:3]
        shorter_side = min(height, width)
        if shorter_side < MIN_SIZE_PX or max(height, width) > MAX_SIZE_PX:
            raise StriateError(
                f"The height and width of `image` must be from {MIN_SIZE_PX} to {MAX_SIZE_PX} pixels; "
                f"got {height} × {width}. Resize it first."
            )
        size_px = min(RELEASE_JPEG_QUALITY, key=lambda release_size: abs(math.log(release_size / shorter_side)))
        corrupted = corrupt_batch(ImageBatch(pixels, device), self.corruption, self.severity, size_px, self.seed)
        return apply_release_compression(corrupted, size_px) if self.jpeg else corrupted
