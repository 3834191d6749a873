"""Decoding of image files and arrays into PIL images of mode L or RGB.

PIL has no floating-point colour mode. An image whose pixels lie between the 8-bit levels is therefore an 8-bit image
with the unrounded pixels attached: see `make_float_image`. PIL's own operations drop the attachment.
"""

import io
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns
from PIL import Image

from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.errors import StriateError, wrap_errors

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
# Each usual white level, after the smallest maximum pixel value that implies it.
WHITE_LEVELS = ((0, 1), (64, 255), (16384, 65535))
DEFAULT_JPEG_QUALITY = 75  # that of libjpeg and Pillow

# Images are decoded on demand, so that a large set never resides in memory.
ImageLoader = Callable[[], Image.Image]


@dataclass(frozen=True)
class ImageFile:
    """An encoded image in a directory or an archive.

    Attributes:
        name: The path relative to the directory or archive, with forward slashes.
        read: Returns the file's bytes.
    """

    name: str
    read: Callable[[], bytes]

    def read_header(self) -> Any:
        """Return the image with its mode, size and tags, without decoding the pixels."""
        with self._wrap_errors():
            return Image.open(io.BytesIO(self.read()))

    def decode(self) -> Image.Image:
        """Return the decoded image in the file's own mode."""
        image = self.read_header()
        with self._wrap_errors():
            image.load()
        return image

    def open(self) -> Image.Image:
        """Return the image in mode L or RGB, with the file's `format`."""
        return convert_to_8_bit(self.decode(), self.name)

    def _wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_errors(f"Cannot read the image {self.name}", "Replace or remove the file.")


def convert_to_8_bit(image: Image.Image, name: str) -> Image.Image:
    """Convert `image` to 8-bit mode L or RGB. `name` identifies it in errors."""
    if image.mode in ("L", "RGB"):
        return image
    if has_high_bit_depth(image):  # Pillow's own conversion would clip at 255
        pixels = np.asarray(image)
        white_level = infer_white_level(pixels.min(), pixels.max()) if image.mode == "F" else 65535
        if white_level is None:
            raise StriateError(
                f"The pixels of {name} must be scaled to 0–1 or 0–255; got {pixels.min():g} to {pixels.max():g}."
            )
        converted = Image.fromarray(quantize_pixels(pixels, white_level))
    elif image.has_transparency_data:
        converted = image.convert("RGBA").convert("RGB")  # as Brain-Score does
    else:
        converted = image.convert("RGB")
    converted.format = image.format
    return converted


def has_high_bit_depth(image: Image.Image) -> bool:
    """Return whether `image` has more than 8 bits per channel."""
    return image.mode.startswith(("I", "F"))


def infer_white_level(minimum: float, maximum: float) -> float | None:
    """Return the pixel value of white, or None if the range of the pixels implies no usual scale."""
    if minimum < 0:
        return None
    for smallest_maximum, white_level in WHITE_LEVELS:
        if smallest_maximum <= maximum <= white_level:
            return white_level
    return None


def scale_pixels(pixels: np.ndarray, white_level: float) -> np.ndarray:
    """Map 0 to `white_level` onto 0 to 255, and clip to that range. 8-bit pixels are returned unchanged."""
    if pixels.dtype == np.uint8:
        return pixels
    return (pixels * np.float32(255 / white_level)).clip(0, 255)


def quantize_pixels(pixels: np.ndarray, white_level: float) -> np.ndarray:
    """Map 0 to `white_level` onto the nearest 8-bit level."""
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(scale_pixels(pixels, white_level)).astype(np.uint8)


def make_float_image(pixels: np.ndarray) -> Image.Image:
    """Return an 8-bit image that also carries `pixels`, of shape (height, width[, 3]) in 0–255, unrounded."""
    image = Image.fromarray(np.rint(pixels).astype(np.uint8))
    vars(image)["float_pixels"] = pixels.astype(np.float32)
    return image


def get_float_pixels(image: Image.Image) -> np.ndarray | None:
    """Return the unrounded pixels of an image from `make_float_image`, or None for any other."""
    return vars(image).get("float_pixels")


def paste_on_canvas(image: Image.Image, size: tuple[int, int], corner: tuple[int, int], level: int) -> Image.Image:
    """Paste `image` on a uniform canvas, cropping what falls outside it.

    Args:
        image: In mode L or RGB. Unrounded pixels are preserved.
        size: The canvas's width and height in pixels.
        corner: The (x, y) position of the image's top left corner.
        level: The canvas's grey level, in 0–255.
    """
    float_pixels = get_float_pixels(image)
    if float_pixels is None:
        canvas = Image.new(image.mode, size, (level,) * len(image.getbands()))
        canvas.paste(image, corner)
        return canvas
    channels = []
    for channel in np.moveaxis(np.atleast_3d(float_pixels), -1, 0):
        canvas = Image.new("F", size, level)
        canvas.paste(Image.fromarray(channel), corner)
        channels.append(np.asarray(canvas))
    return make_float_image(channels[0] if image.mode == "L" else np.stack(channels, axis=-1))


def recompress_jpeg(image: Image.Image, quality: int = DEFAULT_JPEG_QUALITY) -> Image.Image:
    """Return `image` after encoding it as a JPEG and decoding it."""
    # Pillow's encoder releases the GIL only if it writes to a file descriptor. Linux has one for memory.
    with os.fdopen(os.memfd_create("jpeg"), "w+b") if hasattr(os, "memfd_create") else io.BytesIO() as file:
        image.save(file, "JPEG", quality=quality)
        decoded = Image.open(file, formats=["JPEG"])
        decoded.load()
    return decoded


def list_images(path: Path) -> list[ImageFile]:
    """List the images at any depth of a directory, zip or tar, in natural order. Hidden files are skipped."""
    source = FileSource(path)
    names = sort_naturally(filter(is_image, source.iter_names()))
    if not names:
        raise StriateError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return [ImageFile(name, partial(source.read, name)) for name in names]


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sort paths in natural order, ignoring case: `2.png` precedes `10.png`."""
    return natsorted(names, alg=ns.PATH | ns.IGNORECASE)


def is_image(name: str) -> bool:
    """Return whether the file `name` has one of `IMAGE_SUFFIXES`, in any letter case."""
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES
