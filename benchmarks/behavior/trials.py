"""Error consistency between a model and the subjects of a user's own behavioural trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.activations.class_names import read_class_names
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.base import Benchmark
from striate.benchmarks.behavior.categories import CategoryTask, choose_categories
from striate.benchmarks.behavior.consistency import HumanResponses, tabulate_trials
from striate.benchmarks.behavior.definitions import USER_TRIALS_MEASURE
from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.behavior.trial_files import (
    NO_ANSWER,
    TrialTable,
    find_column,
    normalize_labels,
    read_text_table,
    read_trials,
)
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.recordings.images.display import DisplayOptions
from striate.benchmarks.recordings.images.image_set import Images, read_images
from striate.benchmarks.recordings.images.summaries import ImageSummaries
from striate.benchmarks.recordings.join import JoinTarget, align_columns
from striate.benchmarks.recordings.options import ImageOrder, ReadOptions, check_degrees
from striate.benchmarks.recordings.roles import RoleAssignments, check_options_used
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_array, hash_json

MAX_LISTED_CATEGORIES = 20


@dataclass(frozen=True)
class TrialsExperiment:
    """A user's trials, ready to be compared with a model.

    Attributes:
        task: The images that were presented, and their categories.
        human_responses: Each subject's accuracy on each image.
    """

    task: CategoryTask
    human_responses: HumanResponses

    @property
    def stimuli(self) -> Stimuli:
        """The images that occur in the trials."""
        return self.task.stimuli

    def compute_ceiling(self) -> float | None:
        """Return the mean κ between subjects, or None if it is unknown or not clearly above zero."""
        return self.human_responses.ceiling

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the model's signed error consistency with the subjects."""
        answers, order_notes = choose_categories(source, layer, self.task)
        details, notes = self.stimuli.describe_display(source)
        measurement = self.human_responses.measure(answers == self.task.truths)
        details = {**details, **BehaviorDetails(categories=self.task.categories)}
        return measurement.with_details(details, [*notes, *order_notes])


def build_trials_benchmark(
    trials: Any,
    images: Images | None = None,
    degrees: float | None = None,
    categories: Any = None,
    classes: str | Path | Sequence[str] | None = None,
    count_from: int | None = None,
    image_order: ImageOrder | None = None,
    allow_chance: bool | None = None,
    **display: Any,
) -> Benchmark:
    """Return the benchmark for a user's behavioural trials.

    Args:
        trials: A table or its path, a list or directory of them, or a dict of them by subject.
        images: As for `recordings`.
        degrees: The images' width on the screen.
        categories: A table with a row for each class of each category, or a dict of lists by category.
        classes: The names of the model's outputs.
        count_from: 0 or 1, if numeric image ids are indices.
        image_order: The order that those indices refer to.
        allow_chance: Score a model even if its outputs do not match their classes.
        **display: The fields of `DisplayOptions`.
    """
    parameters = locals() | display
    arguments = {name: value for name, value in parameters.items() if value is not None and name != "display"}
    if images is None or degrees is None:
        raise StriateError("`trials` requires `images`, and `degrees`: the images' width on the screen.")
    check_degrees(degrees)
    image_set = read_images(images, DisplayOptions(**display))
    roles = RoleAssignments(ReadOptions(count_from=count_from, image_order=image_order))
    table = read_trials(trials, image_set.index, roles)
    check_options_used(roles.options, roles.usage)
    category_names = _list_categories(table)
    image_indices, trial_images = np.unique(table.image_indices, return_inverse=True)
    target = JoinTarget(image_set.index, image_indices)
    is_correct = table.answers == table.truths
    human_responses = tabulate_trials(table.subjects, table.conditions, trial_images, is_correct, len(image_indices))
    task = CategoryTask(
        stimuli=Stimuli(image_set.names, image_set.image_loaders, float(degrees)).subset(image_indices),
        truths=align_columns({"truth": table.truths}, table.image_indices, target, "`trials`")["truth"],
        categories=category_names,
        classes_by_category=_read_categories(categories, category_names),
        classes=read_class_names(classes),
        allow_chance=bool(allow_chance),
    )
    experiment = TrialsExperiment(task, human_responses)
    settings = {
        "measure": USER_TRIALS_MEASURE,
        "degrees": degrees,
        "members": task.classes_by_category,
        "classes": task.classes,
    }
    if allow_chance:
        settings["allow_chance"] = True
    notes = [Note(text, in_methods=False) for text in (*image_set.remarks, *table.column_notes)]
    condition_count = len(set(table.conditions))
    if condition_count > 1:
        notes.append(Note(f"κ was taken within each of {condition_count} conditions, and averaged."))
    file_stem = Path(trials).stem if isinstance(trials, str | Path) else "trials"
    return Benchmark(
        id=f"{file_stem}-error_consistency",
        family="behavior",
        uses_field_of_view=True,
        method="own trials, error consistency κ",
        loader=lambda **_: experiment,
        settings=settings,
        source_hashes={
            "stimuli": hash_json(ImageSummaries(image_set.image_loaders).list_contents(image_indices)),
            "trials": _hash_trials(human_responses, task.truths),
        },
        citations=("geirhos2020",),
        notes=tuple(notes),
        arguments=arguments,
    )


def _hash_trials(responses: HumanResponses, truths: np.ndarray) -> str:
    array_hashes = [hash_array(responses.trial_counts), hash_array(responses.accuracies)]
    return hash_json([*array_hashes, responses.names.tolist(), responses.conditions.tolist()], truths.tolist())


def _list_categories(table: TrialTable) -> list[str]:
    """Return the sorted categories that occur as a truth, and check that every answer is one of them or empty."""
    categories = sorted(set(table.truths.tolist()))
    answers = set(table.answers.tolist())
    if answers <= NO_ANSWER - set(categories):
        raise StriateError("`trials` has no answers. Check the column that holds them.")
    if len(categories) < 2:
        raise StriateError(f"`trials` must have at least 2 categories as its truth; got only '{categories[0]}'.")
    invalid_answers = answers - {*categories, *NO_ANSWER}
    if invalid_answers:
        raise StriateError(
            f"'{min(invalid_answers)}' is an answer, but never the truth. Answers must be empty, or among the "
            f"categories {', '.join(categories[:MAX_LISTED_CATEGORIES])}."
        )
    return categories


def _read_categories(source: Any, categories: Sequence[str]) -> dict[str, list[str]]:
    """Return the classes of each category, from the `categories` option."""
    if source is None:
        return {}
    if isinstance(source, Mapping) and "category" not in source:
        records = []
        for category, class_names in source.items():
            records += [{"category": category, "class": class_name} for class_name in np.ravel(class_names)]
        source = records
    table = read_text_table(source, "categories")
    names = normalize_labels(table[find_column(list(table), "category", ())].to_numpy())
    classes = normalize_labels(table[find_column(list(table), "class", ("synset",))].to_numpy())
    is_invalid = ~np.isin(names, categories) | (classes == "")
    if is_invalid.any() or not len(table):
        location = f"Line {table.index[is_invalid.argmax()]} of `categories`" if len(table) else "`categories`"
        listing = ", ".join(categories[:MAX_LISTED_CATEGORIES])
        raise StriateError(f"{location} must have a class, and one of the trials' categories: {listing}.")
    return {str(name): classes[names == name].tolist() for name in dict.fromkeys(names)}
