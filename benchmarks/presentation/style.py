"""The style and layout that all figures share.

No figure uses pyplot, so none needs a display or changes the caller's settings.
"""

import contextlib
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# The Okabe–Ito palette, which is distinguishable under the common colour vision deficiencies.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", ":", "-.")
REFERENCE_COLOR = "#B0B0B0"  # the colour of ceilings, baselines and published data

# Lengths in inches.
MIN_FIGURE_WIDTH = 5.0
TITLE_HEIGHT = 0.6
LEGEND_ROW_HEIGHT = 0.2
LEGEND_HANDLE_WIDTH = 0.7
LEGEND_CHARACTER_WIDTH = 0.07
TITLE_CHARACTERS_PER_INCH = 12


def use_style() -> contextlib.AbstractContextManager:
    """Return a context in which Matplotlib uses striate's settings."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # dollar signs in a model's name are literal
            "axes.formatter.use_mathtext": False,
            "font.size": 9,
            "axes.titlesize": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "svg.fonttype": "none",
            "pdf.fonttype": 42,
        }
    )


def get_line_style(index: int) -> dict[str, Any]:
    """Return the `color` and `linestyle` of series `index`. The line style changes when the colours repeat."""
    cycle, colour_index = divmod(index, len(COLORS))
    return {"color": COLORS[colour_index], "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)]}


def spread_points(point_count: int, half_width: float) -> np.ndarray:
    """Return (point_count,) evenly spaced offsets within ±`half_width`, so that equal values do not overlap."""
    return half_width * (2 * np.arange(point_count) + 1 - point_count) / point_count


def create_subplots(
    panel_count: int, max_columns: int, panel_size: tuple[float, float], title: str, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of panels, and return it with the panels in row-major order.

    Args:
        panel_count: The number of panels.
        max_columns: The maximum number of panels in a row.
        panel_size: The width and height of one panel, in inches.
        title: The figure's title, which is wrapped to its width.
        **subplot_options: Passed to `Figure.subplots`, such as `sharey`.
    """
    column_count = min(max_columns, panel_count)
    row_count = math.ceil(panel_count / column_count)
    panel_width, panel_height = panel_size
    width = max(MIN_FIGURE_WIDTH, column_count * panel_width)
    figure = Figure((width, row_count * panel_height + TITLE_HEIGHT), layout="constrained")
    line_length = int(width * TITLE_CHARACTERS_PER_INCH)
    figure.suptitle("\n".join(textwrap.fill(line, line_length) for line in title.splitlines()))
    panels = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused_panel in panels[panel_count:]:
        unused_panel.remove()
    return figure, panels[:panel_count]


def add_legend(figure: Figure, series_names: Sequence[str], extra_handles: Sequence[Artist] = ()) -> None:
    """Add a legend below the panels, and increase the figure's height to fit it.

    Args:
        figure: The figure.
        series_names: The label of each series that was drawn with `get_line_style`, by index.
        extra_handles: Labelled artists to list after the series.
    """
    series_handles = [Line2D([], [], **get_line_style(index)) for index in range(len(series_names))]
    labels = [*series_names, *(str(handle.get_label()) for handle in extra_handles)]
    entry_width = LEGEND_HANDLE_WIDTH + LEGEND_CHARACTER_WIDTH * max(map(len, labels))
    column_count = max(1, min(len(labels), int(figure.get_figwidth() / entry_width)))
    row_count = math.ceil(len(labels) / column_count)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_HEIGHT * row_count)
    figure.legend([*series_handles, *extra_handles], labels, loc="outside lower center", ncols=column_count)


def set_log_axis(axes: Axes, ticks: Sequence[float]) -> None:
    """Make the x-axis logarithmic, with only `ticks`, labelled in decimal notation."""
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.minorticks_off()
