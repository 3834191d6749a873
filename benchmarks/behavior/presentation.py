"""Methods text, tables and figures for behavioural results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, PlotModels, Presenter
from striate.benchmarks.behavior.definitions import CIFAR_10H, COLUMNS, IMAGE_SET_DESCRIPTIONS, USER_TRIALS_MEASURE
from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ERROR_CONSISTENCY_MEASURES = ("error_consistency", USER_TRIALS_MEASURE)
DECISION_RULE = "The model chose the category whose classes had the highest mean probability."


def _plot_behavior(
    models: PlotModels, benchmark: str | None = None, layer: str | None = None, **options: object
) -> "Figure":
    """Plot the models' scores on one benchmark or, by default, on the leaderboard's eight behavioural columns."""
    from striate.benchmarks.score_figure import plot_scores

    names: Sequence[str | None] = [benchmark] if benchmark or options else [column.id for column in COLUMNS]
    groups = []
    for name in names:
        results_by_model = models.compute_results(None, name, layer, options)
        groups.append([result for seed_results in results_by_model for result in seed_results])
    return plot_scores(groups)


class BehaviorPresenter(Presenter):
    """The presenter of accuracy, error consistency and shape bias."""

    heading = "Behaviour"
    plots = {"behavior": _plot_behavior}

    @override
    def get_formula(self, benchmark: Benchmark, has_ceiling: bool) -> str:
        is_normalized = benchmark.id == CIFAR_10H.id or benchmark.settings.get("measure") in ERROR_CONSISTENCY_MEASURES
        return "raw (no ceiling)" if is_normalized and not has_ceiling else benchmark.score_formula

    @override
    def describe_protocol(self, result: Result) -> str:
        description = _describe_measure(result)
        if "fixed_subject_interval" in result.get_details(BehaviorDetails):
            return f"{description} Its intervals treat both the images and the people as sampled."
        return f"{description} Its intervals resample the images."

    @override
    def build_tables(self, result: Result) -> list[Table]:
        if result.benchmark != CIFAR_10H.id and _get_measure(result) != USER_TRIALS_MEASURE:
            return []
        details = result.get_details(BehaviorDetails)
        header = ["model accuracy", "human accuracy", "error consistency (signed κ)"]
        return [Table("", header, [[details["accuracy"], details["human_accuracy"], details["kappa"]]])]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.score_figure import plot_scores

        return [plot_scores(groups)]


def _get_measure(result: Result) -> str | None:
    return result.provenance["settings"].get("measure")


def _describe_images(result: Result) -> str:
    """Return the number and the type of the test images, as in "160 edge drawings"."""
    image_count = result.get_details(BehaviorDetails)["test_images"]
    if excluded_conditions := result.provenance["settings"].get("excluded_conditions"):
        return f"{image_count:,} images (all conditions except {format_list(excluded_conditions)})"
    if _get_measure(result) not in (None, USER_TRIALS_MEASURE):
        for name, description in IMAGE_SET_DESCRIPTIONS.items():
            if f"{name}-" in result.benchmark:
                return f"{image_count:,} {description}"
    return f"{image_count:,} images"


def _describe_measure(result: Result) -> str:
    """Return the rest of the sentence that begins with the benchmark's name, and the decision rule if there is one."""
    details = result.get_details(BehaviorDetails)
    images = _describe_images(result)
    measure = _get_measure(result)
    if measure in ERROR_CONSISTENCY_MEASURES:
        degrees = result.provenance["settings"].get("degrees", 3)
        scope = " within each condition" if result.provenance["settings"].get("excluded_conditions") else ""
        text = (
            f"is Cohen's κ between the model's errors and those of each of {details['people']} people{scope}, on "
            f"{images}, shown at {degrees:g}°, averaged; the score is {result.common_details['formula']}"
        )
        if result.ceiling:
            text += f", where the ceiling of {result.ceiling:.3f} is the mean κ between people"
        return f"{text}. {DECISION_RULE}"
    if measure == "top1":
        return f"is the accuracy among 16 categories on {images}. {DECISION_RULE}"
    if measure == "shape_match":
        return f"is the share of answers that follow the shape, on {images}. {DECISION_RULE}"
    if measure == "shape_bias":
        return f"is the share of shape among the answers that follow shape or texture, on {images}. {DECISION_RULE}"
    if result.benchmark == CIFAR_10H.id:
        return (
            f"is the share of {details['choices']:,} human choices on {images} that agree with the model's; "
            "the score is that over a person's agreement with the commonest choice of the others, "
            f"{result.ceiling:.3f}."
        )
    return f"is the top-1 accuracy on {images}, each resized whole to the model's input."
