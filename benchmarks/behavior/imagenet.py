"""Top-1 accuracy on the user's copy of ImageNet's validation images, through the model's own preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from striate.benchmarks.activations.class_names import read_class_names
from striate.benchmarks.activations.classifier import Classifier
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.base import Benchmark, WithoutCeiling
from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import measure_accuracy
from striate.benchmarks.robustness.datasets import CLEAN, DATASETS, ImageSelection, read_clean_images
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.utils.images import ImageFile

IMAGENET = DATASETS["ImageNet"]


def configure_benchmark(
    benchmark: Benchmark,
    images: str | Path,
    limit: int | None = None,
    seed: int = 0,
    classes: str | Path | Sequence[str] | None = None,
    allow_chance: bool = False,
) -> Benchmark:
    """Return `benchmark` bound to the user's validation images.

    Args:
        benchmark: ImageNet-top1, as the catalogue lists it.
        images: The validation images, in one directory for each synset.
        limit: The number of images to sample, or None for all.
        seed: The seed of that sample.
        classes: The names of the model's outputs, or a file that lists them.
        allow_chance: Whether an accuracy near chance gives a note instead of an error.
    """
    selection = read_clean_images(Path(images).expanduser(), IMAGENET, []).sample_images(limit, seed)
    experiment = Top1Experiment(selection, read_class_names(classes), allow_chance)
    return replace(
        benchmark,
        loader=lambda **_: experiment,
        protocol_id=None,
        settings={
            "limit": limit,
            "seed": seed if limit else 0,
            "classes": experiment.classes,
            "allow_chance": allow_chance,
        },
        source_hashes={"images": selection.compute_content_hash()},
        notes=tuple(selection.notes),
        options=(),
    )


@dataclass(frozen=True)
class Top1Experiment(WithoutCeiling):
    """The validation images to classify. `classes` and `allow_chance` are as in `configure_benchmark`."""

    selection: ImageSelection
    classes: list[str] | None
    allow_chance: bool

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the top-1 accuracy on the selected images whose class the model has."""
        classifier = Classifier(require_runner(source, "Top-1 accuracy"), layer, load_imagenet_synsets(), self.classes)
        selection = self.selection
        selected_labels = selection.labels[selection.image_indices]
        classifier.require_classes(selected_labels.tolist())
        image_indices = selection.image_indices[np.isin(selected_labels, classifier.classes)]
        read_content = selection.stored_variants[CLEAN].read_bytes
        image_files = [ImageFile(selection.names[index], partial(read_content, index)) for index in image_indices]
        logits = classifier.compute_logits([file.open for file in image_files])
        is_correct = classifier.classes[logits.argmax(1).numpy()] == selection.labels[image_indices]
        notes = classifier.check_above_chance(is_correct, self.allow_chance)
        subset = None
        if len(image_indices) != IMAGENET.test_image_count:
            subset = f"{len(image_indices):,} of {IMAGENET.test_image_count:,} images"
            # The methods text has the result's title, which names the subset.
            notes.append(Note(f"A subset ({subset}), so not comparable with published figures.", in_methods=False))
        measurement = measure_accuracy(None, is_correct)
        measurement = replace(measurement, score_arrays=measurement.score_arrays | {"rows": image_indices})
        return measurement.with_details(BehaviorDetails(subset=subset), notes)
