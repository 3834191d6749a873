"""Classification of corrupted images, which are resized only if the network requires it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from striate.benchmarks.activations.classifier import Classifier, find_output_layer
from striate.benchmarks.activations.input_batches import is_pure_transform, iter_input_batches
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.measurement import Note
from striate.benchmarks.robustness.datasets import DATASETS, DatasetSpec
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.transfers import copy_to_device

MAX_SIZE_RATIO = 1.5  # between the model's input size and images that it receives without resizing
TINY_IMAGENET_CLASS_COUNT = 200

BatchTransform = Callable[[Tensor], Tensor]  # from (images, height, width, 3) uint8 to the network's input


class PixelClassifier(Classifier):
    """A classifier of uint8 image batches.

    Args:
        runner: The network.
        layer: The layer that holds the logits. By default, the network's output.
        dataset: The dataset of the images.
        labels: The class name of each image.
        user_classes: The user's `classes`: the class name of each output.

    Attributes:
        notes: The assumptions that were made about the class order and the input size.
    """

    def __init__(
        self,
        runner: ModelRunner,
        layer: str | None,
        dataset: DatasetSpec,
        labels: Iterable[str],
        user_classes: list[str] | None,
    ) -> None:
        self.notes: list[Note] = []
        image_classes = sorted(set(labels))
        default_classes = dataset.classes or load_imagenet_synsets()
        is_tiny_imagenet_classifier = (
            dataset == DATASETS["TinyImageNet"]
            and len(image_classes) == TINY_IMAGENET_CLASS_COUNT
            and find_output_layer(runner, layer, TINY_IMAGENET_CLASS_COUNT).feature_count == TINY_IMAGENET_CLASS_COUNT
        )
        if is_tiny_imagenet_classifier and not (user_classes or runner.model.class_names):
            self.notes.append(Note("The model's 200 outputs were assumed to be in the synsets' sorted order."))
            default_classes = image_classes
        super().__init__(runner, layer, default_classes, user_classes)
        self.require_classes(image_classes, dataset_classes=dataset.classes)
        self._transform = self._select_transform(dataset.size_px)

    def predict_classes(self, pixels: Tensor) -> np.ndarray:
        """Return the class name for each of (images, height, width, 3) `pixels`. Call it in `inference_context`."""
        return self.decode_logits(self.compute_logit_batches(pixels))

    def compute_logit_batches(self, pixels: Tensor) -> list[Tensor]:
        """Return the logits for `pixels` in batches on the device, without waiting for it. See `predict_classes`."""
        logit_batches: list[Tensor] = []

        def store_batch(_name: str, logits: Tensor) -> None:
            logit_batches.append(logits.float().clone())

        pixel_batches = copy_to_device(pixels, self.runner.device).split(self.runner.select_batch_size())
        with wrap_errors(f"{self.name} cannot take images of {pixels.shape[1]} pixels"):
            self.runner.record_batches(map(self._transform, pixel_batches), [self.layer], store_batch)
        return logit_batches

    def decode_logits(self, logit_batches: Sequence[Tensor]) -> np.ndarray:
        """Return the name of the class with the largest logit, for each row of `logit_batches`."""
        return self.classes[self.concatenate_logits(logit_batches).argmax(1).numpy()]

    def _select_transform(self, size_px: int) -> BatchTransform:
        """Return the preprocessing for images of `size_px`, and note any departure from the protocol.

        The protocol neither resizes nor crops, since that would attenuate the corruption.
        """
        input_size = self.runner.input_size
        transform = _remove_geometric_steps(self.runner.model.preprocess)
        if transform is None:
            text = "The model's own preprocessing was applied to the corrupted images, with any resizing and cropping."
        elif input_size == size_px:
            return transform
        elif self._accepts_size(transform, size_px):
            self.notes.append(Note(f"The model usually takes {input_size} pixels, and was given {size_px}."))
            return transform
        else:
            text = f"The model takes {input_size} pixels, so the {size_px}-pixel images were resized after corruption."
        self.notes.append(Note(text))
        return _apply_per_image(self.runner.model.preprocess)

    def _accepts_size(self, transform: BatchTransform, size_px: int) -> bool:
        """Return whether `size_px` is close to the network's input size, and its forward pass succeeds at that size."""
        if not 1 / MAX_SIZE_RATIO <= self.runner.input_size / size_px <= MAX_SIZE_RATIO:
            return False
        try:
            with self.runner.capture_activations([self.layer], lambda *_: None) as forward:
                forward(transform(torch.zeros(2, size_px, size_px, 3, dtype=torch.uint8)))
        except StriateError:
            return False
        return True


def _remove_geometric_steps(preprocess: Any) -> BatchTransform | None:
    """Return `preprocess` without its resizing and cropping, or None if it cannot be decomposed."""
    if type(preprocess) is Preprocessing and len(preprocess.mean) == 3:
        return preprocess.standardize
    if hasattr(preprocess, "without_geometry"):
        return _apply_per_image(preprocess.without_geometry)
    from torchvision import transforms
    from torchvision.transforms import v2
    from torchvision.transforms._presets import ImageClassification

    if type(preprocess) is ImageClassification:
        return Preprocessing(mean=tuple(preprocess.mean), std=tuple(preprocess.std)).standardize
    if not isinstance(preprocess, transforms.Compose | v2.Compose):
        return None
    resize_count = sum(isinstance(step, transforms.Resize | v2.Resize) for step in preprocess.transforms)
    if resize_count > 1:  # downscaling and then upscaling is a blur, which is part of the model
        return None
    geometric_types = (transforms.Resize, transforms.CenterCrop, v2.Resize, v2.CenterCrop)
    remaining_steps = [step for step in preprocess.transforms if not isinstance(step, geometric_types)]
    return _apply_per_image(transforms.Compose(remaining_steps))


def _apply_per_image(preprocess: Callable[[Image.Image], Tensor]) -> BatchTransform:
    def transform_batch(pixels: Tensor) -> Tensor:
        image_loaders = [partial(Image.fromarray, image) for image in pixels.cpu().numpy()]
        if not pixels.is_cpu and is_pure_transform(preprocess):
            (inputs,) = iter_input_batches(preprocess, [image_loaders], pixels.device, is_stochastic=False)
            return inputs
        return torch.stack([torch.as_tensor(preprocess(load_image())).float() for load_image in image_loaders])

    return transform_batch
