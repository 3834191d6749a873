"""The methods text, tables and figures of the MNIST benchmarks."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import PlotModels, Presenter
from striate.benchmarks.digits.details import FineTuningDetails, LowDataDetails
from striate.benchmarks.presentation.tables import Table, format_with_interval
from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.utils.errors import make_unknown_name_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOW_DATA_BENCHMARKS = ("MNIST-low-data", "MNIST-low-data-probe")


def _plot_low_data(models: PlotModels, benchmark: str = LOW_DATA_BENCHMARKS[0], layer: str | None = None) -> "Figure":
    from striate.benchmarks.digits.figures import draw_learning_curves

    if benchmark not in LOW_DATA_BENCHMARKS:
        raise make_unknown_name_error("low-data benchmark", benchmark, LOW_DATA_BENCHMARKS)
    results_by_model = models.compute_results("digits", benchmark, layer, {})
    return draw_learning_curves(list(chain.from_iterable(results_by_model)))


def _has_learning_curves(result: Result) -> bool:
    return "curves" in result.get_details(LowDataDetails)


class DigitsPresenter(Presenter):
    """The presenter of the `digits` family."""

    heading = "MNIST"
    plots = {"low-data": _plot_low_data}

    @override
    def describe_protocol(self, result: Result) -> str:
        if _has_learning_curves(result):
            details = result.get_details(LowDataDetails)
            draws = format_list(
                f"{draw_count} by {method.replace('_', ' ')}" for method, draw_count in details["draws"].items()
            )
            sizes = format_list(f"{size:,}" for size in details["labels"])
            return (
                f"trained a readout on seeded class-balanced draws of {sizes} labels (draws: {draws}), and tested on "
                f"10,000 digits; the score is {result.common_details['formula']}. Its intervals resample the test "
                "digits and the draws."
            )
        interval_text = "Its intervals resample the test digits."
        step_count = result.get_details(FineTuningDetails).get("steps")
        if step_count is not None:
            return (
                "fine-tuned the model with a zero-initialized readout on the first 100 training digits, for "
                f"{step_count} steps with fixed hyperparameters, and gives the accuracy on the 10,000 test digits. "
                f"{interval_text}"
            )
        return f"is the accuracy on the 10,000 test digits. {interval_text}"

    @override
    def build_tables(self, result: Result) -> list[Table]:
        if not _has_learning_curves(result):
            return []
        details = result.get_details(LowDataDetails)
        return [_build_curve_table(details, method) for method in details["curves"]]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.digits.figures import draw_learning_curves

        results_by_model: dict[str, Result] = {}
        for result in chain.from_iterable(groups):
            if _has_learning_curves(result) and result.layer_choice != LayerChoice.GIVEN:
                results_by_model.setdefault(result.model, result)  # the benchmark with fine-tuning comes first
        if not results_by_model:
            return []
        return [draw_learning_curves(list(results_by_model.values()))]


def _build_curve_table(details: LowDataDetails, method: str) -> Table:
    """Return the accuracies of one method, with a row for each training-set size and a column for each curve."""
    curves = details["curves"][method]
    rows = []
    for index, label_count in enumerate(details["labels"]):
        row: list[object] = [label_count]
        for curve in curves.values():
            row.append(format_with_interval(curve["accuracy"][index], [curve["low"][index], curve["high"][index]]))
        rows.append(row)
    title = f"Accuracy by {method.replace('_', ' ')}, with 95% CIs over {details['draws'][method]} draws"
    return Table(title, ["labels", *curves], rows)
