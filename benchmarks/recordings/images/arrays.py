"""Arrays of images, with their axes in any order or flattened to rows."""

import math

import numpy as np

from striate.benchmarks.recordings.roles import AmbiguousInputError, Choice
from striate.model_zoo.utils.errors import StriateError

MAX_CHANNELS = 4
MIN_SIDE = 8  # pixels
SAMPLED_IMAGE_COUNT = 50  # to find the shape of flattened images


def stack_images(array: np.ndarray, image_shape: str | None, is_matlab: bool) -> np.ndarray:
    """Return `array` as (images, height, width), or as (images, height, width, channels).

    Args:
        array: The images as stored.
        image_shape: The user's option, with n for the axis that counts the images.
        is_matlab: The array is column-major, and may count the images on its last axis.
    """
    if array.ndim not in (2, 3, 4) or array.dtype.kind not in "buif" or not array.size:
        raise StriateError(
            f"`images` must be numbers of shape (images, height, width[, channels]); got {array.dtype} {array.shape}."
        )
    if image_shape:
        array = _reshape_images(array, image_shape, is_matlab)
    elif array.ndim == 2:
        array = _unflatten_images(array, is_matlab)
    elif _counts_images_last(array, is_matlab):
        array = np.moveaxis(array, -1, 0)
    if array.ndim == 4 and array.shape[3] > MAX_CHANNELS:
        array = np.moveaxis(array, 1, -1)  # channels first, as in PyTorch
    if array.ndim == 4 and array.shape[3] > MAX_CHANNELS:
        raise StriateError(f"`images` must have an axis of 1 to {MAX_CHANNELS} channels; got the shape {array.shape}.")
    return array[..., 0] if array.shape[3:] == (1,) else array


def _counts_images_last(array: np.ndarray, is_matlab: bool) -> bool:
    first, second, third = array.shape[:3]
    if array.ndim == 4:
        return third <= MAX_CHANNELS < min(second, array.shape[3])
    if len(array) == 1 or (second == third != first):
        return False
    if first == second != third:
        return True
    if not is_matlab:
        return False
    choices = [
        ({"image_shape": f"n,{second},{third}"}, f"{first} images"),
        ({"image_shape": f"{first},{second},n"}, f"{third} images"),
    ]
    raise AmbiguousInputError(f"The first or the last axis of the array {array.shape} may count the images.", choices)


def _reshape_images(array: np.ndarray, image_shape: str, is_matlab: bool) -> np.ndarray:
    """Reshape `array` to `image_shape`, and move the axis of the images to the front."""
    parts = image_shape.lower().replace(" ", "").split(",")
    try:
        sizes = [-1 if part == "n" else int(part) for part in parts]
        if parts.count("n") != 1 or "n" not in (parts[0], parts[-1]) or len(parts) not in (3, 4):
            raise ValueError
        return np.moveaxis(array.reshape(sizes, order="F" if is_matlab else "C"), parts.index("n"), 0)
    except ValueError:
        raise StriateError(
            f"`image_shape` must fit the array {array.shape}, in a form such as n,48,64,3 or 48,64,n; "
            f"got '{image_shape}'."
        ) from None


def _unflatten_images(rows: np.ndarray, is_matlab: bool) -> np.ndarray:
    """Reshape (images, pixels) `rows` to square images, if these are smoother than those of any other shape."""
    pixel_count = rows.shape[1]
    shapes = {",".join(map(str, ("n", *shape))): shape for shape in _list_shapes(pixel_count)}
    if not shapes:
        raise StriateError(
            f"Rows of {pixel_count} pixels fit no image shape. Give an array of (images, height, width)."
        )
    sample = rows[:SAMPLED_IMAGE_COUNT]
    roughness = {text: _measure_roughness(_reshape_images(sample, text, is_matlab)) for text in shapes}
    ranked = sorted(roughness, key=roughness.__getitem__)
    squares = [text for text in ranked if len(set(shapes[text]) - {3}) == 1]
    if squares:
        # Colour planes that are read as one tall grey image are as smooth as in their true shape.
        is_smoothest = roughness[squares[0]] <= 1.1 * roughness[ranked[0]]
        is_unique = len(squares) == 1 or 1.2 * roughness[squares[0]] < roughness[squares[1]]
        if is_smoothest and is_unique:
            return _reshape_images(rows, squares[0], is_matlab)
    choices: list[Choice] = [
        ({"image_shape": text}, "this is their shape") for text in dict.fromkeys([*squares, *ranked[:4]])
    ]
    raise AmbiguousInputError(f"Rows of {pixel_count} pixels fit several image shapes.", choices)


def _list_shapes(pixel_count: int) -> list[tuple[int, ...]]:
    """List the grey and colour shapes that have `pixel_count` values."""
    shapes: list[tuple[int, ...]] = []
    for channel_count in (1, 3):
        area = pixel_count // channel_count
        for width in range(MIN_SIDE, area // MIN_SIDE + 1):
            height = area // width
            if height * width * channel_count == pixel_count:
                shapes += [(height, width)] if channel_count == 1 else [(height, width, 3), (3, height, width)]
    return shapes


def _measure_roughness(stack: np.ndarray) -> float:
    """Return the mean absolute difference between adjacent pixels, summed over the spatial axes."""
    spatial_axes = [axis for axis in range(1, stack.ndim) if stack.shape[axis] > MAX_CHANNELS]
    return math.fsum(float(np.abs(np.diff(stack.astype(np.float32), axis=axis)).mean()) for axis in spatial_axes)
