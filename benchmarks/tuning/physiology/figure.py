"""The figure of selected units' tuning curves, above the distributions of the population's indices."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.benchmarks.presentation.style import (
    REFERENCE_COLOR,
    add_legend,
    create_subplots,
    get_line_style,
    set_log_axis,
)
from striate.benchmarks.tuning.physiology.dataset import find_unit_indices
from striate.benchmarks.tuning.physiology.indices import INDICES
from striate.model_zoo.utils.errors import StriateError

DEFAULT_UNIT_COUNT = 5
COLUMN_COUNT = 4
BIN_COUNT = 20
MIN_HISTOGRAM_RANGE = 0.2  # so that rounding error around one value is not drawn as a distribution
MIN_FENCE_DISTANCE = 2.0  # the range of the bounded indices, which are therefore drawn whole
OCTAVE_TICKS = 2.0 ** np.arange(-2, 5)
CONTRAST_TICKS = (0.01, 0.03, 0.1, 0.3, 1)
# The title and the x label of each panel of curves.
CURVE_LABELS = {
    "orientation_response": ("orientation", "orientation (°)"),
    "frequency_response": ("spatial frequency", "spatial frequency (cycles/°)"),
    "size_response": ("size", "diameter (°)"),
    "phase_response": ("phase", "phase (°)"),
    "contrast_response": ("contrast, with Naka–Rushton fits", "contrast"),
    "plaid_response": ("no mask; dashed, a 50% mask", "test contrast"),
    "orientation_contrast_response": ("100% contrast; dashed, 25%", "orientation (°)"),
    "surround_response": ("centre with surround", "surround"),
}
# The stimulus values of the solid and the dashed lines, in the panels that have both.
PAIRED_SELECTIONS = {
    "plaid_response": ("mask_contrast", 0.0, 0.5),
    "orientation_contrast_response": ("orientation_contrast", 1.0, 0.25),
}
HISTOGRAM_INDICES = (
    "circular_variance",
    "modulation_ratio",
    "surround_suppression_index",
    "c50",
    "saturation_index",
    "cross_orientation_index",
    "bandwidth_change",
    "surround_selectivity",
)


def draw_tuning(dataset: xr.Dataset, units: Sequence[int | str] | None = None) -> Figure:
    """Draw the curves of `units`, and a histogram of each main index over all responsive units of `dataset`.

    By default, the units are five of the more responsive half, from the most orientation-selective to the least.
    """
    population = dataset.isel(unit=dataset["is_responsive"].values)
    selection = _select_units(dataset, population, units)
    curve_names = [name for name in CURVE_LABELS if name in dataset]
    index_names = [name for name in HISTOGRAM_INDICES if name in dataset]
    title = (
        f"{dataset.attrs['model']}, {dataset.attrs['layer']}: curves of {selection.sizes['unit']} units, and "
        f"histograms of {population.sizes['unit']} responsive units"
    )
    figure, panels = create_subplots(len(curve_names) + len(index_names), COLUMN_COUNT, (2.7, 2.3), title)
    for index, name in enumerate(curve_names):
        _draw_curves(panels[index], selection, name)
        if index % COLUMN_COUNT == 0:
            panels[index].set_ylabel("activation above blank")
    for panel, name in zip(panels[len(curve_names) :], index_names, strict=True):
        _draw_histogram(panel, name, population[name].values, selection[name].values)
    add_legend(figure, [f"unit {name}" for name in selection["unit"].values])
    return figure


def _select_units(dataset: xr.Dataset, population: xr.Dataset, units: Sequence[int | str] | None) -> xr.Dataset:
    if units is None:
        ranked_units = np.arange(population.sizes["unit"])
        if "circular_variance" in population:
            ranked_units = population["circular_variance"].values.argsort()
            peaks = population["peak_response"].values[ranked_units]
            # The weakest units would be flat lines on the common axes.
            minimum_peak = min(np.median(peaks), np.sort(peaks)[-DEFAULT_UNIT_COUNT:][0])
            ranked_units = ranked_units[peaks >= minimum_peak]
        ranks = np.unique(np.linspace(0, len(ranked_units) - 1, DEFAULT_UNIT_COUNT).astype(int))
        return population.isel(unit=ranked_units[ranks])
    selection = dataset.isel(unit=find_unit_indices(dataset["unit"].values, units))
    silent_names = selection["unit"].values[~selection["is_responsive"].values]
    if len(silent_names):
        raise StriateError(
            f"Unit {silent_names[0]} responds to no grating more than to a blank screen, so it has no curves. Omit it."
        )
    return selection


def _draw_curves(panel: Axes, selection: xr.Dataset, name: str) -> None:
    """Draw the variable `name` for each unit of `selection`."""
    curves = selection[name]
    dimension = curves.dims[-1]
    x_values = curves[dimension].values
    for index in range(selection.sizes["unit"]):
        style = get_line_style(index)
        if name in PAIRED_SELECTIONS:
            paired_dimension, solid_value, dashed_value = PAIRED_SELECTIONS[name]
            panel.plot(x_values, curves[index].sel({paired_dimension: solid_value}), marker=".", **style)
            panel.plot(x_values, curves[index].sel({paired_dimension: dashed_value}), ".--", color=style["color"])
        elif name == "contrast_response":
            panel.plot(x_values, curves[index], ".", color=style["color"])
            panel.plot(x_values, selection["fitted_contrast_response"][index], **style)
        else:
            panel.plot(x_values, curves[index], marker=".", **style)
    title, x_label = CURVE_LABELS[name]
    panel.set(title=title, xlabel=x_label, ylim=(0, None))
    if dimension == "contrast":
        set_log_axis(panel, CONTRAST_TICKS)
    elif dimension in ("frequency", "diameter"):
        set_log_axis(panel, [tick for tick in OCTAVE_TICKS if x_values[0] <= tick <= x_values[-1]])


def _draw_histogram(panel: Axes, name: str, values: np.ndarray, selected_values: np.ndarray) -> None:
    """Draw the distribution of the defined `values`, with a marker at each of `selected_values`."""
    index = INDICES[name]
    defined_values = values[np.isfinite(values)]
    panel.set(xlabel=f"{index.label} ({index.unit})" if index.unit else index.label, ylabel="units")
    if not len(defined_values):
        panel.set(title="undefined for all units", xticks=[], yticks=[])
        return
    if name == "c50":
        edges = np.geomspace(CONTRAST_TICKS[0], CONTRAST_TICKS[-1], BIN_COUNT + 1)
        set_log_axis(panel, CONTRAST_TICKS)
    else:
        edges = _compute_bin_edges(defined_values)
    counts, _ = np.histogram(defined_values, edges)
    panel.stairs(counts, edges, fill=True, color=REFERENCE_COLOR)
    for series, value in enumerate(selected_values):
        if edges[0] <= value <= edges[-1]:
            panel.plot(value, 0, "^", color=get_line_style(series)["color"], clip_on=False, zorder=3)
    median = round(float(np.median(defined_values)), 2) + 0.0  # adding 0 turns −0 into 0
    outlier_count = len(defined_values) - counts.sum()
    outlier_note = f", {outlier_count} off axis" if outlier_count else ""
    panel.set_title(f"median {median:.2f}, n = {len(defined_values)}{outlier_note}")
    panel.locator_params("y", integer=True)


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced edges that cover `values` up to Tukey's outer fences, since ratios have long tails."""
    lower_quartile, upper_quartile = np.percentile(values, [25, 75])
    fence_distance = max(3 * (upper_quartile - lower_quartile), MIN_FENCE_DISTANCE)
    inliers = values[(lower_quartile - fence_distance <= values) & (values <= upper_quartile + fence_distance)]
    padding = max(0, MIN_HISTOGRAM_RANGE - np.ptp(inliers)) / 2
    return np.linspace(inliers.min() - padding, inliers.max() + padding, BIN_COUNT + 1)
