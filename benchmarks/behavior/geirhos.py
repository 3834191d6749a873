"""The measures on an image set of Geirhos et al. (2019, 2021), as on Brain-Score's leaderboard."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.behavior.categories import GEIRHOS_CATEGORIES, CategoryTask, Presentation, run_presentations
from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.behavior.image_sets import ImageSet
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics.bootstrap import (
    build_measurement,
    build_replicate_arrays,
    draw_item_counts,
    measure_accuracy,
)
from striate.model_zoo.utils.errors import IncompatibleModelError

DEGREES = 3  # the width in the human experiment, used for error consistency; other measures fill the field of view
TOP1_TRIAL_COUNT = 10  # the trials that Brain-Score requests from a black-box model; 1 for the other measures


class GeirhosExperiment:
    """One image set, with the human trials on it.

    Attributes:
        stimuli: The images.
        truths: As in `ImageSet`.
        human_responses: As in `ImageSet`.
    """

    def __init__(self, image_set: ImageSet, measure: str, classes: Sequence[str] | None, allow_chance: bool) -> None:
        """Define the classification task.

        Args:
            image_set: The images and the trials.
            measure: error_consistency, top1, shape_match or shape_bias.
            classes: The user's names for the model's outputs.
            allow_chance: As in `CategoryTask`.
        """
        self._measure = measure
        self.truths = image_set.truths
        self.human_responses = image_set.human_responses
        files = image_set.files
        self.stimuli = Stimuli([file.name for file in files], [file.open for file in files], DEGREES)
        self._task = CategoryTask(
            stimuli=self.stimuli,
            truths=self.truths,
            categories=list(GEIRHOS_CATEGORIES),
            classes=classes,
            allow_chance=allow_chance,
        )

    def compute_ceiling(self) -> float | None:
        """Return the mean κ between subjects for error consistency, and None for the other measures."""
        return self.human_responses.ceiling if self._measure == "error_consistency" else None

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the experiment's own measure."""
        return self.compute_measurements([self._measure], source, layer)[0]

    def compute_measurements(
        self, measures: Sequence[str], source: ResponseSource, layer: str | None
    ) -> list[Measurement]:
        """Return a measurement for each of `measures`, running each distinct `Presentation` once."""
        presentations = [_get_presentation(measure, source.degrees) for measure in measures]
        all_choices = run_presentations(source, layer, self._task, presentations)
        measurements = []
        for measure, choices in zip(measures, all_choices, strict=True):
            measurements.append(self._score_answers(measure, choices.answers).with_details(notes=choices.notes))
        return measurements

    def _score_answers(self, measure: str, answers: np.ndarray) -> Measurement:
        """Return `measure` for the model's category for each image."""
        is_correct = answers == self.truths
        if measure == "error_consistency":
            return self.human_responses.measure(is_correct, use_leaderboard_scaling=True)
        if measure == "top1":
            return measure_accuracy(None, is_correct)
        # A cue-conflict image is named as in airplane1-bicycle2.png: the shape, then the texture.
        stems = [PurePosixPath(name).stem for name in self.stimuli.names]
        textures = np.array([stem.partition("-")[2].rstrip("0123456789") for stem in stems])
        is_conflict = textures != self.truths
        if measure == "shape_match":
            return measure_accuracy(None, is_correct[is_conflict])
        return _measure_shape_bias(is_correct[is_conflict], (answers == textures)[is_conflict])


def _get_presentation(measure: str, field_of_view: float) -> Presentation:
    if measure == "error_consistency":
        return Presentation(DEGREES)
    return Presentation(field_of_view, TOP1_TRIAL_COUNT if measure == "top1" else 1)


def _measure_shape_bias(follows_shape: np.ndarray, follows_texture: np.ndarray) -> Measurement:
    """Return the fraction of shape answers among the answers that match the shape or the texture."""
    follows_either = follows_shape | follows_texture
    if not follows_either.any():
        raise IncompatibleModelError("The model never answers with the shape or the texture, so it has no shape bias.")
    draw_counts = draw_item_counts(len(follows_shape))
    with np.errstate(invalid="ignore"):
        score_arrays = build_replicate_arrays(draw_counts @ follows_shape / (draw_counts @ follows_either), "images")
    shape_bias = float(follows_shape.sum() / follows_either.sum())
    details: BehaviorDetails = {
        "test_images": len(follows_shape),
        "shape_answers": int(follows_shape.sum()),
        "texture_answers": int(follows_texture.sum()),
    }
    return build_measurement(shape_bias, score_arrays, score=shape_bias, ceiling=None).with_details(details)
