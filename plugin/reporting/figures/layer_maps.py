"""The candidate layers' scores that layer maps record."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from striate.benchmarks.presentation.style import add_legend, create_subplots, get_line_style
from striate.scoring.layer_map import LayerMap


def plot_layer_maps(layer_maps: Sequence[LayerMap]) -> Figure:
    """Plot raw scores against relative depth, with a panel for each region and a marker at each selected layer."""
    benchmarks_by_region = {}
    for layer_map in layer_maps:
        for region, assignment in layer_map.regions.items():
            if assignment.benchmark:
                benchmarks_by_region[region] = assignment.benchmark
    regions = sorted(benchmarks_by_region, key=lambda region: (region == "IT", region))
    title = "Each candidate layer on the public benchmarks; ● marks the selected layer"
    figure, panels = create_subplots(len(regions), 4, (3.2, 2.8), title)
    for panel, region in zip(panels, regions, strict=True):
        benchmark = benchmarks_by_region[region]
        for model_index, layer_map in enumerate(layer_maps):
            if region not in layer_map.regions or layer_map.regions[region].benchmark != benchmark:
                continue
            assignment = layer_map.regions[region]
            scores = np.array([assignment.scores[layer] for layer in layer_map.candidates], dtype=float)
            depths = np.linspace(0, 1, len(scores))
            selected_index = layer_map.candidates.index(assignment.layer)
            panel.plot(depths, scores, marker="o", markevery=[selected_index], **get_line_style(model_index))
        panel.set(title=f"{region}\n{benchmark}", xlabel="relative depth", xlim=(-0.05, 1.05))
    panels[0].set_ylabel("raw score")
    add_legend(figure, [layer_map.model for layer_map in layer_maps])
    return figure
