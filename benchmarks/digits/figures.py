"""The figure of MNIST test error against the number of training labels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from striate.benchmarks.digits.details import LowDataDetails
from striate.benchmarks.presentation.style import (
    REFERENCE_COLOR,
    add_legend,
    create_subplots,
    get_line_style,
    set_log_axis,
)
from striate.benchmarks.results import Result

ERROR_TICKS = [1, 2, 5, 10, 20, 50]
LABEL_COUNT_TICKS = [10, 100, 1000, 10_000]


def draw_learning_curves(results: Sequence[Result]) -> Figure:
    """Draw a panel for each training method, with each model, its untrained control and the pixel baseline."""
    details_by_model = [result.get_details(LowDataDetails) for result in results]
    methods = list(dict.fromkeys(method for details in details_by_model for method in details["curves"]))
    title = "MNIST test error; bands are 95% CIs over draws"
    figure, axes = create_subplots(len(methods), 2, (4.2, 3.4), title, sharey=True)
    for panel, method in zip(axes, methods, strict=True):
        for model_index, details in enumerate(details_by_model):
            _draw_model_curves(panel, details, method, model_index)
        panel.set(title=method.replace("_", " "), xlabel="labels", yscale="log")
        panel.set_yticks(ERROR_TICKS, map(str, ERROR_TICKS))
        set_log_axis(panel, LABEL_COUNT_TICKS)
    axes[0].set_ylabel("error (%)")
    control_handles = [
        Line2D([], [], color="grey", linestyle=":", label="untrained control"),
        Line2D([], [], color=REFERENCE_COLOR, label="pixels"),
    ]
    add_legend(figure, [result.model for result in results], control_handles)
    return figure


def _draw_model_curves(panel: Axes, details: LowDataDetails, method: str, model_index: int) -> None:
    label_counts = details["labels"]
    model_style = get_line_style(model_index)
    for name, curve in details["curves"].get(method, {}).items():
        errors = _convert_to_percent_error(curve["accuracy"])
        if name == "untrained":
            panel.plot(label_counts, errors, color=model_style["color"], alpha=0.45, linestyle=":")
            continue
        style = model_style if name == "model" else {"color": REFERENCE_COLOR}
        lower = _convert_to_percent_error(curve["high"]).clip(0.1)  # the axis is logarithmic
        upper = _convert_to_percent_error(curve["low"])
        panel.plot(label_counts, errors, **style)
        panel.fill_between(label_counts, lower, upper, color=style["color"], alpha=0.2, linewidth=0)


def _convert_to_percent_error(accuracies: Sequence[float]) -> np.ndarray:
    return 100 * (1 - np.array(accuracies))
