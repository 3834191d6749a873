"""`striate.plot`: finds the function for a kind of figure, passes it the models, and saves the figure."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias, cast

from matplotlib.figure import Figure

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.base import Benchmark, Options
from striate.benchmarks.catalogue import FAMILIES, select_benchmarks
from striate.benchmarks.presentation.figure_files import reserve_figure_output, save_figure
from striate.benchmarks.presentation.style import use_style
from striate.benchmarks.presentation.text import format_seed_names, label_seeds
from striate.benchmarks.results import Result
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.state_dicts import parse_steps
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.reporting.figures.checkpoints import plot_scores_by_step
from striate.reporting.figures.conditions import plot_conditions
from striate.reporting.figures.curves import Curve
from striate.reporting.figures.depth import plot_scores_by_layer
from striate.reporting.figures.encoding import ENCODING_PLOTS
from striate.scoring.comparison import ModelGroup, compute_mean_interval
from striate.scoring.condition_statistics import ComparisonData
from striate.scoring.conditions import ConditionOptions, require_field_of_view, score_conditions
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_lists import Conditions, Models, expand_models, has_conditions, parse_conditions
from striate.scoring.model_options import ModelOptions
from striate.scoring.runner import ScoreRequest, run_requests, score_models, score_with_metrics
from striate.scoring.shared_layers import apply_field_of_view

if TYPE_CHECKING:
    from striate.benchmarks.activations.model_runner import ModelRunner

Benchmarks: TypeAlias = str | Benchmark | Sequence[str | Benchmark] | None

MULTI_BENCHMARK_KINDS = ("scores", "depth", "training")


@dataclass(frozen=True)
class PlotModelGroups:
    """The models of a `plot` call. It implements the `PlotModels` protocol for the families' figures.

    Attributes:
        seeds: For each model or condition, its training seeds.
        model_options: The options of all models.
        condition_names: The name of each element of `seeds`, or None if the user named no conditions.
    """

    seeds: Sequence[Sequence[ModelLike]]
    model_options: ModelOptions
    condition_names: Sequence[str] | None = None

    @cached_property
    def groups(self) -> list[list[ModelHandle]]:
        """For each model or condition, a handle for each of its seeds."""
        return [self.model_options.create_handles(seeds) for seeds in self.seeds]

    @property
    def handles(self) -> list[ModelHandle]:
        """The handles of all groups, in order."""
        return [handle for group in self.groups for handle in group]

    def compare_groups(
        self,
        benchmarks: Sequence[Benchmark],
        layer: str | None,
        control: bool = False,
        field_of_view: float | None = None,
    ) -> ComparisonData:
        """Score the groups as conditions. An unnamed one is named after its first seed."""
        names = self.condition_names or [format_seed_names([handle.name for handle in group]) for group in self.groups]
        _check_unique_names(names)
        options = ConditionOptions(
            layer=layer,
            control=control,
            field_of_view=field_of_view,
            weights=self.model_options.weights,
            size=self.model_options.size,
            pool=self.model_options.pool,
            device=self.model_options.device,
        )
        return score_conditions(dict(zip(names, self.seeds, strict=True)), benchmarks, options)

    def _get_single_handle(self) -> ModelHandle:
        if len(self.handles) != 1:
            raise StriateError(f"This figure takes one model; got {len(self.handles)}. Plot each one separately.")
        return self.handles[0]

    def load_runners(self) -> "list[ModelRunner]":
        """Load every model."""
        return [handle.load_runner() for handle in self.handles]

    def load_runner(self) -> "ModelRunner":
        """Load the only model."""
        return self._get_single_handle().load_runner()

    def resolve_recording_target(self, region: str, layer: str | None) -> tuple[str, ResponseSource, str]:
        """Return the only model's name and response source, and `layer` or else the mapped layer of `region`."""
        handle = self._get_single_handle()
        layer = layer or ensure_layer_map(handle, [region]).layers[region]
        source = handle.load_response_source(resolve_field_of_view(handle))
        return handle.name, source, layer

    def compute_results(
        self, family: str | None, benchmark: str | None, layer: str | None, options: Options
    ) -> list[list[Result]]:
        """Score every handle on `benchmark`, which must belong to `family` if given, and group the results."""
        if family:
            family_ids = [member.id for member in FAMILIES[family].list_benchmarks()]
            if benchmark not in family_ids:
                raise make_unknown_name_error("benchmark for this figure", str(benchmark), family_ids)
        benchmarks = select_benchmarks(benchmark, options)
        if self.condition_names is None:
            results = iter(score_with_metrics(self.handles, benchmarks, layer))
            return [[next(results) for _ in group] for group in self.groups]
        groups = []
        for scores in self.compare_groups(benchmarks[:1], layer).scores:
            labels = label_seeds(scores.condition, len(scores.results))
            groups.append([replace(result, model=label) for result, label in zip(scores.results, labels, strict=True)])
        return groups


def _check_unique_names(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise StriateError(f"Model names must be unique; got {name} twice. Name each striate.Model.")


def _plot_scores(
    models: PlotModelGroups,
    benchmark: Benchmarks = None,
    layer: str | None = None,
    width: str | float | None = None,
    control: bool = False,
    field_of_view: float | None = None,
    **options: object,
) -> Figure:
    """Plot the seeds and the mean of each condition."""
    comparison = models.compare_groups(select_benchmarks(benchmark, options), layer, control, field_of_view)
    return plot_conditions(comparison, width)


def _plot_depth(
    models: PlotModelGroups, benchmark: Benchmarks = None, layer: str | Sequence[str] | None = None, **options: object
) -> Figure:
    """Plot the score of each candidate layer, or of each layer in `layer`, a list or comma-separated text.

    A condition has one curve, which is the mean over its seeds.
    """
    requested_layers = layer.split(",") if isinstance(layer, str) else layer
    groups = models.groups if models.condition_names else [[handle] for handle in models.handles]
    names = models.condition_names or [handle.name for handle in models.handles]
    _check_unique_names(names)
    layers = [list(requested_layers or seeds[0].load_runner().candidate_layers) for seeds in groups]
    benchmarks = select_benchmarks(benchmark, options)
    for selected in benchmarks:
        if selected.region is None:
            raise StriateError(f"`benchmark` must have a score for each layer; {selected.id} scores the whole model.")
    if models.condition_names:
        degrees = require_field_of_view({name: ModelGroup(seeds) for name, seeds in zip(names, groups, strict=True)})
        groups = [[apply_field_of_view(handle, degrees) for handle in seeds] for seeds in groups]
    curves = []
    for selected in benchmarks:
        members = zip(groups, layers, strict=True)
        curves.append([_compute_mean_curve(seeds, selected, seed_layers) for seeds, seed_layers in members])
    return plot_scores_by_layer(dict(zip(names, layers, strict=True)), curves)


def _compute_mean_curve(seeds: Sequence[ModelHandle], benchmark: Benchmark, layers: Sequence[str]) -> Curve:
    """Return, for each layer, a result with the mean raw value of `seeds` and its interval. It is only for drawing."""
    curve: list[Result | None] = []
    for layer_results in zip(*(_score_layers(handle, benchmark, layers) for handle in seeds), strict=True):
        results = [result for result in layer_results if result is not None]
        if len(results) < len(seeds):
            curve.append(None)
        else:
            raw_mean = fmean(result.raw for result in results)
            curve.append(replace(results[0], raw=raw_mean, interval=compute_mean_interval(results)))
    return curve


def _score_layers(handle: ModelHandle, benchmark: Benchmark, layers: Sequence[str]) -> list[Result | None]:
    """Return the result of each of `layers`, or None where `benchmark` cannot score it."""
    for layer in layers:
        handle.load_runner().get_layer(layer)  # an unknown layer is an error, not a gap in the curve
    requests = [ScoreRequest(handle, benchmark, layer, optional=True) for layer in layers]
    skip_reasons: dict[str, str] = {}
    results = run_requests(requests, skip_reasons)
    if not results:
        raise StriateError(skip_reasons[benchmark.id])
    results_by_layer = {result.layer: result for result in results}
    return [results_by_layer.get(layer) for layer in layers]


def _plot_training(
    models: PlotModelGroups, benchmark: Benchmarks = None, layer: str | None = None, **options: object
) -> Figure:
    """Plot the score of each checkpoint of a training run."""
    handles = models.handles
    if len(handles) < 2 or not handles[0].layer_map_owner:
        raise StriateError("`plot training` requires one model, and `weights` as a directory or glob of checkpoints.")
    benchmarks = select_benchmarks(benchmark, options)
    results = score_models(handles, benchmarks, [layer] if layer else [])
    step_unit, steps = parse_steps([_get_checkpoint_path(handle.name) for handle in handles])
    curves = [results[index :: len(benchmarks)] for index in range(len(benchmarks))]
    base_name = models.condition_names[0] if models.condition_names else handles[0].name.partition("+")[0]
    return plot_scores_by_step(base_name, step_unit, steps, curves)


def _get_checkpoint_path(model_name: str) -> Path:
    """Return WEIGHTS from a name of the form MODEL+WEIGHTS@160px@mean."""
    suffix = model_name.partition("+")[2]
    return Path(re.sub(r"(@\w+)+$", "", suffix))


def list_plot_functions() -> dict[str, Callable[..., Figure]]:
    """Return the function that draws each kind of figure."""
    functions: dict[str, Callable[..., Figure]] = {
        "scores": _plot_scores,
        "depth": _plot_depth,
        "training": _plot_training,
    }
    functions.update(ENCODING_PLOTS)
    for family in FAMILIES:
        functions.update(family.presenter.plots)
    return functions


def plot(
    kind: str,
    *models: "Models | Conditions",
    output: str | Path | None = None,
    weights: str | Path | None = None,
    size: int | None = None,
    pool: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    **options: object,
) -> Figure:
    """Plot filters, responses or results.

    Args:
        kind: The kind of figure. `striate plot --help` lists them.
        *models: MODEL names, modules or `Model`s. A list holds the training seeds of one model. Or conditions, as
            NAME=MODELS or a dict.
        output: A .png, .svg or .pdf file to save the figure to.
        weights: As for `score`. The kind "training" requires a directory or a glob pattern.
        size: The input size in pixels, instead of the models' defaults.
        pool: "mean" averages each layer over its positions, and "cls" selects its class token.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        overwrite: Replace an existing file that striate did not write, or that was modified since.
        **options: The options of `kind`, such as `layer`, `benchmark` and `image`. The kind "scores" takes
            `width`, `control` and `field_of_view`.
    """
    functions = list_plot_functions()
    if kind not in functions:
        raise make_unknown_name_error("kind of figure", kind, functions, f"The kinds are {', '.join(functions)}.")
    draw_figure = functions[kind]
    options = _validate_options(kind, draw_figure, options)
    if output is not None:
        reserve_figure_output(Path(output), options.values(), overwrite)
    if not models:
        raise StriateError("A figure requires at least one model; got none.")
    model_options = ModelOptions(weights=weights, size=size, pool=pool, device=device)
    if has_conditions(models):
        conditions = parse_conditions(models)
        groups = PlotModelGroups(list(conditions.values()), model_options, list(conditions))
    else:
        groups = PlotModelGroups([expand_models(cast("Models", model)) for model in models], model_options)
    if weights and len(groups.seeds) > 1:
        raise StriateError(f"`weights` applies to one model; got {len(groups.seeds)}. Name each one as MODEL+FILE.")
    with use_style():
        figure = draw_figure(groups, **options)
    if output is not None:
        save_figure(figure, Path(output), overwrite)
    return figure


def _validate_options(kind: str, draw_figure: Callable[..., Figure], options: Options) -> dict[str, object]:
    """Return the keyword arguments for `draw_figure`: `options` without None, and with a single benchmark unwrapped."""
    arguments = {name: value for name, value in options.items() if value is not None}
    benchmark = arguments.get("benchmark")
    if isinstance(benchmark, list | tuple) and kind not in MULTI_BENCHMARK_KINDS:
        if len(benchmark) != 1:
            raise StriateError(f"`plot {kind}` takes one `benchmark`; got {len(benchmark)}.")
        arguments["benchmark"] = benchmark[0]
    parameters = inspect.signature(draw_figure).parameters
    unsupported_names = arguments.keys() - parameters.keys()
    accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if unsupported_names and not accepts_any:
        raise StriateError(f"`{min(unsupported_names)}` does not apply to `plot {kind}`. Omit it.")
    return arguments
