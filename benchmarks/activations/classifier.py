"""A network as a classifier: which of its outputs holds the logits, and which classes they stand for."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.tracing import LOGITS_KEY, OUTPUT_LAYER_NAME
from striate.benchmarks.measurement import Note
from striate.model_zoo.architectures.heads import MissingHead
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.sources.transformers_hub import is_imagenet_order
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.images import ImageLoader

SIGNIFICANCE_LEVEL = 1e-3
MIN_IMAGE_COUNT = 20  # with fewer, an accuracy of 50% cannot be told from chance


class Classifier:
    """A network's logits, with the class that each stands for.

    Attributes:
        runner: The model.
        name: The model's name.
        classes: Array of shape (n_classes,). The lower-case class name of each logit.
        layer: The layer that holds the logits.
    """

    def __init__(
        self,
        runner: ModelRunner,
        layer: str | None,
        default_classes: Sequence[str],
        user_classes: Sequence[str] | None = None,
    ) -> None:
        """Find the logits and their classes, and raise unless their numbers agree.

        Args:
            runner: The model.
            layer: The name of the layer that holds the logits. By default, the network's output.
            default_classes: The classes to assume if the model declares none.
            user_classes: The user's `classes`, which override both.
        """
        self.runner = runner
        self.name = runner.model.name
        names = [name.lower() for name in user_classes or runner.model.class_names or default_classes]
        if is_imagenet_order(names[1:]):  # ports from TensorFlow start with a background class
            names[1:] = load_imagenet_synsets()
        self.classes = np.array(names)
        self.layer = find_output_layer(runner, layer, len(names))
        metadata = runner.model.blueprint
        has_no_head = metadata is not None and not (metadata.classes or metadata.base)
        if len(self.layer.shape) != 1 or has_no_head:
            raise IncompatibleModelError(
                f"{self.name} is not a classifier: it has no output with one value for each class."
            )
        if len(names) != self.layer.feature_count:
            raise IncompatibleModelError(
                f"{self.name} has {self.layer.feature_count} outputs, and {len(names)} classes are expected. "
                "Give `classes` a file with one line for each output, including any background class."
            )

    def compute_logits(self, image_loaders: Sequence[ImageLoader]) -> Tensor:
        """Return the logits, of shape (n_images, n_classes), using the model's own preprocessing."""
        batches: list[Tensor] = []

        def store_batch(_name: str, logits: Tensor) -> None:
            batches.append(logits.float().clone())

        self.runner.record_images(image_loaders, [self.layer], store_batch)
        return self.concatenate_logits(batches)

    def concatenate_logits(self, batches: Sequence[Tensor]) -> Tensor:
        """Concatenate `batches` of logits on the CPU, and raise if any value is not finite."""
        logits = torch.cat(list(batches)).cpu()
        if not logits.isfinite().all():
            raise IncompatibleModelError(
                f"The outputs of {self.name} are not all finite (NaN or infinity). Check the weights."
            )
        return logits

    def require_classes(self, labels: Sequence[str], dataset_classes: Sequence[str] | None = None) -> None:
        """Raise unless the classes include some of `labels`, and are a subset of any `dataset_classes`."""
        model_classes = set(self.classes)
        has_unknown_classes = dataset_classes and not model_classes <= set(dataset_classes)
        if model_classes.isdisjoint(labels) or has_unknown_classes:
            raise IncompatibleModelError(
                f"The classes of {self.name} ({', '.join(self.classes[:3])}, …) do not match the images' "
                f"({', '.join(sorted(set(labels))[:3])}, …). Choose the benchmark of the data that it was trained on."
            )

    def check_above_chance(self, is_correct: np.ndarray, allow_chance: bool) -> list[Note]:
        """Raise if the accuracy on clean images is near chance, as it is when the outputs are in another order.

        Args:
            is_correct: Boolean array of shape (n_images,). Whether each image was classified correctly.
            allow_chance: Whether to return a note instead of raising.
        """
        from scipy import special

        chance = 1 / len(self.classes)
        null_accuracy = min(2 * chance, (1 + chance) / 2)  # a wrong order may leave a few classes at their indices
        p_value = special.bdtrc(is_correct.sum() - 1, len(is_correct), null_accuracy)
        is_far_above_chance = is_correct.mean() > 3 * chance + 0.05
        if p_value < SIGNIFICANCE_LEVEL or len(is_correct) < MIN_IMAGE_COUNT or is_far_above_chance:
            return []
        problem = (
            f"{self.name} classifies {is_correct.sum()} of {len(is_correct):,} clean images correctly, "
            "which is near chance."
        )
        if allow_chance or self.runner.model.is_untrained:
            return [Note(problem)]
        raise StriateError(
            f"{problem} Its outputs are probably not in the order {', '.join(self.classes[:3])}, …, or else its "
            "preprocessing is wrong. List its outputs' classes in a file, and give that as `classes`. If the model is "
            "untrained, pass `allow_chance=True`."
        )


def find_output_layer(runner: ModelRunner, name: str | None, class_count: int) -> Layer:
    """Return the layer `name`, or else the output that is called logits or has `class_count` values."""
    if name:
        return runner.get_layer(name)
    outputs = [layer for layer in runner.layers.values() if not layer.path]
    matching_outputs = [layer for layer in outputs if layer.key == LOGITS_KEY]
    if not matching_outputs and any(isinstance(module, MissingHead) for module in runner.model.module.modules()):
        raise IncompatibleModelError(
            f"{runner.model.name} is not a classifier: its checkpoint has no weights for the head. "
            "Choose a benchmark that reads a layer, or give `weights` that include the head."
        )
    matching_outputs = matching_outputs or [layer for layer in outputs if layer.shape == (class_count,)]
    if len(matching_outputs) > 1:
        choices = ", ".join(f"'{layer.name}' is output {layer.key}" for layer in matching_outputs)
        raise StriateError(
            f"{runner.model.name} has {len(matching_outputs)} outputs that could be its logits. "
            f"Choose one with `layer`: {choices}"
        )
    return matching_outputs[0] if matching_outputs else runner.get_layer(OUTPUT_LAYER_NAME)
