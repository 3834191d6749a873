"""The search that builds layer maps. It uses only public benchmarks, never those for reporting."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import cast

from striate.benchmarks.base import REGIONS, Benchmark, LayerSearchExperiment
from striate.benchmarks.catalogue import filter_by_role, find_benchmark, list_benchmark_names, load_experiment
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.utils.errors import (
    IncompatibleModelError,
    ResourceUnavailableError,
    StriateError,
    make_unknown_name_error,
)
from striate.model_zoo.utils.progress import log_status, log_time_estimate
from striate.scoring.layer_map import (
    SMALL_IMAGE_DEGREES,
    LayerMap,
    RegionAssignment,
    get_preset_field_of_view,
    interpolate_v2,
    load_layer_map,
    merge_layer_maps,
    save_layer_map,
)
from striate.scoring.model_handle import ModelHandle

TIME_OVERHEAD_FACTOR = 1.3  # total time divided by the time of the forward passes
BENCHMARK_SETS = ("local", "brainscore")
BRAINSCORE_PUBLIC_BENCHMARKS = {
    "V1": "FreemanZiemba2013public.V1-pls",
    "V2": "FreemanZiemba2013public.V2-pls",
    "V4": "MajajHong2015public.V4-pls",
    "IT": "MajajHong2015public.IT-pls",
}


def build_layer_maps(handles: Sequence[ModelHandle], on: str = "local", exact: bool = False) -> list[LayerMap]:
    """Map all four regions of each model, replacing any stored layer maps.

    Args:
        handles: The models. They share one field of view with each other and with the zoo models paired with them.
        on: The set of public benchmarks: "local" or "brainscore".
        exact: Score all of a wide layer's features, and not a sketch.
    """
    if on not in BENCHMARK_SETS:
        raise make_unknown_name_error("set of benchmarks", on, BENCHMARK_SETS)
    all_handles = [*handles, *_create_paired_handles(handles)]
    for handle in all_handles:
        handle.load_runner()  # an unknown name must raise before any data are downloaded
    if on == "brainscore":
        benchmarks = {region: _find_brainscore_benchmark(region) for region in REGIONS}
    else:
        benchmarks = _find_local_benchmarks(REGIONS)
        try:
            benchmarks["V2"] = _find_brainscore_benchmark("V2")
        except ResourceUnavailableError as error:
            log_status(f"V2 will be interpolated. {error}")
    return _search_layer_maps(all_handles, benchmarks, exact=exact)[: len(handles)]


def ensure_layer_map(
    handle: ModelHandle, regions: Sequence[str], pending_benchmarks: Sequence[Benchmark] = ()
) -> LayerMap:
    """Return the model's layer map, first searching for those of `regions` that it lacks.

    Args:
        handle: The model. If it has a `seed_group`, the map is that of the seeds' mean, and has only `regions`.
        regions: The regions that the map must include.
        pending_benchmarks: The benchmarks that will be scored afterwards, to include in the time estimate.
    """
    if handle.seed_group:
        seed_maps = [ensure_layer_map(seed, regions, pending_benchmarks) for seed in handle.seed_group]
        return merge_layer_maps(seed_maps, regions)
    handle = handle.layer_map_owner or handle
    layer_map = load_layer_map(handle)
    mapped_regions = set(layer_map.regions) if layer_map else set()
    missing_regions = set(regions) - mapped_regions
    if layer_map and not missing_regions:
        return layer_map
    if "V2" in missing_regions:  # it is interpolated
        missing_regions |= {"V1", "V4"} - mapped_regions

    degrees = layer_map.field_of_view if layer_map else _inherit_field_of_view(handle)
    # The field of view is selected on all regions together.
    benchmarks = _find_local_benchmarks(missing_regions if degrees else REGIONS)
    field_of_view_count = 1 if degrees else len(SMALL_IMAGE_DEGREES)
    _log_search_estimate(handle, benchmarks, field_of_view_count, pending_benchmarks)

    stages = [benchmarks]
    if degrees and benchmarks:  # store the map after each region, so that an interrupted search resumes
        stages = [{region: benchmark} for region, benchmark in benchmarks.items()]
    try:
        for stage_benchmarks in stages:
            (layer_map,) = _search_layer_maps([handle], stage_benchmarks, partial_map=layer_map, degrees=degrees)
    except ResourceUnavailableError as error:
        keywords = "`layer`" if degrees else "`layer` and `field_of_view`"
        raise ResourceUnavailableError(
            f"{handle.name} has no layer map yet, and {error} Or pass {keywords}."
        ) from error
    assert layer_map is not None
    return layer_map


def resolve_field_of_view(handle: ModelHandle) -> float:
    """Return the model's field of view in degrees, running the layer search if nothing else determines it."""
    layer_map = load_layer_map(handle)
    if layer_map:
        return layer_map.field_of_view
    return _inherit_field_of_view(handle) or ensure_layer_map(handle, REGIONS).field_of_view


def _inherit_field_of_view(handle: ModelHandle) -> float | None:
    """Return the preset field of view, or else, for an untrained control, that of its trained model."""
    preset_degrees = get_preset_field_of_view(handle)
    if preset_degrees is None and handle.untrained is not None:
        return resolve_field_of_view(handle.trained_handle)
    return preset_degrees


def _create_paired_handles(handles: Sequence[ModelHandle]) -> list[ModelHandle]:
    """Return a handle for each zoo model that a model card pairs with one of `handles`, and that is not among them."""
    model_names = [handle.name for handle in handles]
    cards = load_model_cards()
    paired_names = []
    for name in model_names:
        if name in cards:
            paired_names += cards[name].paired_with
    return [
        ModelHandle(name, field_of_view=handles[0].field_of_view, device=handles[0].device)
        for name in dict.fromkeys(paired_names)
        if name not in model_names
    ]


def _find_brainscore_benchmark(region: str) -> Benchmark:
    """Return Brain-Score's public benchmark for `region`, or raise `ResourceUnavailableError`."""
    name = BRAINSCORE_PUBLIC_BENCHMARKS[region]
    if name not in list_benchmark_names():
        raise ResourceUnavailableError(
            f"{name} requires brainscore-vision (Python 3.11 or 3.12), which is not installed."
        )
    return find_benchmark(name)


def _find_local_benchmarks(regions: Collection[str]) -> dict[str, Benchmark]:
    """Return the benchmark for choosing the layer of each of `regions`. V2 has none."""
    return {str(benchmark.region): benchmark for benchmark in filter_by_role("choosing") if benchmark.region in regions}


def _log_search_estimate(
    handle: ModelHandle,
    benchmarks: Mapping[str, Benchmark],
    field_of_view_count: int,
    pending_benchmarks: Sequence[Benchmark],
) -> None:
    """Load the model, and log the regions to search and the estimated duration."""
    runner = handle.load_runner()
    log_status(f"Mapping {handle.name} on its first use, for {', '.join(benchmarks) or 'V2'}.")
    image_count = field_of_view_count * sum(benchmark.image_count for benchmark in benchmarks.values())
    image_count += sum(benchmark.image_count for benchmark in pending_benchmarks)
    activity = "Mapping and scoring" if pending_benchmarks else "Mapping"
    log_time_estimate(activity, TIME_OVERHEAD_FACTOR * image_count * runner.measure_seconds_per_image())


def _search_layer_maps(
    handles: Sequence[ModelHandle],
    benchmarks: Mapping[str, Benchmark],
    *,
    exact: bool = False,
    partial_map: LayerMap | None = None,
    degrees: float | None = None,
) -> list[LayerMap]:
    """Select one field of view for all `handles` and a layer for each region, and store and return the layer maps.

    Args:
        handles: The models.
        benchmarks: The benchmark for each region to search.
        exact: Score all of a wide layer's features, and not a sketch.
        partial_map: A layer map whose regions are kept.
        degrees: The field of view, if it is already determined.
    """
    candidate_degrees = [degrees] if degrees else _list_candidate_degrees(handles)
    experiments: dict[str, LayerSearchExperiment] = {}
    assignments_by_degrees = {}
    for field_of_view in candidate_degrees:
        try:
            assignments_by_degrees[field_of_view] = [
                _assign_layers(handle, field_of_view, benchmarks, experiments, exact) for handle in handles
            ]
        except IncompatibleModelError:  # at a wide field of view, a small stimulus may drive too few features
            if not assignments_by_degrees and field_of_view == candidate_degrees[-1]:
                raise
    mean_scores = {key: _compute_mean_score(assignments) for key, assignments in assignments_by_degrees.items()}
    best_degrees = max(mean_scores, key=mean_scores.__getitem__)

    layer_maps = []
    for handle, assignments in zip(handles, assignments_by_degrees[best_degrees], strict=True):
        candidate_layers = handle.load_runner().candidate_layers
        if partial_map:
            assignments = partial_map.regions | assignments
        if "V2" not in assignments and {"V1", "V4"} <= assignments.keys():
            assignments["V2"] = interpolate_v2(assignments, candidate_layers)
        layer_map = LayerMap(handle.name, handle.identify().weights_hash, best_degrees, candidate_layers)
        layer_map.regions = {region: assignments[region] for region in REGIONS if region in assignments}
        layer_map.paired_with = [other.name for other in handles if other is not handle]
        if len(candidate_degrees) > 1:
            layer_map.field_of_view_scores = {f"{key:g}": mean_scores.get(key) for key in candidate_degrees}
        save_layer_map(handle, layer_map)
        layer_maps.append(layer_map)
    return layer_maps


def _list_candidate_degrees(handles: Sequence[ModelHandle]) -> Sequence[float]:
    """Return the fields of view to search: the one that the models already have, or else `SMALL_IMAGE_DEGREES`."""
    preset_degrees = sorted({degrees for degrees in map(_inherit_field_of_view, handles) if degrees})
    if len(preset_degrees) > 1:
        listing = ", ".join(f"{degrees:g}°" for degrees in preset_degrees)
        raise StriateError(
            f"Models that are mapped together must share a field of view; got {listing}. "
            "Map each separately, or pass `field_of_view`."
        )
    return preset_degrees or SMALL_IMAGE_DEGREES


def _assign_layers(
    handle: ModelHandle,
    degrees: float,
    benchmarks: Mapping[str, Benchmark],
    experiments: dict[str, LayerSearchExperiment],
    exact: bool,
) -> dict[str, RegionAssignment]:
    """Assign each region its best layer, or the earliest of tied ones, as Brain-Score does.

    `experiments` caches each region's loaded data between calls.
    """
    candidate_layers = handle.load_runner().candidate_layers
    use_sketch = not exact and len(candidate_layers) > 1
    assignments = {}
    for region, benchmark in benchmarks.items():
        if region not in experiments:
            experiments[region] = cast(LayerSearchExperiment, load_experiment(benchmark))
        scores = experiments[region].score_layers(
            handle.load_response_source(degrees), candidate_layers, sketch=use_sketch
        )
        valid_scores = {layer: score for layer, score in scores.items() if score is not None}
        designed_layer = handle.identify().built_in_regions.get(region)
        layer = designed_layer or max(valid_scores, key=valid_scores.__getitem__)
        assignments[region] = RegionAssignment(layer, benchmark.id, dict(scores), by_design=designed_layer is not None)
    return assignments


def _compute_mean_score(assignments_by_model: Sequence[Mapping[str, RegionAssignment]]) -> float:
    """Return the mean raw value of the assigned layers over models and regions, or 0 if there is none."""
    scores = []
    for assignments in assignments_by_model:
        scores += [assignment.scores[assignment.layer] or 0 for assignment in assignments.values()]
    return fmean(scores or [0])
