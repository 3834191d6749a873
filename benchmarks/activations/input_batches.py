"""Batches of a model's inputs, whose images are decoded, displayed and resized ahead of the model."""

import contextlib
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.model_zoo.architectures.hub_networks import HubProcessor
from striate.model_zoo.model import Preprocess
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.prefetch import count_workers, prefetch_batches, prefetch_if_slow

# The deterministic, stateless transforms of these packages. They are matched by name, to avoid the slow imports.
TRANSFORM_PACKAGES = ("torchvision", "timm")
PURE_TRANSFORM_NAMES = frozenset({
    "CenterCrop", "ConvertImageDtype", "Grayscale", "ImageClassification", "MaybeToTensor", "Normalize", "PILToTensor",
    "Resize", "ToDtype", "ToImage", "ToPureTensor", "ToTensor",
})  # fmt: skip
MAX_QUEUED_IMAGES = 32  # at their full size


def prepare_inputs(preprocess: Preprocess, image_loaders: Sequence[ImageLoader]) -> Tensor:
    """Return the float32 batch of inputs for `image_loaders`, on the CPU, computed in the calling thread."""
    if isinstance(preprocess, Preprocessing):
        pixels = np.stack([_load_pixels(preprocess, load_image) for load_image in image_loaders])
        return preprocess.standardize(torch.from_numpy(pixels))
    return torch.stack([_prepare_input(preprocess, load_image) for load_image in image_loaders])


def _load_pixels(preprocess: Preprocessing, load_image: ImageLoader) -> np.ndarray:
    return preprocess.resize(load_image())


def _prepare_input(preprocess: Preprocess, load_image: ImageLoader) -> Tensor:
    return torch.as_tensor(preprocess(load_image().convert("RGB"))).float()


def iter_input_batches(
    preprocess: Preprocess, batches: Sequence[Sequence[ImageLoader]], device: torch.device, is_stochastic: bool
) -> Generator[Tensor, None, None]:
    """Yield the values of `prepare_inputs` for each of `batches`, on `device` or on the CPU.

    Args:
        preprocess: Unless it is known to be a pure function, it runs in the calling thread, in the order of the
            images. Its random draws and its state then do not depend on the scheduling of the workers.
        batches: The images of each batch. Their loaders may run in worker threads.
        device: The model's device.
        is_stochastic: Whether the model or `preprocess` draws random numbers.
    """
    if type(preprocess) is Preprocessing:
        load_pixels = partial(_load_pixels, preprocess)
        yield from prefetch_batches(load_pixels, batches, device, convert=preprocess.standardize)
    elif is_pure_transform(preprocess) and not is_stochastic:
        yield from prefetch_batches(lambda load_image: _prepare_input(preprocess, load_image).numpy(), batches, device)
    elif batches:
        image_loaders = (load_image for batch in batches for load_image in batch)
        queue_size = min(2 * len(batches[0]), MAX_QUEUED_IMAGES)
        with contextlib.closing(prefetch_if_slow(_decode, image_loaders, count_workers(device), queue_size)) as images:
            for batch in batches:
                yield prepare_inputs(preprocess, [partial(next, images)] * len(batch))


def _decode(load_image: ImageLoader) -> Image.Image:
    image = load_image()
    image.load()  # Pillow decodes lazily
    return image


def is_pure_transform(preprocess: Any) -> bool:
    """Return whether `preprocess` consists of library code that draws no random numbers and keeps no state."""
    transform_type = type(preprocess)
    if transform_type in (Preprocessing, HubProcessor) or type(getattr(preprocess, "__self__", None)) is HubProcessor:
        return True
    if transform_type.__module__.partition(".")[0] not in TRANSFORM_PACKAGES:
        return False
    if transform_type.__name__ == "Compose":
        return all(map(is_pure_transform, preprocess.transforms))
    return transform_type.__name__ in PURE_TRANSFORM_NAMES
