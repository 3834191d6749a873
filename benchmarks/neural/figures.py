"""The figure of a score's time course."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from striate.benchmarks.base import Options, PlotModels
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.presentation.style import REFERENCE_COLOR, add_legend, create_subplots, get_line_style
from striate.benchmarks.results import Result
from striate.model_zoo.utils.errors import StriateError


def plot_time_course(models: PlotModels, benchmark: str | None, layer: str | None, options: Options) -> Figure:
    """Score `models` in each time bin of `benchmark`, or of the recordings that `options` define, and plot that."""
    if not benchmark and not options:
        raise StriateError("`plot time` requires `responses` with time bins, or a benchmark added with `by_time=True`.")
    if not benchmark:
        options = {"by_time": True, **options}
    results = []
    for seed_results in models.compute_results(None, benchmark, layer, options):
        results += seed_results
    if "by_time" not in results[0].get_details(NeuralDetails):
        raise StriateError(f"{results[0].benchmark} has no time bins. Add it again with `by_time=True`.")
    return draw_time_course(results)


def draw_time_course(results: Sequence[Result]) -> Figure:
    """Draw each result's raw value and 95% CI against time, below the noise ceiling."""
    figure, (axes,) = create_subplots(1, 1, (5.5, 3.0), f"{results[0].protocol}\nBands are 95% CIs")
    for index, result in enumerate(results):
        time_bins = result.get_details(NeuralDetails)["by_time"]
        times_ms = [(time_bin["start"] + time_bin["end"]) / 2 for time_bin in time_bins]
        raw_values = [time_bin["raw"] for time_bin in time_bins]
        lower, upper = np.array([time_bin["interval"] for time_bin in time_bins], dtype=float).T
        style = get_line_style(index)
        axes.plot(times_ms, raw_values, marker="o", markersize=3, **style)
        axes.fill_between(times_ms, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    # The score is raw² / ceiling, so a perfect model's raw value is the square root of the ceiling.
    raw_ceilings = np.sqrt(np.array([time_bin["ceiling"] for time_bin in time_bins], dtype=float))
    ceiling_lines = []
    if np.isfinite(raw_ceilings).any():
        ceiling_lines = axes.plot(times_ms, raw_ceilings, color=REFERENCE_COLOR, marker="_", label="noise ceiling")
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(xlabel="time bin centre (ms from stimulus onset)", ylabel="raw value")
    add_legend(figure, [result.model for result in results], ceiling_lines)
    return figure
