"""Comparison of named conditions from their stored results, for `report` and `cite`. It never measures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from striate.benchmarks.base import REGIONS
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.measurement import Note
from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status
from striate.scoring.condition_statistics import ComparisonData, ConditionScores, build_comparison_data
from striate.scoring.conditions import ConditionOptions, create_controls, create_groups
from striate.scoring.labels import compute_protocol_key, disambiguate_labels
from striate.scoring.layer_map import LayerMap, load_layer_map, merge_layer_maps
from striate.scoring.layer_resolution import list_selection_notes
from striate.scoring.model_handle import ModelHandle
from striate.scoring.queries import list_current_results
from striate.scoring.shared_layers import apply_field_of_view

SELECTED_LAYER_CHOICES = (LayerChoice.MAP, LayerChoice.GIVEN)


class StoredSeed(NamedTuple):
    """A model and its current stored results."""

    handle: ModelHandle
    results: list[Result]


class Setting(NamedTuple):
    """What comparable results have in common: the benchmark's name, its protocol key and the field of view."""

    benchmark: str
    protocol_key: str
    degrees: float | None


def compare_stored_conditions(
    conditions: Mapping[str, Sequence[ModelLike]], benchmarks: Sequence[str] = (), layers: Sequence[str] = ()
) -> ComparisonData:
    """Compare `conditions` on each benchmark that all their seeds have stored at one field of view.

    Args:
        conditions: The seeds of each condition.
        benchmarks: The names of the benchmarks to include. By default, all.
        layers: Layers to use instead of the shared layer, for each condition that has results at one of them.
    """
    groups = create_groups(conditions, ConditionOptions())
    seeds = {name: _load_seeds(group.seeds) for name, group in groups.items()}
    controls = {name: _load_controls(group.seeds) for name, group in groups.items()}
    has_seeds = any(len(group) > 1 for group in seeds.values())

    selections = {}
    settings = _list_settings([seed for group in seeds.values() for seed in group], benchmarks)
    for setting in settings:
        selection = {name: _select_results(group, setting, layers, has_seeds) for name, group in seeds.items()}
        if all(selection.values()):
            selections[setting] = selection
    _report_omitted_benchmarks(benchmarks or [setting.benchmark for setting in settings], list(selections), benchmarks)

    first_results = disambiguate_labels([next(iter(selection.values()))[0] for selection in selections.values()])
    protocols = [result.protocol for result in first_results]
    scores = []
    for (setting, selection), protocol in zip(selections.items(), protocols, strict=True):
        label = f"{protocol}, at {setting.degrees:g}°" if protocols.count(protocol) > 1 else protocol
        for name, results in selection.items():
            control_results = _select_results(controls[name], setting, layers, has_seeds)
            scores.append(ConditionScores(condition=name, benchmark=label, results=results, controls=control_results))
    return build_comparison_data(scores)


def _load_seeds(handles: Sequence[ModelHandle]) -> list[StoredSeed]:
    return [StoredSeed(handle, list_current_results(handle, quiet=True)) for handle in handles]


def _load_controls(handles: Sequence[ModelHandle]) -> list[StoredSeed]:
    """Return the untrained controls that `control=True` scores with the default seed, or none if one has no result."""
    if handles[0].untrained is not None or any(handle.is_black_box for handle in handles):
        return []
    controls = []
    for handle in create_controls(handles, first_seed=0):
        try:
            controls += _load_seeds([handle])
        except StriateError:  # not every model can be reinitialized
            return []
        handle.unload()
        if not controls[-1].results:
            return []
    return controls


def _get_setting(result: Result) -> Setting:
    return Setting(result.benchmark, compute_protocol_key(result), result.common_details.get("field_of_view"))


def _list_settings(seeds: Sequence[StoredSeed], benchmarks: Sequence[str]) -> list[Setting]:
    """Return the distinct settings of the results on `benchmarks`. Black boxes count only if all models are such."""
    reference_seeds = [seed for seed in seeds if not seed.handle.is_black_box] or seeds[:1]
    results = [result for seed in reference_seeds for result in seed.results]
    return list(
        dict.fromkeys(_get_setting(result) for result in results if result.benchmark in benchmarks or not benchmarks)
    )


def _report_omitted_benchmarks(
    names: Sequence[str], complete_settings: Sequence[Setting], required: Sequence[str]
) -> None:
    """Log those of `names` that have no complete setting. Raise if they are `required`, or if none is complete."""
    complete_names = {setting.benchmark for setting in complete_settings}
    omitted_names = [name for name in dict.fromkeys(names) if name not in complete_names]
    if complete_names and not omitted_names:
        return
    subject = format_list(omitted_names) if omitted_names else "any benchmark"
    message = (
        f"Not every seed has a stored result on {subject} at its condition's layer and a shared field of view. "
        "Run `striate compare` with the same conditions first."
    )
    if required or not complete_names:
        raise StriateError(message)
    log_status(message)


def _select_results(
    seeds: Sequence[StoredSeed], setting: Setting, layers: Sequence[str], has_seeds: bool
) -> list[Result]:
    """Return the result of each of one condition's `seeds` in `setting`, or none if any is missing.

    In order of priority, they are at one of `layers`, at the default layer, or at the only layer that the user gave.
    """
    candidates = [_filter_results(seed, setting) for seed in seeds]
    if not candidates or not all(candidates):
        return []
    for layer in layers:
        if results := _select_layer(candidates, layer, selection_benchmark=None):
            return results

    region = str(candidates[0][0].common_details["region"])
    unmapped_results = []  # for each seed, the result whose layer neither a layer map nor the user selected
    for results in candidates:
        unmapped_results += [result for result in results if result.layer_choice not in SELECTED_LAYER_CHOICES][:1]
    if len(unmapped_results) == len(seeds):
        is_nested = unmapped_results[0].layer_choice == LayerChoice.NESTED
        if not (is_nested and has_seeds and region in REGIONS):
            return unmapped_results
    layer_map = _load_shared_map(seeds, region, setting.degrees)
    if layer_map:
        assignment = layer_map.regions[region]
        selection_benchmark = None if assignment.by_design else assignment.benchmark
        if results := _select_layer(candidates, assignment.layer, selection_benchmark):
            benchmark = load_catalogue().get(results[0].provenance["benchmark"])
            notes = list_selection_notes(layer_map, region, benchmark, len(seeds))
            return [_add_notes(result, notes) for result in results]

    user_layers = {
        str(result.layer)
        for result in candidates[0]
        if result.layer_choice == LayerChoice.GIVEN and not result.provenance.get("layer_chosen_on")
    }
    return _select_layer(candidates, user_layers.pop(), selection_benchmark=None) if len(user_layers) == 1 else []


def _filter_results(seed: StoredSeed, setting: Setting) -> list[Result]:
    """Return the results of `seed` in `setting`. A black box has a fixed field of view, so any matches."""
    field_count = 2 if seed.handle.is_black_box else len(setting)
    return [result for result in seed.results if _get_setting(result)[:field_count] == setting[:field_count]]


def _select_layer(candidates: Sequence[Sequence[Result]], layer: str, selection_benchmark: str | None) -> list[Result]:
    """Return each seed's result at `layer`, or none if any is missing.

    The store keeps one request for a measurement, which may have been made for another reason, so
    `selection_benchmark` replaces the recorded one.
    """
    selected = []
    for results in candidates:
        matches = [result for result in results if result.layer == layer and result.layer_choice != LayerChoice.NESTED]
        if not matches:
            return []
        provenance = matches[0].provenance.copy()
        provenance["layer_chosen_on"] = selection_benchmark
        selected.append(replace(matches[0], provenance=provenance))
    return selected


def _add_notes(result: Result, notes: Sequence[Note]) -> Result:
    """Return `result` with those of `notes` that it lacks, because its stored request gave the layer explicitly."""
    missing_notes = [note for note in notes if note.text not in result.notes]
    return replace(
        result,
        notes=[*(note.text for note in missing_notes), *result.notes],
        caveats=[*(note.text for note in missing_notes if note.in_methods), *result.caveats],
    )


def _load_shared_map(seeds: Sequence[StoredSeed], region: str, degrees: float | None) -> LayerMap | None:
    """Return the merged stored layer maps of `seeds` for `region`, or None if one is missing."""
    layer_maps = []
    for seed in seeds:
        # The map of an explicit `field_of_view` is stored apart from that of the same, searched one.
        handles = apply_field_of_view(seed.handle, degrees), seed.handle.with_field_of_view(degrees)
        stored_maps = [load_layer_map(handle) for handle in handles]
        matching_maps = [layer_map for layer_map in stored_maps if layer_map and region in layer_map.regions]
        if not matching_maps:
            return None
        layer_maps.append(matching_maps[0])
    return merge_layer_maps(layer_maps, [region])
