"""Loading of the user's images from files or arrays."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import count_distinct, format_key, holds_numbers
from striate.benchmarks.recordings.images.arrays import stack_images
from striate.benchmarks.recordings.images.display import (
    DisplayOptions,
    PixelScale,
    apply_rotation,
    fit_8_bits,
    needs_rotation,
    remove_transparency,
    render_pixels,
    resolve_white_level,
)
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.container import CONTAINER_SUFFIXES, read_container
from striate.benchmarks.recordings.readers.variables import RaggedArray, is_numeric_array, load_array
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile, ImageLoader, has_high_bit_depth, list_images
from striate.model_zoo.utils.progress import track_progress

Images: TypeAlias = (
    str | Path | np.ndarray | Sequence[np.ndarray | Image.Image] | Mapping[str, np.ndarray | Image.Image]
)


@dataclass(frozen=True)
class ImageSet:
    """The user's images, as they were shown.

    Attributes:
        names: Each image's name in results. Those of an unnamed array are `0.png`, `1.png` and so on.
        image_loaders: A function for each image that decodes it.
        encoders: Each returns one image as an 8-bit file that needs no `DisplayOptions`.
        index: The keys by which other inputs refer to the images.
        has_float_pixels: Some images have levels finer than 8 bits.
        remarks: Notes for the user.
    """

    names: list[str]
    image_loaders: list[ImageLoader]
    encoders: list[Callable[[], bytes]]
    index: KeyIndex
    has_float_pixels: bool
    remarks: tuple[str, ...] = ()

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.names)


def read_images(source: Images, display: DisplayOptions | None = None) -> ImageSet:
    """Load a directory, an archive, a file of arrays, an array, or a list or dict of arrays or PIL images."""
    display = display or DisplayOptions()
    if isinstance(source, Mapping):
        return _read_arrays(list(source.values()), list(map(format_key, source)), display)
    if not isinstance(source, str | Path):
        return _read_arrays(source, None, display)
    path = Path(source).expanduser()
    if path.suffix.lower() not in CONTAINER_SUFFIXES:
        return _read_files(list_images(path), display, is_archive=not path.is_dir())
    array, names = _find_image_variable(path)
    return _read_arrays(array, names, display, is_matlab=path.suffix.lower() == ".mat")


def _find_image_variable(path: Path) -> tuple[np.ndarray | list[np.ndarray], list[str] | None]:
    """Return the images in a file of arrays, and their names if another variable holds those."""
    container = read_container(path)
    numeric = {
        name: array for name, array in container.arrays.items() if is_numeric_array(array) and len(array.shape) > 1
    }
    stacks = [name for name, array in numeric.items() if len(array.shape) > 2]
    candidates = match_names(numeric, aliases.STIMULUS) or stacks or list(numeric)
    if len(candidates) != 1:
        raise StriateError(f"{path} must have one array of images; got {len(candidates)}. Name the right one 'images'.")
    vectors = container.get_vectors()
    texts = [
        name for name, values in vectors.items() if values.dtype.kind in "US" and count_distinct(values) == len(values)
    ]
    texts = match_names(texts, (*aliases.STIMULUS, "name"))[:1] or texts
    names = [format_key(name) for name in vectors[texts[0]]] if len(texts) == 1 else None
    array = numeric[candidates[0]]
    return list(array.cells.flat) if isinstance(array, RaggedArray) else load_array(array), names


def _read_arrays(source: Any, names: list[str] | None, display: DisplayOptions, is_matlab: bool = False) -> ImageSet:
    if isinstance(source, list | tuple):
        arrays = [_convert_to_array(image, display) for image in source]
    else:
        arrays = list(stack_images(np.asarray(source), display.image_shape, is_matlab))
    if not arrays:
        raise StriateError("`images` is empty.")
    scale = PixelScale()
    deep_arrays = [array for array in arrays if array.dtype != np.uint8]
    if deep_arrays:
        minimum, maximum = (
            np.min([array.min() for array in deep_arrays]),
            np.max([array.max() for array in deep_arrays]),
        )
        white = resolve_white_level(float(minimum), float(maximum), display)
        scale = PixelScale(white, fit_8_bits(deep_arrays, white))
    image_loaders: list[ImageLoader] = [partial(render_pixels, array, scale, display) for array in arrays]
    encoders: list[Callable[[], bytes]] = [partial(_encode_png, image_loader) for image_loader in image_loaders]
    if names is not None and len(set(names)) == len(arrays):
        index = KeyIndex("image", names)
    else:
        names = [f"{position}.png" for position in range(len(arrays))]
        keys = _get_coordinate_names(source, len(arrays))
        index = KeyIndex("image", keys or names, has_names=keys is not None)
    return ImageSet(names, image_loaders, encoders, index, has_float_pixels=not scale.is_8_bit)


def _get_coordinate_names(source: Any, image_count: int) -> list[str] | None:
    """Return the images' names if `source` is an xarray with a coordinate that holds them."""
    for coordinate in getattr(source, "coords", {}).values():
        values = coordinate.values
        if values.shape == (image_count,) and not holds_numbers(values) and count_distinct(values) == image_count:
            return [format_key(value) for value in values]
    return None


def _convert_to_array(image: np.ndarray | Image.Image, display: DisplayOptions) -> np.ndarray:
    if not isinstance(image, Image.Image):
        return stack_images(np.asarray(image)[None], None, is_matlab=False)[0]
    image = apply_rotation(image, "An image", display)
    return np.asarray(image if has_high_bit_depth(image) else remove_transparency(image, display))


def _read_files(files: list[ImageFile], display: DisplayOptions, is_archive: bool) -> ImageSet:
    deep_files = []
    extremes = []
    needs_rendering = []
    transparent_count = 0
    for file in track_progress(files, "Reading image headers"):
        header = file.read_header()
        if has_high_bit_depth(header):
            pixels = np.asarray(file.decode())
            extremes += [pixels.min(), pixels.max()]
            deep_files.append(file)
        elif any(";16" in str(tile[3]) for tile in header.tile):  # 16-bit colour, of which Pillow keeps the high bytes
            extremes += [0, 257 * int(np.asarray(file.decode().convert("RGB")).max())]
            if display.white not in (None, 65535):
                raise StriateError(
                    f"{file.name} has 16-bit colour, for which `white` must be 65535. Save it in 8 bits."
                )
        is_rotated = needs_rotation(header, file.name, display)
        needs_rendering.append(has_high_bit_depth(header) or is_rotated or header.has_transparency_data)
        transparent_count += header.has_transparency_data
    scale = PixelScale()
    if extremes:
        white = resolve_white_level(float(np.min(extremes)), float(np.max(extremes)), display)
        scale = PixelScale(white, fit_8_bits((np.asarray(file.decode()) for file in deep_files), white))

    image_loaders: list[ImageLoader] = []
    encoders: list[Callable[[], bytes]] = []
    for file, is_rendered in zip(files, needs_rendering, strict=True):
        image_loaders.append(partial(_render_file, file, scale, display) if is_rendered else file.open)
        encoders.append(partial(_encode_png, image_loaders[-1]) if is_rendered else file.read)
    remarks: tuple[str, ...] = ()
    if transparent_count:
        background = "the screen's grey" if display.background is None else display.background
        remarks = (f"The transparent pixels of {transparent_count} images were composited on {background}.",)
    names = [file.name for file in files]
    top_directories = {name.partition("/")[0] if "/" in name else "" for name in names}
    has_root_directory = is_archive and len(top_directories) == 1 and "" not in top_directories
    index = KeyIndex("image", names, has_root_directory=has_root_directory)
    return ImageSet(names, image_loaders, encoders, index, has_float_pixels=not scale.is_8_bit, remarks=remarks)


def _render_file(file: ImageFile, scale: PixelScale, display: DisplayOptions) -> Image.Image:
    image = apply_rotation(file.decode(), file.name, display)
    if has_high_bit_depth(image):
        return render_pixels(np.asarray(image), scale, display)
    return remove_transparency(image, display)


def _encode_png(image_loader: ImageLoader) -> bytes:
    buffer = io.BytesIO()
    image_loader().save(buffer, "PNG")
    return buffer.getvalue()
