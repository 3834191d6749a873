"""`plot depth`: the score of each layer."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from striate.benchmarks.presentation.style import create_subplots
from striate.reporting.figures.curves import Curve, add_curve_legend, draw_curve


def plot_scores_by_layer(layers_by_model: Mapping[str, list[str]], curves: Sequence[Sequence[Curve]]) -> Figure:
    """Plot raw values against layers, with a column of panels for each benchmark.

    Only models with identical layers share a row of panels, so that every layer has a tick label.

    Args:
        layers_by_model: The layer names of each model.
        curves: For each benchmark, the curve of each model.
    """
    row_layers = list(dict.fromkeys(map(tuple, layers_by_model.values())))
    max_layer_count = max(map(len, row_layers))
    max_name_length = max(len(name) for layers in row_layers for name in layers)
    panel_width = max(3.2, 0.6 + 0.16 * max_layer_count)
    panel_height = 2.4 + 0.055 * max_name_length
    column_count = len(curves)
    panel_count = len(row_layers) * column_count
    figure, panels = create_subplots(panel_count, column_count, (panel_width, panel_height), "", sharey="col")
    for model_index, layers in enumerate(layers_by_model.values()):
        row = row_layers.index(tuple(layers))
        positions = range(len(layers))
        for column, model_curves in enumerate(curves):
            panel = panels[row * column_count + column]
            draw_curve(panel, positions, model_curves[model_index], model_index)
            panel.set_xticks(positions, layers, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
    all_curves = [curve for model_curves in curves for curve in model_curves]
    add_curve_legend(figure, list(layers_by_model), all_curves)
    return figure
