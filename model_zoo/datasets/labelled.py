"""Labelled images, held in memory or decoded from their files batch by batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.device_memory import get_free_memory
from striate.model_zoo.utils.images import ImageFile
from striate.model_zoo.utils.prefetch import prefetch_batches
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.transfers import copy_to_device

HOST = torch.device("cpu")
# ImageNet's standard random crop.
CROP_AREA_RANGE = (0.08, 1.0)
MAX_CROP_ASPECT_RATIO = 4 / 3
MAX_DEVICE_MEMORY_FRACTION = 0.1  # of a GPU's free memory, for one data set; training needs the rest


@dataclass(frozen=True)
class LabelledImages:
    """Labelled images in memory.

    Attributes:
        pixels: uint8, of shape (images, height, width, channels), on any device.
        labels: int64 indices into `classes`, of shape (images,), on the host.
        classes: The class names.
    """

    pixels: Tensor
    labels: Tensor
    classes: list[str]

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.labels)

    def select_images(self, indices: Tensor | slice) -> "LabelledImages":
        """Return the images at `indices`."""
        return replace(self, pixels=self.pixels[indices], labels=self.labels[indices])

    def iter_batches(
        self, batches: Sequence[Tensor], crop_seed: int | None = None, device: torch.device = HOST
    ) -> Iterator[Tensor]:
        """Yield the pixels for each tensor of indices in `batches`, on `device`. `crop_seed` is ignored."""
        for indices in batches:
            pixels = self.pixels[copy_to_device(indices, self.pixels.device)]
            yield copy_to_device(pixels, device)


@dataclass(frozen=True)
class LabelledFiles:
    """Labelled images that are decoded on demand, and resized by `preprocessing`."""

    files: list[ImageFile]
    labels: Tensor
    classes: list[str]
    preprocessing: Preprocessing

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.labels)

    def select_images(self, indices: Tensor) -> "LabelledFiles":
        """Return the images at `indices`."""
        files = [self.files[index] for index in indices.tolist()]
        return replace(self, files=files, labels=self.labels[indices])

    def iter_batches(
        self, batches: Sequence[Tensor], crop_seed: int | None = None, device: torch.device = HOST
    ) -> Iterator[Tensor]:
        """Yield uint8 pixels of shape (images, size, size, channels), which worker threads decode ahead.

        Args:
            batches: The image indices of each batch.
            crop_seed: If given, each image gets a random crop that depends on this seed and on its index.
            device: The device of the pixels.
        """
        decode_image = partial(self._decode_image, crop_seed)
        return prefetch_batches(decode_image, (indices.tolist() for indices in batches), device)

    def load_into_memory(self) -> LabelledImages:
        """Decode all images."""
        batches = torch.arange(len(self)).split(1000)
        progress = track_progress(batches, "Reading images")
        pixel_batches = [pixels for _, pixels in zip(progress, self.iter_batches(batches), strict=True)]
        return LabelledImages(torch.cat(pixel_batches), self.labels, self.classes)

    def _decode_image(self, crop_seed: int | None, index: int) -> np.ndarray:
        image = self.files[index].open()
        if crop_seed is not None:
            image = _crop_randomly(image, np.random.RandomState([crop_seed % 2**32, index]))
        return self.preprocessing.resize(image)


LabelledDataset = LabelledImages | LabelledFiles


def move_to_device_if_small(dataset: LabelledDataset, device: torch.device) -> LabelledDataset:
    """Return `dataset` with its pixels on the CUDA `device`, if they fit in `MAX_DEVICE_MEMORY_FRACTION` of it."""
    if device.type != "cuda" or not isinstance(dataset, LabelledImages):
        return dataset
    if dataset.pixels.nbytes > MAX_DEVICE_MEMORY_FRACTION * get_free_memory(device):
        return dataset
    return replace(dataset, pixels=dataset.pixels.to(device))


def _crop_randomly(image: Image.Image, rng: np.random.RandomState) -> Image.Image:
    """Return a crop of `image` with a random area, aspect ratio and position."""
    area = rng.uniform(*CROP_AREA_RANGE) * image.width * image.height
    aspect_ratio = MAX_CROP_ASPECT_RATIO ** rng.uniform(-1, 1)
    crop_size = np.clip([math.sqrt(area * aspect_ratio), math.sqrt(area / aspect_ratio)], 1, image.size)
    top_left = rng.uniform(size=2) * (image.size - crop_size)
    box = np.concatenate([top_left, top_left + crop_size])
    return image.crop(box.round().tolist())
