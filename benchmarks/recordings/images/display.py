"""Conversion of stored pixels into the image that was on the screen: white level, transparency and rotation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor, ImageOps

from striate.benchmarks.activations.stimuli import BACKGROUND_GREY
from striate.benchmarks.recordings.roles import AmbiguousInputError, Choice
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.images import infer_white_level, make_float_image, quantize_pixels, scale_pixels

EXIF_ORIENTATION_TAG = 0x0112
USUAL_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
MAX_UNDERSHOOT = 0.05  # as a fraction of white; interpolation and filtering leave slightly negative pixels
LEVEL_TOLERANCE = 1e-3  # in 8-bit levels


@dataclass(frozen=True, kw_only=True)
class DisplayOptions:
    """How the images were shown, where their files do not say. `recordings` documents each field."""

    white: float | None = None
    background: str | None = None
    exif_rotation: str | None = None
    image_shape: str | None = None

    def __post_init__(self) -> None:
        """Validate `exif_rotation` and `white`."""
        if self.exif_rotation not in (None, "apply", "ignore"):
            raise StriateError(f"`exif_rotation` must be apply or ignore; got '{self.exif_rotation}'.")
        if self.white is not None and not self.white > 0:
            raise StriateError(f"`white` is the pixel value of white, and must be positive; got {self.white}.")

    @property
    def background_rgb(self) -> tuple[int, ...]:
        """The `background` colour as 8-bit RGB values."""
        text = str(BACKGROUND_GREY if self.background is None else self.background)
        with wrap_errors(f"`background` must be a grey level, a colour's name or #rrggbb; got '{text}'"):
            return ImageColor.getrgb(f"rgb({text},{text},{text})" if text.isdecimal() else text)[:3]


@dataclass(frozen=True)
class PixelScale:
    """The scale of a set's images of more than 8 bits. It is shared, so that a dark image stays dark.

    Attributes:
        white: The pixel value of white.
        is_8_bit: Every pixel lies on an 8-bit level, so rounding loses nothing.
    """

    white: float = 255
    is_8_bit: bool = True


def resolve_white_level(minimum: float, maximum: float, display: DisplayOptions) -> float:
    """Return the pixel value of white, for a set whose pixels range from `minimum` to `maximum`."""
    white = display.white or infer_white_level(minimum, maximum)
    if np.isfinite(maximum) and white is not None and minimum >= -MAX_UNDERSHOOT * white:
        return white
    problem = f"The images' pixels run from {minimum:g} to {maximum:g}, so the value of white is unknown."
    if minimum < -MAX_UNDERSHOOT * maximum or not np.isfinite(maximum):
        raise StriateError(f"{problem} Scale them to 0–1 or 0–255.")
    levels: list[float] = [level for level in USUAL_WHITE_LEVELS if level >= maximum / 1.1]
    choices: list[Choice] = [({"white": level}, f"{level} is white") for level in levels[:4] or [float(maximum)]]
    raise AmbiguousInputError(problem, choices)


def fit_8_bits(arrays: Iterable[np.ndarray], white: float) -> bool:
    """Return whether every pixel lies on an 8-bit level, as those of an 8-bit image divided by 255 do."""
    for pixels in arrays:
        precision = 255 * np.finfo(pixels.dtype).eps if pixels.dtype.kind == "f" else 0
        levels = scale_pixels(pixels, white)
        if np.abs(levels - np.rint(levels)).max() > max(LEVEL_TOLERANCE, precision):
            return False
    return True


def render_pixels(pixels: np.ndarray, scale: PixelScale, display: DisplayOptions) -> Image.Image:
    """Return (height, width[, channels]) `pixels` as an image in mode L or RGB, without rounding finer levels."""
    if scale.is_8_bit:
        return remove_transparency(Image.fromarray(quantize_pixels(pixels, scale.white)), display)
    levels = scale_pixels(pixels, scale.white).astype(np.float32)
    if levels.shape[2:] in ((2,), (4,)):
        opacity = levels[..., -1:] / 255
        levels = opacity * levels[..., :-1] + (1 - opacity) * np.array(display.background_rgb)
    return make_float_image(levels)


def remove_transparency(image: Image.Image, display: DisplayOptions) -> Image.Image:
    """Return `image` in mode L or RGB, composited on the background."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    background = Image.new("RGBA", image.size, display.background_rgb)
    return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")


def needs_rotation(image: Image.Image, name: str, display: DisplayOptions) -> bool:
    """Return whether to apply the EXIF rotation of `image`. `name` identifies it in errors."""
    # Pillow rotates a TIFF as it loads it, and would have to decode a PNG to find a tag that it rarely has.
    if "exif" not in image.info or image.format == "TIFF":
        return False
    if image.getexif().get(EXIF_ORIENTATION_TAG, 1) not in range(2, 9):
        return False
    if display.exif_rotation is None:
        choices = [
            ({"exif_rotation": "apply"}, "they were shown rotated, as a photo viewer shows them"),
            ({"exif_rotation": "ignore"}, "they were shown as the pixels are stored"),
        ]
        raise AmbiguousInputError(f"{name} has an EXIF rotation tag, which only some display programs obey.", choices)
    return display.exif_rotation == "apply"


def apply_rotation(image: Image.Image, name: str, display: DisplayOptions) -> Image.Image:
    """Return `image`, rotated by its EXIF tag if `display` requests that."""
    return ImageOps.exif_transpose(image) if needs_rotation(image, name, display) else image
