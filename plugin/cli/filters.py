"""The commands that analyse a model's units: `filters` and `sharpening`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import striate
from striate.cli.options import Device, Json, Layer, ModelArgument, Overwrite
from striate.cli.output import print_json, print_table
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import reserve_output

if TYPE_CHECKING:
    import pandas

MAX_PRINTED_ROWS = 64
HIDDEN_COLUMN_PATTERN = "layer|axis_|gabor_(?!quality)"  # these appear only in CSV and JSON


def analyze_filters(
    model: ModelArgument,
    layer: Layer = None,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="Pair each filter with one of this model's, by their tuning.")
    ] = None,
    against_layer: Annotated[str | None, Option(metavar="LAYER", help="The layer of the --against model.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write all columns and rows to this .csv file.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """List or match filters by their tuning."""
    from striate.benchmarks.measurement import convert_to_json
    from striate.benchmarks.presentation.unit_tables import write_csv

    if against_layer and not against:
        raise StriateError(f"--against-layer requires --against; got only --against-layer {against_layer}.")
    if output and output.suffix.lower() != ".csv":
        raise StriateError(f"--output must end in .csv; got {output}.")
    output_file = reserve_output(output, "table of filters", overwrite=overwrite) if output else None
    if against:
        table = striate.match_filters(model, against, layer_a=layer, layer_b=against_layer, device=device)
        summary = "Mean similarity {similarity:.3f}; with the second model untrained, {chance:.3f}."
        summary = summary.format(**table.attrs)
    else:
        table = striate.filters(model, layer, device=device)
        summary = "Frequencies are in cycles per pixel."
    if output_file:
        write_csv(table, output_file)
    if json:
        records = table.to_dict("records")
        content = {**table.attrs, "pairs": records} if against else records
        print_json(convert_to_json(content))
    else:
        output_note = f"Saved {output}." if output else f"-o FILE.csv saves all columns of the {len(table)} rows."
        _print_filters(table, [summary, output_note])


def _print_filters(table: "pandas.DataFrame", notes: list[str]) -> None:
    from striate.benchmarks.measurement import convert_to_json

    is_hidden = table.columns.str.match(HIDDEN_COLUMN_PATTERN)
    displayed = table.loc[:, ~is_hidden].head(MAX_PRINTED_ROWS)
    header = [name.replace("_", " ") for name in displayed]
    rows = convert_to_json(list(displayed.itertuples(index=False)))
    print_table(header, rows, notes=notes)


def measure_sharpening(
    model: ModelArgument,
    images: Annotated[
        Path | None, Option(metavar="PATH", help="A directory or zip of images. By default, 300 natural images.")
    ] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Measure how divisive normalization changes sparseness."""
    records = striate.sharpening(model, images, device=device)
    if json:
        print_json(records)
        return
    header = "layer", "measure", "drive", "squared", "normalized", "normalized − squared", "95% CI"
    print_table(header, [list(record.values()) for record in records], model)
