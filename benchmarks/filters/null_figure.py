"""The figure of a filter similarity contrast against its null distribution."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from striate.benchmarks.filters.details import FilterDetails
from striate.benchmarks.presentation.style import COLORS, REFERENCE_COLOR, add_legend, create_subplots
from striate.benchmarks.results import Result


def draw_null_distributions(results: Sequence[Result]) -> Figure:
    """Draw each result's permutation distribution, with its measured contrast and that at initialization."""
    title = "Filter similarity within groups, minus that between groups"
    figure, axes = create_subplots(len(results), 4, (2.8, 2.2), title)
    for panel, result in zip(axes, results, strict=True):
        details = result.get_details(FilterDetails)
        panel.stairs(details["null"]["counts"], details["null"]["edges"], fill=True, color=REFERENCE_COLOR)
        panel.axvline(result.raw, color=COLORS[0])
        if details["at_initialization"]:
            initial_difference = details["at_initialization"][details["measure"]]["difference"]
            panel.axvline(initial_difference, color=COLORS[1], linestyle="--")
        panel.set(title=f"{result.model}\n{details['measure']}, p = {details['p_value']:.2g}", yticks=[])
        panel.locator_params(axis="x", nbins=4)
    extra_handles = [
        Line2D([], [], color=COLORS[1], linestyle="--", label="at initialization"),
        Patch(color=REFERENCE_COLOR, label="null distribution"),
    ]
    add_legend(figure, ["measured"], extra_handles)
    return figure
