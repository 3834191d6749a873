"""`striate.sweep`: scores models × benchmarks as separate jobs, locally or on SLURM."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

from striate.benchmarks import catalogue
from striate.benchmarks.base import Options
from striate.benchmarks.results import Result
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import OutputFile, reserve_output
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import Json, encode_json
from striate.scoring.condition_statistics import ComparisonData, ConditionScores, build_comparison_data
from striate.scoring.conditions import adapt_benchmark
from striate.scoring.job_queue import JobQueue
from striate.scoring.jobs import JobFailure
from striate.scoring.model_lists import Conditions, expand_models, has_conditions, parse_conditions
from striate.scoring.runner import score_model
from striate.scoring.sweep_conditions import SweepModel, prepare_conditions

USER_DATA_LABEL = "your data"

JobKey = tuple[SweepModel, str | None]  # a model and a benchmark's name; None for the one that the options define
JobOutcome = Result | JobFailure


@dataclass
class Sweep:
    """The outcome of `sweep`.

    Attributes:
        results: The results of the jobs that succeeded.
        failures: The `model`, `benchmark` and `reason` of each job that failed.
        comparison: The statistics of named conditions, if every job succeeded.
    """

    results: list[Result] = field(default_factory=list)
    failures: list[dict[str, str]] = field(default_factory=list)
    comparison: ComparisonData | None = None


def sweep(
    models: Sequence[str] | Conditions,
    benchmarks: Sequence[str] = (),
    *,
    folder: str | Path = "sweep",
    cluster: str = "local",
    jobs: int | None = None,
    minutes: int = 240,
    field_of_view: float | None = None,
    device: str | None = None,
    slurm: Mapping[str, object] | None = None,
    overwrite: bool = False,
    **options: object,
) -> Sweep:
    """Score each model on each benchmark in a separate job. Stored results are reused, so a second call resumes.

    Args:
        models: MODEL names, with commas and patterns. Or conditions, as NAME=MODELS or a dict: those are scored at the
            layers and the field of view that `compare_conditions` uses.
        benchmarks: Benchmark names. By default, the benchmarks for reporting.
        folder: The directory for the jobs' logs, and for results.json, which is updated as each job ends.
        cluster: "local" or "slurm".
        jobs: The maximum number of concurrent jobs. By default, one for every 4 cores and at least one for every GPU,
            or 100 on SLURM.
        minutes: The timeout of each job.
        field_of_view: The width of the models' input in degrees, instead of their defaults.
        device: cpu, cuda, cuda:N or mps. By default, the best one available to the job. By default and with cuda, each
            local job gets the GPU with the fewest running jobs, among those in CUDA_VISIBLE_DEVICES.
        slurm: Options for sbatch.
        overwrite: Replace an existing file that striate did not write, or that was changed since.
        **options: The benchmarks' options, or those of `striate.recordings` in place of a benchmark.
    """
    catalogue.check_option_names(options)
    options = {name: value for name, value in options.items() if value is not None}
    queue = JobQueue(Path(folder, "logs"), cluster, jobs, minutes, slurm or {}, device)
    results_file = reserve_output(Path(folder, "results.json"), "sweep summary", overwrite=overwrite)
    benchmark_names = _resolve_benchmark_names(benchmarks, options)
    sweep_models = _list_models(models, field_of_view, device)
    is_named = sweep_models[0].condition is not None
    if is_named:
        sweep_models = prepare_conditions(sweep_models, catalogue.select_benchmarks(benchmarks, options), queue)
    job_keys = list(dict.fromkeys(itertools.product(sweep_models, benchmark_names)))

    outcomes: dict[JobKey, JobOutcome] = {}
    for job_key in job_keys:
        if cached_result := _read_cached_result(*job_key, options):
            outcomes[job_key] = cached_result
    log_status(f"{len(outcomes)} of {len(job_keys)} scores are known to be stored already.")

    functions = {job_key: partial(_score_model, *job_key, options) for job_key in job_keys if job_key not in outcomes}
    with closing(queue.run_jobs(functions)) as finished_jobs:
        for job_key, outcome in finished_jobs:
            outcomes[job_key] = outcome
            model, benchmark_name = job_key
            status = "done" if isinstance(outcome, Result) else "failed"
            label = f"{model.condition} ({model.name})" if is_named else model.name
            log_status(f"[{len(outcomes)}/{len(job_keys)}] {label} on {benchmark_name or USER_DATA_LABEL}: {status}")
            _write_summary(job_keys, outcomes, results_file)
    summary = _write_summary(job_keys, outcomes, results_file)
    if is_named and not summary.failures:
        summary.comparison = _compare_conditions(job_keys, summary.results)
    return summary


def _list_models(
    models: Sequence[str] | Conditions, field_of_view: float | None, device: str | None
) -> list[SweepModel]:
    """Return a description of each model in `models`, with the name of its condition if there are conditions."""
    arguments = [models] if isinstance(models, Mapping | str) else list(models)
    models_by_condition: dict[str | None, list[ModelLike]] = {}
    if has_conditions(arguments):
        models_by_condition.update(parse_conditions(arguments).items())
    else:
        models_by_condition[None] = expand_models(cast("list[str]", arguments))
    sweep_models = []
    for condition, members in models_by_condition.items():
        for name in members:
            if not isinstance(name, str):
                raise StriateError(f"`models` must be names, which each job can load; got a {type(name).__name__}.")
            sweep_models.append(SweepModel(name=name, condition=condition, field_of_view=field_of_view, device=device))
    if not sweep_models:
        raise StriateError("`models` must have at least one entry; got none.")
    return sweep_models


def _resolve_benchmark_names(benchmark_names: Sequence[str], options: Options) -> Sequence[str | None]:
    """Validate the names and options before any job starts, and return the benchmark part of each `JobKey`."""
    for name in benchmark_names:
        catalogue.check_benchmark_name(name)
    if options:
        catalogue.select_benchmarks(benchmark_names, options)
        return benchmark_names or [None]
    return benchmark_names or [benchmark.id for benchmark in catalogue.filter_by_role("reporting")]


def _read_cached_result(model: SweepModel, benchmark_name: str | None, options: Options) -> Result | None:
    """Return the stored result if it can be found without loading the model or the data, which is left to the jobs."""
    benchmark = catalogue.load_catalogue().get(benchmark_name or "")
    # Without its required options, a name may refer to one of Brain-Score's benchmarks.
    if options or benchmark is None or catalogue.get_family(benchmark).required_options:
        return None
    try:
        return _score_model(model, benchmark_name, options, allow_loading=False)
    except StriateError:
        return None


def _score_model(model: SweepModel, benchmark_name: str | None, options: Options, allow_loading: bool = True) -> Result:
    handle = model.create_handle(allow_loading)
    (benchmark,) = catalogue.select_benchmarks(benchmark_name, options)
    return score_model(handle, adapt_benchmark(benchmark, has_seeds=bool(model.seed_names)))


def _compare_conditions(job_keys: Sequence[JobKey], results: Sequence[Result]) -> ComparisonData:
    """Return the statistics of the conditions, from a result for each of `job_keys`."""
    seed_results: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for (model, _), result in zip(job_keys, results, strict=True):
        seed_results[result.protocol][str(model.condition)].append(result)
    scores = []
    for benchmark, results_by_condition in seed_results.items():
        for condition, condition_results in results_by_condition.items():
            scores.append(ConditionScores(condition=condition, benchmark=benchmark, results=condition_results))
    return build_comparison_data(scores)


def _write_summary(job_keys: Sequence[JobKey], outcomes: Mapping[JobKey, JobOutcome], output: OutputFile) -> Sweep:
    """Write the outcomes so far to `output`, in the order of `job_keys`, and return them."""
    summary = Sweep()
    ids_by_condition = defaultdict(list)
    for model, benchmark_name in job_keys:
        outcome = outcomes.get((model, benchmark_name))
        if isinstance(outcome, Result):
            summary.results.append(outcome)
            if model.condition:
                ids_by_condition[model.condition].append(outcome.id)
        elif outcome is not None:
            failure = {"model": model.name, "benchmark": benchmark_name or USER_DATA_LABEL, "reason": outcome.reason}
            summary.failures.append(failure)
    content: Json = {"results": [result.to_dict() for result in summary.results], "failures": summary.failures}
    if ids_by_condition:
        content["conditions"] = ids_by_condition
    output.write_bytes(encode_json(content))
    return summary
