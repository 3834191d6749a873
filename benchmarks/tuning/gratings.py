"""Grating stimuli. An orientation is that of the stripes: 0° is horizontal, and angles increase anticlockwise."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from PIL import Image
from torch import Tensor

from striate.benchmarks.activations.stimuli import BACKGROUND_GREY
from striate.model_zoo.utils.images import ImageLoader


@dataclass(frozen=True)
class GratingDisplay:
    """A square screen that fills a model's field of view.

    Attributes:
        size_px: The side length in pixels.
        degrees: The side length in degrees.
        centre_px: The row and column of the stimuli's centre.
    """

    size_px: int
    degrees: float
    centre_px: tuple[float, float]

    @property
    def pixels_per_degree(self) -> float:
        """The resolution."""
        return self.size_px / self.degrees

    def render_wave(self, orientation: float, frequency: float, phase: float, diameter: float | None = None) -> Tensor:
        """Return a cosine grating as (size_px, size_px) contrasts from −1 to 1.

        Args:
            orientation: In degrees.
            frequency: In cycles per degree.
            phase: In degrees, at the centre.
            diameter: Of a circular aperture, in degrees. By default, the grating fills the screen.
        """
        centre_row, centre_column = self.centre_px
        y = (torch.arange(self.size_px)[:, None] - centre_row) / self.pixels_per_degree
        x = (torch.arange(self.size_px) - centre_column) / self.pixels_per_degree
        angle = math.radians(orientation)
        wavenumber = 2 * math.pi * frequency
        phases = y * (wavenumber * math.cos(angle)) + x * (wavenumber * math.sin(angle))
        wave = phases.add_(math.radians(phase)).cos_()
        if diameter is None:
            return wave
        edge_distance_px = (diameter / 2 - (y**2 + x**2).sqrt_()) * self.pixels_per_degree
        aperture = edge_distance_px.add_(0.5).clamp_(0, 1)  # antialiased over one pixel
        return wave.mul_(aperture)

    def create_grating_loader(
        self, orientation: float, frequency: float, phase: float, diameter: float | None = None
    ) -> ImageLoader:
        """Return a loader of the full-contrast grating that `render_wave` gives for these arguments."""
        return lambda: convert_contrast_to_image(self.render_wave(orientation, frequency, phase, diameter))

    def create_blank_loader(self) -> ImageLoader:
        """Return a loader of the mid-grey screen."""
        return partial(Image.new, "L", (self.size_px, self.size_px), BACKGROUND_GREY)


def convert_contrast_to_levels(contrast: Tensor) -> Tensor:
    """Convert contrasts from −1 to 1 to unrounded grey levels from 1 to 255."""
    return BACKGROUND_GREY + 127 * contrast


def convert_contrast_to_image(contrast: Tensor) -> Image.Image:
    """Convert (height, width) or (height, width, 3) contrasts from −1 to 1 to an 8-bit image, with 0 as mid-grey."""
    levels = convert_contrast_to_levels(contrast).round_().clamp_(0, 255)
    return Image.fromarray(levels.to(torch.uint8).numpy())
