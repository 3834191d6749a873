"""`plot scores`: each condition's seeds and mean, at the width of a journal's column."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from striate.benchmarks.presentation.style import REFERENCE_COLOR, get_line_style, spread_points
from striate.benchmarks.results import list_control_labels
from striate.benchmarks.score_figure import CONTROL_STYLE
from striate.model_zoo.utils.errors import StriateError
from striate.reporting.comparison_tables import build_display_names
from striate.reporting.display_names import describe_raw_value, wrap_label
from striate.scoring.condition_statistics import ComparisonData, ConditionScores

# Lengths in inches.
COLUMN_WIDTHS = {"single": 3.5, "double": 7.2}  # 89 mm and 183 mm
WIDTH_RANGE = (2.0, 20.0)
AXIS_WIDTH = 0.6  # of a panel's tick labels and axis label
CONDITION_WIDTH = 0.35
MIN_PANEL_WIDTH = 1.7
PANEL_HEIGHT = 2.1
LEGEND_ROW_HEIGHT = 0.17
CHARACTER_WIDTH = 0.058

DPI = 300
FONT_SIZE = 7
ROTATED_LABEL_STYLE: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
MEAN_OFFSET = 0.17  # in conditions. The seeds are as far to the left.
SEED_SPREAD = 0.1
MAX_CONTROL_DISTANCE = 10  # in ranges of the other values. Including a lower control would make those unreadable.


def plot_conditions(
    comparison: ComparisonData, width: str | float | None = None, names: Mapping[str, str] | None = None
) -> Figure:
    """Draw a panel for each benchmark, with the raw value of each seed and each condition's mean and 95% CI.

    Args:
        comparison: The statistics.
        width: "single", "double" or inches. By default, a single column if the panels fit in one row of it.
        names: Display names, by condition or benchmark.
    """
    display_names = build_display_names(comparison, names)
    panel_count = len(comparison.benchmarks)
    min_panel_width = max(MIN_PANEL_WIDTH, AXIS_WIDTH + CONDITION_WIDTH * len(comparison.conditions))
    figure_width = _resolve_width(width, panel_count * min_panel_width)
    row_count = math.ceil(panel_count / max(1, int(figure_width / min_panel_width)))
    column_count = math.ceil(panel_count / row_count)
    panel_width = figure_width / column_count

    labels = [display_names[condition] for condition in comparison.conditions]
    label_width = CHARACTER_WIDTH * max(map(len, labels))
    is_rotated = label_width > (panel_width - AXIS_WIDTH) / len(labels)
    panel_height = PANEL_HEIGHT + (0.7 * label_width if is_rotated else 0)
    label_style = ROTATED_LABEL_STYLE if is_rotated else {}
    with matplotlib.rc_context({"font.size": FONT_SIZE, "axes.titlesize": FONT_SIZE}):
        figure = Figure((figure_width, row_count * panel_height), dpi=DPI, layout="constrained")
        for index, benchmark in enumerate(comparison.benchmarks):
            panel = figure.add_subplot(row_count, column_count, index + 1)
            _draw_panel(panel, [comparison.get_scores(condition, benchmark) for condition in comparison.conditions])
            title_length = int((panel_width - AXIS_WIDTH / 2) / CHARACTER_WIDTH)
            panel.set_title("\n".join(wrap_label(display_names[benchmark], title_length)))
            panel.set_xticks(range(len(labels)), labels, **label_style)
        _add_legend(figure, comparison)
    return figure


def _resolve_width(width: str | float | None, required_width: float) -> float:
    """Return the figure's width in inches. `required_width` is that of all panels in one row."""
    if width is None:
        width = "single" if required_width <= COLUMN_WIDTHS["single"] else "double"
    try:
        inches = float(COLUMN_WIDTHS.get(str(width), width))
    except ValueError:
        inches = math.nan
    min_width, max_width = WIDTH_RANGE
    if not min_width <= inches <= max_width:
        raise StriateError(f"`width` must be single, double, or {min_width:g} to {max_width:g} inches; got {width}.")
    return inches


def _draw_panel(panel: Axes, members: Sequence[ConditionScores]) -> None:
    """Draw `members`, the conditions on one benchmark. Each artist's gid names what it shows."""
    for index, scores in enumerate(members):
        color = get_line_style(index)["color"]
        mean_position = float(index)
        if len(scores.results) > 1:
            positions = index - MEAN_OFFSET + spread_points(len(scores.results), SEED_SPREAD)
            panel.plot(positions, scores.raw_values, "o", color=color, markersize=3, alpha=0.6, mew=0, gid="seeds")
            mean_position += MEAN_OFFSET
        interval = np.array(scores.compute_interval(), dtype=float)
        panel.plot([mean_position] * 2, interval, color=color, linewidth=1, gid="interval")
        panel.plot(mean_position, scores.raw_mean, "D", color=color, markersize=3.5, gid="mean")
    first_result = members[0].results[0]
    if first_result.raw_ceiling is not None:
        panel.axhline(first_result.raw_ceiling, color=REFERENCE_COLOR, gid="ceiling")
    panel.set_xlim(-0.6, len(members) - 0.4)
    panel.margins(y=0.08)
    _draw_controls(panel, [_get_control_value(scores) for scores in members])
    panel.locator_params(axis="y", nbins=5)
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.set_ylabel("\n".join(wrap_label(describe_raw_value(first_result), 28)))


def _draw_controls(panel: Axes, control_values: Sequence[float | None]) -> None:
    """Draw each condition's untrained control as a line or, if it is far below the plotted values, as text."""
    lower_limit, upper_limit = panel.dataLim.intervaly
    value_range = upper_limit - lower_limit
    for index, value in enumerate(control_values):
        if value is None:
            continue
        if value_range > 0 and value < lower_limit - MAX_CONTROL_DISTANCE * value_range:
            label = f"untrained\n↓ {value:.3f}"
            transform = panel.get_xaxis_transform()
            panel.text(index, 0.01, label, transform=transform, ha="center", va="bottom", fontsize=FONT_SIZE - 1)
            panel.margins(y=0.25)
        else:
            panel.plot([index - 0.4, index + 0.4], [value] * 2, **CONTROL_STYLE, gid="control")


def _get_control_value(scores: ConditionScores) -> float | None:
    """Return the mean raw value of the condition's own untrained controls, or else that of the stored control."""
    if scores.controls:
        return fmean(control.raw for control in scores.controls)
    stored_control = scores.results[0].untrained
    return stored_control.raw if stored_control else None


def _add_legend(figure: Figure, comparison: ComparisonData) -> None:
    """Add a legend of the markers and the reference lines below the panels, and increase the height to fit it."""
    handles = []
    mean_label = "raw value, 95% CI"
    if any(len(scores.results) > 1 for scores in comparison.scores):
        handles.append(Line2D([], [], marker="o", linestyle="", color="grey", markersize=3, mew=0, label="seed"))
        mean_label = "mean, 95% CI"
    handles.append(Line2D([], [], marker="D", color="dimgrey", linewidth=1, markersize=3.5, label=mean_label))
    if any(result.raw_ceiling is not None for result in comparison.results):
        handles.append(Line2D([], [], color=REFERENCE_COLOR, label="noise ceiling"))
    has_own_controls = any(scores.controls for scores in comparison.scores)
    control_labels = ["untrained"] if has_own_controls else list_control_labels(comparison.results)
    if any(line.get_gid() == "control" for panel in figure.axes for line in panel.lines):
        handles.append(Line2D([], [], label=" or ".join(control_labels), **CONTROL_STYLE))
    total_width = sum(0.45 + CHARACTER_WIDTH * len(str(handle.get_label())) for handle in handles)
    row_count = math.ceil(total_width / figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_HEIGHT * row_count)
    figure.legend(handles=handles, loc="outside lower center", ncols=math.ceil(len(handles) / row_count))
