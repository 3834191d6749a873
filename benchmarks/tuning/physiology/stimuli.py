"""Floating-point stimuli that are sums of gratings, and their conversion to a model's input."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.tuning.gratings import GratingDisplay, convert_contrast_to_image, convert_contrast_to_levels
from striate.model_zoo.preprocessing import Preprocessing

WAVE_CACHE_SIZE = 64
AFFINE_TOLERANCE = 0.03  # of the input's range for a full-contrast grating: about 4 grey levels


class Grating(NamedTuple):
    """One component of a stimulus.

    Attributes:
        orientation: In degrees.
        frequency: In cycles per degree.
        phase: In degrees, at the centre.
        contrast: The Michelson contrast of the pixel values, from 0 to 1.
        diameter: Of a circular aperture, in degrees. None fills the screen.
        is_surround: Whether the grating fills the screen outside the aperture, instead of the aperture.
        offset_px: The rows and columns from the display's centre to the grating's.
    """

    orientation: float
    frequency: float
    phase: float
    contrast: float = 1.0
    diameter: float | None = None
    is_surround: bool = False
    offset_px: tuple[float, float] = (0.0, 0.0)


Stimulus = tuple[Grating, ...]
BLANK: Stimulus = ()


def combine_gratings(*gratings: Grating) -> Stimulus:
    """Return the sum of `gratings`. Those of zero contrast are omitted, so that equal images compare equal."""
    return tuple(grating for grating in gratings if grating.contrast)


def render_stimuli(display: GratingDisplay, stimuli: Sequence[Stimulus]) -> Tensor:
    """Return the (stimuli, size_px, size_px) contrasts, where 0 is mid-grey."""
    images = torch.zeros(len(stimuli), display.size_px, display.size_px)
    for image, stimulus in zip(images, stimuli, strict=True):
        for grating in stimulus:
            image.add_(_render_wave(display, grating._replace(contrast=1.0)), alpha=grating.contrast)
    return images


@lru_cache(maxsize=WAVE_CACHE_SIZE)
def _render_wave(display: GratingDisplay, grating: Grating) -> Tensor:
    """Return `grating` at full contrast. The result is shared between calls, so it must not be modified."""
    row, column = display.centre_px
    row_offset, column_offset = grating.offset_px
    shifted_display = replace(display, centre_px=(row + row_offset, column + column_offset))
    render = partial(shifted_display.render_wave, grating.orientation, grating.frequency, grating.phase)
    if grating.is_surround:
        return render() - render(grating.diameter)
    return render(grating.diameter)


class InputConverter:
    """A model's preprocessing, applied to contrast images without rounding them to 8 bits where that is possible.

    A `Preprocessing` takes floating-point pixels. Any other function takes 8-bit images, in which a contrast of 1% is
    one grey level. If that function is affine, each image is therefore preprocessed at full contrast, and the input's
    difference from the blank input is scaled back.

    Attributes:
        is_pixelwise: Whether each input pixel depends on one image pixel, so that an image may be cropped first.
        is_quantized: Whether the images are rounded to 8 bits at their own contrast.
    """

    def __init__(self, runner: ModelRunner, display: GratingDisplay) -> None:
        self._runner = runner
        self.is_pixelwise = type(runner.model.preprocess) is Preprocessing
        self.is_quantized = False
        if not self.is_pixelwise:
            wave = display.render_wave(30, 3 / display.degrees, 0)
            blank_input, half_input, full_input = self._preprocess_8_bit(torch.stack([0 * wave, wave / 2, wave]))
            self._blank_input = blank_input
            max_error = (half_input - (blank_input + full_input) / 2).abs().max()
            self.is_quantized = bool(max_error > AFFINE_TOLERANCE * (full_input - blank_input).abs().max())

    def __call__(self, images: Tensor) -> Tensor:
        """Return the batch of inputs for (images, height, width) contrasts."""
        preprocess = self._runner.model.preprocess
        if self.is_pixelwise:
            assert isinstance(preprocess, Preprocessing)
            levels = convert_contrast_to_levels(images)
            return preprocess.standardize(torch.stack([levels] * len(preprocess.mean), dim=-1))
        if self.is_quantized:
            return self._preprocess_8_bit(images)
        amplitudes = images.abs().amax((1, 2)).clamp_min(torch.finfo(images.dtype).tiny)
        differences = self._preprocess_8_bit(images / amplitudes[:, None, None]) - self._blank_input
        return self._blank_input + torch.einsum("i,i...->i...", amplitudes, differences)

    def _preprocess_8_bit(self, images: Tensor) -> Tensor:
        return self._runner.prepare_inputs([partial(convert_contrast_to_image, image) for image in images])
