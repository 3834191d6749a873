"""Stimuli, and how they are placed in a model's field of view: pixel for pixel as Brain-Score does it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np
from PIL import Image

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.measurement import Note
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageLoader, paste_on_canvas, recompress_jpeg

if TYPE_CHECKING:
    from striate.benchmarks.activations.model_runner import ModelRunner
    from striate.benchmarks.activations.visible_region import Box

BACKGROUND_GREY = 128
MAX_CANVAS_PIXELS = 100_000_000
MIN_STIMULUS_PIXELS = 16
SIZE_SAMPLE_COUNT = 32


class DisplayDetails(TypedDict):
    """The entries of `Result.details` that describe how the stimuli were presented.

    Attributes:
        stimulus_degrees: The width of the stimuli.
        offset_degrees: The centre of the stimuli, right of and above the centre of the field of view.
        cropped: Whether the field of view or the preprocessing cropped the stimuli.
        visible_degrees: The width that the preprocessing keeps, if it crops the field of view.
        pixels_per_degree: The resolution of the model's input, if the preprocessing crops the field of view.
        stimulus_pixels: The width of the stimuli in the model's input. Absent for a black box.
    """

    stimulus_degrees: float
    offset_degrees: list[float]
    cropped: bool
    visible_degrees: NotRequired[float]
    pixels_per_degree: NotRequired[float]
    stimulus_pixels: NotRequired[float]


@dataclass(frozen=True)
class Stimuli:
    """The images of an experiment, and where they appear.

    Attributes:
        names: The name of each image.
        image_loaders: A function that loads each image.
        degrees: The width of each image, in degrees of visual angle.
        offset: Degrees right and up, from the centre of the field of view.
    """

    names: list[str]
    image_loaders: list[ImageLoader]
    degrees: float
    offset: tuple[float, float] = (0.0, 0.0)

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.names)

    def subset(self, rows: Sequence[int] | np.ndarray) -> "Stimuli":
        """Return the stimuli at the indices `rows`."""
        names = [self.names[row] for row in rows]
        image_loaders = [self.image_loaders[row] for row in rows]
        return replace(self, names=names, image_loaders=image_loaders)

    def render(self, field_of_view: float) -> list[ImageLoader]:
        """Return a loader for each image on a screen that spans `field_of_view` degrees."""
        if any(abs(shift) >= (field_of_view + self.degrees) / 2 for shift in self.offset):
            raise StriateError(
                f"With `offset` {self.offset}, the stimulus lies outside the {field_of_view:g}° field of view. "
                "Give the offset from the receptive fields' centre, or widen `field_of_view`."
            )
        return [
            partial(_render_on_screen, load_image, self.degrees, self.offset, field_of_view)
            for load_image in self.image_loaders
        ]

    def describe_display(self, source: ResponseSource) -> tuple[Mapping[str, object], list[Note]]:
        """Return the geometry of the stimuli in the input of `source`, as `DisplayDetails` and as notes."""
        is_cropped = self.degrees + 2 * max(map(abs, self.offset)) > source.degrees
        details = DisplayDetails(stimulus_degrees=self.degrees, offset_degrees=list(self.offset), cropped=is_cropped)
        notes = []
        if is_cropped:
            notes.append(Note(f"The {self.degrees:g}° stimuli were cropped to the {source.degrees:g}° field of view."))
        if source.runner is None:
            return details, notes

        input_size = source.runner.input_size
        visible_degrees = source.degrees
        if crop := self._measure_preprocessing_crop(source.runner, source.degrees):
            visible_region, crops_stimuli = crop
            visible_degrees = round(source.degrees * visible_region.width, 2)
            details["visible_degrees"] = visible_degrees
            details["pixels_per_degree"] = round(input_size / visible_degrees, 1)
            details["cropped"] = is_cropped or crops_stimuli
            effect = "cropped the stimuli: it" if crops_stimuli else "did not crop the stimuli, but"
            extent = f"{visible_region.width:.0%} of the width and {visible_region.height:.0%} of the height"
            notes.append(Note(f"The model's preprocessing {effect} kept {extent} of the field of view."))
        stimulus_size_px = self.degrees / visible_degrees * input_size
        details["stimulus_pixels"] = stimulus_size_px
        if stimulus_size_px < MIN_STIMULUS_PIXELS:
            notes.append(Note(f"The stimuli covered only {stimulus_size_px:.0f} pixels of the model's input."))
        return details, notes

    def _measure_preprocessing_crop(self, runner: "ModelRunner", field_of_view: float) -> "tuple[Box, bool] | None":
        """Return the smallest region of the screen that the preprocessing keeps, and whether that crops a stimulus.

        The result is None if the preprocessing keeps the entire screen. A crop can depend on the image's size, so the
        extreme sizes and aspect ratios among a sample of the stimuli are probed.
        """
        from striate.benchmarks.activations.visible_region import Box, measure_visible_region
        from striate.model_zoo.preprocessing import Preprocessing

        preprocess = runner.model.preprocess
        if type(preprocess) is Preprocessing:
            return None
        sample = self.image_loaders[:: math.ceil(len(self) / SIZE_SAMPLE_COUNT)]
        sizes = sorted({load_image().size for load_image in sample})
        sizes_by_aspect = sorted(sizes, key=lambda size: size[0] / size[1])
        regions = []
        crops_stimuli = False
        for width, height in dict.fromkeys([sizes[-1], sizes_by_aspect[0], sizes_by_aspect[-1]]):
            screen_size = _compute_screen_size((width, height), self.degrees, field_of_view)
            region = measure_visible_region(preprocess, screen_size, runner.input_size)
            if region == Box():
                continue
            half_extent = self.degrees / field_of_view / 2
            x = 0.5 + self.offset[0] / field_of_view
            y = 0.5 - self.offset[1] / field_of_view * width / height
            stimulus = Box(x - half_extent, y - half_extent, x + half_extent, y + half_extent)
            crops_stimuli |= not region.contains(stimulus, tolerance=1 / runner.input_size)
            regions.append(region)
        if not regions:
            return None
        return min(regions, key=lambda region: region.width * region.height), crops_stimuli


def _compute_screen_size(image_size: tuple[int, int], degrees: float, field_of_view: float) -> tuple[int, int]:
    """Return the screen's width and height in pixels. Python rounds halves to even, as Brain-Score's NumPy does."""
    width, height = (round(field_of_view / degrees * length) for length in image_size)
    if not 0 < width * height <= MAX_CANVAS_PIXELS:
        raise StriateError(
            f"A {image_size[0]}-pixel image of {degrees:g}° makes a {field_of_view:g}° screen {width} pixels wide. "
            "Check `degrees`, or reduce the images."
        )
    return width, height


def _render_on_screen(
    load_image: ImageLoader, degrees: float, offset: tuple[float, float], field_of_view: float
) -> Image.Image:
    """Pad the image with grey or crop it to `field_of_view`, without resampling it."""
    image = load_image()
    if degrees == field_of_view and not any(offset):
        return image
    width, height = _compute_screen_size(image.size, degrees, field_of_view)
    x_shift, y_shift = (shift * image.width / degrees for shift in offset)
    corner = round((width - image.width) / 2 + x_shift), round((height - image.height) / 2 - y_shift)
    canvas = paste_on_canvas(image, (width, height), corner, BACKGROUND_GREY)
    if image.format not in ("JPEG", "MPO"):
        return canvas
    # Brain-Score saves the screen in the stimulus's format, which compresses a JPEG again and moves the score.
    return recompress_jpeg(canvas)
