"""The physiological signatures of divisive normalization (DN), in the zoo's matched pairs and their controls."""

import itertools
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from scripts.markdown_blocks import format_tables, replace_block
from scripts.result_tables import DIVNORM_ANALYSES_PAGE, STUDIES_DIRECTORY
from striate.benchmarks.metrics.bootstrap import compute_confidence_interval
from striate.benchmarks.presentation.figure_files import save_figure
from striate.benchmarks.presentation.style import add_legend, create_subplots, get_line_style, set_log_axis, use_style
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.tuning.physiology.experiment import MIN_UNIT_COUNT, estimate_median
from striate.benchmarks.tuning.physiology.family import DEFINITIONS
from striate.benchmarks.tuning.physiology.figure import CONTRAST_TICKS
from striate.benchmarks.tuning.physiology.session import CONTRASTS
from striate.model_zoo.utils.storage import Json, read_json, write_json
from striate.scoring.tuning import measure_tuning

RESULTS_PATH = STUDIES_DIRECTORY / "divnorm/physiology.json"
FIGURE_PATH = STUDIES_DIRECTORY / "divnorm/physiology.png"
MODELS_BY_ARCHITECTURE = {
    "AlexNet": {"ReLU": "alexnet_relu_tiny", "DN": "alexnet_divnorm_tiny"},
    "Two-layer": {"ReLU": "cnn2_relu_cifar10", "DN": "cnn2_divnorm_cifar10"},
}
LAYERS = ("block1.norm", "block2.norm")  # each block's output before pooling
FIELD_OF_VIEW = 8.0  # degrees, as in the four models' layer maps
CONTROL_SEEDS = (0, 1, 2)
CONDITIONS = {
    "ReLU": ("ReLU", False),
    "DN": ("DN", False),
    "ReLU, untrained": ("ReLU", True),
    "DN, untrained": ("DN", True),
}
COLUMN_LABELS = {
    "saturation_index": "Saturation",
    "c50": "c50 (share of units)",
    "cross_orientation_index": "Cross-orientation index",
    "c50_shift": "Shift of c50, octaves",
    "bandwidth_change": "Change of half-width, °",
    "parallel_suppression": "Parallel surround",
    "surround_selectivity": "Parallel − orthogonal",
}
INDICES_WITH_INTERVAL = ("saturation_index", "cross_orientation_index")
MIN_DEFINED_FRACTION = 0.5  # the median of a minority of the units would misrepresent the layer


def update_physiology() -> None:
    """Measure the DN and ReLU networks and their untrained controls, and rewrite the study's table and figure."""
    runs = []
    for models in MODELS_BY_ARCHITECTURE.values():
        for model, layer, seed in itertools.product(models.values(), LAYERS, (None, *CONTROL_SEEDS)):
            runs.append(measure_run(model, layer, seed))
    write_json(RESULTS_PATH, {"field_of_view": FIELD_OF_VIEW, "runs": runs})
    replace_block(DIVNORM_ANALYSES_PAGE, "physiology", format_physiology_block())
    with use_style():
        save_figure(plot_contrast_responses(runs), FIGURE_PATH, overwrite=True)


def measure_run(model: str, layer: str, untrained_seed: int | None) -> Json:
    """Return each index's median over the responsive units, and the median of their normalized contrast responses."""
    is_untrained = untrained_seed is not None
    dataset = measure_tuning(
        model, layer, untrained=is_untrained, seed=untrained_seed or 0, field_of_view=FIELD_OF_VIEW
    )
    indices: Json = {}
    for name in DEFINITIONS:
        values = dataset[name].dropna("unit").values
        indices[name] = {"median": None, "interval": None, "units": len(values)}
        if len(values) >= MIN_UNIT_COUNT:
            median, error = estimate_median(values)
            interval = np.round(compute_confidence_interval(median, error), 4)
            indices[name] = {"median": round(median, 4), "interval": interval.tolist(), "units": len(values)}
    curves = dataset["contrast_response"]
    normalized_curves = curves / curves.max("contrast")
    return {
        "model": model,
        "layer": layer,
        "untrained_seed": untrained_seed,
        "units": dataset.sizes["unit"],
        "responsive_units": int(dataset["is_responsive"].sum()),
        "indices": indices,
        "contrast_response": normalized_curves.median("unit").values.round(4).tolist(),
    }


def format_physiology_block() -> str:
    """Return the study's tables, from the stored results."""
    runs = read_json(RESULTS_PATH)["runs"]
    tables = []
    for architecture in MODELS_BY_ARCHITECTURE:
        rows = []
        for layer, condition in itertools.product(LAYERS, CONDITIONS):
            selected_runs = _select_runs(runs, architecture, layer, condition)
            rows.append([f"`{layer}`", condition, *(_format_index(selected_runs, name) for name in COLUMN_LABELS)])
        tables.append(Table(f"{architecture}: medians over units", ["Layer", "Network", *COLUMN_LABELS.values()], rows))
    return format_tables(tables)


def plot_contrast_responses(runs: Sequence[Json]) -> Figure:
    """Plot the median normalized contrast response of each run, with a panel for each architecture and layer."""
    targets = list(itertools.product(MODELS_BY_ARCHITECTURE, LAYERS))
    title = "Contrast response: the median over units, with a line for each network"
    figure, panels = create_subplots(len(targets), len(targets), (2.5, 2.4), title, sharey=True)
    for panel, (architecture, layer) in zip(panels, targets, strict=True):
        for index, condition in enumerate(CONDITIONS):
            for run in _select_runs(runs, architecture, layer, condition):
                width = 2 if run["untrained_seed"] is None else 0.8
                panel.plot(CONTRASTS, run["contrast_response"], linewidth=width, **get_line_style(index))
        panel.set(title=f"{architecture}, {layer}", xlabel="contrast")
        set_log_axis(panel, CONTRAST_TICKS)
    panels[0].set_ylabel("response / the unit's maximum")
    add_legend(figure, list(CONDITIONS))
    return figure


def _select_runs(runs: Sequence[Json], architecture: str, layer: str, condition: str) -> list[Json]:
    nonlinearity, is_untrained = CONDITIONS[condition]
    key = MODELS_BY_ARCHITECTURE[architecture][nonlinearity], layer, is_untrained
    return [run for run in runs if (run["model"], run["layer"], run["untrained_seed"] is not None) == key]


def _format_index(runs: Sequence[Json], name: str) -> str:
    """Format the mean of the runs' medians, or a dash if too few units define it. One run may get its interval."""
    summaries = [run["indices"][name] for run in runs]
    defined_fraction = sum(summary["units"] for summary in summaries) / sum(run["responsive_units"] for run in runs)
    text = "–"
    if defined_fraction >= MIN_DEFINED_FRACTION:
        text = _format_number(fmean(summary["median"] for summary in summaries))
    if name == "c50":
        return f"{text} ({defined_fraction:.0%})"
    if name in INDICES_WITH_INTERVAL and len(runs) == 1:
        return f"{text} [{', '.join(map(_format_number, summaries[0]['interval']))}]"
    return text


def _format_number(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}"  # adding 0 turns −0 into 0
