"""Figures 4 and 8 of the divisive-normalization paper."""

import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import special

from striate.benchmarks.presentation.style import (
    REFERENCE_COLOR,
    add_legend,
    create_subplots,
    get_line_style,
    spread_points,
)
from striate.benchmarks.presentation.text import format_seed_names
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.details import RobustnessDetails
from striate.benchmarks.robustness.significance import adjust_holm, run_corruption_tests
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

SeedResults = Sequence[Result]  # one model's results, one for each seed
SIGNIFICANCE_LEVEL = 0.05
DROP_PANEL_WIDTH = 6.2  # in inches
TEST_PANEL_WIDTH = 1.3
ACCURACY_COLUMNS = 5

SEED_STYLE: dict[str, Any] = {"marker": "o", "linestyle": "", "color": "black", "mfc": "white", "ms": 2.5, "mew": 0.5}
SIGNIFICANT_STYLE: dict[str, Any] = {"marker": "*", "linestyle": "", "color": "black", "markersize": 6}
NOT_SIGNIFICANT_STYLE: dict[str, Any] = {"marker": ".", "linestyle": "", "color": REFERENCE_COLOR, "markersize": 3}


def have_clean_accuracy(results_by_model: Sequence[SeedResults]) -> bool:
    """Return whether every result has a clean accuracy above 0, which the relative drop requires."""
    results = chain.from_iterable(results_by_model)
    return all(result.get_details(RobustnessDetails)["clean_accuracy"] for result in results)


def draw_relative_drops(results_by_model: Sequence[SeedResults]) -> Figure:
    """Draw each model's mean relative drop under each corruption, with a dot for each seed.

    Where the first model and another have several seeds each, a side panel marks the paper's t-test at each severity.
    """
    if not have_clean_accuracy(results_by_model):
        raise StriateError(
            "The relative drop needs a clean accuracy above 0. Pass `clean_images`, or use `plot corruptions`."
        )
    first_result = results_by_model[0][0]
    corruptions = first_result.get_details(RobustnessDetails)["corruptions"]
    model_count = len(results_by_model)
    row_height = min(0.6, 0.14 + 0.08 * model_count)
    title = f"{first_result.title}\nDrop from the clean accuracy, averaged over severities, with 95% CIs"
    tests_by_model = _run_adjusted_tests(results_by_model)
    width_ratios = [DROP_PANEL_WIDTH] + [TEST_PANEL_WIDTH] * len(tests_by_model)
    panel_count = len(width_ratios)
    panel_size = (sum(width_ratios) / panel_count, max(3, 0.8 + len(corruptions) * row_height))
    figure, (panel, *test_panels) = create_subplots(
        panel_count, panel_count, panel_size, title, sharey=True, width_ratios=width_ratios
    )
    bar_height = 0.8 / model_count
    for model_index, results in enumerate(results_by_model):
        positions = np.arange(len(corruptions)) - 0.4 + (model_index + 0.5) * bar_height
        _draw_drops(panel, results, positions, bar_height, get_line_style(model_index)["color"])
    panel.set_yticks(range(len(corruptions)), [corruption.replace("_", " ") for corruption in corruptions])
    panel.set(xlabel="relative drop (%)", ylim=(len(corruptions) - 0.5, -0.5))

    labels = _build_legend_labels(results_by_model)
    for test_panel, (model_index, tests) in zip(test_panels, tests_by_model.items(), strict=True):
        _mark_significance(test_panel, corruptions, tests)
        test_panel.set_title(textwrap.fill(f"{labels[0]} vs {labels[model_index]}", 18), fontsize=7)
    extra_handles = [Line2D([], [], label="seed", **SEED_STYLE)] if _has_seeds(results_by_model) else []
    if tests_by_model:
        test_count = sum(map(len, tests_by_model.values()))
        significant_label = f"p < {SIGNIFICANCE_LEVEL} (t-test, Holm-adjusted for {test_count})"
        extra_handles.append(Line2D([], [], label=significant_label, **SIGNIFICANT_STYLE))
        extra_handles.append(Line2D([], [], label="not significant", **NOT_SIGNIFICANT_STYLE))
    add_legend(figure, labels, extra_handles)
    return figure


def _draw_drops(panel: Axes, results: SeedResults, positions: np.ndarray, bar_height: float, color: str) -> None:
    """Draw one model's bars, intervals and seeds, at a vertical position for each corruption."""
    corruptions = results[0].get_details(RobustnessDetails)["corruptions"]
    estimates = [_estimate_drop(results, corruption) for corruption in corruptions]
    drops, lower_bounds, upper_bounds = 100 * np.array(estimates).T
    panel.barh(positions, drops, bar_height, color=color)
    panel.hlines(positions, lower_bounds, upper_bounds, color="black", linewidth=0.7)
    if len(results) > 1:
        for result, offset in zip(results, spread_points(len(results), bar_height / 2), strict=True):
            drop_by_corruption = result.get_details(RobustnessDetails)["relative_drop"]
            seed_drops = np.array([drop_by_corruption[corruption] for corruption in corruptions], dtype=float)
            panel.plot(100 * seed_drops, positions + offset, gid="seeds", **SEED_STYLE)


def draw_accuracies(results_by_model: Sequence[SeedResults]) -> Figure:
    """Draw a panel for each corruption, with each model's mean ± SD of the accuracy over seeds at each severity."""
    first_result = results_by_model[0][0]
    corruptions = first_result.get_details(RobustnessDetails)["corruptions"]
    title = f"{first_result.title}\nTop-1 accuracy at each severity; 0 is the clean images"
    figure, axes = create_subplots(len(corruptions), ACCURACY_COLUMNS, (2, 1.8), title, sharey=True)
    for panel in axes[::ACCURACY_COLUMNS]:
        panel.set_ylabel("accuracy (%)")
    for panel in axes[-ACCURACY_COLUMNS:]:
        panel.set_xlabel("severity")
    for panel, corruption in zip(axes, corruptions, strict=True):
        for model_index, results in enumerate(results_by_model):
            severities, accuracies = _collect_accuracies(results, corruption)
            style = get_line_style(model_index)
            means = 100 * accuracies.mean(0)
            panel.plot(severities, means, marker=".", **style)
            if len(results) > 1:
                sds = 100 * accuracies.std(0, ddof=1)
                panel.fill_between(severities, means - sds, means + sds, color=style["color"], alpha=0.25, linewidth=0)
        panel.set(title=corruption.replace("_", " "), xticks=range(6), ylim=(0, 100))
    band_handle = Patch(color=REFERENCE_COLOR, alpha=0.5, linewidth=0, label="± SD over seeds")
    add_legend(figure, _build_legend_labels(results_by_model), [band_handle] if _has_seeds(results_by_model) else [])
    return figure


def _has_seeds(results_by_model: Sequence[SeedResults]) -> bool:
    return any(len(results) > 1 for results in results_by_model)


def _collect_accuracies(results: SeedResults, corruption: str) -> tuple[list[int], np.ndarray]:
    """Return the severities, with 0 for clean, and the (seeds, severities) accuracies. A missing one is NaN."""
    details_by_seed = [result.get_details(RobustnessDetails) for result in results]
    severities = list(details_by_seed[0]["accuracy"][corruption])
    rows = []
    for details in details_by_seed:
        accuracies = [details["accuracy"][corruption][severity] for severity in severities]
        rows.append([details["clean_accuracy"], *accuracies])
    return [0, *map(int, severities)], np.array(rows, dtype=float)


def _estimate_drop(results: SeedResults, corruption: str) -> tuple[float, float, float]:
    """Return the mean relative drop and its 95% CI, which covers images and, if there are several, seeds."""
    details_by_seed = [result.get_details(RobustnessDetails) for result in results]
    drops = np.array([details["relative_drop"][corruption] for details in details_by_seed], dtype=float)
    intervals = [details["intervals"]["relative_drop"][corruption] for details in details_by_seed]
    mean_drop = drops.mean()
    image_margins = np.array(intervals, dtype=float).mean(0) - mean_drop
    seed_margin = 0.0
    if len(results) > 1:
        seed_margin = special.stdtrit(len(results) - 1, 0.975) * drops.std(ddof=1) / np.sqrt(len(results))
    lower_bound, upper_bound = mean_drop + np.array([-1, 1]) * np.hypot(image_margins, seed_margin)
    return mean_drop, lower_bound, upper_bound


def _run_adjusted_tests(results_by_model: Sequence[SeedResults]) -> dict[int, list[Json]]:
    """Test the first model against each other one, by its index. `p_holm` is adjusted for all tests of the figure."""
    tests_by_model = {}
    for model_index, results in enumerate(results_by_model[1:], start=1):
        if tests := run_corruption_tests(results_by_model[0], results):
            tests_by_model[model_index] = tests
    all_tests = list(chain.from_iterable(tests_by_model.values()))
    for test, p_holm in zip(all_tests, adjust_holm([test["p_value"] for test in all_tests]), strict=True):
        test["p_holm"] = p_holm
    return tests_by_model


def _mark_significance(panel: Axes, corruptions: Sequence[str], tests: Sequence[Json]) -> None:
    """Draw a marker for each test, in the row of its corruption and the column of its severity."""
    severities = sorted({test["severity"] for test in tests})
    for is_significant, style in ((True, SIGNIFICANT_STYLE), (False, NOT_SIGNIFICANT_STYLE)):
        selected_tests = [test for test in tests if (test["p_holm"] < SIGNIFICANCE_LEVEL) == is_significant]
        columns = [severities.index(test["severity"]) for test in selected_tests]
        panel.plot(columns, [corruptions.index(test["corruption"]) for test in selected_tests], **style)
    panel.set_xticks(range(len(severities)), map(str, severities))
    panel.set(xlabel="severity", xlim=(-0.6, len(severities) - 0.4))
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)


def _build_legend_labels(results_by_model: Sequence[SeedResults]) -> list[str]:
    return [format_seed_names([result.model for result in results]) for results in results_by_model]
