"""The noise corruptions, which are independent for each pixel and channel."""

from functools import cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

from striate.benchmarks.robustness.corruptions.batch import (
    RANDOM_VALUE_COUNT,
    ImageBatch,
    NoiseGenerator,
    gather_values,
)

POISSON_QUANTILE_COUNT = 1 << 12  # small enough that the table for all 256 grey levels fits in the CPU cache


def apply_gaussian_noise(batch: ImageBatch, noise: NoiseGenerator, std: float) -> Tensor:
    """Add Gaussian noise, whose `std` is a fraction of the full range."""
    return noise.draw_normal(*batch.float_planes.shape[1:]).mul_(255 * std).add_(batch.float_planes)


def apply_speckle_noise(batch: ImageBatch, noise: NoiseGenerator, std: float) -> Tensor:
    """Multiply by Gaussian noise with a mean of 1."""
    return noise.draw_normal(*batch.float_planes.shape[1:]).mul_(std).add_(1).mul_(batch.float_planes)


def apply_shot_noise(batch: ImageBatch, noise: NoiseGenerator, photon_count: int) -> Tensor:
    """Replace each value with a Poisson sample, where white has a mean of `photon_count`."""
    quantile_indices = noise.draw_integers(POISSON_QUANTILE_COUNT, *batch.uint8_planes.shape[1:])
    table_indices = quantile_indices.add_(batch.uint8_planes, alpha=POISSON_QUANTILE_COUNT)
    return gather_values(_build_poisson_table(photon_count), table_indices)


@cache
def _build_poisson_table(photon_count: int) -> Tensor:
    """Return the flattened (256, quantiles) table of the noisy grey level for each clean one."""
    mean_counts = photon_count * np.arange(256)[:, None] / 255
    cdfs = special.pdtr(np.arange(photon_count), mean_counts)
    quantiles = (np.arange(POISSON_QUANTILE_COUNT) + 0.5) / POISSON_QUANTILE_COUNT
    sampled_counts = np.concatenate([cdf.searchsorted(quantiles) for cdf in cdfs])
    return torch.from_numpy(sampled_counts * 255 // photon_count).byte()


def apply_impulse_noise(batch: ImageBatch, noise: NoiseGenerator, probability: float) -> Tensor:
    """Replace each value, with `probability`, by either 0 or 255."""
    bits = noise.draw_bits(*batch.uint8_planes.shape[1:])
    threshold = round(probability / 2 * RANDOM_VALUE_COUNT)
    with_pepper = batch.uint8_planes * (bits >= threshold)
    salt = (bits >= RANDOM_VALUE_COUNT - threshold).byte() * 255
    return torch.maximum(with_pepper, salt)
