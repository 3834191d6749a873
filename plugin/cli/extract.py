"""The command `extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import striate
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import Device, FieldOfView, ModelArgument, Overwrite, Pool, Size, Weights, split_values


@accept_family_options("recordings", names=("white", "background", "exif_rotation", "image_shape"))
def extract(
    model: ModelArgument,
    layer: Annotated[
        list[str], Option(help="A name from `striate layers MODEL`, or a region such as V4. Repeat it, or use commas.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Write the activations to this .nc, .h5 or .npy file.")
    ],
    benchmark: Annotated[str | None, Argument(help="A benchmark whose stimuli to use, instead of --images.")] = None,
    images: Annotated[Path | None, Option(metavar="PATH", help="A directory, zip or tar of images.")] = None,
    degrees: Annotated[
        float | None, Option(help="The images' width in degrees. By default, each fills the field of view.")
    ] = None,
    pool: Pool = None,
    weights: Weights = None,
    size: Size = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    overwrite: Overwrite = False,
    *,
    options: FamilyOptions,
) -> None:
    """Save the activations of selected layers."""
    striate.extract(
        model,
        split_values(layer),
        images=images,
        benchmark=benchmark,
        output=output,
        overwrite=overwrite,
        degrees=degrees,
        pool=pool,
        weights=weights,
        size=size,
        field_of_view=field_of_view,
        device=device,
        **options,
    )
    print(f"Saved {output}")
