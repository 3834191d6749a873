"""Queries of a model's stored results. They never measure, and never write a result."""

from dataclasses import replace

from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.results import LayerChoice, Result, Results
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.progress import log_status
from striate.scoring.labels import disambiguate_labels
from striate.scoring.layer_map import load_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.store import migrations
from striate.store.queries import deduplicate_results, iter_migrated_results, matches_catalogue, matches_input_files
from striate.store.result_store import StoredResult, iter_results


def stored(model: ModelLike) -> Results:
    """Return a model's stored results in the catalogue's order, omitting superseded ones.

    Args:
        model: A MODEL name, a module or a `Model`.
    """
    return Results(disambiguate_labels(list_current_results(ModelHandle(model))))


def list_current_results(handle: ModelHandle, quiet: bool = False) -> list[Result]:
    """Return the model's results that have not been superseded, in the catalogue's order.

    The ids of superseded results are logged, unless `quiet` is set.
    """
    stored_results = _list_stored_results(handle)
    latest_by_request = {stored_result.request_key: stored_result for stored_result in stored_results}
    results = deduplicate_results(latest for latest in latest_by_request.values() if _is_current(latest, handle))

    stored_ids = {stored_result.result.id for stored_result in stored_results}
    superseded_ids = sorted(stored_ids - {result.id for result in results})
    if superseded_ids and not quiet:
        log_status(f"Superseded results of {handle.name} were omitted: {', '.join(superseded_ids)}. They open by id.")

    catalogue_indices = {name: index for index, name in enumerate(load_catalogue())}

    def get_sort_key(result: Result) -> tuple[int, str]:
        return catalogue_indices.get(result.provenance["benchmark"], len(catalogue_indices)), result.variant

    return [replace(result, model=handle.name) for result in sorted(results, key=get_sort_key)]


def _list_stored_results(handle: ModelHandle) -> list[StoredResult]:
    """Return all of the model's results in any format, from the earliest request to the latest."""
    migrations.move_data_out_of_cache()
    identity = handle.identify()
    black_box_name = handle.source_name if handle.is_black_box else None
    stored_results = list(iter_results(identity.key))
    for migrated in iter_migrated_results():
        if migrations.matches_format_1_model(migrated.result, identity, black_box_name):
            stored_results.append(migrated)
    return sorted(stored_results, key=lambda stored_result: stored_result.requested_at)


def _is_current(stored_result: StoredResult, handle: ModelHandle) -> bool:
    """Return whether repeating the request would measure the same layer on the same data, with the same protocol."""
    result = stored_result.result
    return (
        matches_catalogue(result)
        and not migrations.has_corrected_fault(result, handle.identify(), handle.get_readout_revision)
        and matches_input_files(stored_result)
        and _matches_layer_map(result, handle)
    )


def _matches_layer_map(result: Result, handle: ModelHandle) -> bool:
    """Return False if `result` came from a layer map that now has another layer or field of view."""
    if result.layer_choice != LayerChoice.MAP:
        return True
    layer_map = load_layer_map(handle.with_field_of_view(result.provenance.get("given_field_of_view")))
    if layer_map is None or migrations.may_use_other_layer_map(result, layer_map.field_of_view):
        return True
    details = result.common_details
    mapped_layer = layer_map.layers.get(str(details["region"]))
    return mapped_layer == result.layer and layer_map.field_of_view == details["field_of_view"]
