"""The commands that write images: `plot` and `corrupt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import striate
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import Device, Layer, Overwrite, Pool, Size, Weights, split_values


@accept_family_options()
def plot(
    kind: Annotated[
        str,
        Argument(
            help="scores, depth, training, time, marques, behavior, filters, triples, activations, tuning, "
            "histograms, null, low-data, drop or corruptions. For an encoding model: predictions, reliability, "
            "receptive-fields, exciting-images or synthesis."
        ),
    ],
    models: Annotated[
        list[str], Argument(help="Models, or conditions as NAME=MODELS. Commas separate the seeds of one model.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file. By default, KIND.png.")
    ] = None,
    layer: Layer = None,
    benchmark: Annotated[
        list[str] | None,
        Option("--benchmark", "-b", help="The benchmark to plot. Repeatable for the kinds scores, depth and training."),
    ] = None,
    weights: Weights = None,
    size: Size = None,
    pool: Pool = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="The input image, for the kind activations.")] = None,
    unit: Annotated[list[str] | None, Option(help="The units to draw. Repeat it, or use commas.")] = None,
    width: Annotated[
        str | None,
        Option(
            help="The figure's width, for the kind scores: single (89 mm), double (183 mm) or a number of inches. "
            "By default, the narrower that fits."
        ),
    ] = None,
    control: Annotated[
        bool, Option("--control", help="Add each seed's untrained control, for the kind scores.")
    ] = False,
    field_of_view: Annotated[
        float | None, Option(metavar="DEGREES", help="The width of all models' input, for the kind scores.")
    ] = None,
    seed: Annotated[int | None, Option(help="The random seed of image corruptions and --limit.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    *,
    options: FamilyOptions,
) -> None:
    """Plot filters, responses or results."""
    output = output or Path(f"{kind}.png")
    striate.plot(
        kind,
        *models,
        output=output,
        weights=weights,
        size=size,
        pool=pool,
        device=device,
        overwrite=overwrite,
        layer=layer,
        benchmark=benchmark or None,
        image=image,
        unit=split_values(unit) or None,
        width=width,
        control=control or None,
        field_of_view=field_of_view,
        seed=seed,
        **options,
    )
    print(f"Saved {output}")


@accept_family_options("robustness", names=("corruptions", "severities", "limit"))
def corrupt(
    images: Annotated[Path, Argument(help="A directory, zip or tar of clean images.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIRECTORY", help="A new directory for the corrupted images.")
    ],
    size: Annotated[
        int, Option(metavar="PIXELS", help="The image size, which selects the corruption constants: 224, 64 or 32.")
    ] = 224,
    seed: Annotated[int, Option(help="The random seed of the corruptions and --limit.")] = 0,
    device: Device = None,
    *,
    options: FamilyOptions,
) -> None:
    """Write corrupted copies of images. The layout is corruption/severity/class/image."""
    image_count = striate.corrupt(images, output, size=size, seed=seed, device=device, **options)
    print(f"{output} has {image_count:,} images.")
