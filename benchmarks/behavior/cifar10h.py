"""Agreement with about 50 human choices for each of CIFAR-10's test images (Peterson et al. 2019)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from striate.benchmarks.activations.classifier import Classifier
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.behavior.consistency import compute_kappa
from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics.bootstrap import measure_accuracy
from striate.model_zoo.datasets.cifar import CIFAR_ARCHIVES, read_cifar
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.downloads import DataFile
from striate.model_zoo.utils.errors import IncompatibleModelError, ResourceUnavailableError
from striate.model_zoo.utils.images import ImageFile, ImageLoader

# A zip of PNG files, with a list of their names in the official order, is an alternative to the official archive.
PNG_ARCHIVE = DataFile("cifar10-test.zip", "62593ebad1cacbf61448205f9042c1c23974d685d11835e3cbe4e079b6ca3507", None)
IMAGE_ORDER_FILE = DataFile(
    "behavior-cifar10h/cifar10-test-order.txt", "e75d15c99f0fa367d71dada48cefb423470f55e06611e16b5b0caa2f93ae5ca8", None
)


class Cifar10HExperiment:
    """The human choices of CIFAR-10H.

    Attributes:
        choice_counts: The number of subjects who chose each class, (images, classes).
        choice_fractions: `choice_counts`, normalized to sum to 1 for each image.
        classes: The user's names for the model's outputs.
        allow_chance: Whether an accuracy near chance gives a note instead of an error.
    """

    def __init__(self, counts_path: Path, classes: Sequence[str] | None, allow_chance: bool) -> None:
        """Load `choice_counts` from the .npy file at `counts_path`."""
        self.choice_counts = np.load(counts_path).astype(float)
        self.choice_fractions = self.choice_counts / self.choice_counts.sum(1, keepdims=True)
        self.classes = classes
        self.allow_chance = allow_chance

    def compute_ceiling(self) -> float:
        """Return a subject's mean agreement with the modal choice of the others. No single answer can expect more."""
        # Axes: images, the held-out subject's choice, classes.
        other_counts = self.choice_counts[:, None] - np.eye(len(CIFAR_10_CLASSES))
        is_modal = other_counts == other_counts.max(2, keepdims=True)
        is_choice_modal = is_modal.diagonal(axis1=1, axis2=2)
        agreements = self.choice_fractions * is_choice_modal / is_modal.sum(2)  # ties share the agreement
        return float(agreements.sum(1).mean())

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the mean fraction of subjects who chose the model's top-1 class."""
        classifier = Classifier(require_runner(source, "CIFAR-10H"), layer, CIFAR_10_CLASSES, self.classes)
        if set(classifier.classes) != set(CIFAR_10_CLASSES):
            raise IncompatibleModelError(f"{classifier.name} does not have CIFAR-10's classes.")
        image_loaders, truths = _load_test_images()
        class_indices = np.array([CIFAR_10_CLASSES.index(name) for name in classifier.classes])
        answers = class_indices[classifier.compute_logits(image_loaders).argmax(1).numpy()]
        is_correct = answers == truths
        notes = classifier.check_above_chance(is_correct, self.allow_chance)

        image_indices = np.arange(len(truths))
        human_accuracies = self.choice_fractions[image_indices, truths]
        details: BehaviorDetails = {
            "choices": int(self.choice_counts.sum()),
            "accuracy": float(is_correct.mean()),
            "human_accuracy": float(human_accuracies.mean()),
            "kappa": float(compute_kappa(is_correct.astype(float), human_accuracies, np.ones(len(truths)))),
        }
        measurement = measure_accuracy(None, self.choice_fractions[image_indices, answers])
        ceiling = self.compute_ceiling()
        return replace(measurement, score=measurement.raw / ceiling, ceiling=ceiling).with_details(details, notes)


def _load_test_images() -> tuple[list[ImageLoader], np.ndarray]:
    """Return CIFAR-10's test images and their class indices, in the official order."""
    try:
        archive = FileSource(PNG_ARCHIVE.fetch())
        names = IMAGE_ORDER_FILE.fetch().read_text(encoding="utf-8").split()
    except ResourceUnavailableError:
        datasets = read_cifar(CIFAR_ARCHIVES["cifar10"].fetch())
        assert datasets is not None  # the archive's hash is pinned
        test_set = datasets[1]
        return [partial(Image.fromarray, image) for image in test_set.pixels.numpy()], test_set.labels.numpy()
    truths = np.array([CIFAR_10_CLASSES.index(name.split("/")[-2]) for name in names])
    return [ImageFile(name, partial(archive.read, name)).open for name in names], truths
