"""The commands `fit` and `predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import striate
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import Device, FieldOfView, Layer, ModelArgument, Overwrite, Pool, Size, Weights
from striate.cli.output import print_table


@accept_family_options("recordings")
def fit(
    model: ModelArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Write the fitted model to this .safetensors file.")
    ],
    benchmark: Annotated[str | None, Argument(help="A benchmark of single units, instead of --responses.")] = None,
    layer: Layer = None,
    readout: Annotated[
        str,
        Option(help="The regression to each unit: spatial (which also fits a receptive field), pls, ridge or ridgecv."),
    ] = "spatial",
    folds: Annotated[int, Option(metavar="N", help="The number of cross-validation folds.")] = 5,
    save_units: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write each unit's r, reliability and receptive field to a .csv or .nc file."),
    ] = None,
    save_predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the held-out predictions to a .csv or .nc file.")
    ] = None,
    weights: Weights = None,
    size: Size = None,
    pool: Pool = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    overwrite: Overwrite = False,
    *,
    options: FamilyOptions,
) -> None:
    """Fit an encoding model of recorded units."""
    encoder = striate.fit_encoding_model(
        model,
        benchmark,
        layer,
        readout,
        folds=folds,
        output=output,
        save_units=save_units,
        save_predictions=save_predictions,
        overwrite=overwrite,
        weights=weights,
        size=size,
        pool=pool,
        field_of_view=field_of_view,
        device=device,
        **options,
    )
    metadata = encoder.metadata
    held_out = encoder.held_out
    header = ("Layer", "Readout", "Field of view", "Units", "Held-out images", "Median r")
    counts = held_out.sizes["unit"], held_out.sizes["image"]
    median_r = float(held_out["r"].to_series().median())
    row = (metadata.layer.name, metadata.readout, f"{metadata.field_of_view:g}°", *counts, median_r)
    print_table(header, [row], f"{metadata.base_name} fitted to {metadata.benchmark}", metadata.notes)
    print(f"Saved {output}")


@accept_family_options("recordings", names=("white", "background", "exif_rotation", "image_shape"))
def predict(
    encoder: Annotated[str, Argument(help="A file that `striate fit` wrote.")],
    images: Annotated[Path, Option(metavar="PATH", help="A directory, zip or tar of images.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Write the predictions to this .csv or .nc file.")
    ],
    model: Annotated[
        str | None, Option(help="The model that the encoder was fitted on. Pass it if that is a FILE.py:FUNCTION.")
    ] = None,
    degrees: Annotated[
        float | None, Option(help="The images' width in degrees. By default, that of the training images.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    *,
    options: FamilyOptions,
) -> None:
    """Predict responses with an encoding model."""
    responses = striate.predict(
        encoder, images, model=model, output=output, overwrite=overwrite, degrees=degrees, device=device, **options
    )
    print(f"Saved {output}: {responses.sizes['image']:,} images × {responses.sizes['unit']:,} units")
