"""Forced-choice classification among a few categories, each of which is a set of the model's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, Protocol, cast

import numpy as np
import torch

from striate.benchmarks.activations.classifier import Classifier
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.activations.trial_counts import with_trial_count
from striate.benchmarks.behavior.class_order import are_outputs_selective, find_swapped_categories
from striate.benchmarks.measurement import Note
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.prefetch import MAX_WORKER_COUNT

# The 16 categories of Geirhos et al. (2018), as ranges of ImageNet's class indices.
_CLASS_RANGES = {
    "airplane": "404",
    "bear": "294-297",
    "bicycle": "444 671",
    "bird": "8 10-16 18-20 22-24 80-83 87-96 98-100 127-133 135-145",
    "boat": "472 554 625 814 914",
    "bottle": "440 720 737 898-899 901 907",
    "car": "436 511 817",
    "cat": "281-286",
    "chair": "423 559 765 857",
    "clock": "409 530 892",
    "dog": "152-191 193-203 205-226 228-241 243-250 252-257 259 261-263 265-268",
    "elephant": "385-386",
    "keyboard": "508 878",
    "knife": "499",
    "oven": "766",
    "truck": "555 569 656 675 717 734 864 867",
}


def _parse_ranges(text: str) -> list[int]:
    """Expand space-separated indices and inclusive ranges, such as "8 10-16"."""
    indices: list[int] = []
    for item in text.split():
        first, _, last = item.partition("-")
        indices += range(int(first), int(last or first) + 1)
    return indices


GEIRHOS_CATEGORIES = {category: _parse_ranges(text) for category, text in _CLASS_RANGES.items()}


class ChoiceSource(Protocol):
    """A black-box model, which returns its choices instead of logits."""

    def choose(self, image_loaders: Sequence[ImageLoader], categories: Sequence[str], /) -> np.ndarray:
        """Return the chosen category for each image."""


@dataclass(frozen=True, kw_only=True)
class CategoryTask:
    """Images to be classified into one of a few categories.

    Attributes:
        stimuli: The images, at the width at which the human subjects saw them.
        truths: The correct category of each image.
        categories: The categories among which the model chooses.
        classes_by_category: The classes of each category that is neither a model class nor in `GEIRHOS_CATEGORIES`.
        classes: The user's names for the model's outputs.
        allow_chance: Whether outputs that do not match their classes give a note instead of an error.
    """

    stimuli: Stimuli
    truths: np.ndarray
    categories: Sequence[str]
    classes_by_category: Mapping[str, Sequence[str]] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    allow_chance: bool = False


class Presentation(NamedTuple):
    """The display width of a task's images, and the number of trials requested from a black-box model."""

    degrees: float
    trial_count: int = 1


class Choices(NamedTuple):
    """The category that a model chose for each image, with notes on the order of its outputs."""

    answers: np.ndarray
    notes: list[Note]


def choose_categories(source: ResponseSource, layer: str | None, task: CategoryTask) -> Choices:
    """Return the model's choices, at the width at which the subjects saw the images. See `run_presentations`."""
    return run_presentations(source, layer, task, [Presentation(task.stimuli.degrees)])[0]


def run_presentations(
    source: ResponseSource, layer: str | None, task: CategoryTask, presentations: Sequence[Presentation]
) -> list[Choices]:
    """Return the model's choices under each of `presentations`.

    A network chooses the category whose classes have the highest mean probability.

    Raises:
        IncompatibleModelError: If the network lacks a category's classes, or its outputs appear to be in another order.
    """
    if source.runner is None and task.classes is None:
        by_presentation = {}
        for presentation in dict.fromkeys(presentations):
            by_presentation[presentation] = _query_black_box(source, task, presentation)
        return [by_presentation[presentation] for presentation in presentations]
    classifier = CategoryClassifier(source, layer, task)
    classifier.compute_logits([presentation.degrees for presentation in presentations])
    return [classifier.choose_answers(presentation.degrees) for presentation in presentations]


def _query_black_box(source: ResponseSource, task: CategoryTask, presentation: Presentation) -> Choices:
    image_loaders = replace(task.stimuli, degrees=presentation.degrees).render(source.degrees)
    choice_source = cast(ChoiceSource, with_trial_count(source, presentation.trial_count))
    return Choices(choice_source.choose(image_loaders, task.categories), [])


class CategoryClassifier:
    """A network that performs a `CategoryTask`, with its logits cached for each display width."""

    def __init__(self, source: ResponseSource, layer: str | None, task: CategoryTask) -> None:
        """Map the task's categories to the outputs of `layer`, or of the whole network if `layer` is None."""
        self.task = task
        self.field_of_view = source.degrees
        self.classifier = Classifier(require_runner(source, "`classes`"), layer, load_imagenet_synsets(), task.classes)
        self.memberships = np.array([self._find_member_outputs(category) for category in task.categories])
        category_indices = {category: index for index, category in enumerate(task.categories)}
        self.truths = np.array([category_indices[truth] for truth in task.truths])
        self._logits_by_width: dict[float, np.ndarray] = {}

    def _find_member_outputs(self, category: str) -> np.ndarray:
        """Return whether each of the network's outputs belongs to `category`."""
        classes = self.task.classes_by_category.get(category)
        if not classes and category in self.classifier.classes:
            classes = [category]
        if not classes:
            classes = [load_imagenet_synsets()[index] for index in GEIRHOS_CATEGORIES.get(category, ())]
        is_member = np.isin(self.classifier.classes, classes)
        if not classes or is_member.sum() < len(set(classes)):
            message = f"{self.classifier.name} lacks the classes that make up '{category}'."
            if not classes:
                message += " Pass `categories`: a table with the columns category and class."
            raise IncompatibleModelError(message)
        return is_member

    def compute_logits(self, widths: Sequence[float]) -> None:
        """Compute and cache the logits at each of `widths`, in degrees, decoding each image only once."""
        new_widths = [width for width in dict.fromkeys(widths) if width not in self._logits_by_width]
        if not new_widths:
            return
        stimuli = self.task.stimuli
        load_image = lru_cache(maxsize=2 * MAX_WORKER_COUNT)(lambda index: stimuli.image_loaders[index]())
        cached_stimuli = replace(stimuli, image_loaders=[partial(load_image, index) for index in range(len(stimuli))])
        loaders_by_width = [replace(cached_stimuli, degrees=width).render(self.field_of_view) for width in new_widths]
        # Interleave the widths, so that each worker's consecutive loads hit the cache.
        image_loaders = list(chain.from_iterable(zip(*loaders_by_width, strict=True)))
        logits = self.classifier.compute_logits(image_loaders).double().numpy()
        for offset, width in enumerate(new_widths):
            self._logits_by_width[width] = logits[offset :: len(new_widths)]

    def choose_answers(self, width: float) -> Choices:
        """Return the choices at `width`, after checking the order of the outputs."""
        answers = np.array(self.task.categories)[self._compute_answers(width)]
        problem = self._describe_order_problem(width)
        if problem is None:
            return Choices(answers, [])
        if self.task.allow_chance or self.classifier.runner.model.is_untrained:
            return Choices(answers, [Note(problem)])
        # The order does not depend on the width, and small stimuli may be too difficult to reveal it.
        self.compute_logits([self.field_of_view])
        if self._describe_order_problem(self.field_of_view) is None:
            return Choices(answers, [])
        raise IncompatibleModelError(
            f"{problem} Its outputs are probably not in the order {', '.join(self.classifier.classes[:3])}, …, or "
            "else its preprocessing is wrong. List its outputs' classes in a file, and pass that as `classes`. If the "
            "model is untrained, or the images are adversarial, pass `allow_chance=True`."
        )

    def _compute_answers(self, width: float) -> np.ndarray:
        """Return the index of the chosen category for each image."""
        probabilities = torch.from_numpy(self._logits_by_width[width]).softmax(1).numpy()
        class_weights = self.memberships / self.memberships.sum(1, keepdims=True)
        return (probabilities @ class_weights.T).argmax(1)

    def _describe_order_problem(self, width: float) -> str | None:
        """Return the evidence that the outputs are not in the order of their classes, or None if there is none."""
        answers = self._compute_answers(width)
        categories = self.task.categories
        swaps = find_swapped_categories(answers, self.truths, len(categories))
        if swaps:
            truth, answer = next(iter(swaps.items()))
            return (
                f"{self.classifier.name} exchanges {len(swaps)} categories: for example, it mostly answers "
                f"'{categories[answer]}' to '{categories[truth]}'."
            )
        if are_outputs_selective(self._logits_by_width[width], self.memberships, self.truths):
            return None
        return (
            f"The outputs of {self.classifier.name} are near chance in their selectivity for their categories, and "
            f"it classifies {(answers == self.truths).sum()} of {len(answers):,} images correctly."
        )
