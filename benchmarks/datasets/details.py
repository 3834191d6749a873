"""The types of `Result.details` for Algonauts 2023."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict


class GroupSummary(TypedDict):
    """The mean noise-normalized accuracy of a group of vertices, from 0 to 1, and the number of those vertices."""

    score: float
    vertices: int


class SubjectSummary(GroupSummary):
    """The score of one subject's vertices in both hemispheres.

    Attributes:
        interval: The 95% CI of `score`.
        train_images: The number of training images.
        test_images: The number of test images.
        alpha: The selected ridge penalty.
        by_roi: The score of each ROI that the subject has, if the entire surface was scored.
    """

    interval: Sequence[float]
    train_images: int
    test_images: int
    alpha: float
    by_roi: dict[str, GroupSummary]


class AlgonautsDetails(TypedDict):
    """The entries of `Result.details`, besides `DisplayDetails`.

    Attributes:
        roi: The scored ROI, or None for the entire surface.
        by_subject: The score of each subject that has the ROI.
        subset: The subjects that were read, if not all eight were.
    """

    roi: str | None
    by_subject: dict[str, SubjectSummary]
    subset: NotRequired[str]
