"""`plot training`: the score of each checkpoint of a training run."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from striate.benchmarks.presentation.style import create_subplots
from striate.benchmarks.results import Result
from striate.reporting.figures.curves import add_curve_legend, draw_curve


def plot_scores_by_step(
    model_name: str, step_unit: str, steps: Sequence[int], curves: Sequence[Sequence[Result]]
) -> Figure:
    """Plot raw values against training steps, with a panel for each benchmark.

    Args:
        model_name: The label in the legend.
        step_unit: What `steps` counts, such as "epoch".
        steps: The step of each checkpoint, in any order.
        curves: For each benchmark, the result of each checkpoint.
    """
    figure, panels = create_subplots(len(curves), 4, (3.2, 2.6), "")
    order = sorted(range(len(steps)), key=lambda index: steps[index])
    for panel, curve in zip(panels, curves, strict=True):
        draw_curve(panel, sorted(steps), [curve[index] for index in order], model_index=0)
        panel.set_xlabel(step_unit)
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        layers = {result.layer for result in curve}
        if len(layers) == 1 and curve[0].layer:
            panel.set_title(f"{panel.get_title()}\nlayer {curve[0].layer}")
    add_curve_legend(figure, [model_name], curves)
    return figure
