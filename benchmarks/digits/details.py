"""The types of `Result.details` for the MNIST benchmarks."""

from typing import TypedDict


class LearningCurve(TypedDict):
    """Test accuracy at each training-set size: the mean over draws, its 95% CI, and the (sizes, draws) values."""

    accuracy: list[float]
    low: list[float]
    high: list[float]
    per_draw: list[list[float]]


class FineTuningDetails(TypedDict):
    """The details of MNIST-100: the numbers of training labels and of optimizer steps."""

    labels: int
    steps: int


class LowDataDetails(TypedDict):
    """The details of the low-data benchmarks.

    Attributes:
        labels: The training-set sizes.
        curves: The curves by method, and then by "model", "untrained" or "pixels".
        draws: The number of training sets of each size, by method.
    """

    labels: list[int]
    curves: dict[str, dict[str, LearningCurve]]
    draws: dict[str, int]
