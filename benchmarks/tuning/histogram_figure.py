"""The figure of models' distributions of tuning properties, over those of macaque V1."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from striate.benchmarks.presentation.style import (
    REFERENCE_COLOR,
    add_legend,
    create_subplots,
    get_line_style,
    set_log_axis,
)
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.details import HistogramDetails
from striate.benchmarks.tuning.distributions import DEFAULT_HISTOGRAM_FILE, Histogram, load_published_histograms

MAX_UNIT_LENGTH = 8  # characters; a longer `Histogram.unit` is a definition, and does not fit under a panel
LOG_TICKS = 10.0 ** np.arange(-3, 4)
MAX_COLUMNS = 5
# The axis label of each property whose name is abbreviated.
PROPERTY_LABELS = {
    "or_bandwidth": "orientation bandwidth",
    "orth_pref_ratio": "orthogonal / preferred",
    "orthogonal_preferred_ratio": "orthogonal / preferred",
    "or_selective": "orientation selective",
    "cv_bandwidth_ratio": "CV / bandwidth",
    "opr_cv_diff": "orthogonal / preferred − CV",
    "circular_variance": "circular variance (CV)",
    "max_dc": "peak response",
    "modulation_ratio": "modulation ratio F1/F0",
    "pref_or": "preferred orientation",
    "peak_sf": "peak SF",
    "sf_selective": "spatial frequency (SF) selective",
    "sf_bandwidth": "SF bandwidth",
    "spatial_frequency_bandwidth": "SF bandwidth",
}
BINARY_PROPERTIES = ("or_selective", "sf_selective")


def draw_histograms(results: Sequence[Result], histogram_file: str = DEFAULT_HISTOGRAM_FILE) -> Figure:
    """Draw a panel for each property in `results`, with the published histogram from `histogram_file`."""
    counts_by_property: dict[str, dict[str, list[int]]] = {}
    for result in results:
        for name, summary in result.get_details(HistogramDetails)["properties"].items():
            counts_by_property.setdefault(name, {})[result.model] = summary["counts"]
    model_names = list(dict.fromkeys(result.model for result in results))
    title = "Distributions of V1 tuning properties"
    figure, axes = create_subplots(len(counts_by_property), MAX_COLUMNS, (2.2, 1.7), title)
    for panel in axes[::MAX_COLUMNS]:
        panel.set_ylabel("fraction of units")
    for panel, (name, counts_by_model) in zip(axes, counts_by_property.items(), strict=True):
        reference = load_published_histograms(histogram_file)[name]
        panel.stairs(
            np.divide(reference.counts, sum(reference.counts)), reference.edges, fill=True, color=REFERENCE_COLOR
        )
        for index, model_name in enumerate(model_names):
            counts = counts_by_model.get(model_name, [])
            if sum(counts):
                panel.stairs(np.divide(counts, sum(counts)), reference.edges, linewidth=1.3, **get_line_style(index))
        _format_x_axis(panel, name, reference)
    add_legend(figure, model_names, [Patch(color=REFERENCE_COLOR, label="macaque V1")])
    return figure


def _format_x_axis(panel: Axes, property_name: str, histogram: Histogram) -> None:
    """Label the x axis, and make it logarithmic if the bin widths differ widely."""
    label = PROPERTY_LABELS.get(property_name, property_name.replace("_", " "))
    if 0 < len(histogram.unit) <= MAX_UNIT_LENGTH:
        label += f" ({histogram.unit})"
    panel.set_xlabel(label)
    edges = histogram.edges
    bin_widths = np.diff(edges)
    if property_name in BINARY_PROPERTIES:
        panel.set_xticks(edges[:-1] + bin_widths / 2, ["no", "yes"])
    elif edges[0] > 0 and bin_widths.max() > 4 * bin_widths.min():
        set_log_axis(panel, [tick for tick in LOG_TICKS if edges[0] <= tick <= edges[-1]])
