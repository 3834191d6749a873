"""The hash and the thumbnail of each image, from one decoding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from striate.model_zoo.utils.hashing import hash_array
from striate.model_zoo.utils.images import ImageLoader, get_float_pixels
from striate.model_zoo.utils.progress import track_progress

THUMBNAIL_SIDE = 16  # pixels; compression and a shift by one pixel hardly show at this size


@dataclass(frozen=True)
class ImageSummary:
    """What is kept of one image.

    Attributes:
        pixel_hash: The hash of its RGB pixels.
        is_jpeg: The screen placement will compress it again.
        is_square: Its width equals its height.
        thumbnail: Shape (16, 16, 3), in 0–255.
    """

    pixel_hash: str
    is_jpeg: bool
    is_square: bool
    thumbnail: np.ndarray


class ImageSummaries:
    """Summarizes each of a set's images when it is first requested."""

    def __init__(self, image_loaders: Sequence[ImageLoader]) -> None:
        """Start with an empty cache. An image is decoded when its summary is first requested."""
        self._image_loaders = image_loaders
        self._summaries: dict[int, ImageSummary] = {}

    def get_summaries(self, indices: np.ndarray) -> list[ImageSummary]:
        """Return the summaries of the images at `indices`, computing those that are not cached."""
        pending = [index for index in dict.fromkeys(indices.tolist()) if index not in self._summaries]
        for index in track_progress(pending, "Reading images"):
            self._summaries[index] = _summarize_image(self._image_loaders[index]())
        return [self._summaries[index] for index in indices.tolist()]

    def load_features(self, indices: np.ndarray) -> np.ndarray:
        """Return the (images, 768) flattened thumbnails."""
        return np.array([summary.thumbnail.ravel() for summary in self.get_summaries(indices)], dtype=np.float32)

    def list_contents(self, indices: np.ndarray) -> list[tuple[str, bool]]:
        """List what determines each image's pixels on the screen, for a benchmark's hash."""
        return [(summary.pixel_hash, summary.is_jpeg) for summary in self.get_summaries(indices)]


def _summarize_image(image: Image.Image) -> ImageSummary:
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    pixels = get_float_pixels(image)
    if pixels is None:
        rgb_image = image.convert("RGB")
        pixels = np.asarray(rgb_image)
        thumbnail = np.asarray(rgb_image.resize(size, Image.Resampling.BOX))
    else:
        pixels = np.broadcast_to(np.atleast_3d(pixels), (image.height, image.width, 3))
        channels = [Image.fromarray(pixels[..., channel]).resize(size, Image.Resampling.BOX) for channel in range(3)]
        thumbnail = np.stack([np.asarray(channel) for channel in channels], axis=-1)
    return ImageSummary(hash_array(pixels), image.format in ("JPEG", "MPO"), image.width == image.height, thumbnail)
