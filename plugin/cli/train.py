"""The commands that train models: `train`, `retrofit` and `reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import striate
from striate.cli.options import Device, Overwrite
from striate.cli.output import print_table
from striate.model_zoo.utils.allocator import keep_freed_memory

Seed = Annotated[int | None, Option(metavar="N", help="The training seed, instead of the recipe's.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting of the recipe, such as epochs=5. Repeatable."),
]


def train(
    recipe: Annotated[str, Argument(help="A name from `striate list recipes`, or a TOML file.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The checkpoint. By default, runs/RECIPE.safetensors."),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="The training images, or the photographs for movies.")
    ] = None,
    seed: Seed = None,
    settings: Settings = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. Run the same command again to resume.

    To train a network of your own with a recipe's data and settings, add --set architecture=FILE.py:FUNCTION.
    """
    keep_freed_memory(training=True)
    overrides = _parse_settings(settings, seed)
    checkpoint_path = striate.train(recipe, output, data=data, device=device, settings=overrides, overwrite=overwrite)
    _print_metrics(checkpoint_path)


def retrofit(
    base: Annotated[str, Argument(help="A pretrained network: timm:, torchvision:, hf: or FILE.py:FUNCTION.")],
    data: Annotated[
        Path, Option(metavar="PATH", help="A directory, zip or tar of photographs. Labels are not needed.")
    ],
    front_end: Annotated[
        str,
        Option(help="cortex_v2 takes any base. cortex, divnorm, complexcell and both require a convolutional one."),
    ] = "cortex_v2",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The checkpoint. By default, in runs/.")
    ] = None,
    seed: Seed = None,
    settings: Settings = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a cortical front end into a pretrained network. Run the same command again to resume."""
    keep_freed_memory(training=True)
    overrides = _parse_settings(settings, seed)
    checkpoint_path = striate.retrofit(
        base, front_end, data=data, output=output, device=device, settings=overrides, overwrite=overwrite
    )
    _print_metrics(checkpoint_path)


def _parse_settings(assignments: list[str] | None, seed: int | None) -> dict[str, object]:
    """Return the recipe overrides of --set. --seed N is short for --set seed=N."""
    from striate.model_zoo.training.recipe import parse_assignments

    overrides = parse_assignments(assignments or [])
    if seed is not None:
        overrides["seed"] = seed
    return overrides


def _print_metrics(checkpoint_path: Path) -> None:
    """Print the metrics that a checkpoint records. In distributed training, only the first process prints."""
    from striate.model_zoo.checkpoint import read_checkpoint_content
    from striate.model_zoo.training.distributed import is_first_process

    if not is_first_process():
        return
    _, metadata = read_checkpoint_content(checkpoint_path)
    note = f"Score it with: striate score {checkpoint_path}"
    print_table(("metric", "value"), metadata.metrics.items(), "Measured on the stored weights", [note])


def reproduce(
    paper: Annotated[str, Argument(help="complex-cells or divnorm.")],
    output_directory: Annotated[
        Path | None,
        Option(
            "--folder", metavar="DIRECTORY", help="The directory for checkpoints and figures. By default, runs/PAPER."
        ),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, metavar="N", help="The maximum number of training seeds per experiment.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Train for only a few steps, as a smoke test.")] = False,
    data: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH", help="For divnorm: cifar10, cifar100, tiny-imagenet or imagenet. Repeatable."),
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Reproduce a paper's experiments. Run the same command again to resume."""
    from striate.model_zoo.training.recipe import parse_assignments

    keep_freed_memory(training=True)
    data_paths = {name: str(path) for name, path in parse_assignments(data or []).items()}
    tables = striate.reproduce(
        paper, output_directory, seeds=seeds, quick=quick, data=data_paths, device=device, overwrite=overwrite
    )
    for table in tables:
        print_table(table.header, table.rows, table.title, table.notes)
