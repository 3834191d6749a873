"""The student's views in cross-view distillation: an image that is restyled, and shrunk on the screen's grey.

None of the transforms is one of ImageNet-C's 19 corruptions, or uses its code or textures. Images are float tensors of
shape (batch, 3, size, size) in 0–1, on any device. Random numbers come from a CPU generator, so that a run resumes
exactly and never waits for the device.
"""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor
from torch.nn import functional

from striate.model_zoo.architectures.cortex_decoder import SCREEN_GREY
from striate.model_zoo.utils.transfers import copy_to_device

SHRINK_PROBABILITY = 0.4
MIN_SHRINK_SCALE = 0.28
SHRINK_GROUP_COUNT = 4  # the images of a group share their scale, and so are resized in one call
MIN_CROP_SCALE = 0.6  # of the side length
TONE_CURVE_TERM_COUNT = 6
EPSILON = 1e-4

Transform = Callable[[Tensor, Generator], Tensor]


def _draw_uniform(images: Tensor, generator: Generator, low: float, high: float, channel_count: int = 1) -> Tensor:
    """Draw values of shape (batch, channel_count, 1, 1), on the device of `images`."""
    values = low + (high - low) * torch.rand(len(images), channel_count, 1, 1, generator=generator)
    return copy_to_device(values, images.device)


def _draw_normal(images: Tensor, generator: Generator, *shape: int) -> Tensor:
    return copy_to_device(torch.randn(shape, generator=generator), images.device)


def _draw_integer(generator: Generator, low: int, high: int) -> int:
    """Draw an integer from `low` to `high`, inclusive."""
    return int(torch.randint(low, high + 1, (), generator=generator))


def _standardize(images: Tensor) -> Tensor:
    std, mean = torch.std_mean(images, (2, 3), keepdim=True)
    return (images - mean) / (std + EPSILON)


def _match_moments(images: Tensor, reference: Tensor) -> Tensor:
    """Give each channel of `images` the mean and standard deviation that it has in `reference`."""
    std, mean = torch.std_mean(reference, (2, 3), keepdim=True)
    return mean + std * _standardize(images)


def _convolve_each(images: Tensor, kernels: Tensor) -> Tensor:
    """Convolve each image with its own kernels, (batch × channels, channels, size, size), and keep its shape."""
    padded = functional.pad(images, [kernels.shape[-1] // 2] * 4, "replicate")
    filtered = functional.conv2d(padded.flatten(0, 1)[None], kernels, groups=len(images))
    return filtered.reshape(images.shape)


def _compute_smooth_luminance(images: Tensor, generator: Generator) -> Tensor:
    """Return the luminance without its fine texture, as (batch, 1, size, size)."""
    luminance = images.mean(1, keepdim=True)
    radius = _draw_integer(generator, 1, 3)
    for _ in range(2):
        luminance = functional.avg_pool2d(luminance, 2 * radius + 1, 1, radius, count_include_pad=False)
    return luminance


def crop_randomly(images: Tensor, size: int, generator: Generator) -> Tensor:
    """Return a crop of each image with a random width, height and position, resampled to `size` × `size`."""
    scales = _draw_uniform(images, generator, MIN_CROP_SCALE, 1, 2).flatten(1)
    offsets = _draw_uniform(images, generator, -1, 1, 2).flatten(1) * (1 - scales)
    matrices = torch.cat([scales.diag_embed(), offsets[..., None]], 2)
    grid = functional.affine_grid(matrices, [len(images), 3, size, size], align_corners=False)
    return functional.grid_sample(images, grid, "bicubic", "border", align_corners=False).clamp(0, 1)


def apply_random_filter(images: Tensor, generator: Generator) -> Tensor:
    """Blend each image with its convolution by a Gaussian random kernel."""
    kernel_size = 2 * _draw_integer(generator, 1, 4) + 1
    kernels = _draw_normal(images, generator, 3 * len(images), 3, kernel_size, kernel_size)
    filtered = _match_moments(_convolve_each(images - images.mean((2, 3), keepdim=True), kernels), images)
    return torch.lerp(images, filtered, _draw_uniform(images, generator, 0.3, 1))


def apply_random_network(images: Tensor, generator: Generator) -> Tensor:
    """Blend each image with the output of a few random convolutions and sines, which replaces its textures."""
    features = _standardize(images)
    for _ in range(_draw_integer(generator, 1, 3)):
        kernels = _draw_normal(images, generator, 3 * len(images), 3, 3, 3)
        frequencies = _draw_uniform(images, generator, 1, 5)
        features = (frequencies * _standardize(_convolve_each(features, kernels))).sin()
    return torch.lerp(images, _match_moments(features, images), _draw_uniform(images, generator, 0.2, 0.7))


def apply_tone_curves(images: Tensor, generator: Generator) -> Tensor:
    """Map each channel through a smooth random curve, which need not be monotonic."""
    mapped = images
    strengths = _draw_uniform(images, generator, 0.05, 0.3)
    for harmonic in range(1, TONE_CURVE_TERM_COUNT + 1):
        amplitudes = strengths * _draw_normal(images, generator, len(images), 3, 1, 1) / harmonic
        mapped = mapped + amplitudes * (math.pi * harmonic * images).sin()
    return mapped


def mix_amplitude_spectra(images: Tensor, generator: Generator) -> Tensor:
    """Keep each image's phase spectrum, and move its amplitude spectrum toward another image's."""
    spectra = torch.fft.rfft2(images)
    amplitudes = spectra.abs()
    mixed = torch.lerp(amplitudes, amplitudes.roll(1, 0), _draw_uniform(images, generator, 0.3, 1))
    return torch.fft.irfft2(torch.polar(mixed, spectra.angle()), images.shape[2:])


def mix_fine_detail(images: Tensor, generator: Generator) -> Tensor:
    """Replace part of each image's fine detail with another image's, at the same energy, so that none is blurred."""
    radius = _draw_integer(generator, 1, 5)
    detail = images - functional.avg_pool2d(images, 2 * radius + 1, 1, radius, count_include_pad=False)
    other_detail = _match_moments(detail.roll(1, 0), detail)
    angles = _draw_uniform(images, generator, 0, 1.2)
    return images + (angles.cos() - 1) * detail + angles.sin() * other_detail


def draw_contours(images: Tensor, generator: Generator) -> Tensor:
    """Return black lines on white, along the ridges of the luminance gradient's magnitude."""
    luminance = _compute_smooth_luminance(images, generator)
    magnitude = torch.hypot(*torch.gradient(luminance, dim=(2, 3)))
    is_ridge = magnitude > 1.02 * functional.avg_pool2d(magnitude, 5, 1, 2, count_include_pad=False)
    thresholds = _draw_uniform(images, generator, 0.8, 2.5) * magnitude.mean((2, 3), keepdim=True)
    ink = is_ridge * (2 * magnitude / (thresholds + EPSILON) - 1).clamp(0, 1)
    return (1 - ink).expand_as(images)


def threshold_luminance(images: Tensor, generator: Generator) -> Tensor:
    """Return two-tone images, black on the side of the threshold that covers less of the image's border."""
    luminance = _standardize(_compute_smooth_luminance(images, generator))
    tones = torch.sigmoid(20 * (luminance - _draw_uniform(images, generator, -0.5, 0.5)))
    border = torch.cat([tones[..., 0], tones[..., -1], tones[..., 0, :], tones[..., -1, :]], -1)
    has_white_border = border.mean(-1)[..., None, None] > 0.5
    return torch.where(has_white_border, tones, 1 - tones).expand_as(images)


# Each transform applies to an image with its probability, independently and in this order.
TRANSFORM_PROBABILITIES: dict[Transform, float] = {
    mix_amplitude_spectra: 0.2,
    apply_tone_curves: 0.2,
    mix_fine_detail: 0.2,
    apply_random_filter: 0.2,
    apply_random_network: 0.2,
    threshold_luminance: 0.05,
    draw_contours: 0.1,
}


def shrink_on_grey(images: Tensor, generator: Generator) -> Tensor:
    """Shrink the images by one random factor, and pad them with the screen's grey, near the centre."""
    size = images.shape[-1]
    scale = MIN_SHRINK_SCALE ** float(torch.rand((), generator=generator))
    shrunk_size = max(1, round(scale * size))
    shrunk = functional.interpolate(images, shrunk_size, mode="bilinear", antialias=True)
    margin = size - shrunk_size
    left, top = (_draw_integer(generator, margin // 4, margin - margin // 4) for _ in range(2))
    return functional.pad(shrunk, (left, margin - left, top, margin - top), value=SCREEN_GREY)


def create_student_views(images: Tensor, generator: Generator) -> Tensor:
    """Return a copy of `images` in which each has passed through a random subset of the transforms."""
    views = images.clone()
    for transform, probability in TRANSFORM_PROBABILITIES.items():
        is_selected = torch.rand(len(images), generator=generator) < probability
        _transform_selected(views, is_selected, transform, generator)
    is_shrunk = torch.rand(len(images), generator=generator) < SHRINK_PROBABILITY
    groups = torch.arange(len(images)) % SHRINK_GROUP_COUNT
    for group in range(SHRINK_GROUP_COUNT):
        _transform_selected(views, is_shrunk & (groups == group), shrink_on_grey, generator)
    return views


def _transform_selected(images: Tensor, is_selected: Tensor, transform: Transform, generator: Generator) -> None:
    """Apply `transform` in place to the images that the CPU mask `is_selected` selects."""
    if is_selected.any():
        indices = copy_to_device(is_selected.nonzero()[:, 0], images.device)
        images[indices] = transform(images[indices], generator).clamp(0, 1)
