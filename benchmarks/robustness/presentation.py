"""The methods text, tables and figures of the robustness benchmarks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from typing_extensions import override

from striate.benchmarks.base import PlotModels, Presenter
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS, STANDARD_CORRUPTIONS
from striate.benchmarks.robustness.details import RobustnessDetails

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_PLOT_BENCHMARK = "ImageNet-C-regenerated"

SummaryKey = Literal["clean_accuracy", "mce", "relative_mce", "extra_mce", "mean_relative_drop"]


def _plot_relative_drops(models: PlotModels, benchmark: str = DEFAULT_PLOT_BENCHMARK, **options: object) -> "Figure":
    from striate.benchmarks.robustness.figures import draw_relative_drops

    return draw_relative_drops(models.compute_results("robustness", benchmark, None, options))


def _plot_accuracies(models: PlotModels, benchmark: str = DEFAULT_PLOT_BENCHMARK, **options: object) -> "Figure":
    from striate.benchmarks.robustness.figures import draw_accuracies

    return draw_accuracies(models.compute_results("robustness", benchmark, None, options))


class RobustnessPresenter(Presenter):
    """The presenter of the `robustness` family."""

    heading = "Robustness"
    plots = {"drop": _plot_relative_drops, "corruptions": _plot_accuracies}

    @override
    def get_traits(self, result: Result) -> dict[str, str]:
        traits = {}
        corruptions = result.get_details(RobustnessDetails)["corruptions"]
        if set(corruptions) not in (set(CORRUPTIONS), set(STANDARD_CORRUPTIONS)):
            traits["corruptions"] = format_list(corruptions)
        if seed := result.provenance["settings"]["seed"]:
            traits["seed"] = f"seed {seed}"
        return traits

    @override
    def describe_protocol(self, result: Result) -> str:
        details = result.get_details(RobustnessDetails)
        settings = result.provenance["settings"]
        corruptions = format_list(details["corruptions"])
        if details["standard_complete"]:
            corruptions = "the 15 standard corruptions"
        if settings["regenerated"]:
            origin = f"regenerated from clean images with seed {settings['seed']}"
        elif result.benchmark == "ImageNet-C-299":
            origin = "as released at 299 pixels"
        else:
            origin = "as released"
        return (
            f"is the mean top-1 accuracy on {details['test_images']:,} images under {corruptions} at severity "
            f"{format_list(details['severities'])}, {origin}. Its intervals resample the images."
        )

    @override
    def build_tables(self, result: Result) -> list[Table]:
        return [_build_summary_table(result), _build_accuracy_table(result)]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.robustness.figures import draw_accuracies, draw_relative_drops, have_clean_accuracy

        figures = []
        for group in groups:
            corruptions = group[0].get_details(RobustnessDetails)["corruptions"]
            results_by_model = [
                [result] for result in group if result.get_details(RobustnessDetails)["corruptions"] == corruptions
            ]
            if have_clean_accuracy(results_by_model):
                figures.append(draw_relative_drops(results_by_model))
            figures.append(draw_accuracies(results_by_model))
        return figures


def _build_summary_table(result: Result) -> Table:
    details = result.get_details(RobustnessDetails)
    intervals = details["intervals"]
    error_label = "mCE" if details["mce_normalized"] else "mean error"
    labels: dict[SummaryKey, str] = {
        "clean_accuracy": "clean accuracy",
        "mce": error_label,
        "relative_mce": f"relative {error_label}",
        "extra_mce": f"{error_label} of the extra corruptions",
        "mean_relative_drop": "relative drop",
    }
    rows = [[label, details[key], intervals[key]] for key, label in labels.items() if details[key] is not None]
    for family, accuracy in details["families"].items():
        rows.append([f"{family} accuracy", accuracy, intervals["families"][family]])
    return Table(result.protocol, ["measure", "value", "95% CI"], rows)


def _build_accuracy_table(result: Result) -> Table:
    details = result.get_details(RobustnessDetails)
    severities = [str(severity) for severity in details["severities"]]
    rows = []
    for corruption, accuracy_by_severity in details["accuracy"].items():
        accuracies = [accuracy_by_severity.get(severity) for severity in severities]
        rows.append([corruption, *accuracies, details["relative_drop"][corruption]])
    return Table(f"{result.protocol}: accuracy at each severity", ["corruption", *severities, "relative drop"], rows)
