"""Conversion of images into a network's input tensors."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # those of Pillow's conversion to mode L


@dataclass(frozen=True)
class Preprocessing:
    """Brain-Score's steps: a bilinear resize to a square with no crop, then standardization.

    Args:
        size: The side length of the square, in pixels.
        mean: The mean of each channel, on a scale of 0–1. A single value means that the network takes grey images.
        std: The standard deviation of each channel. The defaults of both are ImageNet's.
    """

    size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __call__(self, image: Image.Image) -> Tensor:
        """Return the (channels, size, size) input for `image`."""
        pixels = torch.from_numpy(np.array(self.resize(image)))
        return self.standardize(pixels).contiguous()

    def at_size(self, size: int) -> "Preprocessing":
        """Return the same preprocessing with another `size`."""
        return replace(self, size=size)

    def resize(self, image: Image.Image) -> np.ndarray:
        """Return (size, size, channels) pixels in 0–255: uint8, or float32 if `image` carries unrounded pixels."""
        # Exported models copy this file alone, so it does not import `get_float_pixels`.
        float_pixels = vars(image).get("float_pixels")
        if float_pixels is not None:
            return self._resize_float_pixels(float_pixels)
        is_greyscale = len(self.mean) == 1
        # A grey image is resized before its channel is replicated: the same pixels, for a third of the work.
        mode = "L" if is_greyscale or image.mode == "L" else "RGB"
        if image.mode != mode:
            image = image.convert(mode)
        resized = image.resize((self.size, self.size), Image.Resampling.BILINEAR)
        if is_greyscale:
            return np.asarray(resized)[..., None]
        return np.asarray(resized if mode == "RGB" else resized.convert("RGB"))

    def _resize_float_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Resize (height, width[, 3]) float `pixels` channel by channel, since PIL has no float colour mode."""
        channel_count = 1 if len(self.mean) == 1 else 3
        if pixels.ndim == 3 and channel_count == 1:
            pixels = pixels @ LUMINANCE_WEIGHTS
        channels = []
        for channel in np.moveaxis(np.atleast_3d(pixels), -1, 0):
            resized = Image.fromarray(channel).resize((self.size, self.size), Image.Resampling.BILINEAR)
            channels.append(np.asarray(resized))
        return np.stack(channels, axis=-1).repeat(channel_count // len(channels), axis=-1)

    def standardize(self, pixels: Tensor) -> Tensor:
        """Convert (…, height, width, channels) pixels in 0–255 to a float32 (…, channels, height, width) input."""
        # Operate on whole rows: broadcasting over three channels alone would not vectorize.
        width = pixels.shape[-2]
        # On CUDA, a blocking copy would wait for all queued work.
        mean = torch.tensor(self.mean).repeat(width).to(pixels.device, non_blocking=pixels.is_cuda)
        std = torch.tensor(self.std).repeat(width).to(pixels.device, non_blocking=pixels.is_cuda)
        # CUDA divides by a Python number through its reciprocal, which rounds differently from the CPU.
        white_level = torch.full((), 255, dtype=torch.float32, device=pixels.device)
        rows = pixels.flatten(-2).to(torch.float32, copy=True).div_(white_level).sub_(mean).div_(std)
        return rows.unflatten(-1, (width, -1)).movedim(-1, -3)
