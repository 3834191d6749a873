"""Models' raw scores with their confidence intervals, in a panel for each benchmark."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from striate.benchmarks.presentation.style import REFERENCE_COLOR, add_legend, create_subplots, get_line_style
from striate.benchmarks.results import Result, list_control_labels

CONTROL_STYLE: dict[str, Any] = {"color": "black", "linewidth": 1, "linestyle": ":"}


def plot_scores(groups: Sequence[Sequence[Result]]) -> Figure:
    """Draw a panel for each of `groups`, which holds the models' results on one benchmark."""
    results = [result for group in groups for result in group]
    model_names = list(dict.fromkeys(result.model for result in results))
    figure, axes = create_subplots(len(groups), 4, (2.6, 2.2), "Raw scores, with 95% CIs")
    for panel, group in zip(axes, groups, strict=True):
        for result in group:
            model_index = model_names.index(result.model)
            color = get_line_style(model_index)["color"]
            panel.plot([model_index, model_index], result.interval, color=color)
            panel.plot(model_index, result.raw, "o", color=color)
            if control := result.untrained:  # only as wide as this model, since others may have another input size
                panel.plot([model_index - 0.5, model_index + 0.5], [control.raw] * 2, **CONTROL_STYLE)
        if group[0].raw_ceiling is not None:
            panel.axhline(group[0].raw_ceiling, color=REFERENCE_COLOR)
        panel.set(title=textwrap.fill(group[0].variant, 24), xticks=[], xlim=(-0.7, len(model_names) - 0.3))
        panel.set_ylim(bottom=min(0, panel.get_ylim()[0]))
    add_legend(figure, model_names, list_reference_legend_entries(results))
    return figure


def list_reference_legend_entries(results: Sequence[Result]) -> list[Line2D]:
    """Return the legend entries of the noise ceiling and the stored controls that `results` have."""
    legend_handles = []
    if any(result.raw_ceiling is not None for result in results):
        legend_handles.append(Line2D([], [], color=REFERENCE_COLOR, label="noise ceiling"))
    if control_labels := list_control_labels(results):
        legend_handles.append(Line2D([], [], label=" or ".join(control_labels), **CONTROL_STYLE))
    return legend_handles
