"""The scoring pipeline. `run_requests` shows all of its steps, and every stored result comes from it."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from striate.benchmarks.base import Benchmark, MeasurementJob
from striate.benchmarks.catalogue import expand_metrics, get_family
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.results import Result
from striate.model_zoo.sources.pixels import PIXELS
from striate.model_zoo.utils.errors import IncompatibleModelError, ResourceUnavailableError
from striate.model_zoo.utils.progress import log_status, track_progress
from striate.scoring.layer_resolution import ResolvedLayer, resolve_layer, uses_layer_map
from striate.scoring.layer_search import ensure_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.scoring.provenance import build_measurement_record, build_request_record, compute_cache_key
from striate.store.migrations import move_data_out_of_cache
from striate.store.records import build_result
from striate.store.result_store import read_measurement, write_measurement, write_result

SKIPPABLE_ERRORS = (IncompatibleModelError, ResourceUnavailableError)


@dataclass(frozen=True, eq=False)
class ScoreRequest:
    """A request to score one model on one benchmark.

    Attributes:
        handle: The model.
        benchmark: The benchmark.
        layer: The layer to score, or None for the default, which is usually that of the layer map.
        optional: Whether to skip the request if the model is incompatible or the data are unavailable.
    """

    handle: ModelHandle
    benchmark: Benchmark
    layer: str | None = None
    optional: bool = False


def run_requests(requests: Iterable[ScoreRequest], skipped: dict[str, str] | None = None) -> list[Result]:
    """Return a `Result` for each of `requests`, in order, measuring only those that are not cached.

    Each result is stored as soon as it is measured. A model is loaded only if a step requires it.

    Args:
        requests: What to score. Optional requests that are skipped have no result.
        skipped: Receives the reason for each skipped request, by benchmark name. By default, they are logged.
    """
    requests = list(requests)
    move_data_out_of_cache()
    _ensure_layer_maps(requests)

    results = {}
    jobs = {}
    cache_misses = {}
    for request in requests:
        try:
            # 1. Identify the model.
            identity = request.handle.identify()
            check_not_fitted_to(request.handle, request.benchmark)
            # 2. Resolve the layer.
            resolved_layer = resolve_layer(request.handle, request.benchmark, request.layer)
        except SKIPPABLE_ERRORS as error:
            _skip_or_raise(request, error, skipped)
            continue
        request_record = build_request_record(request.handle, request.benchmark, resolved_layer)

        # 3. Read the cache.
        cache_key = compute_cache_key(request.handle, request.benchmark, resolved_layer)
        cached_record = read_measurement(identity.key, cache_key)
        if cached_record is not None:
            results[request] = write_result(cached_record, request_record)
        else:
            jobs[request] = _create_job(request, resolved_layer)
            cache_misses[request] = resolved_layer, cache_key, request_record

    # 4. Measure.
    with contextlib.closing(_measure_jobs(jobs, skipped)) as measurements:
        for request, measurement in measurements:
            # 5. Write the result.
            resolved_layer, cache_key, request_record = cache_misses[request]
            record = build_measurement_record(measurement, request.handle, request.benchmark, resolved_layer, cache_key)
            write_measurement(record, measurement.score_arrays)
            results[request] = write_result(record, request_record)

    return [results[request] for request in requests if request in results]


def check_not_fitted_to(handle: ModelHandle, benchmark: Benchmark) -> None:
    """Raise `IncompatibleModelError` for an encoding model whose training data `benchmark` would test it on."""
    fitted_hashes = set(handle.identify().fitted_data_hashes)
    if fitted_hashes and not fitted_hashes.isdisjoint(benchmark.data_hashes.values()):
        raise IncompatibleModelError(
            f"{handle.name} was fitted to the images or responses of {benchmark.id}, so they cannot test it. "
            "Use its held-out predictions, or other data."
        )


def _ensure_layer_maps(requests: Sequence[ScoreRequest]) -> None:
    """Map all the required regions of each model in one search, so that one time estimate covers all the work."""
    for handle in dict.fromkeys(request.handle for request in requests):
        required_requests = [request for request in requests if request.handle is handle and not request.optional]
        regions = []
        for request in required_requests:
            check_not_fitted_to(handle, request.benchmark)  # before a layer search
            region = str(request.benchmark.region)
            if uses_layer_map(handle, request.benchmark, request.layer) and region not in regions:
                regions.append(region)
        if regions:
            ensure_layer_map(handle, regions, [request.benchmark for request in required_requests])


def _create_job(request: ScoreRequest, resolved_layer: ResolvedLayer) -> MeasurementJob:
    """Load the model, and return the input of `Family.measure` for `request`."""

    def resolve_region_layer(region: str) -> str:
        return request.layer or ensure_layer_map(request.handle, [region]).layers[region]

    source = request.handle.load_response_source(resolved_layer.degrees)
    return MeasurementJob(request.benchmark, source, resolved_layer.layer, resolve_region_layer)


def _measure_jobs(
    jobs: Mapping[ScoreRequest, MeasurementJob], skipped: dict[str, str] | None
) -> Generator[tuple[ScoreRequest, Measurement], None, None]:
    """Yield each request with its measurement. Jobs with the same family and batch key are measured together."""
    batches: dict[Hashable, dict[ScoreRequest, MeasurementJob]] = defaultdict(dict)
    for request, job in jobs.items():
        family = get_family(job.benchmark)
        batches[family.name, family.get_batch_key(job)][request] = job
    for batch in batches.values():
        yield from _measure_batch(batch, skipped)


def _measure_batch(
    batch: Mapping[ScoreRequest, MeasurementJob], skipped: dict[str, str] | None
) -> Iterator[tuple[ScoreRequest, Measurement]]:
    """Measure `batch` in one call. If that fails and a request is optional, retry each unmeasured one separately."""
    requests = list(batch)
    unmeasured_jobs = dict(batch)
    try:
        measurements = get_family(requests[0].benchmark).measure(list(batch.values()))
        for request, measurement in zip(requests, measurements, strict=True):  # a family may compute them lazily
            del unmeasured_jobs[request]
            yield request, measurement
    except SKIPPABLE_ERRORS as error:
        if len(requests) == 1:
            _skip_or_raise(requests[0], error, skipped)
            return
        if not any(request.optional for request in requests):
            raise
        for request, job in unmeasured_jobs.items():
            yield from _measure_batch({request: job}, skipped)


def _skip_or_raise(request: ScoreRequest, error: Exception, skipped: dict[str, str] | None) -> None:
    """Raise `error` if `request` is required. Otherwise add it to `skipped`, or log it."""
    if not request.optional:
        raise error
    if skipped is None:
        log_status(f"Skipped {request.benchmark.id}: {error}")
    else:
        skipped[request.benchmark.id] = str(error)


def recompute_result(request: ScoreRequest) -> Result:
    """Measure `request`, neither reading nor writing the result store."""
    resolved_layer = resolve_layer(request.handle, request.benchmark, request.layer)
    (measurement,) = get_family(request.benchmark).measure([_create_job(request, resolved_layer)])
    cache_key = compute_cache_key(request.handle, request.benchmark, resolved_layer)
    record = build_measurement_record(measurement, request.handle, request.benchmark, resolved_layer, cache_key)
    request_record = build_request_record(request.handle, request.benchmark, resolved_layer)
    return replace(build_result(record, request_record), read_evidence=measurement.score_arrays.copy)


def score_model(handle: ModelHandle, benchmark: Benchmark, layer: str | None = None) -> Result:
    """Score one model on one benchmark."""
    (result,) = run_requests([ScoreRequest(handle, benchmark, layer)])
    return result


def score_models(
    handles: Sequence[ModelHandle],
    benchmarks: Sequence[Benchmark],
    layers: Sequence[str] = (),
    optional_benchmarks: Sequence[Benchmark] = (),
) -> list[Result]:
    """Score every combination of model, benchmark and layer.

    Args:
        handles: The models.
        benchmarks: The required benchmarks.
        layers: The layers to score in place of the default.
        optional_benchmarks: Further benchmarks, which are skipped if the model is incompatible or the data are
            unavailable.

    Returns:
        The results by benchmark, then by model, then by layer. A training run is ordered by checkpoint first, so that
        at most two checkpoints are in memory.
    """
    is_training_run = any(handle.layer_map_owner for handle in handles)
    if not is_training_run:
        return _score_combinations(handles, benchmarks, layers, optional_benchmarks)
    results = []
    for handle in track_progress(handles, "Checkpoints"):
        results += _score_combinations([handle], benchmarks, layers, optional_benchmarks)
        if handle.layer_map_owner:
            handle.unload()
    return results


def _score_combinations(
    handles: Sequence[ModelHandle],
    required_benchmarks: Sequence[Benchmark],
    layers: Sequence[str],
    optional_benchmarks: Sequence[Benchmark],
) -> list[Result]:
    for handle in handles:
        handle.identify()  # a model that cannot be loaded must raise, even if every benchmark is optional
    distinct_layers: Sequence[str | None] = list(dict.fromkeys(layers)) or [None]
    requests = []
    for benchmarks, is_optional in ((required_benchmarks, False), (optional_benchmarks, True)):
        for benchmark, handle, layer in itertools.product(benchmarks, handles, distinct_layers):
            requests.append(ScoreRequest(handle, benchmark, layer, optional=is_optional))
    return run_requests(requests)


def score_with_metrics(
    handles: Sequence[ModelHandle],
    benchmarks: Sequence[Benchmark],
    layer: str | None = None,
    metrics: Sequence[str] = (),
) -> list[Result]:
    """Score the models under each of `metrics`, and return the results by benchmark, then by model, then by metric."""
    requests = []
    for benchmark, handle in itertools.product(benchmarks, handles):
        requests += [ScoreRequest(handle, variant, layer) for variant in expand_metrics(benchmark, metrics)]
    return run_requests(requests)


def score_pixel_baseline(benchmarks: Sequence[Benchmark], device: str | None = None) -> list[Result]:
    """Score the pixel baseline on those of `benchmarks` that support it."""
    handle = ModelHandle(PIXELS, device=device)
    supported_benchmarks = [benchmark for benchmark in benchmarks if benchmark.has_pixel_baseline]
    return run_requests(ScoreRequest(handle, benchmark, optional=True) for benchmark in supported_benchmarks)
