"""The leaderboard's columns that can be scored locally, and a model's rank in each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from striate.benchmarks.base import Benchmark
from striate.benchmarks.behavior.definitions import GEIRHOS_COLUMNS_BY_MEASURE
from striate.benchmarks.catalogue import apply_options, load_catalogue
from striate.benchmarks.result_schema import ScoreFormula
from striate.benchmarks.results import LayerChoice, Result, Results
from striate.brainscore.imported_scores import compute_rank
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_lists import expand_models
from striate.scoring.runner import ScoreRequest, run_requests

SITE_COLUMN_COUNT = 106  # without the averages over other columns
SITE_DATE = "December 2024"


@dataclass(frozen=True)
class ColumnMean:
    """The unweighted mean of a model's scores on several columns, as the site lists it.

    Attributes:
        score: The mean.
        interval: Its 95% CI, with the columns' errors treated as independent.
        control_score: The mean for the untrained control, if it was scored on all the columns.
    """

    score: float
    interval: tuple[float, float]
    control_score: float | None


@dataclass(frozen=True)
class LeaderboardResult:
    """One model's scores on the leaderboard's columns. They do not predict its overall score.

    Attributes:
        model: The model's name.
        results: A result for each column that applies to the model.
        ranks: For each column and mean, the model's rank and the number of models, itself included. It needs
            `import_scores`.
        control: The results of the model's untrained control, if it was requested.
        skipped: The reason for each column that has no score.
        notes: Caveats on the scores.
        means: `Geirhos2021-error_consistency` and `Geirhos2021-top1`, if all 17 sets were scored.
    """

    model: str
    results: Results
    ranks: dict[str, tuple[int, int]]
    control: Results
    skipped: dict[str, str]
    notes: list[str]
    means: dict[str, ColumnMean]


def leaderboard(
    *models: ModelLike,
    layer: str | None = None,
    v4_layer: str | None = None,
    all_columns: bool = False,
    images: str | Path | None = None,
    control: bool = False,
    field_of_view: float | None = None,
    device: str | None = None,
) -> list[LeaderboardResult]:
    """Score models on each of the leaderboard's columns that can be rebuilt from public data.

    Args:
        *models: MODEL names, modules or `Model`s. A name may be a comma-separated list, or a glob pattern.
        layer: The V1 layer, in place of the mapped one.
        v4_layer: The V4 layer, in place of the mapped one.
        all_columns: Also score the 28 columns on the 14 image sets of the model-vs-human release.
        images: The directory with that release's archives or extracted sets. By default, they are downloaded.
        control: Also score each model's untrained control, at the same layers.
        field_of_view: The width of the models' input in degrees, in place of their own.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
    """
    if not models:
        raise StriateError("`models` must name at least one model to score; got none.")
    if images is not None and not all_columns:
        raise StriateError("`images` applies only to the columns that `all_columns=True` adds. Pass both, or neither.")
    handles = [ModelHandle(model, field_of_view=field_of_view, device=device) for model in expand_models(models)]
    for handle in handles:
        handle.identify()  # a model that cannot be loaded must raise here, and not be skipped on every column
    layers_by_region = {"V1": layer, "V4": v4_layer}
    has_classifier = any(handle.identify().output_count in (1000, None) for handle in handles)
    columns, unavailable = _select_columns(all_columns, images, has_classifier)
    return [_score_leaderboard_row(handle, columns, unavailable, layers_by_region, control) for handle in handles]


def compute_result_rank(result: Result) -> tuple[int, int] | None:
    """Return the rank of `result` among the imported scores, and the number of models."""
    return compute_rank(result.model, result.benchmark, result.score)


def compute_score_interval(result: Result) -> tuple[float, float]:
    """Return the 95% CI of the raw value of `result`, mapped to the scale of its score."""
    low, high = result.interval
    if result.common_details["formula"] == ScoreFormula.SQUARED_RATIO and result.raw:
        # For a mean over sessions, this scale differs from 1 / ceiling.
        scale = abs(result.score) / result.raw**2
        return scale * low * abs(low), scale * high * abs(high)
    ceiling = result.ceiling or 1
    return low / ceiling, high / ceiling


def _select_columns(
    all_columns: bool, images: str | Path | None, has_classifier: bool
) -> tuple[list[Benchmark], dict[str, str]]:
    """Return the columns to score, with their images located, and the reason for omitting each requested other one."""
    columns = []
    unavailable = {}
    for benchmark in load_catalogue().values():
        if not benchmark.is_leaderboard_column or not (benchmark.is_routine or all_columns):
            continue
        if not (benchmark.is_routine or has_classifier):  # avoids a large download that no model could use
            unavailable[benchmark.id] = "It requires a classifier with ImageNet's 1,000 classes."
            continue
        try:
            columns.append(apply_options(benchmark, {"images": images}))
        except ResourceUnavailableError as error:
            unavailable[benchmark.id] = str(error)
    return columns, unavailable


def _score_leaderboard_row(
    handle: ModelHandle,
    columns: Sequence[Benchmark],
    unavailable: Mapping[str, str],
    layers_by_region: Mapping[str, str | None],
    with_control: bool,
) -> LeaderboardResult:
    """Score and rank one model, and score its untrained control at the same layers if `with_control`."""
    results, skipped = _score_columns(handle, columns, layers_by_region)
    skipped |= unavailable
    if not results:
        reasons = " ".join(dict.fromkeys(skipped.values()))
        raise StriateError(f"No leaderboard column applies to {handle.name}. {reasons}")
    results_by_region = {region: result for result in results if (region := result.common_details["region"])}

    control_results = Results()
    if with_control:
        scored_layers = {region: result.layer for region, result in results_by_region.items()}
        control_layers = {**layers_by_region, **scored_layers}
        control_results, _ = _score_columns(handle.make_untrained_control(), columns, control_layers)

    means = _compute_means(results, control_results)
    scores = {result.benchmark: result.score for result in results} | {name: mean.score for name, mean in means.items()}
    ranks = {}
    for name, score in scores.items():
        if rank := compute_rank(handle.name, name, score):
            ranks[name] = rank
    notes = _list_notes(results, results_by_region)
    return LeaderboardResult(handle.name, results, ranks, control_results, skipped, notes, means)


def _compute_means(results: Sequence[Result], control_results: Sequence[Result]) -> dict[str, ColumnMean]:
    """Return the mean of each Geirhos2021 measure that has a result for all 17 sets, by its name on the site."""
    means = {}
    for measure, columns in GEIRHOS_COLUMNS_BY_MEASURE.items():
        names = {column.id for column in columns}
        members = [result for result in results if result.benchmark in names]
        if len(members) < len(names):
            continue
        score = fmean(result.score for result in members)
        half_widths = [(high - low) / 2 for low, high in map(compute_score_interval, members)]
        half_width = math.hypot(*half_widths) / len(members)
        control_scores = [result.score for result in control_results if result.benchmark in names]
        control_score = fmean(control_scores) if len(control_scores) == len(names) else None
        means[f"Geirhos2021-{measure}"] = ColumnMean(score, (score - half_width, score + half_width), control_score)
    return means


def _score_columns(
    handle: ModelHandle, columns: Sequence[Benchmark], layers_by_region: Mapping[str, str | None]
) -> tuple[Results, dict[str, str]]:
    """Return the results on the applicable `columns`, and the reason for skipping each other one."""
    requests = []
    for benchmark in columns:
        layer = layers_by_region.get(benchmark.region) if benchmark.region else None
        requests.append(ScoreRequest(handle, benchmark, layer, optional=True))
    skipped: dict[str, str] = {}
    results = Results(run_requests(requests, skipped))
    return results, skipped


def _list_notes(results: Sequence[Result], results_by_region: Mapping[str, Result]) -> list[str]:
    notes = [f"These are {len(results)} of the site's columns, which numbered {SITE_COLUMN_COUNT} in {SITE_DATE}."]
    notes += [_describe_layer(region, results_by_region[region]) for region in sorted(results_by_region)]
    notes += dict.fromkeys(note for result in results for note in result.notes)
    return notes


def _describe_layer(region: str, result: Result) -> str:
    if result.layer_choice == LayerChoice.MODELS_OWN:
        return f"{region} is {result.layer}, to which the model commits it on the site too, at {result.view}."
    origin = "as given" if result.layer_choice == LayerChoice.GIVEN else "from the local layer map"
    return (
        f"{region} is the layer {result.layer}, {origin}, at {result.view}. "
        "The site's own search may choose another layer."
    )
