"""A batch of images to corrupt, and its random number generator."""

import hashlib
import math
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.robustness.corruptions.linear_filters import interleave_planes
from striate.model_zoo.utils.transfers import copy_to_device

RANDOM_BIT_COUNT = 16
RANDOM_VALUE_COUNT = 1 << RANDOM_BIT_COUNT


class ImageBatch:
    """Clean images, with the cached representations that several corruptions share. None may be modified in place.

    Args:
        pixels: The (images, height, width, 3) uint8 images, on the CPU.
        device: The device on which to corrupt them.
    """

    def __init__(self, pixels: Tensor, device: torch.device) -> None:
        self.pixels = pixels.contiguous()
        self.device = device
        self.height, self.width = pixels.shape[1:3]
        self.digests = [hashlib.sha256(image.data).digest() for image in self.pixels.numpy()]

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.pixels)

    @cached_property
    def device_pixels(self) -> Tensor:
        """`pixels` on `device`."""
        return copy_to_device(self.pixels, self.device)

    @cached_property
    def uint8_planes(self) -> Tensor:
        """The (images, 3, height, width) uint8 images, on `device`."""
        return self.device_pixels.movedim(-1, 1).contiguous()

    @cached_property
    def float_planes(self) -> Tensor:
        """The same in float32, from 0 to 255."""
        return self.uint8_planes.float()

    @cached_property
    def interleaved_planes(self) -> Tensor:
        """`float_planes` in the memory layout of `interleave_planes`."""
        return interleave_planes(self.float_planes).view(self.float_planes.shape)

    @cached_property
    def hsv_value(self) -> Tensor:
        """The (images, 1, height, width) maximum over the colour channels."""
        return self.float_planes.amax(1, keepdim=True)


class NoiseGenerator:
    """A random stream for each image, seeded by its pixels and `key`, and so independent of the batch and the device.

    Each draw is 16 random bits, mapped through a table of quantiles, which is many times faster than a sampler. All
    methods return (images, *shape) tensors on the batch's device.
    """

    def __init__(self, batch: ImageBatch, key: str) -> None:
        self._batch = batch
        self._key = key.encode()

    @cached_property
    def _streams(self) -> list[np.random.SFC64]:
        streams = []
        for digest in self._batch.digests:
            seed = int.from_bytes(hashlib.sha256(digest + self._key).digest()[:16])
            streams.append(np.random.SFC64(seed))  # NumPy keeps a bit generator's stream stable across releases
        return streams

    def draw_bits(self, *shape: int, on_host: bool = False) -> Tensor:
        """Return uniform int32 values below `RANDOM_VALUE_COUNT`. With `on_host`, they stay on the CPU."""
        value_count = math.prod(shape)
        raw_count = math.ceil(value_count / 4)  # a raw draw has 64 bits
        values = np.empty((len(self._batch), value_count), np.int16)
        for row, stream in zip(values, self._streams, strict=True):
            row[:] = stream.random_raw(raw_count).view("<i2")[:value_count]
        bits = torch.from_numpy(values).view(-1, *shape)  # signed, because few operations support uint16
        if not on_host:
            bits = copy_to_device(bits, self._batch.device)
        return bits.int().bitwise_and_(RANDOM_VALUE_COUNT - 1)

    def draw_uniform(self, low: float, high: float, *shape: int, on_host: bool = False) -> Tensor:
        """Return uniform floats between `low` and `high`. With `on_host`, they stay on the CPU."""
        step = (high - low) / RANDOM_VALUE_COUNT
        return self.draw_bits(*shape, on_host=on_host).float().add_(0.5).mul_(step).add_(low)

    def draw_integers(self, stop: int, *shape: int) -> Tensor:
        """Return uniform integers below `stop`."""
        return self.draw_bits(*shape).mul_(stop).bitwise_right_shift_(RANDOM_BIT_COUNT)

    def draw_normal(self, *shape: int) -> Tensor:
        """Return standard normal floats."""
        return gather_values(_compute_normal_quantiles(), self.draw_bits(*shape))


def gather_values(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]` for a one-dimensional `table`, on the device of `indices`."""
    return copy_to_device(table, indices.device).index_select(0, indices.flatten()).view(indices.shape)


@cache
def _compute_normal_quantiles() -> Tensor:
    probabilities = (torch.arange(RANDOM_VALUE_COUNT, dtype=torch.float64) + 0.5) / RANDOM_VALUE_COUNT
    return torch.special.ndtri(probabilities).float()
