"""The types of `Result.details` for behavioural benchmarks."""

from collections.abc import Sequence
from typing import TypedDict


class BehaviorDetails(TypedDict, total=False):
    """The entries of `Result.details` for a behavioural benchmark. Only `test_images` is present for all of them.

    Attributes:
        test_images: The number of images that were scored.
        people: The number of human subjects.
        choices: The number of human choices in CIFAR-10H.
        kappa: The signed error consistency, Cohen's κ.
        per_person: The error consistency with each subject, by name.
        accuracy: The model's accuracy.
        human_accuracy: The accuracy over all human trials.
        shape_answers: The number of cue-conflict images classified by their shape.
        texture_answers: The number of cue-conflict images classified by their texture.
        categories: The categories of a user's trials.
        subset: A description of the images that were scored, or None if the test set was complete.
        fixed_subject_interval: The 95% CI with the subjects treated as fixed effects.
    """

    test_images: int
    people: int
    choices: int
    kappa: float
    per_person: dict[str, float]
    accuracy: float
    human_accuracy: float
    shape_answers: int
    texture_answers: int
    categories: Sequence[str]
    subset: str | None
    fixed_subject_interval: Sequence[float]
