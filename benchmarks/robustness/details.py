"""The types of `Result.details` for the robustness benchmarks."""

from typing import Generic, TypedDict, TypeVar

ValueT = TypeVar("ValueT")


class RobustnessMetrics(TypedDict, Generic[ValueT]):
    """The published metrics, each as a value, as bootstrap replicates or as an interval. None means undefined.

    Attributes:
        clean_accuracy: The accuracy on the clean images.
        accuracy: By corruption, and then by severity.
        families: The mean accuracy of each family of corruptions.
        mce: The mean corruption error over the standard corruptions.
        relative_mce: The same, with the clean error subtracted from each error.
        extra_mce: The mean corruption error over the extra corruptions.
        extra_relative_mce: The same, with the clean error subtracted from each error.
        relative_drop: 1 − accuracy / clean accuracy, by corruption.
        mean_relative_drop: The same, over the standard corruptions if any were run, and otherwise over all.
    """

    clean_accuracy: ValueT | None
    accuracy: dict[str, dict[str, ValueT]]
    families: dict[str, ValueT]
    mce: ValueT | None
    relative_mce: ValueT | None
    extra_mce: ValueT | None
    extra_relative_mce: ValueT | None
    relative_drop: dict[str, ValueT | None]
    mean_relative_drop: ValueT | None


class RobustnessDetails(RobustnessMetrics[float]):
    """The details of a robustness benchmark.

    Attributes:
        test_images: The number of scored images.
        intervals: The 95% CI of each metric, from a bootstrap over images.
        subset: A description of the part of the benchmark that was run, or None if all of it was.
        mce_normalized: Whether the corruption errors are divided by AlexNet's.
        standard_complete: Whether all 15 standard corruptions were run at all five severities.
        corruptions: The names of the corruptions that were run.
        severities: The severities that were run.
        images_of_other_classes: The number of images that were excluded because the model lacks their class.
    """

    test_images: int
    intervals: RobustnessMetrics[list[float]]
    subset: str | None
    mce_normalized: bool
    standard_complete: bool
    corruptions: list[str]
    severities: list[int]
    images_of_other_classes: int
