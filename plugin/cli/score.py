"""The commands `score` and `sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit, Option

import striate
from striate.cli.comparison_tables import print_comparison
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import (
    DEFAULT_BENCHMARKS_HELP,
    METRIC_HELP,
    MODEL_HELP,
    MODEL_TOPIC,
    MODELS_HELP,
    OUTPUT_TOPIC,
    BenchmarksArgument,
    Control,
    Device,
    FieldOfView,
    Json,
    Overwrite,
    Pool,
    Size,
    Untrained,
    Weights,
    split_values,
)
from striate.cli.output import print_json, print_results, print_with_baselines
from striate.model_zoo.utils.progress import log_status

if TYPE_CHECKING:
    from striate.benchmarks.results import Results


@accept_family_options()
def score(
    model: Annotated[str, Argument(help=f"{MODEL_HELP} {MODELS_HELP}")],
    benchmarks: BenchmarksArgument = None,
    layer: Annotated[
        list[str] | None,
        Option(
            help="A name from `striate layers MODEL`, instead of the layer that `striate map` selects. "
            "Repeat it, or use commas.",
            rich_help_panel=MODEL_TOPIC,
        ),
    ] = None,
    weights: Weights = None,
    size: Size = None,
    pool: Pool = None,
    metric: Annotated[list[str] | None, Option(help=f"{METRIC_HELP} Repeat it, or use commas.")] = None,
    all_benchmarks: Annotated[bool, Option("--all", help="Run every benchmark that applies to the model.")] = False,
    untrained: Untrained = False,
    control: Control = False,
    seed: Annotated[int, Option(help="The random seed of --untrained, --control, image corruptions and --limit.")] = 0,
    field_of_view: FieldOfView = None,
    device: Device = None,
    save_units: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the per-unit scores to a .csv or .nc file, or for fMRI to a .nii, .nii.gz or .gii map.",
            rich_help_panel=OUTPUT_TOPIC,
        ),
    ] = None,
    save_predictions: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Write the held-out predictions to a .csv or .nc file.", rich_help_panel=OUTPUT_TOPIC
        ),
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    *,
    options: FamilyOptions,
) -> None:
    """Score models on benchmarks, or on your own recordings."""
    from striate.scoring.model_lists import split_models

    models = split_models(model)
    results = striate.score(
        models,
        benchmarks,
        split_values(layer),
        metric=split_values(metric),
        all_benchmarks=all_benchmarks,
        weights=weights,
        size=size,
        pool=pool,
        field_of_view=field_of_view,
        untrained=untrained,
        control=control,
        pixel_baseline=not json,
        seed=seed,
        device=device,
        save_units=save_units,
        save_predictions=save_predictions,
        overwrite=overwrite,
        **options,
    )
    results = cast("Results", results)  # because `models` is a list
    if json:
        print_json([result.to_dict() for result in results])
    else:
        print_with_baselines(results, models)


@accept_family_options()
def sweep(
    models: Annotated[list[str], Argument(help=f"The models to score, or conditions as NAME=MODELS. {MODELS_HELP}")],
    benchmarks: Annotated[
        list[str] | None, Option("--benchmark", "-b", help=f"A benchmark's name. Repeatable. {DEFAULT_BENCHMARKS_HELP}")
    ] = None,
    folder: Annotated[
        Path, Option(metavar="DIRECTORY", help="The output directory for results.json and the job logs.")
    ] = Path("sweep"),
    cluster: Annotated[
        str, Option(metavar="local|slurm", help="Run the jobs on this machine, or submit them to SLURM.")
    ] = "local",
    jobs: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="The job limit. By default, one per 4 cores and at least one per GPU, or 100 on SLURM.",
        ),
    ] = None,
    minutes: Annotated[int, Option(min=1, metavar="N", help="The timeout of each job, in minutes.")] = 240,
    slurm: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="An sbatch option, such as partition=gpu. Repeatable.")
    ] = None,
    field_of_view: FieldOfView = None,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
    *,
    options: FamilyOptions,
) -> None:
    """Score models × benchmarks as separate jobs. Run the same command again to resume."""
    from striate.model_zoo.training.recipe import parse_assignments

    outcome = striate.sweep(
        models,
        benchmarks or [],
        folder=folder,
        cluster=cluster,
        jobs=jobs,
        minutes=minutes,
        field_of_view=field_of_view,
        device=device,
        slurm=parse_assignments(slurm or []),
        overwrite=overwrite,
        **options,
    )
    if json:
        print_json([result.to_dict() for result in outcome.results])
    elif outcome.comparison:
        print_comparison(outcome.comparison)
    else:
        print_results(outcome.results)
    for failure in outcome.failures:
        log_status(f"Error: {failure['model']} on {failure['benchmark']}: {failure['reason']}")
    raise Exit(1 if outcome.failures else 0)
