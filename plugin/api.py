"""The public functions that combine models and benchmarks. `striate/__init__.py` lists all public names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from striate.benchmarks.base import Benchmark, Options
from striate.benchmarks.catalogue import (
    FAMILIES,
    apply_options,
    expand_metrics,
    get_family,
    load_catalogue,
    select_benchmarks,
)
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result, Results
from striate.model_zoo.sources import ModelLike, resolve_model
from striate.model_zoo.sources.pixels import PIXELS
from striate.model_zoo.state_dicts import is_run_path
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.record_list import RecordList
from striate.reporting.unit_outputs import reserve_unit_outputs
from striate.scoring.comparison import Difference, compare_groups
from striate.scoring.conditions import ConditionOptions, PerCondition, align_pair, create_groups, score_conditions
from striate.scoring.labels import disambiguate_labels
from striate.scoring.layer_map import LayerMap
from striate.scoring.layer_search import build_layer_maps
from striate.scoring.model_lists import Conditions, Models, expand_models, has_conditions, parse_conditions
from striate.scoring.model_options import ModelOptions
from striate.scoring.runner import score_models, score_pixel_baseline
from striate.scoring.variance_partition import Partition, compute_partitions

if TYPE_CHECKING:
    from torch import nn

    from striate.model_zoo.model import Preprocess
    from striate.reporting.comparison import Comparison

Benchmarks: TypeAlias = str | Benchmark | Sequence[str | Benchmark] | None


def score(
    model: Models,
    benchmark: Benchmarks = None,
    layer: str | Sequence[str] | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    all_benchmarks: bool = False,
    weights: str | Path | None = None,
    size: int | None = None,
    pool: str | None = None,
    name: str | None = None,
    preprocess: "Preprocess | None" = None,
    field_of_view: float | None = None,
    untrained: bool = False,
    control: bool = False,
    pixel_baseline: bool = False,
    seed: int = 0,
    device: str | None = None,
    save_units: str | Path | None = None,
    save_predictions: str | Path | None = None,
    overwrite: bool = False,
    **options: object,
) -> Result | Results:
    """Score models on benchmarks. A stored result is not measured again.

    Args:
        model: A MODEL name, a `torch.nn.Module` or a `Model`, or a list of them. Text may have commas and patterns.
        benchmark: A name, the return value of `recordings`, or a list. By default, the neural reporting benchmarks.
        layer: A layer or a list of layers, instead of the mapped layer.
        metric: pls, ridge, ridgecv, spatial, rdm or cka, or a list, instead of the benchmark's default.
        all_benchmarks: Also run every other benchmark that applies to the model, except those for layer selection.
        weights: A checkpoint file to load into the model, or the directory or glob pattern of a training run.
        size: The input size in pixels, instead of the model's default.
        pool: "mean" averages each layer over its positions, and "cls" selects its class token.
        name: The display name of a module in memory.
        preprocess: A function from one RGB PIL image to one input tensor, instead of the model's default.
        field_of_view: The width of the model's input in degrees, instead of the model's default.
        untrained: Score the architecture with random weights, instead of the trained model.
        control: Also score each model's untrained control. A training run has one control.
        pixel_baseline: Append the results of the model "pixels", on the benchmarks that have this baseline.
        seed: The seed of `untrained`, `control`, the corruptions' noise and the subset that `limit` draws.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        save_units: A .csv or .nc file for the per-unit scores of one model, benchmark, layer and metric, or for fMRI
            a .nii, .nii.gz or .gii map.
        save_predictions: A .csv or .nc file for the held-out predictions, under the same constraint.
        overwrite: Replace an output file that striate did not write, or that was modified since.
        **options: Benchmark options such as `images` and `limit`, or the arguments of `recordings`.

    Returns:
        A `Result` for one model on one benchmark. `Results` if an argument is a list, a pattern or a training run, or
        if there are several results.
    """
    models = expand_models(model)
    layers = _list_names(layer)
    metrics = [metric_name.lower() for metric_name in _list_names(metric)]
    required, optional = _select_variants(benchmark, metrics, options, seed, all_benchmarks)
    model_options = ModelOptions(
        weights=weights,
        size=size,
        pool=pool,
        name=name,
        preprocess=preprocess,
        untrained=seed if untrained else None,
        field_of_view=field_of_view,
        device=device,
    )
    handles = model_options.create_handles(models)
    unit_outputs = reserve_unit_outputs(
        save_units,
        save_predictions,
        result_count=len(handles) * len(required + optional) * max(1, len(layers)),
        overwrite=overwrite,
        inputs=list(options.values()),
        benchmarks=required + optional,
    )
    if control and not untrained:
        handles += [handle.make_untrained_control(seed) for handle in handles if not handle.layer_map_owner]

    results = Results(disambiguate_labels(score_models(handles, required, layers, optional)))
    if results:
        unit_outputs.save(results[0])
    if pixel_baseline and PIXELS not in models:
        scored_ids = {result.benchmark for result in results}
        results += score_pixel_baseline(
            [variant for variant in required + optional if variant.id in scored_ids], device
        )

    is_run = weights is not None and is_run_path(weights)
    has_list = any(isinstance(argument, list | tuple) for argument in (model, benchmark, metric, layer))
    is_pattern = isinstance(model, str) and models != [model]
    if is_run or is_pattern or has_list or all_benchmarks or pixel_baseline or len(results) > 1:
        return results
    return results[0]


def compare(
    a: Models,
    b: Models,
    benchmark: Benchmarks = None,
    *,
    layer_a: str | None = None,
    layer_b: str | None = None,
    metric: str | None = None,
    unique: bool = False,
    weights: PerCondition[str | Path] = None,
    size: PerCondition[int] = None,
    pool: PerCondition[str] = None,
    name: PerCondition[str] = None,
    preprocess: "PerCondition[Preprocess]" = None,
    field_of_view: float | None = None,
    untrained: bool = False,
    device: str | None = None,
    seed: int = 0,
    **options: object,
) -> RecordList[Difference] | RecordList[Partition]:
    """Compute the difference A − B on each benchmark, with a paired 95% confidence interval.

    Each of `weights`, `size`, `pool`, `name` and `preprocess` is one value for both, or a dict with the keys A and B.

    Args:
        a: A model, or a list or glob pattern of training seeds of one architecture, which then share one layer.
        b: The same, or "untrained" for an untrained control of each model in `a`.
        benchmark: As for `score`.
        layer_a: A's layer, instead of the mapped layer.
        layer_b: B's layer, instead of the mapped layer.
        metric: pls, ridge, ridgecv, spatial, rdm or cka, instead of the benchmark's default.
        unique: Return a `Partition` into unique and shared variance, instead of each `Difference`.
        weights: A checkpoint to load into a single model, or a glob pattern of its seeds' checkpoints.
        size: As for `score`.
        pool: As for `score`.
        name: As for `score`.
        preprocess: As for `score`.
        field_of_view: The width of the models' input in degrees, instead of their defaults.
        untrained: Compare the architectures with random weights, instead of the trained models.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        seed: The seed of the first untrained control (the others count up), the corruptions' noise and `limit`.
        **options: As for `score`.

    Returns:
        A list with an element for each benchmark. It has `to_pandas`, and a notebook displays it as a table.
    """
    if has_conditions([a, b]):
        raise StriateError("`a` and `b` must be models; got conditions. Pass those to striate.compare_conditions.")
    condition_options = ConditionOptions(
        layer={key: layer for key, layer in (("A", layer_a), ("B", layer_b)) if layer},
        weights=weights,
        size=size,
        pool=pool,
        name=name,
        preprocess=preprocess,
        field_of_view=field_of_view,
        device=device,
        untrained=untrained,
        seed=seed,
    )
    benchmarks = select_benchmarks(benchmark, options, seed)
    groups = create_groups({"A": expand_models(a), "B": expand_models(b)}, condition_options)
    metric = metric.lower() if metric else None
    if unique:
        return RecordList(compute_partitions(groups["A"], groups["B"], benchmarks, bool(benchmark or options), metric))
    group_a, group_b = align_pair(groups["A"], groups["B"], benchmarks)
    return RecordList(compare_groups(group_a, group_b, benchmarks, metric))


def compare_conditions(
    conditions: Conditions | Sequence[str],
    benchmark: Benchmarks = None,
    layer: PerCondition[str] = None,
    *,
    metric: str | Sequence[str] | None = None,
    weights: PerCondition[str | Path] = None,
    size: PerCondition[int] = None,
    pool: PerCondition[str] = None,
    name: PerCondition[str] = None,
    preprocess: "PerCondition[Preprocess]" = None,
    field_of_view: float | None = None,
    untrained: bool = False,
    control: bool = False,
    seed: int = 0,
    device: str | None = None,
    **options: object,
) -> "Comparison":
    """Compare named conditions over their seeds, at one field of view, and test every pair with Holm's correction.

    Each of `layer`, `weights`, `size`, `pool`, `name` and `preprocess` is one value for all conditions, or a dict by
    the condition's name.

    Args:
        conditions: For each name, a model, or a list or glob pattern of seeds. Or a list of NAME=MODELS arguments.
        benchmark: As for `score`.
        layer: The layer to score, instead of the one with the highest mean over seeds on the public benchmark.
        metric: pls, ridge, ridgecv, spatial, rdm or cka, or a list, instead of the benchmark's default.
        weights: A checkpoint to load into a condition's only model, or a glob pattern of its seeds' checkpoints.
        size: As for `score`.
        pool: As for `score`.
        name: The display name of modules in memory. Seeds are numbered.
        preprocess: As for `score`.
        field_of_view: The width of every model's input in degrees, instead of the one that is selected for all.
        untrained: Compare the architectures with random weights, instead of the trained models.
        control: Also score an untrained control of each seed. The controls are not tested.
        seed: The seed of the first untrained control (the others count up), the corruptions' noise and `limit`.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        **options: As for `score`.
    """
    from striate.reporting.comparison import Comparison

    seeds_by_condition = parse_conditions([conditions] if isinstance(conditions, Mapping | str) else conditions)
    if not seeds_by_condition:
        raise StriateError("`conditions` must have at least one entry; got none.")
    condition_options = ConditionOptions(
        layer=layer,
        weights=weights,
        size=size,
        pool=pool,
        name=name,
        preprocess=preprocess,
        field_of_view=field_of_view,
        device=device,
        untrained=untrained,
        control=control,
        seed=seed,
    )
    metrics = [metric_name.lower() for metric_name in _list_names(metric)]
    benchmarks, _ = _select_variants(benchmark, metrics, options, seed, all_benchmarks=False)
    return Comparison(**vars(score_conditions(seeds_by_condition, benchmarks, condition_options)))


def load_model(name: str | Path) -> "nn.Module":
    """Load a model as a plain module in evaluation mode. `preprocessing` returns its input transform.

    Args:
        name: A MODEL name.
    """
    return resolve_model(name).module


def preprocessing(name: str | Path) -> "Preprocess":
    """Return a model's function from one PIL image to one input tensor.

    Args:
        name: A MODEL name.
    """
    return resolve_model(name).preprocess


def map(
    model: Models,
    *paired: ModelLike,
    on: str = "local",
    exact: bool = False,
    weights: str | Path | None = None,
    size: int | None = None,
    pool: str | None = None,
    preprocess: "Preprocess | None" = None,
    field_of_view: float | None = None,
    device: str | None = None,
) -> LayerMap | list[LayerMap]:
    """Select a layer for each region on the public benchmarks, and store the layer map.

    Args:
        model: A MODEL name, a module or a `Model`, or a list of models to map at one field of view.
        *paired: Further models to map at the same field of view. Their maps are stored, and not returned.
        on: "local", or "brainscore" for Brain-Score's public benchmarks.
        exact: Use all features of a wide layer, instead of a sketch.
        weights: A checkpoint file to load into the model.
        size: The input size in pixels, instead of the models' defaults.
        pool: "mean" averages each layer over its positions, and "cls" selects its class token.
        preprocess: A function from one RGB PIL image to one input tensor, instead of the models' defaults.
        field_of_view: The width of the models' input in degrees, instead of their defaults.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.

    Returns:
        The layer map of `model`, or a list of maps for a list of models.
    """
    models = expand_models(model)
    model_options = ModelOptions(
        weights=weights, size=size, pool=pool, preprocess=preprocess, field_of_view=field_of_view, device=device
    )
    handles = [model_options.create_handle(member) for member in expand_models([*models, *paired])]
    layer_maps = build_layer_maps(handles, on, exact)
    return layer_maps[: len(models)] if isinstance(model, list | tuple) or len(models) > 1 else layer_maps[0]


def reproduce(
    paper: str,
    output_directory: str | Path | None = None,
    *,
    seeds: int | None = None,
    quick: bool = False,
    data: Mapping[str, str | Path] | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Table]:
    """Run a paper's experiments, resuming any that were interrupted.

    Args:
        paper: "complex-cells" or "divnorm".
        output_directory: The directory for checkpoints, figures and results.json. By default, runs/PAPER.
        seeds: The maximum number of training seeds for each experiment.
        quick: Train for only a few steps, as a smoke test.
        data: For "divnorm", the path of each data set by name: cifar10, cifar100, tiny-imagenet or imagenet.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        overwrite: Replace an output file that striate did not write, or that was modified since.

    Returns:
        Tables of the measured and the published values. Each has a `title`, a `header`, `rows` and `notes`.
    """
    from striate.reproductions import import_study

    study = import_study(paper)
    if data and paper != "divnorm":
        raise StriateError(f"`data` does not apply to {paper}, which locates its own data sets. Omit it.")
    study_options: dict[str, object] = {}
    if seeds is not None:
        if seeds < 1:
            raise StriateError(f"`seeds` must be at least 1; got {seeds}.")
        study_options["seeds"] = seeds
    if data:
        study_options["data"] = {name: Path(path) for name, path in data.items()}
    output_directory = Path(output_directory or Path("runs", paper))
    tables = study.reproduce(output_directory, device=device, quick=quick, overwrite=overwrite, **study_options)
    log_status(f"The results and the other output files are in {output_directory}.")
    return tables


def _list_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _select_variants(
    benchmark: Benchmarks, metrics: Sequence[str], options: Options, seed: int, all_benchmarks: bool
) -> tuple[list[Benchmark], list[Benchmark]]:
    """Return the required and the optional benchmarks of a `score` call, each under every one of `metrics`."""
    defining_options = [name for family in FAMILIES for name in family.defining_options]
    is_explicit = bool(benchmark) or any(options.get(name) is not None for name in defining_options)
    if all_benchmarks and not is_explicit:
        return [], _list_remaining_variants([], metrics, {**options, "seed": seed})
    selected = select_benchmarks(benchmark, options, seed)
    required = [variant for member in selected for variant in expand_metrics(member, metrics)]
    if not all_benchmarks:
        return required, []
    # The options belong to the explicit benchmarks: a recording's `images` are no test set for the others.
    return required, _list_remaining_variants(selected, metrics, {})


def _list_remaining_variants(
    selected: Sequence[Benchmark], metrics: Sequence[str], options: Options
) -> list[Benchmark]:
    """Return the catalogue without `selected`, the layer selection benchmarks and any that reject `options`."""
    known_options = [option.name for family in FAMILIES for option in family.options]
    for name in sorted(options.keys() - {"seed", *known_options}):
        raise make_unknown_name_error("option", name, known_options)
    selected_ids = {benchmark.id for benchmark in selected}
    variants = []
    for benchmark in load_catalogue().values():
        if benchmark.role == "choosing" or benchmark.id in selected_ids:
            continue
        if not set(get_family(benchmark).required_options) <= options.keys():
            continue
        if benchmark.is_leaderboard_column and not benchmark.is_routine:
            continue  # configuring it downloads a large archive; `leaderboard(all_columns=True)` includes it
        try:
            variants += expand_metrics(apply_options(benchmark, options), metrics if benchmark.metric else [])
        except StriateError as error:
            log_status(f"Skipped {benchmark.id}: {error}")
    return variants
