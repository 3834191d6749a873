"""Curves of raw values with confidence bands, shared by the figures over layers and over training steps."""

import textwrap
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from striate.benchmarks.presentation.style import REFERENCE_COLOR, add_legend, get_line_style
from striate.benchmarks.results import Result
from striate.benchmarks.score_figure import CONTROL_STYLE, list_reference_legend_entries
from striate.reporting.display_names import describe_raw_value

Curve: TypeAlias = Sequence[Result | None]  # one model on one benchmark; None marks a point that cannot be scored


def draw_curve(panel: Axes, positions: Sequence[float], curve: Curve, model_index: int) -> None:
    """Draw one model's raw values and 95% CIs at `positions`, with the ceiling and the stored untrained control."""
    values = np.full((len(curve), 3), np.nan)
    for index, result in enumerate(curve):
        if result is not None:
            values[index] = np.array([result.raw, *result.interval], dtype=float)
    raw_values, lower_bounds, upper_bounds = values.T
    style = get_line_style(model_index)
    panel.plot(positions, raw_values, marker="o", markersize=3, **style)
    panel.fill_between(positions, lower_bounds, upper_bounds, color=style["color"], alpha=0.2, linewidth=0)
    first_result = next((result for result in curve if result is not None), None)
    if first_result is None:
        return
    panel.set_title(textwrap.fill(first_result.protocol, 40))
    panel.set_ylabel(textwrap.fill(describe_raw_value(first_result), 32))
    if first_result.raw_ceiling is not None:
        panel.axhline(first_result.raw_ceiling, color=REFERENCE_COLOR)
    if first_result.untrained:
        panel.axhline(first_result.untrained.raw, **CONTROL_STYLE)


def add_curve_legend(figure: Figure, model_names: Sequence[str], curves: Sequence[Curve]) -> None:
    """Add the legend for the models, the confidence band and the reference lines of `curves`."""
    results = [result for curve in curves for result in curve if result is not None]
    interval_handle = Patch(color=REFERENCE_COLOR, alpha=0.4, linewidth=0, label="95% CI")
    add_legend(figure, model_names, [interval_handle, *list_reference_legend_entries(results)])
