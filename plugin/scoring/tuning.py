"""`striate.measure_tuning`: the tuning curves and indices of a layer's units."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from striate.benchmarks.base import REGIONS
from striate.benchmarks.presentation.figure_files import reserve_figure_output, save_figure
from striate.benchmarks.presentation.style import use_style
from striate.benchmarks.presentation.unit_tables import save_dataset
from striate.benchmarks.tuning.physiology.dataset import list_units, record_tuning_dataset, select_indices
from striate.benchmarks.tuning.physiology.figure import draw_tuning
from striate.benchmarks.tuning.physiology.indices import EXPERIMENTS
from striate.benchmarks.tuning.physiology.recorder import get_encoder_layer
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.overwrite_guard import reserve_output
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_options import ModelOptions

if TYPE_CHECKING:
    import xarray

    from striate.model_zoo.model import Preprocess

DEFAULT_REGION = "V1"


def measure_tuning(
    model: ModelLike,
    layer: str | None = None,
    *,
    experiments: str | Sequence[str] | None = None,
    units: int | str | Sequence[int | str] | None = None,
    output: str | Path | None = None,
    figure: str | Path | None = None,
    overwrite: bool = False,
    untrained: bool = False,
    seed: int = 0,
    weights: str | Path | None = None,
    size: int | None = None,
    preprocess: "Preprocess | None" = None,
    field_of_view: float | None = None,
    device: str | None = None,
) -> "xarray.Dataset":
    """Present gratings, plaids and surrounds to a layer, and return each unit's tuning curves and indices.

    Args:
        model: A MODEL name, a module, a `Model` or a fitted encoder.
        layer: A layer's name, or a region for its mapped layer. By default, V1's layer, or an encoder's output.
        experiments: Any of "gratings", "size", "contrast", "plaid", "bandwidth" and "surround". By default, all.
        units: The units to measure. By default, every channel at a map's central position, or a vector's every unit.
        output: A .nc file for the whole data set, or a .csv file for a row of indices for each unit.
        figure: A .png, .svg or .pdf file for the curves of `units`, or of five units, and the indices' histograms.
        overwrite: Replace an existing file that striate did not write, or that was modified since.
        untrained: Measure the architecture with random weights, instead of the trained model.
        seed: The seed of those random weights.
        weights: A file with a `state_dict` to load into the model.
        size: Overrides the input's width in pixels.
        preprocess: Overrides the function that converts one RGB PIL image to one input.
        field_of_view: Overrides the width of the model's input in degrees.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.

    Returns:
        Variables whose first dimension is `unit`. A response is the rectified change of the activation from a blank
        screen, averaged over phases. An undefined index, and every result of an unresponsive unit, is NaN.
    """
    experiment_names = _validate_experiments(experiments)
    output_file = None
    if output is not None:
        if Path(output).suffix.lower() not in (".nc", ".csv"):
            raise StriateError(f"`output` must end in .nc or .csv; got {output}.")
        output_file = reserve_output(output, "table of tuning", overwrite=overwrite, inputs=[model, weights])
    if figure is not None:
        reserve_figure_output(Path(figure), overwrite=overwrite)
    model_options = ModelOptions(
        weights=weights,
        size=size,
        preprocess=preprocess,
        untrained=seed if untrained else None,
        field_of_view=field_of_view,
        device=device,
    )
    handle = model_options.create_handle(model)
    layer_name, degrees = _resolve_target(handle, layer)
    unit_names = list_units(units)
    source = handle.load_response_source(degrees)
    dataset = record_tuning_dataset(handle.name, source, layer_name, experiment_names, unit_names)
    if output_file is not None:
        save_dataset(dataset if output_file.path.suffix.lower() == ".nc" else select_indices(dataset), output_file)
    if figure is not None:
        plotted_units = None if unit_names is None else dataset["unit"].values[dataset["is_responsive"]].tolist()
        with use_style():
            save_figure(draw_tuning(dataset, plotted_units), Path(figure), overwrite)
    return dataset


def _validate_experiments(experiments: str | Sequence[str] | None) -> Sequence[str]:
    """Return the names in `experiments`, or all names if there is none."""
    names = [experiments] if isinstance(experiments, str) else list(experiments or EXPERIMENTS)
    for name in names:
        if name not in EXPERIMENTS:
            raise make_unknown_name_error("experiment", name, EXPERIMENTS, f"They are {', '.join(EXPERIMENTS)}.")
    return names


def _resolve_target(handle: ModelHandle, layer: str | None) -> tuple[str, float]:
    """Return the name of the layer that `layer` refers to, and the field of view in degrees."""
    if handle.is_black_box:
        return layer or DEFAULT_REGION, handle.load_black_box().degrees
    runner = handle.load_runner()
    name = layer or get_encoder_layer(runner) or DEFAULT_REGION
    if name in REGIONS and name not in runner.layers:
        layer_map = ensure_layer_map(handle, [name])
        return layer_map.layers[name], layer_map.field_of_view
    runner.get_layer(name)  # an unknown name must raise before any search for the field of view
    return name, resolve_field_of_view(handle)
