"""The part of an image that a preprocessing function keeps, measured by probing the function."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from striate.model_zoo.utils.devices import fork_rng

NEGLIGIBLE_CHANGE = 5e-3  # relative to the change when the entire probe image is altered


@dataclass(frozen=True)
class Box:
    """A rectangle, in fractions of an image's width and height from its top left corner."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    @property
    def width(self) -> float:
        """The width, as a fraction of the image's."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """The height, as a fraction of the image's."""
        return self.bottom - self.top

    def contains(self, other: "Box", tolerance: float) -> bool:
        """Return whether `other` extends beyond no edge by more than `tolerance`."""
        excess = (self.left - other.left, self.top - other.top, other.right - self.right, other.bottom - self.bottom)
        return max(excess) <= tolerance


def measure_visible_region(preprocess: Callable[[Image.Image], Any], size: tuple[int, int], input_size: int) -> Box:
    """Return the region of an image that reaches the network.

    Args:
        preprocess: Any function from an RGB image to one input.
        size: The image's width and height, in pixels.
        input_size: The width of the network's input, in pixels.
    """
    width, height = size
    gradient = np.add.outer(np.linspace(0, 127, height), np.linspace(0, 127, width)).astype(np.uint8)
    left, top, right, bottom = (_measure_margin(preprocess, gradient, turns, input_size) for turns in range(4))
    if left + right >= 1 or top + bottom >= 1:  # the input does not follow the image, as in a constant control
        return Box()
    # The margins end at the centres of the outermost input pixels.
    x_padding = (1 - left - right) / input_size / 2
    y_padding = (1 - top - bottom) / input_size / 2
    return Box(
        left=max(0.0, left - x_padding),
        top=max(0.0, top - y_padding),
        right=min(1.0, 1 - right + x_padding),
        bottom=min(1.0, 1 - bottom + y_padding),
    )


def _measure_margin(
    preprocess: Callable[[Image.Image], Any], gradient: np.ndarray, quarter_turns: int, input_size: int
) -> float:
    """Return the fraction of the image that is discarded at the edge that `quarter_turns` bring to the left."""
    length = np.rot90(gradient, quarter_turns).shape[1]

    def compute_input(strip_width: int) -> np.ndarray:
        # Reversing a strip keeps the histogram, so a normalization of the entire image does not respond to it.
        pixels = gradient.copy()
        strip = np.rot90(pixels, quarter_turns)[:, :strip_width]
        strip[:] = strip[::-1].copy()
        with fork_rng(0):
            return np.asarray(preprocess(Image.fromarray(pixels).convert("RGB")), dtype=np.float32)

    baseline = compute_input(0)

    def compute_change(strip_width: int) -> float:
        return float(np.abs(compute_input(strip_width) - baseline).max())

    full_change = compute_change(length)
    if not full_change or compute_change(length // input_size + 1) > NEGLIGIBLE_CHANGE * full_change:
        return 0.0
    # Half of the change is reached when the strip ends at the centre of the first input pixel.
    strip_width = bisect.bisect_left(range(length), full_change / 2, key=compute_change)
    return (strip_width - 0.5) / length
