"""The command `tuning`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import striate
from striate.cli.options import Device, FieldOfView, Json, ModelArgument, Overwrite, Size, Weights, split_values
from striate.cli.output import print_json, print_table

if TYPE_CHECKING:
    import xarray


def measure_tuning(
    model: ModelArgument,
    layer: Annotated[
        str | None,
        Option(help="A name from `striate layers MODEL`, or a region. By default, V1, or an encoding model's output."),
    ] = None,
    experiments: Annotated[
        list[str] | None,
        Option(
            "--experiment", help="gratings, size, contrast, plaid, bandwidth or surround. Repeat it, or use commas."
        ),
    ] = None,
    units: Annotated[
        list[str] | None, Option("--unit", help="A unit to measure, instead of all. Repeat it, or use commas.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="A .nc file for curves and indices, or a .csv file for the indices."
        ),
    ] = None,
    figure: Annotated[
        Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf file for the curves and histograms.")
    ] = None,
    untrained: Annotated[bool, Option("--untrained", help="Measure the architecture with random weights.")] = False,
    seed: Annotated[int, Option(help="The random seed of --untrained.")] = 0,
    weights: Weights = None,
    size: Size = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure tuning curves and suppression."""
    dataset = striate.measure_tuning(
        model,
        layer,
        experiments=split_values(experiments),
        units=split_values(units) or None,
        output=output,
        figure=figure,
        overwrite=overwrite,
        untrained=untrained,
        seed=seed,
        weights=weights,
        size=size,
        field_of_view=field_of_view,
        device=device,
    )
    if json:
        from striate.benchmarks.measurement import convert_to_json

        print_json(convert_to_json(dataset.to_dict()))
        return
    notes = [f"Saved {path}" for path in (output, figure) if path]
    _print_summary(dataset, notes or ["-o FILE.csv saves each unit's indices, and -o FILE.nc also its curves."])


def _print_summary(dataset: "xarray.Dataset", notes: list[str]) -> None:
    """Print the median and the quartiles of each index, over the units for which it is defined."""
    from striate.benchmarks.tuning.physiology.dataset import summarize_indices

    rows = [[name, *summary] for name, summary in summarize_indices(dataset).items()]
    title = (
        f"{dataset.attrs['model']}, {dataset.attrs['layer']}, {dataset.attrs['field_of_view']:g}° field of view: "
        f"{int(dataset['is_responsive'].sum())} of {dataset.sizes['unit']} units respond to gratings"
    )
    print_table(["index", "median", "quartiles", "units"], rows, title, notes)
