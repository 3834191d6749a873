"""The gratings of Marques et al. (2021), pixel for pixel. Within each set, the phase varies fastest."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from striate.benchmarks.activations.stimuli import BACKGROUND_GREY, Stimuli

SCREEN_SIZE_PX = 672
SCREEN_DEGREES = 12
CENTRE_DEGREES = 0.5  # the gratings' offset from the screen's centre, along both y and x

POSITIONS = np.linspace(-2.5, 2.5, 21)
RADII = np.logspace(-2.25, 3.25, 12, base=2) / 2
FREQUENCIES = np.logspace(-1.375, 3.875, 22, base=2)
COARSE_FREQUENCIES = FREQUENCIES[4:17:4]
ORIENTATIONS = np.arange(0.0, 180, 15)
PHASES = np.arange(0.0, 360, 45)


class Grating(NamedTuple):
    """A circular patch of a sine grating.

    Attributes:
        radius: In degrees. 0 gives the blank screen.
        frequency: In cycles per degree.
        orientation: In degrees. 0° is vertical.
        phase: In degrees.
        y: The patch's offset below the screen's centre, in degrees.
        x: The patch's offset to the right of the screen's centre, in degrees.
    """

    radius: float
    frequency: float
    orientation: float
    phase: float
    y: float = CENTRE_DEGREES
    x: float = CENTRE_DEGREES


def _list_drifting_gratings(patches: Iterable[tuple[float, float]], orientations: np.ndarray) -> list[Grating]:
    """Return each (radius, frequency) patch at every orientation and phase."""
    conditions = itertools.product(patches, orientations, PHASES)
    return [Grating(radius, frequency, orientation, phase) for (radius, frequency), orientation, phase in conditions]


BLANK = Grating(0, 0, 0, 0)
RECEPTIVE_FIELD_GRATINGS = [
    Grating(1 / 6, 3, orientation, phase, y, x)
    for y, x, orientation, phase in itertools.product(POSITIONS, POSITIONS, ORIENTATIONS[::3], PHASES[::4])
]
_ORIENTATION_PATCHES = [
    (cycle_count / 2 / frequency, frequency)
    for cycle_count, frequency in itertools.product((2, 3, 4), COARSE_FREQUENCIES)
]
ORIENTATION_GRATINGS = _list_drifting_gratings(_ORIENTATION_PATCHES, ORIENTATIONS)
FREQUENCY_GRATINGS = _list_drifting_gratings(itertools.product((0.75, 2.25), FREQUENCIES), ORIENTATIONS[::2])
SIZE_GRATINGS = _list_drifting_gratings(itertools.product(RADII, COARSE_FREQUENCIES), ORIENTATIONS[::2])


def create_stimuli(gratings: Sequence[Grating]) -> Stimuli:
    """Return `gratings` as unnamed stimuli that are rendered on demand."""
    return Stimuli([""] * len(gratings), [partial(render_grating, grating) for grating in gratings], SCREEN_DEGREES)


def render_grating(grating: Grating) -> Image.Image:
    """Return the 8-bit greyscale screen that displays `grating`."""
    image = Image.new("L", (SCREEN_SIZE_PX, SCREEN_SIZE_PX), BACKGROUND_GREY)
    if grating.radius:
        corner, mask, phases = _compute_patch_geometry(grating._replace(phase=0))
        wave = (phases + grating.phase / 180 * math.pi).sin_()
        levels = wave.add_(1).mul_(127.5).to(torch.uint8)  # Brain-Score truncates, and does not round
        image.paste(Image.fromarray(levels.numpy()), corner, mask)
    return image


@lru_cache(maxsize=16)  # an entry for each loading thread
def _compute_patch_geometry(grating: Grating) -> tuple[tuple[int, int], Image.Image, torch.Tensor]:
    """Return what all phases of `grating` share, within its bounding box.

    Returns:
        The box's (left, top) corner in pixels, the aperture mask, and each pixel's phase in radians.
    """
    coordinates = (np.arange(SCREEN_SIZE_PX) - SCREEN_SIZE_PX / 2) / (SCREEN_SIZE_PX / SCREEN_DEGREES)
    rows = np.flatnonzero(np.abs(coordinates - grating.y) <= grating.radius)
    columns = np.flatnonzero(np.abs(coordinates - grating.x) <= grating.radius)
    y = coordinates[rows, None] - grating.y
    x = coordinates[columns] - grating.x
    angle = grating.orientation / 180 * math.pi
    phases = (x * math.cos(angle) + y * math.sin(angle)) * grating.frequency * 2 * math.pi
    mask = Image.fromarray(x**2 + y**2 <= grating.radius**2)
    return (int(columns[0]), int(rows[0])), mask, torch.from_numpy(phases)
