"""One field of view for all models of a comparison, and one layer for all seeds of a condition."""

from collections.abc import Sequence
from statistics import fmean

from striate.benchmarks.base import Benchmark
from striate.scoring.layer_map import get_preset_field_of_view, load_layer_map
from striate.scoring.layer_resolution import get_only_layer
from striate.scoring.layer_search import resolve_field_of_view
from striate.scoring.model_handle import ModelHandle


def depends_on_field_of_view(benchmarks: Sequence[Benchmark]) -> bool:
    """Return whether the field of view affects a score on any of `benchmarks`."""
    return any(benchmark.region or benchmark.uses_field_of_view for benchmark in benchmarks)


def select_field_of_view(groups: Sequence[Sequence[ModelHandle]]) -> list[float]:
    """Select one field of view for all models, running the layer search for those that have none.

    A fixed or default field of view takes priority. Otherwise it is the one with the highest raw value on the public
    benchmarks, averaged over each group's seeds and then over the groups.

    Args:
        groups: The seeds of each condition.

    Returns:
        The field of view in degrees, as a list of one. It has several if the models' presets conflict, and none if
        every model is a black box or the pixel baseline.
    """
    groups = [[_get_trained_handle(handle) for handle in group if _has_layer_map(handle)] for group in groups]
    groups = [group for group in groups if group]
    handles = [handle for group in groups for handle in group]
    preset_degrees = {degrees for degrees in map(get_preset_field_of_view, handles) if degrees}
    if preset_degrees:
        return sorted(preset_degrees)
    mapped_degrees = sorted({resolve_field_of_view(handle) for handle in handles})
    if len(mapped_degrees) < 2:
        return mapped_degrees

    scores_by_group = [[_load_field_of_view_scores(handle) for handle in group] for group in groups]
    all_scores = [scores for group_scores in scores_by_group for scores in group_scores]
    candidate_degrees = sorted(set(all_scores[0]).intersection(*all_scores))
    if not candidate_degrees:  # a model was mapped together with one that has a preset
        return mapped_degrees

    def compute_mean_score(degrees: float) -> float:
        return fmean(fmean(scores[degrees] for scores in group_scores) for group_scores in scores_by_group)

    return [max(candidate_degrees, key=compute_mean_score)]


def apply_field_of_view(handle: ModelHandle, degrees: float | None) -> ModelHandle:
    """Return `handle` at `degrees`. It is unchanged if it has that field of view, so that its layer map is reused."""
    if not degrees or handle.is_black_box:
        return handle
    layer_map = load_layer_map(handle)
    current_degrees = layer_map.field_of_view if layer_map else get_preset_field_of_view(handle)
    return handle if current_degrees == degrees else handle.with_field_of_view(degrees)


def share_layer_map(seeds: Sequence[ModelHandle]) -> list[ModelHandle]:
    """Return a handle for each of `seeds` that uses the layers with the highest mean over all of them."""
    return [handle.with_seed_group(seeds) for handle in seeds]


def _has_layer_map(handle: ModelHandle) -> bool:
    return not handle.is_black_box and not get_only_layer(handle)


def _get_trained_handle(handle: ModelHandle) -> ModelHandle:
    """Return the model whose field of view `handle` has: an untrained control inherits that of its trained model."""
    return handle if handle.untrained is None else handle.trained_handle


def _load_field_of_view_scores(handle: ModelHandle) -> dict[float, float]:
    """Return the model's mean raw value on the public benchmarks at each field of view at which it has one."""
    layer_map = load_layer_map(handle)
    scores = layer_map.field_of_view_scores if layer_map else {}
    return {float(degrees): score for degrees, score in scores.items() if score is not None}
